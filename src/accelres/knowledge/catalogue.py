"""Which torch builds exist, on PyPI and on the PyTorch index, and what each was compiled for."""

import re
from functools import cache, cached_property
from typing import Any, NamedTuple

from packaging.version import Version

from accelres.knowledge.companions import Companions
from accelres.knowledge.tables import Tables, numbers
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import CPU, Backend, Build, Origin
from accelres.model.target import Platform, Target
from accelres.support.versions import has_label, release_of

Record = dict[str, Any]

# Before this, the CUDA wheels for aarch64 had requirements of their own, which were not sourced.
_AARCH64_SHARES_REQUIREMENTS = (2, 9)
# A backend may be built for a release newer than the catalogue, unless it missed more releases than this.
_RELEASES_A_BACKEND_LASTS = 3


class Release(NamedTuple):
    date: str
    requires_python: str


class Catalogue:
    """The known builds of torch.

    It lists only final releases, but accepts versions with a label or a nightly's suffix.
    """

    def __init__(self, tables: Tables, companions: Companions) -> None:
        self._tables, self._companions = tables, companions
        # `check` solves hundreds of small problems, and each asks for the same builds.
        self.pypi_build, self.index_build = cache(self._pypi_build), cache(self._index_build)

    @cached_property
    def _pypi(self) -> dict[str, Record]:
        return {record["version"]: record for record in self._tables.load("pypi.json")["records"]}

    @cached_property
    def _index(self) -> dict[tuple[str, Backend], Record]:
        records = self._tables.load("index.json")["records"]
        return {(record["version"], Backend.parse(record["backend"])): record for record in records}

    @cached_property
    def releases(self) -> dict[str, Release]:
        """The releases whose builds on the PyTorch index are catalogued, oldest first.

        Earlier ones have only PyPI's.
        """
        first = numbers(self._tables.load("pypi.json")["indexed_since"])
        records = (record for version, record in self._pypi.items() if numbers(version) >= first)
        return {record["version"]: Release(record["date"], record["requires_python"]) for record in records}

    @cached_property
    def backends(self) -> tuple[Backend, ...]:
        """The catalogued backends, by family and oldest first."""
        return tuple(sorted({backend for _, backend in self._index}))

    @cached_property
    def early_backends(self) -> tuple[Backend, ...]:
        """The backends that ended before the catalogue begins, newest first."""
        named = map(Backend.parse, self._tables.load("family.json")["early_builds"])
        return tuple(sorted(set(named) - set(self.backends), reverse=True))

    def index_backends(self, version: str, platform: Platform | None) -> tuple[Backend, ...]:
        """Return the backends known for a release, on one platform or on any."""
        records = ((backend, self._index.get((release_of(version), backend))) for backend in self.backends)
        return tuple(backend for backend, r in records if r and (platform is None or platform.key in r["wheels"]))

    def versions_of(self, backend: Backend) -> tuple[str, ...]:
        """Return the releases known for a backend, oldest first."""
        return tuple(version for version in self.releases if (version, backend) in self._index)

    def is_newer(self, version: str) -> bool:
        """Whether a release is later than all that are catalogued."""
        return numbers(version) > numbers(next(reversed(self.releases)))

    def is_complete(self, version: str) -> bool:
        """Whether a whole index page was seen for this release, so that what is not listed does not exist."""
        return bool(self._index.get((release_of(version), CPU), {}).get("complete"))

    def may_exist(self, version: str, backend: Backend) -> bool:
        """Whether the PyTorch index may have this build on some platform. The index itself has the last word.

        No whole page was seen for recent releases, so a build that is not listed gets the benefit of the doubt.
        """
        release, built = release_of(version), self.versions_of(backend)
        if (release, backend) in self._index:
            return True
        if self.is_complete(release):
            return False
        known = list(self.releases)
        if numbers(release) < numbers(known[0]):
            if backend.family == "cuda" and backend in (*self.backends, *self.early_backends):
                return release in self._tables.load("family.json")["early_builds"].get(str(backend), "").split()
            first = self.index_backends(known[0], None)
            return any(backend.family == other.family and backend <= other for other in first)
        if not built:
            return backend > max(other for other in self.backends if other.family == backend.family)
        if numbers(release) > numbers(known[-1]):
            return built[-1] in known[-1 - _RELEASES_A_BACKEND_LASTS :]
        is_carried_on = release == known[-1] and built[-1] == known[-2]
        return is_carried_on or numbers(built[0])[:2] <= numbers(release)[:2] <= numbers(built[-1])[:2]

    def _pypi_build(self, version: str, platform: Platform) -> Build:
        key = platform.key
        wheels = {release: record["wheels"].get(key) for release, record in self._pypi.items()}
        known = [
            release
            for release, wheel in wheels.items()
            if wheel and self._has_archs(Backend.parse(wheel["backend"]), wheel)
        ]
        if not known:
            return Build(version, CPU, "pypi")
        nearest = _nearest(version, known)
        wheel = wheels[nearest] | (wheels.get(release_of(version)) or {})
        return self._build(
            version, Backend.parse(wheel["backend"]), "pypi", wheel, None if nearest == release_of(version) else nearest
        )

    def _index_build(self, version: str, backend: Backend, platform: Platform) -> Build:
        """Return the build with its version as installed: `2.5.1+cu121`, or without a label if the wheel has none."""
        release = release_of(version)
        labelled = has_label(version) or self.is_labelled(TORCH, release, backend, platform)
        name = f"{release}+{backend}" if labelled else release
        own = self._index_wheel(release, backend, platform)
        if own is not None and self._has_archs(backend, own):
            return self._build(name, backend, "index", own, None)
        stand_in = self._stand_in(release, backend, platform)
        if stand_in is None:
            return self._build(name, backend, "index", own or {}, None)
        wheel = self._index[stand_in]["wheels"].get(platform.key) or {}
        return self._build(name, backend, "index", wheel | (own or {}), "+".join(map(str, stand_in)))

    def index_requirements(self, version: str, backend: Backend, platform: Platform) -> tuple[str, ...] | None:
        """Return what the build requires on account of its backend, or None if that is not known in full."""
        release = release_of(version)
        if self._index_wheel(release, backend, platform) is None:
            return None
        if backend == CPU:
            return ()
        if platform.system == "windows":
            return () if backend.family == "cuda" else None
        if platform.machine != "x86_64" and numbers(release) < _AARCH64_SHARES_REQUIREMENTS:
            return None
        requires = self._index[release, backend].get("requires")
        return None if requires is None else tuple(self._pypi[release]["requires"] if requires == "pypi" else requires)

    def has_wheel(self, version: str, backend: Backend, target: Target) -> bool:
        """Whether the index has this build for the target's Python and platform. glibc is a matter for `fit`."""
        release = release_of(version)
        wheel = self._index_wheel(release, backend, target.platform)
        if wheel is None:
            return False
        if not self.is_complete(release):
            on_pypi = self._pypi[release]["wheels"]
            like = on_pypi.get(target.platform.key, on_pypi["linux_x86_64"])
            wheel = like | wheel | {"python": f"{like['python']} {wheel.get('python', '')}"}
        return _installs(wheel, target)

    def has_pypi_wheel(self, version: str, target: Target) -> bool:
        wheel = self._pypi.get(release_of(version), {}).get("wheels", {}).get(target.platform.key)
        return wheel is not None and _installs(wheel, target)

    def builds(self, version: str, target: Target) -> list[Build]:
        """Return every build of a release with a wheel for the target's Python and platform, PyPI's first."""
        found = [self.pypi_build(version, target.platform)] if self.has_pypi_wheel(version, target) else []
        backends = (b for b in self.index_backends(version, target.platform) if self.has_wheel(version, b, target))
        return found + [self.index_build(version, backend, target.platform) for backend in backends]

    def is_labelled(self, name: str, version: str, backend: Backend, platform: Platform) -> bool:
        """Whether the wheel on the PyTorch index has `+backend` in its version."""
        family = self._tables.load("family.json")
        if platform.system == "macos" or name not in family["members"]:
            return False
        if name in family["labelled_until"]:
            last = family["labelled_until"][name].get(str(backend))
            return last is not None and Version(release_of(version)) <= Version(last)
        last = family["unlabelled_until"].get(platform.key, {}).get(name)
        return last is None or numbers(version) > numbers(last)

    def family_versions(self, name: str, torch_version: str, backend: Backend | None = None) -> tuple[str, ...]:
        """Return the releases of a family member that go with a torch (and with `backend`), oldest first."""
        versions = self._companions.built_for(name, torch_version)
        seen = self._tables.load("family.json")["seen"].get(name)
        if seen is None or backend is None:
            return versions
        return tuple(version for version in versions if str(backend) in seen.get(version, "").split())

    def release_date(self, name: str, version: str) -> str | None:
        """Return the day on which PyPI got the release, or the day in a nightly's version, as `YYYY-MM-DD`."""
        if nightly := re.search(r"\.dev(\d{4})(\d\d)(\d\d)\b", version):
            return "-".join(nightly.groups())
        if name != TORCH:
            series = self._companions.paired_series(name, version)
            own_date = self._companions.date(name, release_of(version))
            return own_date or (series and self.release_date(TORCH, f"{series}.0"))
        date: str | None = self._pypi.get(release_of(version), {}).get("date")
        return date

    def _index_wheel(self, release: str, backend: Backend, platform: Platform) -> Record | None:
        wheel: Record | None = self._index.get((release, backend), {}).get("wheels", {}).get(platform.key)
        return wheel

    def _stand_in(self, release: str, backend: Backend, platform: Platform) -> tuple[str, Backend] | None:
        """Find the nearest release of this backend whose facts are known, or else that of the nearest backend."""
        runtime = backend.version
        relatives = [other for other in self.backends if other.family == backend.family]
        older = [other for other in reversed(relatives) if other.version <= runtime]
        newer = [other for other in relatives if other.version > runtime]
        same_major_first = sorted(older + newer, key=lambda other: other.version[:1] != runtime[:1])
        for other in same_major_first:
            known = [
                version
                for version in self.versions_of(other)
                if (wheel := self._index_wheel(version, other, platform)) is not None and self._has_archs(other, wheel)
            ]
            if known:
                return _nearest(release, known), other
        return None

    def _archs_of_backend(self, backend: Backend) -> str | None:
        """Return the GPU architectures if the backend alone decides them, or None if each build has its own."""
        if backend.family in ("cpu", "xpu"):
            return ""
        sdk = self._tables.load("drivers.json")["rocm"]["sdk"]
        return sdk["devices"] if backend.family == "rocm" and backend.version >= numbers(sdk["since"]) else None

    def _has_archs(self, backend: Backend, wheel: Record) -> bool:
        return "archs" in wheel or self._archs_of_backend(backend) is not None

    def _build(self, version: str, backend: Backend, origin: Origin, wheel: Record, assumed_from: str | None) -> Build:
        archs = self._archs_of_backend(backend) or wheel.get("archs", "")
        return Build(
            version,
            backend,
            origin,
            archs=tuple(archs.split()),
            cxx11_abi=wheel.get("cxx11_abi"),
            glibc=wheel.get("glibc"),
            assumed_from=assumed_from,
        )


def _nearest(version: str, known: list[str]) -> str:
    """Return the newest known release that is not later, or else the oldest. A nightly counts as its release."""
    wanted = (*numbers(version), 0, 0)[:3]
    return next((release for release in reversed(known) if numbers(release) <= wanted), known[0])


def _installs(wheel: Record, target: Target) -> bool:
    python = ".".join(map(str, target.python_release[:2])) + ("t" if target.python.endswith("t") else "")
    new_enough = "macos" not in wheel or numbers(wheel["macos"]) <= target.platform.effective_version
    return new_enough and python in wheel.get("python", "").split()
