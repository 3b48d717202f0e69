"""The candidates of torch and its family. torch's are builds, so that the backend is chosen inside the solve."""

from collections.abc import Iterator, Mapping

from accelres.accelerators.torch.index import TorchIndex
from accelres.accelerators.torch.reader import WheelReader
from accelres.knowledge.companions import Companion
from accelres.knowledge.constraints import Constraints, backend_rule
from accelres.knowledge.fit import fit, preference, wanted_family
from accelres.knowledge.vocabulary import TORCH, TRITON, placeholder_of
from accelres.model.build import Backend, Build, backend_named
from accelres.model.cause import Obstacle, Reason
from accelres.model.errors import UnreachableError
from accelres.model.release import HAS_WHEEL, NO_RELEASES, PRERELEASE
from accelres.resolve.domain import Choice, Domain, IndexDomain, StaleDomainError, UnavailableError
from accelres.resolve.masks import VersionMasks, bit, mask_of, parse_version
from accelres.resolve.problem import Problem, Source
from accelres.support.versions import has_label, label_of, matches, release_of


def misfit_of(build: Build, problem: Problem) -> Obstacle | None:
    is_trusted = problem.kept is not None or (problem.any_accelerator and build.family != "cpu")
    return None if is_trusted else fit(problem.knowledge, build, problem.target).misfit


def known_misfit_of(build: Build, problem: Problem) -> Obstacle | None:
    """Returns what rules a build out before it is tried. One that is newer than the catalogue is read first."""
    if not (build.assumed_from and not build.is_read and problem.knowledge.catalogue.is_newer(build.release)):
        misfit = misfit_of(build, problem)
        return _as_assumed(misfit, build) if misfit and build.is_read else misfit
    misfit = misfit_of(build._replace(archs=(), glibc=None), problem)
    return None if misfit and misfit.reason is Reason.DRIVER and build.origin == "pypi" else misfit


def _as_assumed(misfit: Obstacle, build: Build) -> Obstacle:
    """Words an obstacle as a guess if it rests on the facts of another build."""
    is_guess = build.assumed_from and (misfit.reason is Reason.NO_KERNELS or build.has_assumed_backend)
    return Obstacle(Reason.ASSUMED, (misfit, build.assumed_from)) if is_guess else misfit


class BuildDomain(Domain):
    """Orders torch's builds: the newest release first, and within one, PyPI's build and then the index's, best first.

    Index builds come from the catalogue and are confirmed only when chosen, so PyPI's own costs no request there.
    """

    def __init__(self, problem: Problem, source: Source, index: TorchIndex, reader: WheelReader) -> None:
        self._problem, self._source, self._index, self._reader = problem, source, index, reader
        self._listing = source.listing(TORCH)
        self._on_pypi = {version: position for position, version in enumerate(self._listing.versions)}
        if self._may_need_a_new_backend():
            self._index.discover_backends()
        self._backends = self._index.backends
        self._labelled = self._labelled_builds()
        self.builds: list[Build] = self._all_builds(self._seen_on_index())
        if problem.channel == "stable" and self._backends and not any(map(self._may_serve, self.builds)):
            self.builds = self._all_builds(self._newer_on_index())
        flags = [self._flags(build) for build in self.builds]
        super().__init__(TORCH, [build.release for build in self.builds], flags, list(map(self._date, self.builds)))

    def matching(self, specifier: str) -> int:
        if not has_label(specifier) and "===" not in specifier:
            return super().matching(specifier)
        return mask_of(i for i, build in enumerate(self.builds) if VersionMasks([build.version]).matching(specifier))

    def matching_rule(self, specifier: str) -> int:
        if has_label(specifier):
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
            choice = Choice(build.version, self._source.metadata(TORCH, build.version, files[0]), files)
        else:
            self._index.backends_tried[build.backend] = None
            published = self._index.releases(TORCH, build.backend)
            self._require(position, published)
            if published is None:
                self._judge_unread(position)
                choice = self._index.catalogued_torch(build)
                if choice.incomplete:
                    raise UnavailableError(bit(position), Obstacle(Reason.UNKNOWN_TO_CATALOGUE))
                return choice
            choice = self._index.choose(TORCH, build.backend, published[build.release])
            self._index.find_own_triton(choice.metadata, build.backend)
            self._index.find_missing(choice.metadata, build.backend)
        if self._is_beyond_catalogue(build):
            self._read(position, choice)
        return choice._replace(build=build._replace(version=choice.version))

    def _read(self, position: int, choice: Choice) -> None:
        """Replaces what was assumed of a build with what its wheel says, and has the search start again."""
        guess = self.builds[position]
        read = self._reader.torch_build(choice.files[0], choice.version, guess.origin)
        if read is None:
            self._judge_unread(position)
            return
        build = read._replace(version=guess.version, is_read=True)
        if build.family in ("cuda", "rocm") and not build.archs:
            build = build._replace(archs=guess.archs, assumed_from=guess.assumed_from)
        self.builds[position] = build
        raise StaleDomainError

    def _judge_unread(self, position: int) -> None:
        if misfit := misfit_of(self.builds[position], self._problem):
            raise UnavailableError(bit(position), _as_assumed(misfit, self.builds[position]))

    def _require(self, position: int, published: Mapping[str, int] | None) -> None:
        backend, target = self.builds[position].backend, self._problem.target
        missing = mask_of(
            i
            for i, build in enumerate(self.builds)
            if build.origin == "index"
            and build.backend == backend
            and not (
                self._index.catalogue.has_wheel(build.release, backend, target)
                if published is None
                else build.release in published
            )
        )
        if missing & bit(position):
            reason = Reason.NOT_IN_CATALOGUE if published is None else Reason.NOT_ON_TORCH_INDEX
            raise UnavailableError(missing, Obstacle(reason, (target.python, target.platform.key)))

    def _all_builds(self, seen: Mapping[str, list[Backend]]) -> list[Build]:
        releases = sorted({*self._listed_releases(), *seen}, key=parse_version, reverse=True)
        return [build for release in releases for build in self._builds_of(release, seen.get(release, []))]

    def _may_serve(self, build: Build) -> bool:
        return build.backend in self._backends and known_misfit_of(build, self._problem) is None

    def _may_need_a_new_backend(self) -> bool:
        """Tells whether the newest release is beyond the catalogue, is wanted, and will not come from PyPI."""
        problem, listing, known = self._problem, self._listing, self._index.catalogue
        newest = next((i for i, flags in enumerate(listing.flags) if flags == HAS_WHEEL), None)
        if newest is None or not known.is_newer(release := listing.versions[newest]) or TORCH in problem.preferred:
            return False
        lines = (*problem.requirements, *problem.constraints)
        if problem.pypi_only or not all(matches(each.specifier, release) for each in lines if each.name == TORCH):
            return False
        build = known.pypi_build(release, problem.target.platform)
        if problem.backend_hints or build.family != wanted_family(problem.target):
            return wanted_family(problem.target) in ("cuda", "rocm") or problem.any_accelerator
        read = self._reader.torch_build(listing.files(newest)[0], release, "pypi") if build.family != "cpu" else None
        return misfit_of(read or build, problem) is not None

    def _newer_on_index(self) -> dict[str, list[Backend]]:
        """Returns the releases on the PyTorch index that are later than the catalogue's."""
        seen: dict[str, list[Backend]] = {}
        for backend in self._backends:
            for release in filter(self._index.catalogue.is_newer, self._index.releases(TORCH, backend) or ()):
                seen.setdefault(release, []).append(backend)
        return seen

    def _listed_releases(self) -> Iterator[str]:
        yield from self._labelled
        if self._problem.channel == "stable":
            yield from (version for version in self._listing.versions if not has_label(version))
            yield from (release for release in self._index.catalogue.releases if self._index.is_in_time(TORCH, release))

    def _labelled_builds(self) -> dict[str, list[Build]]:
        """Returns the builds on the user's own indexes, such as a wheelhouse's `+cu121` or a vendor's `+git8907517`."""
        found: dict[str, list[Build]] = {}
        for position, version in enumerate(self._listing.versions):
            release, label = release_of(version), label_of(version)
            if not (label and self._listing.flags[position] & HAS_WHEEL):
                continue
            if backend := backend_named(label):
                known = self._index.catalogue.index_build(version, backend, self._problem.target.platform)
                found.setdefault(release, []).append(known._replace(origin="direct"))
            elif build := self._reader.torch_build(self._listing.files(position)[0], version, "direct"):
                found.setdefault(release, []).append(build._replace(version=version))
        return found

    def _seen_on_index(self) -> dict[str, list[Backend]]:
        """Returns the releases on the PyTorch index, which is read up front only if nothing else names them."""
        channel = self._problem.channel
        backends = self._backends if channel != "stable" else self._backends[: not self._listing.versions]
        seen: dict[str, list[Backend]] = {}
        for backend in backends:
            for release in self._index.releases(TORCH, backend) or ():
                seen.setdefault(release, []).append(backend)
        if channel != "stable" and backends and not any(map(self._index.pages.torch_page_exists, backends)):
            url = self._index.pages.torch_page(TORCH, backends[0])
            hint = f"the catalogue holds no {channel} builds; check the proxy, the mirror or the backend"
            raise UnreachableError(f"{url} is refused or missing, as is every other backend that fits", hint)
        return seen

    def _builds_of(self, release: str, seen: list[Backend]) -> list[Build]:
        known, target = self._index.catalogue, self._problem.target
        builds: list[Build] = []
        backends = list(seen)
        if self._problem.channel == "stable":
            position = self._on_pypi.get(release)
            if position is not None and self._listing.flags[position] & HAS_WHEEL:
                builds.append(known.pypi_build(release, target.platform))
            backends += [backend for backend in self._backends if self._is_worth_asking(release, backend)]
        builds += sorted(
            self._labelled.get(release, ()),
            key=lambda build: preference(self._problem.knowledge, build.backend, target),
        )
        for backend in sorted(set(backends), key=lambda backend: preference(self._problem.knowledge, backend, target)):
            builds.append(known.index_build(release, backend, target.platform))
        return builds

    def _is_worth_asking(self, release: str, backend: Backend) -> bool:
        """Tells whether to ask the index, which has the last word, for a build that is named or may exist."""
        known = self._index.catalogue
        if known.has_wheel(release, backend, self._problem.target):
            return True
        if backend in self._index.discovered:
            return release in self._index.discovered[backend]
        if self._problem.backend_hints and len(self._backends) == 1:
            return not known.is_complete(release) or release in self._on_pypi
        return release in self._on_pypi and not known.is_complete(release) and known.may_exist(release, backend)

    def _is_beyond_catalogue(self, build: Build) -> bool:
        oldest, *_, newest = self._index.catalogue.releases
        is_within = parse_version(oldest) <= parse_version(build.release) <= parse_version(newest)
        return bool(build.assumed_from) and build.family != "cpu" and not (is_within or build.is_read)

    def _flags(self, build: Build) -> int:
        if build.origin != "index":
            return self._listing.flags[self._on_pypi[build.version]]
        return HAS_WHEEL | PRERELEASE * parse_version(build.release).is_prerelease

    def _date(self, build: Build) -> str:
        position = self._on_pypi.get(build.release)
        listed = "" if position is None else self._listing.dates[position]
        return listed or self._index.catalogue.release_date(TORCH, build.release) or ""


class MemberDomain(Domain):
    """Holds the releases of a member of torch's family. torch's build decides where each comes from."""

    leader = TORCH

    def __init__(
        self, name: str, known: Constraints, problem: Problem, source: Source, index: TorchIndex, reader: WheelReader
    ) -> None:
        self._known, self._problem, self._source, self._index, self._reader = known, problem, source, index, reader
        self._read: dict[str, Companion] = {}
        """What the wheels say of the releases that are newer than the table."""
        self._listing = source.listing(name)
        # With no kernels to be had for the target, the empty release is as good as any.
        self._empty = placeholder_of(name) if wanted_family(problem.target) in ("cuda", "rocm") else None
        self._on_pypi = {v: position for position, v in enumerate(self._listing.versions) if v != self._empty}
        self._backends = self._index.backends
        found = {
            version: (self._listing.flags[position], self._listing.dates[position])
            for version, position in self._on_pypi.items()
            if problem.channel == "stable" or has_label(version) or self._is_pure(name, version)
        }
        for version in self._index_releases(name):
            flags, date = found.get(version, (PRERELEASE * parse_version(version).is_prerelease, ""))
            found[version] = flags | HAS_WHEEL, date or self._index.catalogue.release_date(name, version) or ""
        versions = sorted(found, key=parse_version, reverse=True)
        super().__init__(name, versions, [found[v][0] for v in versions], [found[v][1] for v in versions])

    def matching(self, specifier: str) -> int:
        # The label names a backend, which reaches the solve as a hint.
        clauses = (release_of(clause).replace("===", "==") for clause in specifier.split(","))
        return super().matching(",".join(clauses))

    def unusable(self) -> Mapping[str, str]:
        empty = {self._empty: "is empty: only the PyTorch index has its kernels"} if self._empty else {}
        return {**self._listing.unusable(), **empty}

    def choose(self, position: int, torch: Build | None) -> Choice:
        assert torch is not None
        version = self.versions[position]
        self._read_if_newer(version)
        # A labelled wheel on the user's own index says itself what it goes with.
        if has_label(version) or self._prefers_pypi(version, torch):
            return self._from_pypi(version)
        published = self._published(torch)
        if published is None and version in self._catalogued(torch):
            labelled = self._index.catalogue.is_labelled(
                self.name, version, torch.backend, self._problem.target.platform
            )
            return self._index.catalogued(
                self.name, f"{version}+{torch.backend}" if labelled else version, torch.backend
            )
        if published and version in published:
            return self._index.choose(self.name, torch.backend, published[version])
        obstacle = self._without_index(version, torch)
        if obstacle is None:
            return self._from_pypi(version)
        offered = self._catalogued(torch) if published is None else published
        judged = (v for v in self.versions if v == version or not (v in offered or self._is_newer(v)))
        alike = (v for v in judged if self._without_index(v, torch) == obstacle)
        raise UnavailableError(mask_of(map(self.versions.index, alike)), obstacle, backend_rule(self.name))

    def _is_newer(self, version: str) -> bool:
        companions = self._problem.knowledge.companions
        return version in self._on_pypi and not has_label(version) and companions.is_newer(self.name, version)

    def _read_if_newer(self, version: str) -> None:
        if self._is_newer(version) and self._known.has_table(self.name):
            file = self._listing.files(self._on_pypi[version])[0]
            read = self._reader.companion(self.name, file) if file.is_wheel else None
            if read and (read.cuda or read.libraries):
                self._read[version] = read

    def _index_releases(self, name: str) -> list[str]:
        if self._problem.channel != "stable" or self._empty:
            return [release for backend in self._backends for release in self._index.releases(name, backend) or ()]
        # Where PyPI has no wheel for this platform, the index still may.
        known = (
            v
            for v in self._problem.knowledge.companions.versions(name)
            if not self._problem.knowledge.companions.is_yanked(name, v)
        )
        missing = [v for v in known if v not in self._on_pypi and not parse_version(v).is_prerelease]
        return [v for v in missing if self._backends and self._index.is_in_time(name, v)]

    def _published(self, torch: Build) -> Mapping[str, int] | None:
        return self._index.releases(self.name, torch.backend) if self._backends else {}

    def _catalogued(self, torch: Build) -> tuple[str, ...]:
        return self._index.catalogue.family_versions(self.name, torch.release, torch.backend)

    def _prefers_pypi(self, version: str, torch: Build) -> bool:
        """Tells whether to take PyPI's wheel. Beside the index's torch, it must be pure or for the same backend."""
        if self._without_index(version, torch) or self._is_labelled_by_user():
            return False
        if self._is_pure(self.name, version) or torch.origin == "pypi":
            return True
        companions = self._problem.knowledge.companions
        companion = self._read.get(version) or companions.lookup(self.name, version, self._problem.target.platform)
        return companion is not None and companion.backend == torch.backend

    def _is_labelled_by_user(self) -> bool:
        demands = (*self._problem.requirements, *self._problem.constraints)
        return any(demand.name == self.name and has_label(demand.specifier) for demand in demands)

    def _without_index(self, version: str, torch: Build) -> Obstacle | None:
        """Returns why PyPI's wheel cannot replace a release that the PyTorch index lacks, or None if it can."""
        if version not in self._on_pypi:
            return Obstacle(Reason.NO_BUILD, (torch.backend,))
        if not self._problem.knowledge.heeds(backend_rule(self.name)):
            return None
        if companion := self._read.get(version) or self._known.companion(self.name, version):
            need = self._known.wheel_need(self.name, companion)
            obstacle = need.obstacle(torch) if need else None
        else:
            own = self._index.catalogue.pypi_build(torch.release, self._problem.target.platform).backend
            fits = own == torch.backend or torch.origin == "pypi"
            obstacle = None if fits else Obstacle(Reason.GOES_WITH, (own,))
        return Obstacle(Reason.NO_FITTING_BUILD, (torch.backend, obstacle)) if obstacle else None

    def _from_pypi(self, version: str) -> Choice:
        files = self._listing.files(self._on_pypi[version])
        return Choice(version, self._source.metadata(self.name, version, files[0]), files)

    def _is_pure(self, name: str, version: str) -> bool:
        return self._problem.knowledge.companions.is_pure_python(name, version)


class IndexOnlyDomain(Domain):
    """Holds the ROCm and XPU tritons and `rocm*`, which come from a backend's page or the user's sources, like torch.

    PyPI's packages of these names satisfy no torch, so it is not asked unless torch has a source of the user's own.
    """

    leader = TORCH

    def __init__(self, name: str, index: TorchIndex, source: Source, *, has_own_torch: bool) -> None:
        self.name, self._index, self._source = name, index, source
        self._is_asked_elsewhere = name in index.elsewhere
        self._own = source.listing(name) if has_own_torch or self._is_asked_elsewhere else NO_RELEASES
        versions = sorted(self._offered(), key=parse_version, reverse=True)
        flags = [HAS_WHEEL | PRERELEASE * parse_version(version).is_prerelease for version in versions]
        super().__init__(name, versions, flags, [""] * len(versions))

    def is_stale(self) -> bool:
        is_newly_missed = self.name in self._index.elsewhere and not self._is_asked_elsewhere
        return is_newly_missed or not self._offered() <= set(self.versions)

    def choose(self, position: int, torch: Build | None) -> Choice:
        assert torch is not None
        version = self.versions[position]
        if version in self._usable_beside(torch):
            files = self._own.files(self._own.versions.index(version))
            return Choice(version, self._source.metadata(self.name, version, files[0]), files)
        published = self._index.releases(self.name, torch.backend)
        if published is None:
            return self._index.catalogued(self.name, version, torch.backend)
        if version not in published:
            offered = {*published, *self._usable_beside(torch)}
            missing = mask_of(i for i, other in enumerate(self.versions) if other not in offered)
            raise UnavailableError(missing, Obstacle(Reason.NO_BUILD, (torch.backend,)))
        return self._index.choose(self.name, torch.backend, published[version])

    def _usable_beside(self, torch: Build) -> list[str]:
        """Returns what the user's sources offer. A labelled release cannot be PyPI's placeholder."""
        return [version for version in self._own.versions if torch.origin != "index" or has_label(version)]

    def _offered(self) -> set[str]:
        """Returns the versions that the user's sources and the pages of the backends tried so far offer."""
        backends = self._index.backends_tried or self._index.backends[: not self._own.versions]
        published = {version for backend in backends for version in self._index.releases(self.name, backend) or ()}
        return published | set(self._own.versions) | self._index.catalogued_pins.get(self.name, set())


class TritonDomain(Domain):
    """Holds the default index's releases of `triton`, with those that only the PyTorch index has."""

    def __init__(self, ordinary: IndexDomain, index: TorchIndex) -> None:
        self._ordinary, self._index, self._own = ordinary, index, dict(index.own_tritons)
        listing = ordinary.listing
        found = dict.fromkeys(ordinary.versions, (HAS_WHEEL, ""))
        found |= zip(listing.versions, zip(listing.flags, listing.dates, strict=True), strict=True)
        found |= dict.fromkeys(self._own, (HAS_WHEEL, ""))
        versions = sorted(found, key=parse_version, reverse=True)
        super().__init__(TRITON, versions, [found[v][0] for v in versions], [found[v][1] for v in versions])

    def is_stale(self) -> bool:
        return self._own != self._index.own_tritons

    def choose(self, position: int, torch: Build | None) -> Choice:
        version = self.versions[position]
        if version in self._own:
            return self._index.choose(TRITON, *self._own[version])
        return self._ordinary.choose(self._ordinary.versions.index(version), None)
