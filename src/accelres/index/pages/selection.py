"""From every file on a page to the releases that the target can use."""

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from accelres.index.cache import pack
from accelres.index.pages.links import Link, is_safe_filename, row_of, version_in
from accelres.index.pages.tags import NEAR, TagRanks
from accelres.model.release import HAS_WHEEL, NEAR_WHEEL, PRERELEASE, YANKED
from accelres.model.target import Target
from accelres.support.untrusted import one_line
from accelres.support.versions import version_or_none

_Ranked = list[tuple[int, Link]]

_SDIST_RANK = 1_000_000
_BUILD_TAG = re.compile(r"(\d{1,18})(.*)")


class Wanted(NamedTuple):
    name: str
    cutoff: str = ""
    """Files uploaded at or after this UTC time are left out."""
    wheels: bool = True
    sdists: bool = True


class Columns(NamedTuple):
    versions: tuple[str, ...]
    flags: bytes
    dates: tuple[str, ...]
    files: tuple[bytes, ...]
    """Packed rows of filename, link, SHA-256, size and sidecar."""
    undated: bool


class Selector:
    def __init__(self, target: Target) -> None:
        self._ranks = TagRanks(target)
        self._target = target
        self._python = target.python_full_version

    def select(self, links: Iterable[Link], wanted: Wanted) -> Columns:
        """The hot loop of a cold run: most files leave on their tags, before any version is parsed."""
        name, cutoff, wheels, sdists = wanted
        ranks, python = self._ranks, self._python
        spelled: dict[str, _Ranked] = {}
        near: set[str] = set()
        undated = False
        for link in links:
            filename = link["filename"]
            parts = filename.split("-", 2)
            rank = ranks[parts[-1]] if filename[-4:] == ".whl" else _SDIST_RANK + (filename[-7:] != ".tar.gz")
            if rank < NEAR or (rank == NEAR and parts[1] in near) or not (wheels if rank < _SDIST_RANK else sdists):
                continue
            uploaded = link.get("upload-time")
            if cutoff and uploaded and uploaded >= cutoff:
                continue
            if rank == NEAR:
                near.add(parts[1])
            elif _admits(link.get("requires-python"), python) and is_safe_filename(filename):
                text = version_in(filename, name) or ""
                spelled.setdefault(text, []).append((rank, link))
                undated = undated or not uploaded
        rows = [_release(*release) for release in _by_version(spelled, near)]
        versions, flags, dates, files = zip(*rows, strict=True) if rows else ((), (), (), ())
        return Columns(versions, bytes(flags), dates, files, undated)

    def rank(self, filename: str) -> int:
        if not filename.endswith(".whl"):
            return _SDIST_RANK
        return self._ranks[filename.split("-", 2)[-1]]

    def reasons(self, links: Iterable[Link], wanted: Wanted) -> dict[str, str]:
        """For each version that `select` leaves out, why its most promising file is of no use."""
        found: dict[Version, list[tuple[int, str]]] = {}
        for link in links:
            if version := version_or_none(version_in(link["filename"], wanted.name) or ""):
                found.setdefault(version, []).append(self._objection(link, wanted))
        closest = {str(version): min(found[version])[1] for version in sorted(found, reverse=True)}
        return {version: reason for version, reason in closest.items() if reason}

    def _objection(self, link: Link, wanted: Wanted) -> tuple[int, str]:
        rank = self.rank(link["filename"])
        if wanted.cutoff and (link.get("upload-time") or "") >= wanted.cutoff:
            return 5, "was published after the --exclude-newer date"
        if not _admits(link.get("requires-python"), self._python):
            return 1, f"needs Python {one_line(link['requires-python'])}"
        if rank < 0:
            return 3, f"has no wheel for Python {self._target.python} on {self._target.platform}"
        if rank == _SDIST_RANK and not wanted.sdists:
            return 4, "has only an sdist, which --only-binary rules out"
        if rank < _SDIST_RANK and not wanted.wheels:
            return 2, "has no sdist, which --no-binary asks for"
        return 0, ""


def _by_version(spelled: dict[str, _Ranked], near: set[str]) -> list[tuple[Version, _Ranked, bool]]:
    """Newest first, with `1.0` and `1.0.0` as one."""
    parsed = [(version, text) for text in spelled if (version := version_or_none(text))]
    parsed.sort(key=itemgetter(0))
    releases: list[tuple[Version, _Ranked, bool]] = []
    for version, text in parsed:
        found, has_near = spelled[text], text in near
        if releases and releases[-1][0] == version:
            version, earlier, had_near = releases.pop()
            found, has_near = earlier + found, has_near or had_near
        releases.append((version, found, has_near))
    return releases[::-1]


def _release(version: Version, found: _Ranked, has_near: bool) -> tuple[str, int, str, bytes]:
    date = min([link.get("upload-time") or "" for _, link in found])[:10]
    standing = [pair for pair in found if not pair[1].get("yanked")]
    usable = standing or found
    usable.sort(key=itemgetter(0))
    if len(usable) > 1 and usable[0][0] == usable[1][0]:
        usable.sort(key=_by_build_tag, reverse=True)
        usable.sort(key=itemgetter(0))
    flags = HAS_WHEEL if usable[0][0] < _SDIST_RANK else NEAR_WHEEL if has_near else 0
    flags |= (PRERELEASE if version.is_prerelease else 0) | (0 if standing else YANKED)
    rows = [row_of(link) for _, link in usable]
    return str(version), flags, date if date.replace("-", "").isdecimal() else "", pack(rows)


def _by_build_tag(pair: tuple[int, Link]) -> tuple[int, str]:
    filename = pair[1]["filename"]
    match = _BUILD_TAG.match(filename.split("-")[2]) if filename.count("-") == 5 else None
    return (int(match[1]), match[2]) if match else (-1, "")


@lru_cache(maxsize=2048)
def _admits(requires_python: str | None, python: str) -> bool:
    try:
        return not requires_python or SpecifierSet(requires_python).contains(python, prereleases=True)
    except InvalidSpecifier:
        return True  # As pip does.
