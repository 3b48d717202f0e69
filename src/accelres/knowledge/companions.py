"""What each release of a compiled companion on PyPI was built for, as mined by scripts/mine_companions.py."""

import re
from functools import cached_property
from typing import Any, Literal, NamedTuple

from accelres.knowledge.tables import Numbers, Tables, dotted, numbers
from accelres.model.build import Backend, Family
from accelres.model.target import Platform
from accelres.support.versions import matches, parse_version, release_of

Match = Literal["any", "major", "minor"]
Record = dict[str, Any]

_PRERELEASE = re.compile(r"\d(a|b|rc|\.dev)\d")
_TORCH_1_RELEASES = 14


class Companion(NamedTuple):
    """How a release of a companion was built. Releases that were built alike compare equal."""

    torch: str = ""
    """The torch range that it works with; empty for any."""
    pin: str | None = None
    """The torch requirement that it declares."""
    family: Family | None = None
    """The one kind of torch that it works beside; None if it is pure Python, optional or indifferent."""
    cuda: Numbers | None = None
    """The toolkit that compiled it: (12, 8), or (12,) where the minor is unknown."""
    match: Match = "any"
    """How much of `cuda` torch's CUDA must share."""
    cxx11_abi: bool | None = None
    """Its C++ ABI, or None if no C++ string passes between it and torch."""
    libraries: tuple[Backend, ...] = ()
    """The backends (`cu126`, `rocm6.4`, `xpu`) of a wheel that holds a library for each and loads torch's."""

    @property
    def backend(self) -> Backend | None:
        """The torch backend that it was compiled with, if it is tied to one."""
        if self.family == "cuda":
            return Backend("cuda", self.cuda[:2]) if self.cuda and len(self.cuda) > 1 else None
        return Backend(self.family) if self.family else None

    def without_range(self) -> "Companion":
        """Return only what it needs of torch's build, without its range of torch releases."""
        return self._replace(torch="", pin=None)

    def wheel_record(self) -> Record:
        """Return the facts that can differ between platforms, as the table keeps them."""
        facts = {
            "family": self.family,
            "cuda": dotted(self.cuda) if self.cuda else None,
            "match": None if self.match == "any" else self.match,
            "cxx11_abi": self.cxx11_abi,
            "libraries": " ".join(map(str, self.libraries)) or None,
        }
        return {key: value for key, value in facts.items() if value is not None}

    @classmethod
    def from_records(cls, release: Record, wheel: Record) -> "Companion":
        facts = release | wheel
        return cls(
            torch=facts["torch"] if "torch" in facts else facts.get("pin", ""),
            pin=facts.get("pin"),
            family=facts.get("family"),
            cuda=numbers(facts.get("cuda", "")) or None,
            match=facts.get("match", "any"),
            cxx11_abi=facts.get("cxx11_abi"),
            libraries=tuple(map(Backend.parse, facts.get("libraries", "").split())),
        )


class Companions:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._by_version: dict[str, dict[str, Record]] = {}

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(path.stem for path in (self._tables.root / "builds" / "companions").glob("*.json")))

    def versions(self, name: str) -> tuple[str, ...]:
        """Return the known releases, oldest first, including yanked ones."""
        return tuple(self._releases(name))

    def date(self, name: str, version: str) -> str | None:
        date: str | None = self._release(name, version).get("date")
        return date

    def is_yanked(self, name: str, version: str) -> bool:
        return bool(self._release(name, version).get("yanked"))

    def is_pure_python(self, name: str, version: str) -> bool:
        return bool(self._release(name, version).get("pure"))

    def is_newer(self, name: str, version: str) -> bool:
        """Whether a release of a companion is later than all that its table has."""
        known = self.versions(name)
        return bool(known) and not self._release(name, version) and numbers(version) > numbers(known[-1])

    def built_for(self, name: str, torch_version: str) -> tuple[str, ...]:
        """Return the final, compiled releases that were made for a torch and are not yanked, oldest first."""
        return tuple(
            version
            for version, release in self._releases(name).items()
            if not (release.get("yanked") or release.get("pure") or _PRERELEASE.search(version))
            and (torch := release.get("torch", release.get("pin")))
            and matches(torch, torch_version)
        )

    def lookup(self, name: str, version: str, platform: Platform | None) -> Companion | None:
        """Describe PyPI's wheel of a release, or return None if unknown.

        With no platform, only its torch range is set.
        """
        release = self._release(name, version)
        if not release:
            return self._newer(name, version, platform) or self._older(name, version, platform)
        if platform is None:
            return Companion.from_records(release, {})
        wheels = release["wheels"]
        if platform.key not in wheels and self._table(name).get("cuda_only") and not release.get("pure"):
            # This platform has only the sdist, which needs CUDA too but is compiled for whichever CUDA torch has.
            return Companion.from_records(release, {"family": "cuda"})
        return Companion.from_records(release, wheels.get(platform.key, {}))

    def paired_series(self, name: str, version: str) -> str | None:
        """Return the torch series, such as `2.8`, that a release is made for, if its own number tells."""
        major, minor, *_ = (*numbers(version), 0, 0)
        ahead = self._tables.load("family.json")["paired"].get(name, {}).get(str(major))
        if ahead is None:
            return None
        return f"2.{minor + ahead}" if minor + ahead >= 0 else f"1.{_TORCH_1_RELEASES + minor + ahead}"

    def _releases(self, name: str) -> dict[str, Record]:
        if name not in self._by_version:
            records = self._table(name)["records"] if name in self.names else ()
            self._by_version[name] = {record["version"]: self._paired(name, record) for record in records}
        return self._by_version[name]

    def _paired(self, name: str, record: Record) -> Record:
        series = self.paired_series(name, record["version"])
        return record | {"torch": f"=={series}.*"} if series else record

    def _table(self, name: str) -> Record:
        return self._tables.load(f"companions/{name}.json")

    def _release(self, name: str, version: str) -> Record:
        releases = self._releases(name)
        public = release_of(version)
        if public in releases or not releases:
            return releases.get(public, {})
        parsed = parse_version(public)
        return next((release for known, release in releases.items() if parse_version(known) == parsed), {})

    def _newer(self, name: str, version: str, platform: Platform | None) -> Companion | None:
        """Describe a release newer than the table by its number, assuming the accelerator of the last known one."""
        series = self.paired_series(name, version)
        if series is None:
            return None
        last = self.lookup(name, self.versions(name)[-1], platform)
        return Companion(f"=={series}.*", family=last.family if last else None)

    def _older(self, name: str, version: str, platform: Platform | None) -> Companion | None:
        """Cap torch for a release older than the table, since its loose metadata would admit any torch."""
        oldest = next(iter(self._releases(name)), None)
        if oldest is None or "older" not in self._table(name):
            return None
        parsed, first = parse_version(version), parse_version(oldest)
        if not parsed or not first or parsed >= first or numbers(version) == numbers(oldest):
            return None
        return Companion(
            self._table(name)["older"], family="cuda" if platform and self._table(name).get("cuda_only") else None
        )
