"""The name, version and requirements that a project declares, in whichever of its files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from accelres.inputs.evaluate import clean_specifier, split_marker
from accelres.inputs.lines import Line, logical_lines, parse_line
from accelres.model.demand import Demand
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.names import suggestion
from accelres.support.text import read_text

MAX_EXTRA_VISITS = 20_000


class Declared(NamedTuple):
    """What a project declares. A field is None if only building the project would reveal it."""

    name: str = ""
    version: str | None = None
    requires_python: Line | None = None
    dependencies: Sequence[Line] | None = ()
    extras: Mapping[str, Sequence[Line]] | None = MappingProxyType({})

    @property
    def python_range(self) -> str:
        return checked_range(self.requires_python) if self.requires_python else ""


class NotDeclaredError(Exception):
    """The requirements asked for are known only by building the project."""


def checked_range(line: Line) -> str:
    try:
        return clean_specifier(line.text, True)
    except ValueError as error:
        raise InputError(str(error), 'write a range such as ">=3.10"', line.place) from None


def project_file(folder: Path, name: str) -> str:
    return (folder / name).as_posix()


def listed_in_files(folder: Path, names: Iterable[str], named_at: Place) -> list[Line]:
    files = [project_file(folder, name) for name in names]
    return [line for file in files for line in logical_lines(read_text(Path(file).absolute(), named_at), file)]


def all_of(*markers: str | None) -> str | None:
    present = list(dict.fromkeys(filter(None, markers)))
    return " and ".join(f"({marker})" for marker in present) if len(present) > 1 else next(iter(present), None)


def under_marker(line: Line, marker: str) -> Line:
    text, _, after = line.text.partition(";")
    text, own = split_marker(line.text) if "://" in line.text else (text, after)
    return line._replace(text=f"{text} ; {all_of(own and own.strip(), marker)}") if marker else line


def spelled_out(
    lines: Sequence[Line], project: Declared, folder: Path, extras: Iterable[str] = ()
) -> Iterator[tuple[Demand, str]]:
    """Yield each demand in `lines` and `extras` with its extra, following the project's references to itself."""
    pending: list[tuple[str, frozenset[str]]] = [(extra, frozenset()) for extra in ("", *extras)]
    visited: dict[str, list[frozenset[str]]] = {}
    for extra, markers in pending:
        if any(earlier <= markers for earlier in visited.setdefault(extra, [])):
            continue
        visited[extra].append(markers)
        if extra and project.extras is None:
            raise NotDeclaredError
        for line in (project.extras or {}).get(extra, ()) if extra else lines:
            if line.text.startswith("-"):
                continue
            demand = parse_line(line, (folder,))
            if not demand.name or demand.name != project.name:
                yield demand._replace(marker=all_of(*sorted(markers), demand.marker)), extra
                continue
            _check_extras(demand, project)
            pending += [(other, markers.union(filter(None, [demand.marker]))) for other in demand.extras]
            if len(pending) > MAX_EXTRA_VISITS:
                message = f"extras refer to each other in more than {MAX_EXTRA_VISITS:,} ways"
                raise InputError(message, "list the packages in the extra itself", line.place)


def _check_extras(demand: Demand, project: Declared) -> None:
    for extra in demand.extras:
        if project.extras is not None and extra not in project.extras:
            fix = suggestion(extra, project.extras, "declare it, or delete it here")
            raise InputError(f"{project.name} has no extra `{extra}`", fix, demand.place)
