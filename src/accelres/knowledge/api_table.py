"""The format of `index_data/api/*.jsonl`, shared by its writer (`scripts/mine_api.py`) and its reader.

The first line lists the releases. Each other line is `[scope, record]`, sorted, so that a look-up parses only the
lines it needs. A scope is a module (`torch.nn`) or a class (`torch.nn.modules.linear:Linear`). A record has:

- `in`: the releases that have the scope, by position (`3-7,9-`); elsewhere, an empty text means all of these;
- `open`: those in which it may hold any name;
- `bases`: scope -> releases;
- `names`: releases -> place -> names. The place is OWN, SUBMODULE, another scope, or empty for a plain value.
  `a=b` is called `b` there, `a=` is that module itself, and UNSURE marks a name that may exist;
- `keywords`: function -> releases -> its keywords, with ANY_KEYWORD where it may take others.

In memory a set of releases is a number with one bit for each.
"""

import json
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

FORMAT = 1
OWN = ":"
SUBMODULE = "."
UNSURE = "?"
ANY_KEYWORD = "*"


class Member(NamedTuple):
    releases: int
    sure: bool
    target: str
    """A scope, a function (`scope:name`, or `scope.name` in a class), or empty if nothing is known of it."""


class Record(NamedTuple):
    releases: int
    open_in: int
    bases: dict[str, int]
    members: dict[str, list[Member]]
    keywords: dict[str, dict[str, str]]


def child_of(scope: str, name: str) -> str:
    """Return the target for a class or function defined in a scope."""
    return f"{scope}.{name}" if ":" in scope else f"{scope}:{name}"


def split_target(target: str) -> tuple[str, str]:
    """Split a target into its scope and its name, reversing `child_of`."""
    cut = max(target.rfind(":"), target.rfind("."))
    return target[:cut], target[cut + 1 :]


def runs(releases: int) -> Iterator[int]:
    """Yield each stretch of consecutive releases, oldest first."""
    while releases:
        run = releases & ~(releases + (releases & -releases))
        yield run
        releases ^= run


def write_releases(releases: int, count: int) -> str:
    """Write a set of releases as text.

    A stretch that reaches the newest is left open, so that refreshes change little.
    """
    stretches = []
    for run in runs(releases):
        first, last = (run & -run).bit_length() - 1, run.bit_length() - 1
        stretches.append(f"{first}-" if last == count - 1 else str(first) if first == last else f"{first}-{last}")
    return ",".join(stretches)


def read_releases(text: str, count: int) -> int:
    releases = 0
    for stretch in filter(None, text.split(",")):
        first, dash, last = stretch.partition("-")
        end = int(last) + 1 if last else count if dash else int(first) + 1
        releases |= (1 << end) - (1 << int(first))
    return releases


class ApiTable:
    def __init__(self, data: bytes) -> None:
        header, *self._lines = data.splitlines()
        self.releases: tuple[str, ...] = tuple(json.loads(header)["releases"])
        self._records: dict[str, Record | None] = {}

    def record(self, scope: str) -> Record | None:
        if scope not in self._records:
            start = f'["{scope}",'.encode(errors="replace")
            position = bisect_left(self._lines, start)
            found = position < len(self._lines) and self._lines[position].startswith(start)
            self._records[scope] = self._parse(self._lines[position]) if found else None
        return self._records[scope]

    def scopes_mentioning(self, word: str) -> Iterator[str]:
        encoded = word.encode(errors="replace")
        return (line[2 : line.index(b'"', 2)].decode() for line in self._lines if encoded in line)

    def keywords(self, function: str) -> Iterator[tuple[int, list[str]]]:
        """Yield a function's keywords, grouped by the releases that take them. An unknown function yields nothing."""
        scope, name = split_target(function)
        if ":" in function and (record := self.record(scope)):
            for text, words in record.keywords.get(name, {}).items():
                yield self._read(text) or record.releases, words.split()

    def _read(self, text: str) -> int:
        return read_releases(text, len(self.releases))

    def _parse(self, line: bytes) -> Record:
        scope, fields = json.loads(line)
        exists = self._read(fields["in"])
        members: dict[str, list[Member]] = {}
        for text, places in fields.get("names", {}).items():
            releases = self._read(text) or exists
            for place, words in places.items():
                for word in words.split():
                    name, renamed, original = word.removeprefix(UNSURE).partition("=")
                    if place == SUBMODULE:
                        target = f"{scope}.{name}"
                    elif not place or (renamed and not original):
                        target = place
                    else:
                        target = child_of(scope if place == OWN else place, original or name)
                    members.setdefault(name, []).append(Member(releases, not word.startswith(UNSURE), target))
        bases = {base: self._read(text) or exists for base, text in fields.get("bases", {}).items()}
        return Record(exists, self._read(fields.get("open", "")), bases, members, fields.get("keywords", {}))
