"""Read the package versions in a paste: a freeze, `pip list`, `conda list`, `collect_env` or an installer's log."""

import re
from collections.abc import Container, Iterator
from enum import IntEnum
from typing import NamedTuple
from urllib.parse import unquote

from accelres.doctor.paste import Paste
from accelres.knowledge.vocabulary import TORCH
from accelres.support.names import normalise
from accelres.support.versions import parse_version

NAME = r"[A-Za-z0-9][\w.-]{0,100}(?<![.-])"
VERSION = r"\d[\w.!+]{0,100}(?<![.])"
_PIN = re.compile(rf"(?<![^\s,'\"\[\]`])({NAME})(?:\[[\w,.-]*\])?(?: ?===? ?({VERSION})(?![\w.]*\*)| @ (\S+))")
_AROUND_A_PIN = re.compile(r"[\s`+*,'\"\\-]*(?:\[pip3?\]\s*)?(?:[#;(].*)?")
_REQUEST = re.compile(r"(?i)\b(?:install|requires?|depends|collecting|satisfies|found for)\s")
_CONDA_ROW = re.compile(rf"(?:\[conda\] |- )?({NAME})(?: +|=)({VERSION})(?:(?: +|=)([\w.<>]+)(?: +\S+)?)?")
_PIP_ROW = re.compile(rf"(?<!\S)({NAME})[ \t|]+v?({VERSION})(?!\S)")
_JSON_ROW = re.compile(rf'"name": ?"({NAME})", ?"version": ?"({VERSION})"')
_TABLE_HEADER = re.compile(r"(?i)(?:# *Name|Package)[ \t|]+Version\b")
_CONDA_NAMES = {"pytorch": TORCH}
_FLATTENED_FROM = 3


class Mention(IntEnum):
    """The ways in which a paste gives a version. When two disagree, the higher one is believed."""

    IN_PASSING = 0
    CONDA = 1
    LISTED = 2
    JUST_INSTALLED = 3


class Listed(NamedTuple):
    name: str
    version: str
    line: int
    mention: Mention
    build: str = ""
    """This is conda's build string or the URL of a wheel. It is empty for a package from an index."""


class PastedPackages(NamedTuple):
    packages: dict[str, Listed]
    ambiguous: dict[str, list[Listed]]
    """The packages that are listed in several versions, as when two environments are pasted."""


def read_listing(paste: Paste, known: Container[str]) -> PastedPackages:
    """Collect the packages in a paste.

    Outside a table, `name 1.2` counts only for a `known` name, since logs are full of such pairs.
    """
    by_name: dict[str, list[Listed]] = {}
    for listed in (*_rows(paste, known), *_from_log(paste)):
        if parse_version(listed.version):
            name = normalise(listed.name)
            by_name.setdefault(name, []).append(listed._replace(name=name))
    listing = PastedPackages({}, {})
    for name, entries in by_name.items():
        mention = max(entry.mention for entry in entries)
        best = sorted((entry for entry in entries if entry.mention == mention), key=lambda entry: entry.line)
        versions = {entry.version: entry for entry in best}
        if len(versions) > 1 and mention != Mention.JUST_INSTALLED:
            listing.ambiguous[name] = list(versions.values())
            continue
        # pip lists conda's packages too, but only conda knows their build.
        builds = (entry.build for entry in entries if entry.build and entry.version == best[-1].version)
        listing.packages[name] = best[-1]._replace(build=next(builds, ""))
    return listing


def _rows(paste: Paste, known: Container[str]) -> Iterator[Listed]:
    in_table = False
    for number, line in enumerate(paste.lines, 1):
        if header := _TABLE_HEADER.match(line):
            in_table = True
            flattened = _pairs(_PIP_ROW, line[header.end() :], number)
            yield from (row._replace(name=_CONDA_NAMES.get(row.name, row.name)) for row in flattened)
        elif "==" in line or " @ " in line:
            yield from _pins(line, number, paste)
        elif row := _table_row(line, number):
            if in_table or row.mention == Mention.CONDA or normalise(row.name) in known:
                yield row
        elif line.strip("- |"):
            in_table = False
            yield from _pairs(_JSON_ROW, line, number)


def _pairs(pattern: re.Pattern[str], line: str, number: int) -> Iterator[Listed]:
    return (Listed(name, version, number, Mention.LISTED) for name, version in pattern.findall(line))


def _pins(line: str, number: int, paste: Paste) -> Iterator[Listed]:
    """Read a line that consists of pins. A sentence or a command that happens to contain a pin is skipped."""
    if paste.is_uv_log and line.startswith("- "):
        return
    pins = list(_PIN.finditer(line))
    only_pins = _AROUND_A_PIN.fullmatch(_PIN.sub("", line))
    # What precedes a colon only introduces the list: "after pip install I have: a==1 b==2 ...".
    start = line.rfind(": ", 0, pins[0].start() if pins else 0) + 1
    if not only_pins and (len(pins) < _FLATTENED_FROM or _REQUEST.search(line, start)):
        return
    mention = Mention.JUST_INSTALLED if paste.is_uv_log and line.startswith("+ ") else Mention.LISTED
    for pin in pins:
        name, version, url = pin.groups("")
        wheel = re.match(r"[\w.]+-(\d[^-]*)-.*\.whl", unquote(url).rpartition("/")[2])
        # `rank==0` is more likely a line of code, unless the paste shows a package of that name.
        if "." in version or wheel or (version and normalise(name) in paste.package_folders):
            yield Listed(name, wheel[1] if wheel else version, line=number, mention=mention, build=url)


def _table_row(line: str, number: int) -> Listed | None:
    if (row := _CONDA_ROW.fullmatch(line)) and row[3] and re.search(r"_|<pip>|^0$|^py\d+$", row[3]):
        by_pip = row[3] in ("pypi_0", "<pip>", "dev_0")
        name = _CONDA_NAMES.get(row[1], row[1])
        return Listed(name, row[2], line=number, mention=Mention.CONDA, build="" if by_pip else row[3])
    # A third column is where an editable package lives, or a wheel's build number.
    if (row := _PIP_ROW.match(line)) and re.fullmatch(r"(?: +(?:\d+|/.*|[A-Z]:\\.*))?", line[row.end() :]):
        return Listed(row[1], row[2], number, Mention.LISTED)
    return None


def _from_log(paste: Paste) -> Iterator[Listed]:
    for number, line in enumerate(paste.lines, 1):
        for word in line.partition("Successfully installed ")[2].split():
            name, _, version = word.rpartition("-")
            if name:
                yield Listed(name, version, number, Mention.JUST_INSTALLED)
    mentions = (
        rf"^Requirement already satisfied: ({NAME}).* \(({VERSION})\)$",
        rf"but you have ({NAME}) ({VERSION})",
        rf"^({NAME}) ({VERSION}) (?:requires|has requirement) ",
        rf"^Name: ({NAME})\nVersion: ({VERSION})",
    )
    for pattern in mentions:
        yield from (Listed(match[1], match[2], line, Mention.IN_PASSING) for match, line in paste.matches(pattern))
