"""The rest of torch's family: a candidate is a release, and torch's build decides where it comes from."""

from __future__ import annotations

from collections.abc import Mapping

from accelres.accelerators.torch.builds import wanted_backends
from accelres.accelerators.torch.index import TorchIndex
from accelres.knowledge.catalogue import catalogue
from accelres.knowledge.companions import companions, mismatch
from accelres.model.build import Build
from accelres.model.release import HAS_WHEEL, PRERELEASE
from accelres.resolve.domain import Choice, Domain, UnavailableError
from accelres.resolve.masks import mask_of, parse_version
from accelres.resolve.problem import Problem, Source


class MemberDomain(Domain):
    follows_torch = True

    def __init__(self, name: str, problem: Problem, source: Source, index: TorchIndex) -> None:
        self._problem, self._source, self._index = problem, source, index
        self._listing = source.listing(name)
        self._on_pypi = {version: position for position, version in enumerate(self._listing.versions)}
        self._backends = wanted_backends(problem)
        found = {
            version: (self._listing.flags[position], self._listing.dates[position])
            for version, position in self._on_pypi.items()
            if problem.channel == "stable" or "+" in version or self._is_pure(name, version)
        }
        for version in self._index_releases(name):
            flags, date = found.get(version, (PRERELEASE * parse_version(version).is_prerelease, ""))
            found[version] = flags | HAS_WHEEL, date or catalogue().release_date(name, version) or ""
        versions = sorted(found, key=parse_version, reverse=True)
        super().__init__(name, versions, [found[v][0] for v in versions], [found[v][1] for v in versions])

    def matching(self, specifier: str) -> int:
        # The label names a backend, which reaches the solve as a hint.
        clauses = (clause.partition("+")[0].replace("===", "==") for clause in specifier.split(","))
        return super().matching(",".join(clauses))

    def unusable(self) -> Mapping[str, str]:
        return self._listing.unusable()

    def choose(self, position: int, torch: Build | None) -> Choice:
        assert torch is not None
        version = self.versions[position]
        # A labelled wheel on the user's own index says itself what it goes with.
        if "+" in version or self._prefers_pypi(version, torch):
            return self._from_pypi(version)
        published = self._published(torch)
        if published is None and version in self._catalogued(torch):
            labelled = catalogue().is_labelled(self.name, version, torch.backend, self._problem.target.platform)
            return self._index.catalogued(
                self.name, f"{version}+{torch.backend}" if labelled else version, torch.backend
            )
        if published and version in published:
            return self._index.choose(self.name, torch.backend, published[version])
        objection = self._objection(version, torch)
        if objection is None:
            return self._from_pypi(version)
        offered = self._catalogued(torch) if published is None else published
        alike = (v for v in self.versions if v not in offered and self._objection(v, torch) == objection)
        reason = f"has no {torch.backend} build" + (f", and PyPI's wheel {objection}" if objection else "")
        raise UnavailableError(mask_of(map(self.versions.index, alike)), reason, f"{self.name}-backend")

    def _index_releases(self, name: str) -> list[str]:
        if self._problem.channel != "stable":
            return [release for backend in self._backends for release in self._index.releases(name, backend) or ()]
        # Where PyPI has no wheel for this platform, the index still may.
        known = (v for v in companions().versions(name) if not companions().is_yanked(name, v))
        missing = [v for v in known if v not in self._on_pypi and not parse_version(v).is_prerelease]
        return [v for v in missing if self._backends and self._index.is_in_time(name, v)]

    def _published(self, torch: Build) -> Mapping[str, int] | None:
        return self._index.releases(self.name, torch.backend) if self._backends else {}

    def _catalogued(self, torch: Build) -> tuple[str, ...]:
        return catalogue().family_versions(self.name, torch.release, torch.backend)

    def _prefers_pypi(self, version: str, torch: Build) -> bool:
        """Beside the index's torch, only a wheel of that very backend, or of none, is as good as the index's."""
        if self._objection(version, torch) is not None or self._is_labelled_by_user():
            return False
        if self._is_pure(self.name, version) or torch.origin == "pypi":
            return True
        companion = companions().lookup(self.name, version, self._problem.target.platform)
        return companion is not None and companion.backend == torch.backend

    def _is_labelled_by_user(self) -> bool:
        demands = (*self._problem.requirements, *self._problem.constraints)
        return any(demand.name == self.name and "+" in demand.specifier for demand in demands)

    def _objection(self, version: str, torch: Build) -> str | None:
        """What is wrong with PyPI's wheel: empty if there is none to take, None if nothing is."""
        if version not in self._on_pypi:
            return ""
        knowledge = self._problem.knowledge
        if not knowledge.enabled or f"{self.name}-backend" in knowledge.ignored:
            return None
        companion = companions().lookup(self.name, version, self._problem.target.platform)
        if companion is None:
            own = catalogue().pypi_build(torch.release, self._problem.target.platform)
            return None if own.backend == torch.backend else f"goes with {own.backend}"
        return mismatch(self.name, companion, torch)

    def _from_pypi(self, version: str) -> Choice:
        files = self._listing.files(self._on_pypi[version])
        return Choice(version, self._source.metadata(self.name, version, files[0]), files)

    @staticmethod
    def _is_pure(name: str, version: str) -> bool:
        return companions().is_pure_python(name, version)


class IndexOnlyDomain(Domain):
    """The ROCm and XPU tritons and `rocm*`: what the pages of the backends tried so far offer."""

    follows_torch = True

    def __init__(self, name: str, problem: Problem, index: TorchIndex) -> None:
        self.name, self._problem, self._index = name, problem, index
        versions = sorted(self._offered(), key=parse_version, reverse=True)
        flags = [HAS_WHEEL | PRERELEASE * parse_version(version).is_prerelease for version in versions]
        super().__init__(name, versions, flags, [""] * len(versions))

    def is_stale(self) -> bool:
        return not self._offered() <= set(self.versions)

    def choose(self, position: int, torch: Build | None) -> Choice:
        assert torch is not None
        version = self.versions[position]
        published = self._index.releases(self.name, torch.backend)
        if published is None:
            return self._index.catalogued(self.name, version, torch.backend)
        if version not in published:
            missing = mask_of(i for i, other in enumerate(self.versions) if other not in published)
            raise UnavailableError(missing, f"has no {torch.backend} build")
        return self._index.choose(self.name, torch.backend, published[version])

    def _offered(self) -> set[str]:
        backends = self._index.backends_tried or wanted_backends(self._problem)[:1]
        published = {version for backend in backends for version in self._index.releases(self.name, backend) or ()}
        return published | self._index.catalogued_pins.get(self.name, set())
