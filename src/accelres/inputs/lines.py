"""Split a requirements file into lines and parse each, with a correction for every common mistake."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.inputs.evaluate import check_marker, expand_variables, split_marker, split_requirement
from accelres.inputs.locations import ARCHIVE_SUFFIXES, UrlError, is_url, locate, path_of
from accelres.model.demand import Demand
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.names import NAME, normalise, split_extras
from accelres.support.untrusted import without_credentials

MAX_LINE_LENGTH = 2**20
MAX_LINES = 200_000

_COMMENT = r"(?:^|(?<=\s))#"
_NAMED_URL = rf"{NAME}\s*(?:\[[^\]]*\]\s*)?@"
_UNQUOTED_WORD = r"""("[^"]*"|'[^']*')|[A-Z]+"""
_TRAILING_EXTRAS = r"\[([\w.,\s-]*)\]$"
_SHOWN = 120
_HEAD = rf"({NAME}(?:\[[\w,. -]*\])?)"
_VERSION = r"(v?\d[\w.+*!]*)"

# A pattern for the whole line, what the line is, and the correction, which may use the pattern's groups.
_MISTAKES = (
    (r"(?:<{7}|={7}|>{7}|\|{7})(?: .*)?", "is a merge marker", "keep one side and delete the merge markers"),
    (
        r"(?:.*[\s!%$>/\\])?pip[\d.]*(?:\.exe)? install +(.*)",
        "is a command, not a requirement",
        "leave out `pip install`, and give each package and option a line of its own: \\1",
    ),
    (
        r"[!%$]? ?(?:conda|mamba|micromamba|apt|apt-get|uv|poetry) (?:install|add|create) .*",
        "is a command, not a requirement",
        "list only the packages, one a line",
    ),
    (r"git clone (\S+)", "is a command, not a requirement", "write git+\\1"),
    (r"(?:[-*\u2022]|\d+\.) (\w.*)", "is an item of a list", "write \\1"),
    (r"(.*?)[\u2013\u2014]-?([a-z]{2}.*)", "has a typographic dash", "write \\1--\\2"),
    (r"(.+?) //(.*)", "has a comment that does not start with #", "write \\1  #\\2"),
    (r"(\w\S*) (--?[a-z].*)", "has an option, which only a requirements file can hold", "write \\1"),
    (
        r"package +version\b.*|-{3,}(?: +-+)+",
        "is the heading of `pip list` output",
        "write each package as name==version; `pip list --format=freeze` prints that",
    ),
    (
        r"\[[\w.-]+\]|dependencies ?[=:].*|(?:name|channels): ?.*",
        "belongs in a pyproject.toml or an environment.yml",
        "give the file its usual name, by which it is recognised",
    ),
    (r"[\"'\u201c\u2018](.*?)[\"'\u201d\u2019],?|(.*),", "has quotes or a comma around it", "write \\1\\2"),
    (rf"{_HEAD} ?= ?{_VERSION}(?:=\S+)?", "has a single `=`, as conda writes it", "write \\1==\\2"),
    (rf"{_HEAD} ?= ?[\"']{_VERSION}[\"']", "is written as in TOML", "write \\1==\\2"),
    (r"```\w*", "is a Markdown fence", "delete it"),
    (r"_[\w.-]+[= ].*|@explicit", "is a line of `conda list`", "lock the output of `conda env export` instead"),
    (rf"{_HEAD} ?=([<>~!]) ?{_VERSION}", "has its operator the wrong way round", "write \\1\\2=\\3"),
    (rf"{_HEAD} ?\u2265 ?{_VERSION}", "has a typographic operator", "write \\1>=\\2"),
    (rf"{_HEAD} ?[\^~] ?{_VERSION}", "uses Poetry's notation", "write \\1>=\\2, with an upper limit if you want one"),
    (rf"{_HEAD} ?[<>~]=? ?(\d[\w.]*\+[\w.]+)", "has a local label, which only `==` can take", "write \\1==\\2"),
    (rf"{_HEAD} ?([<>]=?) ?([\d.]+)\.\*", "has a `.*`, which only `==` and `!=` can take", "write \\1\\2\\3"),
    (rf"{_HEAD} ?== ?(?:latest|\*)?", "gives no version", "write \\1, or \\1==VERSION"),
    (rf"{_HEAD} {_VERSION}(?: [^<>=]*)?", "has no operator, like a line of `pip list`", "write \\1==\\2"),
    (rf"{_HEAD} ?([<>]=?[\d.]+) ?([<>!]=?[\d.]+)", "has no comma between its limits", "write \\1\\2,\\3"),
    (r"([^#/:]*)#(.*)", "has a comment with no space before it", "write \\1  #\\2"),
    (rf"{_HEAD}(?:[<>=!~]=[\w.+*]+)?,? [A-Za-z][^;]*", "has more than one package", "give each a line of its own"),
)
_WRONG_NAMES = {
    "pytorch": ("`pytorch` is conda's name; the package of that name fails on installation", "write torch{}"),
    **dict.fromkeys(
        ("pytorch-cuda", "cudatoolkit", "cpuonly"),
        ("this is conda's way to choose a torch build", "delete the line: --gpu or --torch-backend chooses it"),
    ),
    "python": ("Python is not a package", "delete the line, and pass --python-version or set requires-python"),
}


class Line(NamedTuple):
    text: str
    place: Place


def logical_lines(text: str, file: str) -> Iterator[Line]:
    """Yield the lines without their comments, joined where a backslash continues them."""
    if text.count("\n") > MAX_LINES:
        raise InputError(f"the file has more than {MAX_LINES:,} lines", "check that it is the right file", Place(file))
    pieces: list[str] = []
    start = 1
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        if not pieces:
            start = number
        comment = re.search(_COMMENT, physical) if "#" in physical else None
        content = physical[: comment.start() if comment else None].rstrip()
        pieces.append(content.removesuffix("\\"))
        if content.endswith("\\"):
            continue
        joined, pieces = "".join(pieces).strip(), []
        if "\0" in joined:
            raise _not_text(joined, Place(file, start))
        if len(joined) > MAX_LINE_LENGTH:
            raise InputError("the line is longer than 1 MiB", "check that it is the right file", Place(file, start))
        if joined:
            yield Line(joined, Place(file, start))


def _not_text(line: str, place: Place) -> InputError:
    if re.search(r"(?:[ -~]\0){3}", line):
        cause = "this line is UTF-16 and those before it are not, as after `>>` in PowerShell"
        return InputError(cause, "type the line again, and save the file as UTF-8", place)
    return InputError("this is not a text file", "check that it is the right file", place)


def parse_line(line: Line, bases: Sequence[Path], *, editable: bool = False) -> Demand:
    """Parse a requirement, a path or a URL. A relative path is looked for under each of `bases` in turn."""
    text, place = line.text.strip(), line.place
    try:
        if _is_location(text) or (editable and not re.match(_NAMED_URL, text)):
            demand = _unnamed(text, place, bases, editable)
        else:
            demand = _named(text, place, bases, editable)
    except UrlError as error:
        raise _invalid_line(text, error, "correct it", place) from None
    except ValueError as error:
        raise _invalid_line(text, error, "write a name and a range, such as torch>=2.4", place) from None
    if demand.marker:
        marker = re.sub(_UNQUOTED_WORD, lambda part: part[1] or part[0].lower(), demand.marker)
        try:
            check_marker(marker)
        except ValueError as error:
            fix = 'put values in plain quotes, as in ; python_version >= "3.10"'
            raise _invalid_line(text, error, fix, place) from None
        return demand._replace(marker=marker)
    return demand


def expanded_at(text: str, place: Place) -> str:
    try:
        return expand_variables(text)
    except InputError as error:
        raise InputError(error.message, error.hint, place) from None


def base_holding(path: str, bases: Sequence[Path]) -> Path:
    """Return the first base under which the path exists, or else the first of all."""
    return next((base for base in bases if os.path.lexists(base / path_of(path))), bases[0])


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _is_location(text: str) -> bool:
    if re.match(_NAMED_URL, text):
        return False
    location = unquoted(split_marker(text)[0]).partition(";")[0]
    if location.startswith("${") and "/" not in location:
        location = os.environ.get(location[2:].partition("}")[0], "")
    return (
        location.startswith(".")
        or "/" in location
        or "\\" in location
        or location.lower().startswith(("file:", "git+"))
        or re.sub(_TRAILING_EXTRAS, "", location).lower().endswith(ARCHIVE_SUFFIXES)
    )


def _named(text: str, place: Place, bases: Sequence[Path], editable: bool) -> Demand:
    if "${" in text and not re.match(_NAMED_URL, text):
        if re.match(r"[\w.-]*\$\{", text):
            raise InputError("a variable cannot name a package, since an index would see it", "write the name", place)
        text = expanded_at(text, place)
    name, extras, specifier, url, marker = split_requirement(text)
    if not url:
        if name in _WRONG_NAMES:
            cause, fix = _WRONG_NAMES[name]
            raise InputError(cause, fix.format(specifier), place)
        return Demand(name, specifier, place, extras, marker)
    if name == "git" and re.match(r"[\w.-]+\.\w+:", url):
        raise UrlError(f"a git URL is written git+ssh://git@{url.replace(':', '/', 1)}")
    if re.fullmatch(r"v?\d[\d.]*|latest", url):
        raise UrlError(f"`@` introduces a URL; a version is written {name}==VERSION")
    found = _unnamed(url, place, bases, editable)
    if found.name not in ("", name) and found.direct and found.direct.location.endswith(".whl"):
        raise ValueError(f"the wheel is one of {found.name}, not of {name}")
    return found._replace(name=name, extras=tuple(sorted({*extras, *found.extras})), marker=marker)


def _unnamed(text: str, place: Place, bases: Sequence[Path], editable: bool) -> Demand:
    location, marker = split_marker(text)
    location = unquoted(location)
    extras = re.search(_TRAILING_EXTRAS, location)
    if extras:
        location = location[: extras.start()].rstrip()
    if not location:
        raise ValueError("it names no path")
    if not is_url(location):
        location = location.replace("\\", "/")
    base = base_holding(location, bases)
    if " " in location and not os.path.lexists(base / path_of(location)):
        _reject_prose(location, place)
    if re.fullmatch(r"(?i)https?://\S+\.git(?:[@#]\S*)?", location):
        raise UrlError("a git URL starts with git+, as in git+https://")
    found = locate(location, editable=editable, base=base)
    all_extras = tuple(sorted({*found.extras, *split_extras(extras[1] if extras else "")}))
    return Demand(found.name, "", place, all_extras, marker, found.direct, found.hashes)


def _reject_prose(location: str, place: Place) -> None:
    """Refuse a pasted command or table row, which a `/` can make look like a path with spaces."""
    is_prose = not re.search(r"[/.]", location.partition(" ")[0]) or re.search(r" //| --| install ", location)
    if is_prose and (mistake := known_mistake(location, place)):
        raise mistake
    if re.match(r"(?i)(git\+|https?:)", location) and not location.lower().endswith(ARCHIVE_SUFFIXES):
        raise UrlError("its URL is followed by more text; a marker starts with ` ; `")


def _invalid_line(line: str, reason: ValueError, fix: str, place: Place) -> InputError:
    """Return the error for a line that does not parse: a known mistake, or else the parser's `reason`."""
    return known_mistake(line, place) or InputError(f"`{_shortened(line)}` is not a requirement: {reason}", fix, place)


def known_mistake(line: str, place: Place) -> InputError | None:
    words = " ".join(line.split())[:1000]
    for pattern, what, correction in _MISTAKES:
        if match := re.fullmatch(pattern, words, re.IGNORECASE):
            fix = match.expand(correction)
            # The correction must not lead to the next error.
            written = re.fullmatch(rf"write ({NAME})(.*)", fix)
            if written and (wrong := _WRONG_NAMES.get(normalise(written[1]))):
                _, advice = wrong
                fix = advice.format(written[2])
            return InputError(f"`{_shortened(words)}` {what}", fix, place)
    return None


def _shortened(line: str) -> str:
    # Cutting first could leave a password without the `@` by which it is recognised.
    line = without_credentials(line)
    return line if len(line) <= _SHOWN else f"{line[:_SHOWN]}..."
