"""Prebuilt wheels as candidates in the solve, beside a package's releases on the default index."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from accelres.accelerators.prebuilt.wheels import Finder, Wheel, specifiers_on
from accelres.accelerators.torch.builds import misfit_of
from accelres.accelerators.torch.framework import Torch
from accelres.accelerators.torch.index import TorchPages
from accelres.accelerators.torch.reader import WheelReader
from accelres.knowledge.companions import Companion
from accelres.knowledge.constraints import backend_rule
from accelres.knowledge.sources import WheelBuild, backend_in
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.model.build import Build
from accelres.model.cause import Cause, Obstacle, Reason
from accelres.model.release import HAS_WHEEL, PRERELEASE, YANKED, Dependency, Direct
from accelres.resolve.domain import Choice, Domain, IndexDomain, UnavailableError
from accelres.resolve.framework import Clause, Encoder, outside
from accelres.resolve.masks import VersionMasks, bit, mask_of, parse_version, positions
from accelres.resolve.universe import Universe
from accelres.support.versions import has_label, label_of, matches, release_of


class _Candidate(NamedTuple):
    release: str
    listed: int | None = None
    """Its position among the default index's, if it is one of those."""
    built: WheelBuild = WheelBuild()
    wheel: Wheel | None = None
    """It is None for a per-release source, whose wheel is looked for only if the search gets to it."""


class PrebuiltDomain(Domain):
    """Orders each release's candidates: the default index's wheel, then prebuilt wheels, then the sdist."""

    def __init__(self, name: str, universe: Universe, finder: Finder, builds: Sequence[Build]) -> None:
        self.name, self._universe, self._finder, self._torch_builds = name, universe, finder, builds
        listing = universe.source.listing(name)
        plain = self._plain = IndexDomain(name, listing, universe.source, universe.problem.installed.get(name))
        listed = {version: position for position, version in reversed(list(enumerate(plain.versions)))}
        self._sources = [source for source in finder.sources_of(name) if not source.own_torch]
        self._found: dict[int, Wheel] = {}
        self.candidates = sorted(
            [*self._listed(is_wheel=True), *self._prebuilt(), *self._listed(is_wheel=False)],
            key=lambda candidate: parse_version(candidate.release),
            reverse=True,
        )
        self.prebuilt = mask_of(i for i, candidate in enumerate(self.candidates) if candidate.listed is None)
        dates = [plain.dates[listed[each.release]] if each.release in listed else "" for each in self.candidates]
        flags = [self._flags(candidate, listed) for candidate in self.candidates]
        super().__init__(name, [candidate.release for candidate in self.candidates], flags, dates)
        if any(candidate.built.torch for candidate in self.candidates) and not universe.known.has_table(name):
            # Torch is decided first, so that only a deliberate second solve holds it back for a wheel.
            self.leader = TORCH

    def matching(self, specifier: str) -> int:
        if not has_label(specifier):
            return super().matching(specifier)
        return mask_of(i for i in range(len(self.candidates)) if self._may_be(i, specifier))

    def label(self, position: int) -> str:
        wheel = self.wheel(position)
        return wheel.version if wheel else self.described(position)

    def described(self, position: int) -> str:
        """Returns the release, with a label that names the backend of a prebuilt wheel."""
        candidate = self.candidates[position]
        if candidate.listed is not None:
            return self._plain.versions[candidate.listed]
        return f"{candidate.release}+{candidate.built.backend}" if candidate.built.backend else candidate.release

    def wheel(self, position: int) -> Wheel | None:
        return self.candidates[position].wheel or self._found.get(position)

    def usable_wheels(self) -> int:
        """Returns the prebuilt candidates that may run on the target, and that the user's own lines admit."""
        usable = mask_of(i for i in positions(self.prebuilt) if not ((wheel := self.wheel(i)) and wheel.misfit))
        for specifier in specifiers_on(self.name, self._universe.problem):
            usable &= self.matching(specifier)
        return usable

    def unusable(self) -> Mapping[str, str]:
        return {version: why for version, why in self._plain.unusable().items() if version not in self.versions}

    def choose(self, position: int, beside: Build | None) -> Choice:
        candidate = self.candidates[position]
        if candidate.listed is not None:
            return self._plain.choose(candidate.listed, beside)
        wheel = candidate.wheel or self._look_for(position)
        metadata = self._universe.source.metadata(self.name, wheel.version, wheel.file)
        if wheel.built.torch and all(need.name != TORCH for need in metadata.dependencies):
            metadata = metadata._replace(dependencies=(*metadata.dependencies, Dependency(TORCH)))
        # Only an address installs with pip where the label is missing from the wheel's metadata.
        direct = Direct("archive", wheel.file.url)
        return Choice(wheel.version, metadata, (wheel.file,), direct, prebuilt=wheel.source.consent)

    def prefetch(self, position: int) -> None:
        if (listed := self.candidates[position].listed) is not None:
            self._plain.prefetch(listed)

    def _listed(self, *, is_wheel: bool) -> Iterator[_Candidate]:
        for position, version in enumerate(self._plain.versions):
            if bool(self._plain.flags[position] & HAS_WHEEL) == is_wheel:
                yield _Candidate(release_of(version), position)

    def _prebuilt(self) -> Iterator[_Candidate]:
        problem, builds = self._universe.problem, self._torch_builds
        for source in self._sources:
            for wheel in () if source.is_per_release else self._finder.wheels(source, self.name, problem, builds):
                if any(map(wheel.built.loads_beside, builds)):
                    yield _Candidate(wheel.release, None, wheel.built, wheel)
        kinds = sorted({build.backend.without_minor() for build in builds if build.family != "rocm"}, reverse=True)
        for release in dict.fromkeys(release_of(version) for version in self._plain.versions):
            if any(source.is_per_release and matches(source.versions, release) for source in self._sources):
                yield from (_Candidate(release, None, WheelBuild(backend=kind)) for kind in kinds)

    def _look_for(self, position: int) -> Wheel:
        candidate, problem = self.candidates[position], self._universe.problem
        builds = list(filter(candidate.built.loads_beside, self._torch_builds))
        # A variant may be an alias for the default index's wheel, of which the companion table knows better.
        is_listed = self._plain.wheels & self._plain.matching(f"=={candidate.release}")
        for source in self._sources:
            if source.is_per_release and matches(source.versions, candidate.release):
                wheels = [
                    wheel
                    for wheel in self._finder.wheels(source, self.name, problem, builds, candidate.release)
                    if all(map(wheel.built.loads_beside, builds)) and wheel.is_wanted(problem) and not wheel.misfit
                ]
                wheels = [wheel for wheel in wheels if has_label(wheel.version) or not is_listed]
                if wheels:
                    locked = problem.preferred.get(self.name)
                    self._found[position] = next((wheel for wheel in wheels if wheel.version == locked), wheels[0])
                    return self._found[position]
        raise UnavailableError(bit(position), Obstacle(Reason.NOT_PREBUILT), backend_rule(self.name))

    def _may_be(self, position: int, specifier: str) -> bool:
        """Tells whether a candidate may match a specifier that names a label."""
        candidate = self.candidates[position]
        if candidate.listed is not None or candidate.wheel:
            return bool(VersionMasks([self.label(position)]).matching(specifier))
        label = label_of(specifier).partition(",")[0]
        backend = backend_in(label)
        is_alike = backend is not None and backend.without_minor() == candidate.built.backend
        return is_alike and matches(specifier, f"{candidate.release}+{label}")

    def _flags(self, candidate: _Candidate, listed: Mapping[str, int]) -> int:
        if candidate.listed is not None:
            return self._plain.flags[candidate.listed]
        yanked = self._plain.flags[listed[candidate.release]] & YANKED if candidate.release in listed else 0
        return HAS_WHEEL | yanked | PRERELEASE * parse_version(candidate.release).is_prerelease

    def _shadowed_sdists(self, flags: Sequence[int]) -> int:
        """Gates only what the default index's wheels shadow, since a prebuilt wheel fits only some builds of torch."""
        listed = (candidate.listed for candidate in self.candidates)
        return mask_of(i for i, own in enumerate(listed) if own is not None and self._plain.sdists & bit(own))


class TorchWithPrebuilt(Torch):
    def __init__(self, universe: Universe, pages: TorchPages, reader: WheelReader, finder: Finder) -> None:
        super().__init__(universe, pages, reader)
        self.finder = finder

    def owns(self, name: str) -> bool:
        return super().owns(name) or self._is_served(name)

    def domain(self, name: str) -> Domain:
        if not self._is_served(name):
            return super().domain(name)
        return PrebuiltDomain(name, self._universe, self.finder, self.fitting_builds())

    def fitting_builds(self) -> list[Build]:
        return [build for build in self._builds if misfit_of(build, self._problem) is None]

    def encoders(self) -> Iterator[Encoder]:
        yield from super().encoders()
        for name in filter(self._is_served, self.finder.packages):
            yield Encoder((name, TORCH), partial(self._built_for, name))
            for other in {source.same_version_as for source in self.finder.sources_of(name)} - {""}:
                yield Encoder((name, other), partial(self._in_step, name, other))

    def needs_of(self, domain: Domain, position: int, choice: Choice) -> Encoder | None:
        is_prebuilt = isinstance(domain, PrebuiltDomain) and domain.prebuilt & bit(position)
        return None if is_prebuilt else super().needs_of(domain, position, choice)

    def _is_served(self, name: str) -> bool:
        is_ours = any(not source.own_torch for source in self.finder.sources_of(name))
        return is_ours and not in_family(name) and name not in self._problem.direct

    def _built_for(self, name: str) -> Iterator[Clause]:
        domain = self._universe.domain(name)
        assert isinstance(domain, PrebuiltDomain)
        alike: dict[WheelBuild, int] = {}
        misfits: dict[Obstacle, int] = {}
        for position in positions(domain.prebuilt):
            candidate = domain.candidates[position]
            if candidate.wheel and (misfit := candidate.wheel.misfit):
                misfits[misfit] = misfits.get(misfit, 0) | bit(position)
            else:
                built = candidate.built._replace(kernels=(), glibc=None)
                alike[built] = alike.get(built, 0) | bit(position)
        for misfit, mask in misfits.items():
            yield Clause([(name, mask)], Cause("unusable", name, mask, obstacle=misfit))
        for built, mask in alike.items():
            others = mask_of(i for i, build in enumerate(self._builds) if not built.loads_beside(build))
            cause = Cause("unusable", name, mask, TORCH, obstacle=Obstacle(Reason.PREBUILT_FOR, (str(built),)))
            yield Clause([(name, mask), (TORCH, others)], cause)
        compiled = domain.everything & ~domain.wheels
        # Torch is decided first, so said for one sdist at a time this would have every one of them downloaded.
        yield from self._clauses(name, compiled, self._known.toolkit_need(name))
        if name in self._problem.wheels_only:
            yield Clause([(name, compiled)], Cause("unusable", name, compiled, obstacle=Obstacle(Reason.COMPILES)))

    def _in_step(self, name: str, other: str) -> Iterator[Clause]:
        domain, followed = self._universe.domain(name), self._universe.domain(other)
        for release in dict.fromkeys(domain.versions):
            mask, pin = domain.matching(f"=={release}"), f"=={release}"
            yield Clause(
                [(name, mask), (other, outside(followed.matching(pin)))],
                Cause("built-for", name, mask, other=other, specifier=pin),
            )

    def _table(self, domain: Domain) -> dict[Companion, int]:
        """Groups the candidates by the companion table, which gives only the range of torch for a prebuilt wheel."""
        if not isinstance(domain, PrebuiltDomain):
            return super()._table(domain)
        if domain.name not in self._tables:
            alike = self._tables[domain.name] = {}
            for position in range(len(domain.candidates)):
                if companion := self._known.companion(domain.name, domain.described(position)):
                    alike[companion] = alike.get(companion, 0) | bit(position)
        return self._tables[domain.name]
