"""Select, from all the files on a page, the releases that the target can use."""

import datetime
import re
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import urljoin

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import BuildTag, parse_wheel_filename
from packaging.version import Version

from accelres.index.addresses import is_safe_filename
from accelres.index.cache import pack
from accelres.index.configuration import Query
from accelres.index.pages.parsing import SDIST_ENDINGS, Link
from accelres.index.pages.store import Page
from accelres.index.pages.tags import NEAR, TagRanks
from accelres.model.release import HAS_WHEEL, NEAR_WHEEL, PRERELEASE, YANKED
from accelres.model.target import Target
from accelres.support.names import normalise
from accelres.support.untrusted import one_line
from accelres.support.versions import label_of, version_or_none

_SDIST_RANK = 1_000_000
_BACKEND = re.compile(r"cpu|xpu|cu\d|rocm")
_SHARED_FOLDERS = ("whl", "test", "nightly")


class _Usable(NamedTuple):
    rank: int
    link: Link


class _Objection(NamedTuple):
    distance: int
    """How far the file is from being usable."""
    reason: str


_ONLY_VARIANTS = _Objection(2, "needs an installer for variant wheels (PEP 825), which accelres does not choose among")


class Columns(NamedTuple):
    versions: tuple[str, ...]
    flags: bytes
    dates: tuple[str, ...]
    files: tuple[bytes, ...]
    """Packed rows of filename, link, SHA-256, size and sidecar."""
    undated: bool
    too_new: dict[str, str]


class Selector:
    def __init__(self, target: Target) -> None:
        self._ranks = TagRanks(target)
        self._target = target
        self._python = target.python_full_version

    def select(self, page: Page, query: Query) -> Columns:
        """Return the usable releases.

        This is a cold run's hot loop, so tags are tested before any version is parsed.
        """
        cutoff = query.cutoff.text if query.cutoff else ""
        spelled: dict[str, list[_Usable]] = {}
        near: dict[str, list[Link]] = {}
        undated = False
        for link in _links(page, query):
            filename = link["filename"]
            parts = filename.split("-", 2)
            rank = self._ranks[parts[-1]] if filename[-4:] == ".whl" else _SDIST_RANK + (filename[-7:] != ".tar.gz")
            if rank < NEAR or not (query.wheels if rank < _SDIST_RANK else query.sdists):
                continue
            uploaded = link.get("upload-time")
            if cutoff and uploaded and uploaded >= cutoff:
                continue
            if rank == NEAR:
                near.setdefault(parts[1], []).append(link)
            elif admits_python(link.get("requires-python"), self._python) and is_safe_filename(filename):
                spelled.setdefault(version_in(filename, query.name), []).append(_Usable(rank, link))
                undated = undated or not uploaded
        # `1.0` and `1.0.0` are one release.
        releases: dict[Version, list[_Usable]] = {}
        nearly: set[Version] = set()
        for text, found in spelled.items():
            if (version := version_or_none(text)) and (query.prereleases or not version.is_prerelease):
                releases.setdefault(version, []).extend(found)
                if text in near:
                    nearly.add(version)
        rows = [_release(version, releases[version], version in nearly) for version in sorted(releases, reverse=True)]
        versions, flags, dates, files = zip(*rows, strict=True) if rows else ((), (), (), ())
        with_wheels = {text for text, found in spelled.items() if any(each.rank < _SDIST_RANK for each in found)}
        too_new = self._too_new({text: links for text, links in near.items() if text not in with_wheels})
        return Columns(versions, bytes(flags), dates, files, undated, too_new)

    def _too_new(self, near: dict[str, list[Link]]) -> dict[str, str]:
        found = {}
        for text, links in near.items():
            needs = [
                needed
                for link in links
                if (needed := self._ranks.system_needed(link["filename"].split("-", 2)[-1]))
                and not link.get("yanked")
                and admits_python(link.get("requires-python"), self._python)
            ]
            if needs and (version := version_or_none(text)):
                found[str(version)] = ".".join(map(str, min(needs)))
        return found

    def rank(self, filename: str) -> int:
        return self._ranks[filename.split("-", 2)[-1]] if filename.endswith(".whl") else _SDIST_RANK

    def reasons(self, page: Page, query: Query) -> dict[str, str]:
        """Return, for each version that `select` leaves out, why its most promising file is of no use."""
        found: dict[Version, list[_Objection]] = {}
        for link in _links(page, query):
            if version := version_or_none(version_in(link["filename"], query.name)):
                found.setdefault(version, []).append(self._objection(link, query))
            elif version := version_or_none(_version_of_variant(link["filename"], query.name)):
                found.setdefault(version, []).append(_ONLY_VARIANTS)
        closest = {str(version): min(found[version]).reason for version in sorted(found, reverse=True)}
        return {version: reason for version, reason in closest.items() if reason}

    def _objection(self, link: Link, query: Query) -> _Objection:
        rank = self.rank(link["filename"])
        if query.cutoff and (link.get("upload-time") or "") >= query.cutoff.text:
            return _Objection(5, "was published after the --exclude-newer date")
        if not query.prereleases and Version(version_in(link["filename"], query.name)).is_prerelease:
            return _Objection(5, "is a pre-release, which uv's or pip's settings rule out")
        if not admits_python(link.get("requires-python"), self._python):
            return _Objection(1, f"needs Python {one_line(link['requires-python'])}")
        if rank < 0:
            return _Objection(3, f"has no wheel for Python {self._target.python} on {self._target.platform}")
        if rank == _SDIST_RANK and not query.sdists:
            return _Objection(4, "has only an sdist, which --only-binary rules out")
        if rank < _SDIST_RANK and not query.wheels:
            return _Objection(2, "has no sdist, which --no-binary asks for")
        return _Objection(0, "")


def version_in(filename: str, name: str) -> str:
    """Return the version as the file's name spells it, or "" if this is no wheel or sdist of the project.

    `packaging.utils` is not used because it rejects old names that pip still installs.
    """
    if filename.endswith(".whl"):
        parts = filename.split("-")
        if len(parts) == 5 or (len(parts) == 6 and parts[2][:1].isdigit()):
            # Old tools wrote the dash of `1.0-1` as an underscore.
            return parts[1].replace("_", "-") if normalise(parts[0]) == name else ""
        return ""
    for ending in SDIST_ENDINGS:
        if filename.endswith(ending):
            # Old sdists have dashes in both name and version.
            dash = filename.find("-", len(name))
            return filename[dash + 1 : -len(ending)] if dash > 0 and normalise(filename[:dash]) == name else ""
    return ""


def _version_of_variant(filename: str, name: str) -> str:
    """Return the version of a variant wheel, whose name has a label after its platform."""
    return version_in(f"{filename.rpartition('-')[0]}.whl", name) if filename.endswith(".whl") else ""


def row_of(link: Link) -> tuple[Any, ...]:
    """Return what is kept of a usable file: its name, link, SHA-256, size and metadata sidecar."""
    sidecar = link.get("core-metadata", link.get("dist-info-metadata"))
    return link["filename"], link["url"], (link.get("hashes") or {}).get("sha256"), link.get("size"), sidecar


def _links(page: Page, query: Query) -> list[Link]:
    """Return the page's links, without the other backends' files that the PyTorch index lists on a backend's page."""
    if not query.backend or "triton" in query.name or query.name.startswith("rocm"):
        return page.links
    shared = (*_SHARED_FOLDERS, page.url.partition(f"/{query.backend}/")[0].rpartition("/")[2])

    def belongs(link: Link) -> bool:
        label = label_of(version_in(link["filename"], query.name))
        if _BACKEND.match(label):
            return label == query.backend
        # Without a label only the folder tells. A mirror may have its own layout, so only what is surely foreign goes.
        folder = urljoin(page.url, link["url"]).partition("?")[0].split("/")[-2]
        return folder == query.backend or not (folder in shared or _BACKEND.match(folder))

    return list(filter(belongs, page.links))


def _plausible(day: str) -> str:
    """Return the day, or nothing if no upload can have it. Some servers write the year 1 for an unknown time."""
    try:
        return day if 1990 < datetime.date.fromisoformat(day).year < 3000 and day[4] == day[7] == "-" else ""
    except ValueError:
        return ""


def _release(version: Version, found: list[_Usable], has_near: bool) -> tuple[str, int, str, bytes]:
    date = _plausible(min([file.link.get("upload-time") or "" for file in found])[:10])
    standing = [file for file in found if not file.link.get("yanked")]
    usable = sorted(standing or found, key=attrgetter("rank"))
    if len(usable) > 1 and usable[0].rank == usable[1].rank:
        usable.sort(key=_build_tag, reverse=True)
        usable.sort(key=attrgetter("rank"))
    flags = HAS_WHEEL if usable[0].rank < _SDIST_RANK else NEAR_WHEEL if has_near else 0
    flags |= (PRERELEASE if version.is_prerelease else 0) | (0 if standing else YANKED)
    rows = [row_of(file.link) for file in usable]
    return str(version), flags, date if date.replace("-", "").isdecimal() else "", pack(rows)


def _build_tag(file: _Usable) -> BuildTag:
    try:
        _, _, build, _ = parse_wheel_filename(file.link["filename"])
    except ValueError:
        return ()
    return build


@lru_cache(maxsize=2048)
def admits_python(requires_python: str | None, python: str) -> bool:
    try:
        return not requires_python or SpecifierSet(requires_python).contains(python, prereleases=True)
    except InvalidSpecifier:
        return True  # As pip does.
