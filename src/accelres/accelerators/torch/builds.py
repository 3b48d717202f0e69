"""torch's candidates are builds, so that the backend is chosen inside the solve."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from accelres.accelerators.torch.index import TorchIndex
from accelres.knowledge.catalogue import catalogue
from accelres.knowledge.fit import backends_for, fit, preference
from accelres.model.build import Build, is_backend
from accelres.model.demand import BackendHint
from accelres.model.errors import UnreachableError
from accelres.model.release import HAS_WHEEL, PRERELEASE
from accelres.resolve.domain import Choice, Domain, StaleDomainError, UnavailableError
from accelres.resolve.masks import VersionMasks, bit, mask_of, parse_version
from accelres.resolve.problem import Problem, Source, WheelReader
from accelres.support.versions import matches

# A backend may turn up again for this many releases after the last that the catalogue knows.
_RELEASES_A_BACKEND_LASTS = 3


def meets_hint(build: Build, hint: BackendHint) -> bool:
    if hint.backend == "pypi":
        return build.origin == "pypi"
    if None not in (hint.cxx11_abi, build.cxx11_abi) and hint.cxx11_abi != build.cxx11_abi:
        return False
    names_major = hint.backend.startswith("cu") and len(hint.backend) == len("cu12")
    return build.backend[:-1] == hint.backend if names_major else build.backend == hint.backend


def misfit_of(build: Build, problem: Problem) -> str | None:
    is_trusted = problem.kept is not None or (problem.any_accelerator and build.family != "cpu")
    return None if is_trusted else fit(build, problem.target).misfit


def wanted_backends(problem: Problem) -> tuple[str, ...]:
    """The backends worth looking for on the PyTorch index, best first."""
    hints = [hint.backend for hint in problem.backend_hints]
    if "pypi" in hints:
        return ()
    named = tuple(dict.fromkeys(backend for backend in hints if is_backend(backend) and len(backend) != len("cu12")))
    if problem.any_accelerator and not named:
        return tuple(backend for backend in reversed(catalogue().backends) if backend[:-1] in hints)
    return named or backends_for(problem.target)


class BuildDomain(Domain):
    """Newest release first; within one, PyPI's build and then the index's, best first.

    Index builds come from the catalogue and are confirmed only when chosen, so PyPI's own costs no request there.
    """

    def __init__(self, problem: Problem, source: Source, index: TorchIndex, reader: WheelReader) -> None:
        self._problem, self._source, self._index, self._reader = problem, source, index, reader
        self._listing = source.listing("torch")
        self._on_pypi = {version: position for position, version in enumerate(self._listing.versions)}
        self._backends = wanted_backends(problem)
        self._labelled = self._labelled_builds()
        seen = self._seen_on_index()
        releases = sorted({*self._listed_releases(), *seen}, key=parse_version, reverse=True)
        self.builds = [build for release in releases for build in self._builds_of(release, seen.get(release, []))]
        flags = [self._flags(build) for build in self.builds]
        super().__init__("torch", [build.release for build in self.builds], flags, list(map(self._date, self.builds)))

    def matching(self, specifier: str) -> int:
        if "+" not in specifier and "===" not in specifier:
            return super().matching(specifier)
        return mask_of(i for i, build in enumerate(self.builds) if VersionMasks([build.version]).matching(specifier))

    def matching_rule(self, specifier: str) -> int:
        if "+" in specifier:
            named = (f"{build.release}+{build.backend}" for build in self.builds)
            return mask_of(i for i, version in enumerate(named) if matches(specifier, version))
        return super().matching_rule(specifier)

    def label(self, position: int) -> str:
        return str(self.builds[position])

    def unusable(self) -> Mapping[str, str]:
        return self._listing.unusable()

    def choose(self, position: int, torch: Build | None) -> Choice:
        build = self.builds[position]
        if build.origin != "index":
            files = self._listing.files(self._on_pypi[build.version])
            choice = Choice(build.version, self._source.metadata("torch", build.version, files[0]), files)
        else:
            self._index.backends_tried[build.backend] = None
            published = self._index.releases("torch", build.backend)
            self._require(position, published)
            if published is None:
                return self._index.catalogued_torch(build)
            choice = self._index.choose("torch", build.backend, published[build.release])
        if self._is_beyond_catalogue(build):
            build = self._reader.torch_build(choice.files[0], choice.version, build.origin) or build
            build = build._replace(version=self.builds[position].version)
            if misfit := misfit_of(build, self._problem):
                raise UnavailableError(bit(position), misfit)
            if build.backend != self.builds[position].backend:
                self.builds[position] = build
                raise StaleDomainError
        return choice._replace(build=build._replace(version=choice.version))

    def _require(self, position: int, published: Mapping[str, int] | None) -> None:
        backend, target = self.builds[position].backend, self._problem.target
        missing = mask_of(
            i
            for i, build in enumerate(self.builds)
            if build.origin == "index"
            and build.backend == backend
            and not (
                catalogue().has_wheel(build.release, backend, target)
                if published is None
                else build.release in published
            )
        )
        if missing & bit(position):
            where = "in the catalogue" if published is None else "on the PyTorch index"
            raise UnavailableError(missing, f"has no wheel {where} for Python {target.python} on {target.platform.key}")

    def _listed_releases(self) -> Iterator[str]:
        yield from self._labelled
        if self._problem.channel == "stable":
            yield from (version for version in self._listing.versions if "+" not in version)
            yield from (release for release in catalogue().releases if self._index.is_in_time("torch", release))

    def _labelled_builds(self) -> dict[str, list[Build]]:
        """Builds on the user's own indexes: a wheelhouse's `+cu121`, or a publisher's `+git8907517`."""
        found: dict[str, list[Build]] = {}
        for position, version in enumerate(self._listing.versions):
            release, _, label = version.partition("+")
            if not (label and self._listing.flags[position] & HAS_WHEEL):
                continue
            if is_backend(label):
                known = catalogue().index_build(version, label, self._problem.target.platform)
                found.setdefault(release, []).append(known._replace(origin="direct"))
            elif build := self._reader.torch_build(self._listing.files(position)[0], version, "direct"):
                found.setdefault(release, []).append(build._replace(version=version))
        return found

    def _seen_on_index(self) -> dict[str, list[str]]:
        """Pages are read up front only where nothing else names the releases."""
        channel = self._problem.channel
        backends = self._backends if channel != "stable" else self._backends[: not self._listing.versions]
        seen: dict[str, list[str]] = {}
        for backend in backends:
            for release in self._index.releases("torch", backend) or ():
                seen.setdefault(release, []).append(backend)
        if channel != "stable" and backends and not any(map(self._source.torch_page_exists, backends)):
            url = self._source.torch_page("torch", backends[0])
            hint = f"the catalogue holds no {channel} builds; check the proxy, the mirror or the backend"
            raise UnreachableError(f"{url} is refused or missing, as is every other backend that fits", hint)
        return seen

    def _builds_of(self, release: str, seen: list[str]) -> list[Build]:
        known, target = catalogue(), self._problem.target
        builds: list[Build] = []
        backends = list(seen)
        if self._problem.channel == "stable":
            position = self._on_pypi.get(release)
            if position is not None and self._listing.flags[position] & HAS_WHEEL:
                builds.append(known.pypi_build(release, target.platform))
            backends += [backend for backend in self._backends if self._may_exist(release, backend)]
        builds += sorted(self._labelled.get(release, ()), key=lambda build: preference(build.backend, target))
        for backend in sorted(set(backends), key=lambda backend: preference(backend, target)):
            builds.append(known.index_build(release, backend, target.platform))
        return builds

    def _may_exist(self, release: str, backend: str) -> bool:
        """Catalogued, or plausible where the catalogue is not known to be whole: the index has the last word."""
        known, target = catalogue(), self._problem.target
        if known.has_wheel(release, backend, target):
            return True
        if self._problem.backend_hints and len(self._backends) == 1:
            return not known.is_complete(release) or release in self._on_pypi
        if known.is_complete(release) or release not in self._on_pypi:
            return False
        built, releases = known.versions_of(backend), list(known.releases)
        if not built or parse_version(release) < parse_version(built[0]):
            return False
        age = releases.index(release) if release in known.releases else len(releases) - 1
        return age - releases.index(built[-1]) <= _RELEASES_A_BACKEND_LASTS

    def _is_beyond_catalogue(self, build: Build) -> bool:
        oldest, *_, newest = catalogue().releases
        is_within = parse_version(oldest) <= parse_version(build.release) <= parse_version(newest)
        return bool(build.assumed_from) and build.family != "cpu" and not is_within

    def _flags(self, build: Build) -> int:
        if build.origin != "index":
            return self._listing.flags[self._on_pypi[build.version]]
        return HAS_WHEEL | PRERELEASE * parse_version(build.release).is_prerelease

    def _date(self, build: Build) -> str:
        position = self._on_pypi.get(build.release)
        listed = "" if position is None else self._listing.dates[position]
        return listed or catalogue().release_date("torch", build.release) or ""
