"""The lines of a requirements file, and the requirement on one of them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.inputs.evaluate import check_marker, expand_variables
from accelres.inputs.locations import ARCHIVE_SUFFIXES, is_url, locate, path_of
from accelres.inputs.mistakes import invalid_line, known_mistake, reject_wrong_name
from accelres.inputs.syntax import split_extras, split_marker, split_requirement
from accelres.model.demand import Demand
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.names import NAME

MAX_LINE_LENGTH = 2**20

_COMMENT = r"(?:^|(?<=\s))#"
_NAMED_URL = rf"{NAME}\s*(?:\[[^\]]*\]\s*)?@"
_UNQUOTED_WORD = r"""("[^"]*"|'[^']*')|[A-Z]+"""
_TRAILING_EXTRAS = r"\[([\w.,\s-]*)\]$"


class Line(NamedTuple):
    text: str
    place: Place


def logical_lines(text: str, file: str) -> Iterator[Line]:
    """Lines without comments, joined where a backslash continues them, each at the place where it starts."""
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
    """A relative path is looked for under each of `bases` in turn."""
    text, place = line.text.strip(), line.place
    try:
        if _is_location(text) or (editable and not re.match(_NAMED_URL, text)):
            demand = _unnamed(text, place, bases, editable)
        else:
            demand = _named(text, place, bases, editable)
        if demand.marker:
            demand = demand._replace(
                marker=re.sub(_UNQUOTED_WORD, lambda part: part[1] or part[0].lower(), demand.marker)
            )
            check_marker(demand.marker or "")
    except ValueError as error:
        raise invalid_line(text, str(error), place) from None
    return demand


def expanded_at(text: str, place: Place) -> str:
    try:
        return expand_variables(text)
    except InputError as error:
        raise InputError(error.message, error.hint, place) from None


def base_holding(path: str, bases: Sequence[Path]) -> Path:
    """The first base under which the path exists, or else the first."""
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
        text = expanded_at(text, place)
    name, extras, specifier, url, marker = split_requirement(text)
    if not url:
        reject_wrong_name(name, specifier, place)
        return Demand(name, specifier, place, extras, marker)
    if name == "git" and re.match(r"[\w.-]+\.\w+:", url):
        raise ValueError(f"a git URL is written git+ssh://git@{url.replace(':', '/', 1)}")
    if re.fullmatch(r"v?\d[\d.]*|latest", url):
        raise ValueError(f"`@` introduces a URL; a version is written {name}==VERSION")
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
        raise ValueError("a git URL starts with git+, as in git+https://")
    found = locate(location, editable=editable, base=base)
    all_extras = tuple(sorted({*found.extras, *split_extras(extras[1] if extras else "")}))
    return Demand(found.name, "", place, all_extras, marker, found.direct, found.hashes)


def _reject_prose(location: str, place: Place) -> None:
    """A pasted command or table row can hold a `/` without being a path with spaces."""
    is_prose = not re.search(r"[/.]", location.partition(" ")[0]) or re.search(r" //| --| install ", location)
    if is_prose and (mistake := known_mistake(location, place)):
        raise mistake
    if re.match(r"(?i)(git\+|https?:)", location) and not location.lower().endswith(ARCHIVE_SUFFIXES):
        raise ValueError("its URL is followed by more text; a marker starts with ` ; `")
