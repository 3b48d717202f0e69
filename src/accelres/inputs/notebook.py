"""Read the `pip install` commands of a notebook as requirements. No cell is run."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from accelres.inputs.collector import Collector
from accelres.inputs.lines import Line, logical_lines, parse_line
from accelres.inputs.locations import is_project, relative_path
from accelres.inputs.requirements import RequirementsReader
from accelres.model.demand import Demand
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.notebooks import code_cells

_SHELL_CELL = re.compile(r"\s*%%(bash|sh|shell|script|system)\b")
_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|[^;&|])+""")
_INSTALL = re.compile(
    r"\s*(?:(?:\w+=(?:\"[^\"]*\"|'[^']*'|\S*)|sudo|uv|\S+\s+-m)\s+)*(?:\S*/)?"
    r"(?P<tool>pip[\d.]*|conda|mamba|micromamba)\s+(?:-\S+\s+)*install\s(?P<words>.*)"
)
_QUOTED_OR_REDIRECTION = re.compile(r"""("[^"]*"|'[^']*')|\s\d?>(?!=).*""")
# These options mean in a requirements file what they mean on the command line.
_SWITCHES = ("--pre", "--no-index", "--no-deps", "--no-build-isolation")
_PLACES = ("-i", "--index-url", "--extra-index-url", "--extra-index", "-f", "--find-links", "--trusted-host")
_WITH_VALUE = (*_PLACES, "--only-binary", "--no-binary", "-C", "--config-settings")
_WITH_FILE = ("-r", "--requirement", "-c", "--constraint")
_EDITABLE = ("-e", "--editable")
_IRRELEVANT_VALUE = (
    *("-t", "--target", "--prefix", "--root", "--python", "--upgrade-strategy", "--progress-bar", "--cache-dir"),
    *("--timeout", "--default-timeout", "--retries", "--root-user-action", "--use-deprecated", "--use-feature"),
    *("--log", "--proxy", "--cert", "--torch-backend", "--index-strategy", "--prerelease"),
)
_UV_NAMES = {"--default-index": "--index-url", "--index": "--extra-index-url"}


def read_notebook(file: str, collector: Collector) -> None:
    """Add what the cells install. As when they are run in order, a later version of a package replaces an earlier."""
    reader, folder = RequirementsReader(collector), Path(file).parent
    demands: list[Demand] = []
    for option, value, place in _arguments(file, collector):
        if option in (*_SWITCHES, *_WITH_VALUE):
            reader.read_lines([Line(f"{option} {value}".strip(), place)], (folder,))
        elif re.search(r"\$|\{.*\}", value):
            collector.report(
                place, f"`{value}` is left out, since only running the cell gives its value", "write it out"
            )
        elif option in _WITH_FILE and os.path.lexists(folder / value):
            reader.read_lines([Line(f"{option} {value}", place)], (folder,))
        elif option not in _WITH_FILE and (demand := _demand(Line(value, place), folder, editable=bool(option))):
            if demand.name and (demand.specifier or demand.direct):
                demands = [_superseded(each, demand) for each in demands]
            demands.append(demand)
        else:
            collector.report(
                place, f"`{value}` is left out, since there is no such file here", "put it beside the notebook"
            )
    for demand in demands:
        collector.add(demand)
    collector.projects.append(relative_path(Path(file)))


def _demand(line: Line, folder: Path, *, editable: bool) -> Demand | None:
    """Parse one package, or return None for a path that an earlier cell would have fetched."""
    path = line.text.partition("[")[0]
    is_path = "://" not in line.text and (editable or re.search(r"^\.|/|\.whl$", path))
    if is_path and not (folder / path).is_file() and not is_project(folder / path):
        return None
    return parse_line(line, (folder,), editable=editable)


def _superseded(earlier: Demand, later: Demand) -> Demand:
    is_replaced = (earlier.name, earlier.marker) == (later.name, later.marker) and earlier.place != later.place
    return earlier._replace(specifier="", direct=None, hashes=()) if is_replaced else earlier


def _arguments(file: str, collector: Collector) -> Iterator[tuple[str, str, Place]]:
    """Yield each option with its value, and each package with an empty option."""
    for text, place in _shell_lines(file, collector.read(file)):
        for install in filter(None, map(_INSTALL.fullmatch, _COMMAND.findall(text))):
            if not install["tool"].startswith("pip"):
                collector.report(place, f"`{install['tool']} install` is not read", "install those packages with pip")
                continue
            try:
                words = iter(shlex.split(_QUOTED_OR_REDIRECTION.sub(r"\1", install["words"])))
            except ValueError:
                raise InputError("this `pip install` has an unclosed quote", "close it", place) from None
            for word in words:
                option, _, value = word.partition("=") if word.startswith("-") else ("", "", word)
                if short := re.fullmatch(r"-[qUIv]*([rceif])(.*)", word):  # As in `-qr requirements.txt`.
                    option, value = f"-{short[1]}", short[2]
                option = _UV_NAMES.get(option, option)
                if option in (*_WITH_VALUE, *_WITH_FILE, *_EDITABLE, *_IRRELEVANT_VALUE):
                    value = value or next(words, "")
                if option in ("", *_SWITCHES, *_WITH_VALUE, *_WITH_FILE, *_EDITABLE):
                    yield option, value, place


def _shell_lines(file: str, text: str) -> Iterator[Line]:
    for pieces in code_cells(file, text):
        code = "".join(piece for _, piece in pieces)
        numbers = [number for number, piece in pieces for _ in range(piece.count("\n"))] + [pieces[-1][0]]
        is_shell = _SHELL_CELL.match(code)
        if not is_shell and re.match(r"\s*%%(writefile|markdown|html)", code):
            continue
        for line, place in logical_lines(code, file):
            if is_shell or line.startswith(("!", "%", "pip install ")):
                yield Line(line.lstrip("!%"), Place(file, numbers[(place.line or 1) - 1]))
