"""pip's requirements files: requirements, options and includes."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from accelres.inputs.collector import Collector, IndexKind, Role
from accelres.inputs.lines import Line, base_holding, expanded_at, known_mistake, logical_lines, parse_line, unquoted
from accelres.inputs.locations import is_url, path_of, relative_path
from accelres.model.demand import Demand, Inputs
from accelres.model.errors import InputError, RemoteIncludeError
from accelres.model.finding import Place, Severity
from accelres.support.names import is_name, normalise, suggestion

MAX_INCLUDE_DEPTH = 32

_SHORT_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
    "-U": "--upgrade",
}
_INDEX_OPTIONS: dict[str, IndexKind] = {"--index-url": "default", "--extra-index-url": "extra", "--find-links": "flat"}
_BUILD_OPTION: tuple[Severity, str] = ("warning", "a lock holds no build options; give them to the installer")
_NOT_HONOURED: dict[str, tuple[Severity, str]] = {
    "--config-settings": _BUILD_OPTION,
    "--global-option": _BUILD_OPTION,
    "--install-option": _BUILD_OPTION,
    "--no-build-isolation": _BUILD_OPTION,
    "--no-deps": ("warning", "dependencies are always locked; leave some out with --exclude"),
    "--index-strategy": ("warning", "a package comes from the first index that has it"),
    "--all-releases": ("warning", "name the pre-release in the requirement, or use --pre"),
    "--only-final": ("note", "a pre-release is taken only where it is named or no final release fits"),
    "--prefer-binary": ("note", "to refuse source distributions, use --only-binary"),
    "--require-hashes": ("note", "pass --require-hashes on the command line"),
    "--no-require-hashes": ("note", "a lock has hashes unless you pass --no-hashes"),
    "--upgrade": ("note", "pass --upgrade on the command line"),
    "--use-feature": ("note", "it concerns pip alone"),
    "--no-cache-dir": ("note", "it concerns pip alone"),
}
_SWITCHES = {
    *("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes"),
    *("--no-deps", "--no-build-isolation", "--upgrade", "--no-cache-dir"),
}
_OPTIONS = {
    *_SHORT_OPTIONS.values(),
    *_INDEX_OPTIONS,
    *_NOT_HONOURED,
    *_SWITCHES,
    *("--hash", "--trusted-host", "--only-binary", "--no-binary"),
}
_OPTION_START = r"(?:^|(?<=\s))(?=--[A-Za-z]|-[A-Za-z](?:\s|$))"


def parse_requirements(text: str, file: str, root: Path = Path()) -> Inputs:
    """Parse the text of a requirements file. Its includes are read from the disk, relative to `file`."""
    collector = Collector(root)
    collector.files.append(file)
    RequirementsReader(collector).read_text(text, file)
    return collector.finish()


def parse_requirement(line: str, place: Place) -> Demand:
    """Parse one requirement, path or URL, perhaps with `-e`, hashes or a comment."""
    collector = Collector()
    lines = [Line(text, place) for text, _ in logical_lines(line, place.file)]
    if not any(re.match(r"-(?!e|-editable)", text) for text, _ in lines):
        RequirementsReader(collector).read_lines(lines, _bases_of(place.file, Path()))
    if len(collector.demands["requirement"]) != 1:
        raise InputError(f"`{line.strip()}` is not one requirement", "write it like torch>=2.4", place)
    return collector.demands["requirement"][0]


class RequirementsReader:
    def __init__(self, collector: Collector) -> None:
        self._collector, self.root = collector, collector.root
        self._open_files: list[str] = []
        self._finished: set[tuple[str, Role]] = set()

    def read_file(self, file: str, role: Role = "requirement", named_at: Place | None = None) -> None:
        if not file.isprintable():
            raise InputError(f"{file!r} is not a file name", "check the path", named_at)
        real = os.path.realpath(file)
        if real in self._open_files:
            raise InputError(f"{file} includes itself", "delete this line", named_at)
        if len(self._open_files) >= MAX_INCLUDE_DEPTH:
            raise InputError(f"includes are nested more than {MAX_INCLUDE_DEPTH} deep", "flatten them", named_at)
        if (real, role) not in self._finished:
            self.read_text(self._collector.read(file, named_at), file, role)
            self._finished.add((real, role))

    def read_text(self, text: str, file: str, role: Role = "requirement") -> None:
        self._open_files.append(os.path.realpath(file))
        self.read_lines(logical_lines(text, file), _bases_of(file, self.root), role)
        self._open_files.pop()

    def read_lines(self, lines: Iterable[Line], bases: Sequence[Path], role: Role = "requirement") -> None:
        for line in lines:
            text, options = _split_options(line)
            editable = next((value for name, value in options if name == "--editable"), None)
            if text and any(name in ("--editable", "--requirement", "--constraint") for name, _ in options):
                raise known_mistake(line.text, line.place) or InputError(
                    "-e, -r and -c each need a line of their own", "split the line", line.place
                )
            demand = None
            if text or editable:
                demand = _parse_before_options(line, editable or text, bases, editable=bool(editable))
                demand = demand._replace(hashes=(*demand.hashes, *self._hashes(options, line.place)))
                self._add(demand, role)
            for name, value in options:
                self._apply(name, value, demand, line.place, role)

    def _add(self, demand: Demand, role: Role) -> None:
        if role != "requirement" and not demand.name:
            raise InputError(f"the {role} `{demand}` names no package", f"write NAME @ {demand}", demand.place)
        self._collector.add(demand, role)

    def _hashes(self, options: list[tuple[str, str]], place: Place) -> list[str]:
        hashes = []
        for value in (value.lower() for name, value in options if name == "--hash"):
            if re.fullmatch(r"sha256:[0-9a-f]{64}", value):
                hashes.append(value.removeprefix("sha256:"))
            elif re.fullmatch(r"(md5|sha1|sha224|sha384|sha512):[0-9a-f]+", value):
                self._collector.report(place, f"the {value.partition(':')[0]} hash is not checked", "give a sha256")
            else:
                raise InputError(f"{value[:80]!r} is not a hash", "write --hash=sha256: and 64 hex digits", place)
        return hashes

    def _apply(self, name: str, value: str, demand: Demand | None, place: Place, role: Role) -> None:
        collector = self._collector
        folder = Path(place.file).parent
        if name in ("--requirement", "--constraint"):
            self.read_file(_included(value, folder, place), "constraint" if name == "--constraint" else role, place)
        elif name == "--index-url" and demand and demand.name:
            collector.bind(demand, value, place, self.root)
        elif name in _INDEX_OPTIONS:
            collector.add_index(value, _INDEX_OPTIONS[name], place, base_holding(value, (folder, self.root)))
        elif name == "--only-binary":
            _choose_format(value, collector.only_binary, collector.no_binary, place)
        elif name == "--no-binary":
            _choose_format(value, collector.no_binary, collector.only_binary, place)
        elif name == "--no-index":
            collector.no_index = True
        elif name == "--trusted-host":
            collector.trusted_hosts.append(value)
        elif name == "--pre":
            collector.pre = True
        elif name in _NOT_HONOURED:
            severity, advice = _NOT_HONOURED[name]
            collector.report(place, f"{name} has no effect here", advice, severity)
        elif name == "--hash" and not demand:
            raise InputError("--hash follows no requirement", "end the line before it with a backslash", place)


def _bases_of(file: str, root: Path) -> tuple[Path, ...]:
    """Return the folders where a path may start. pip uses the one it runs in, but many files mean their own."""
    return root, Path(file).parent


def _parse_before_options(line: Line, text: str, bases: Sequence[Path], *, editable: bool) -> Demand:
    try:
        return parse_line(Line(text, line.place), bases, editable=editable)
    except InputError:
        if re.search(r"\binstall ", text) and (command := known_mistake(line.text, line.place)):
            raise command from None
        raise


def _split_options(line: Line) -> tuple[str, list[tuple[str, str]]]:
    """Split the requirement from its options. A value runs to the next option, so a path may hold spaces."""
    text, *pieces = re.split(_OPTION_START, line.text)
    if text.startswith("-"):
        text, pieces = "", [text, *pieces]
    try:
        return text.strip(), [_option(piece.strip(), line.place) for piece in pieces]
    except InputError as error:
        is_pasted = re.search(r"\binstall |^---|^- ", line.text)
        raise (is_pasted and known_mistake(line.text, line.place)) or error from None


def _option(text: str, place: Place) -> tuple[str, str]:
    written = re.split(r"[\s=]", text, maxsplit=1)[0] if text.startswith("--") else text[:2]
    value = unquoted(text[len(written) :].strip().removeprefix("=").strip())
    name = _SHORT_OPTIONS.get(written) or _SHORT_OPTIONS.get(written.lower()) or written.lower()
    name = "--index-url" if name == "--pypi-url" else name
    if name not in _OPTIONS:
        # pip accepts any unambiguous abbreviation, and `--extra-index` is common.
        longer = [option for option in _OPTIONS if option.startswith(name)]
        if len(longer) != 1:
            fix = suggestion(name, _OPTIONS, "delete it, or give it on the command line")
            raise InputError(f"{written[:80]} is not an option of a requirements file", fix, place)
        name = longer[0]
    if name in _SWITCHES and value:
        raise InputError(f"{name} takes no value", f"move `{value}` to a line of its own", place)
    if name not in _SWITCHES and not value:
        raise InputError(f"{name} needs a value", "add it on the same line", place)
    if name in _INDEX_OPTIONS and re.match(r"(?i)https?:\S*\s", value):
        url, rest = value.split(maxsplit=1)
        raise InputError(f"text follows the URL {url}", f"move `{rest}` to a line of its own, or delete it", place)
    return name, value


def _included(value: str, folder: Path, place: Place) -> str:
    value = expanded_at(value, place)
    if is_url(value) and not value.lower().startswith("file:"):
        message = f"cannot include {value}: inputs are read without the network"
        raise RemoteIncludeError(message, "save a copy of it", place)
    if value.lower().endswith((".toml", ".yml", ".yaml", ".py", ".cfg")):
        raise InputError(f"{value} is not a requirements file", "name it on the command line instead", place)
    path = folder / path_of(value.replace("\\", "/"))
    if path.is_absolute() or not str(path).isprintable():
        return str(path)
    # A file named `-` must not turn into standard input.
    return re.sub(r"^\./(?!-$)", "", relative_path(path))


def _choose_format(value: str, chosen: set[str], opposite: set[str], place: Place) -> None:
    """Apply --only-binary or --no-binary as pip does: `:all:` empties both lists, and `:none:` this one."""
    for word in filter(None, re.split(r"[,\s]+", value.lower())):
        if word == ":none:":
            chosen.clear()
        elif word == ":all:":
            opposite.clear()
            chosen.clear()
            chosen.add(word)
        elif is_name(word):
            chosen.add(normalise(word))
            opposite.discard(normalise(word))
        else:
            raise InputError(f"{word[:80]!r} is not a package name", "give names, :all: or :none:", place)
