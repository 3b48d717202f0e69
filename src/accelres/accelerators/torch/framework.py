"""torch as the resolver sees it: the candidates of its family, and what hardware and companions ask of its build."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from accelres.accelerators.torch.builds import BuildDomain, IndexOnlyDomain, MemberDomain, TritonDomain, known_misfit_of
from accelres.accelerators.torch.index import TorchIndex, TorchPages
from accelres.accelerators.torch.reader import WheelReader
from accelres.knowledge.companions import Companion
from accelres.knowledge.constraints import BuildNeed, WheelNeed, label_backend
from accelres.knowledge.fit import wanted_family
from accelres.knowledge.vocabulary import (
    TORCH,
    TRITON,
    in_family,
    is_accelerator_requirement,
    is_decided_after_torch,
    is_index_only,
)
from accelres.model.build import Build, backend_of_label
from accelres.model.cause import Bound, Cause, Obstacle
from accelres.model.demand import BackendHint
from accelres.model.release import Dependency
from accelres.resolve.domain import Choice, Domain, FixedDomain, IndexDomain
from accelres.resolve.framework import Clause, Encoder, bound_clauses, outside
from accelres.resolve.masks import bit, mask_of
from accelres.resolve.universe import Universe
from accelres.support.versions import has_label, matches


class Torch:
    package = TORCH

    def __init__(self, universe: Universe, pages: TorchPages, reader: WheelReader) -> None:
        self._universe, self._problem, self._known, self._reader = universe, universe.problem, universe.known, reader
        self.index = TorchIndex(universe.problem, universe.source, pages)
        # A line that names a vendor's build of triton means that very one.
        is_named = any(demand.name == TRITON and has_label(demand.specifier) for demand in universe.own_lines)
        self.stand_ins = () if is_named else tuple(filter(None, [self._known.tritons(self._problem.channel)]))
        self.followers: Sequence[str] = [
            d.name for d in universe.problem.requirements if is_decided_after_torch(d.name)
        ]
        self._tables: dict[str, dict[Companion, int]] = {}

    def owns(self, name: str) -> bool:
        return in_family(name) or (name == TRITON and bool(self.index.own_tritons))

    def domain(self, name: str) -> Domain:
        problem, source = self._problem, self._universe.source
        if self._is_kept(name):
            metadata = problem.installed[name]
            metadata = metadata._replace(dependencies=tuple(filter(self._binds_kept, metadata.dependencies)))
            build = problem.kept if name == TORCH else None
            return FixedDomain(name, Choice(metadata.version, metadata, provided=True, build=build))
        if name in problem.direct:
            return FixedDomain.of_direct(name, problem.direct[name], self._direct_build() if name == TORCH else None)
        if name == TORCH:
            return BuildDomain(problem, source, self.index, self._reader)
        if is_index_only(name):
            has_own_torch = any(build.origin == "direct" for build in self._builds)
            return IndexOnlyDomain(name, self.index, source, has_own_torch=has_own_torch)
        if name == TRITON:
            return TritonDomain(
                IndexDomain(name, source.listing(name), source, problem.installed.get(name)), self.index
            )
        return MemberDomain(name, self._known, problem, source, self.index, self._reader)

    def is_on_default_index(self, name: str) -> bool:
        return not (self._is_kept(name) or is_index_only(name))

    def build(self, position: int) -> Build:
        if self._builds:
            return self._builds[position]
        # A torch built from source says nothing about its backend: assume PyPI's.
        version = self._universe.domain(TORCH).versions[0]
        return self._problem.knowledge.catalogue.pypi_build(version, self._problem.target.platform)

    def hardware(self) -> Iterator[Encoder]:
        yield Encoder((TORCH,), self._fitting_and_asked_for)

    def encoders(self) -> Iterator[Encoder]:
        for bound in self._universe.enforced:
            if bound.backends:
                yield Encoder((*bound.when, bound.package, TORCH), partial(self._on_backends, bound))
        for name in filter(self._known.has_table, self._problem.knowledge.companions.names):
            yield Encoder((name, TORCH), partial(self._companion_ranges, name))

    def needs_of(self, domain: Domain, position: int, choice: Choice) -> Encoder | None:
        if self._known.has_table(domain.name) or self._known.toolkit_need(domain.name):
            return Encoder((TORCH,), partial(self._build_needs, domain, position, choice))
        return None

    def drop_stale(self) -> bool:
        domains = self._universe.domains
        stale = [name for name, old in domains.items() if self._is_stale(old)]
        for name in stale:
            del domains[name]
        return bool(stale)

    @property
    def _builds(self) -> Sequence[Build]:
        return self._universe.domain(TORCH).builds

    def _is_stale(self, domain: Domain) -> bool:
        if isinstance(domain, IndexOnlyDomain | TritonDomain):
            return domain.is_stale()
        return isinstance(domain, IndexDomain) and self.owns(domain.name)

    def _is_kept(self, name: str) -> bool:
        return self._problem.kept is not None and name in self._problem.installed

    def _binds_kept(self, need: Dependency) -> bool:
        """Tells whether a kept package's requirement counts. A vendor's image may bring its own triton or CUDA."""
        installed = self._problem.installed.get(need.name)
        is_met = installed is not None and matches(need.specifier, installed.version)
        return is_met or not is_accelerator_requirement(need.name)

    def _direct_build(self) -> Build | None:
        """Returns the build of a torch named by its location, or None if it is built from source."""
        release, catalogue = self._problem.direct[TORCH], self._problem.knowledge.catalogue
        version, file = release.metadata.version, release.file
        if backend := backend_of_label(version):
            return catalogue.index_build(version, backend, self._problem.target.platform)._replace(origin="direct")
        return self._reader.torch_build(file, version, "direct") if file and file.is_wheel else None

    def _fitting_and_asked_for(self) -> Iterator[Clause]:
        problem = self._problem
        for obstacle, mask in self._grouped(partial(known_misfit_of, problem=problem)).items():
            yield Clause([(TORCH, mask)], Cause("unusable", TORCH, mask, obstacle=obstacle))
        if problem.pypi_only:
            others = self._mask(lambda build: not _is_pypis(build))
            yield Clause([(TORCH, others)], Cause("backend", TORCH, place=problem.pypi_only))
        for hint in problem.backend_hints:
            others = self._mask(partial(_misses, hint))
            yield Clause([(TORCH, others)], Cause("backend", TORCH, place=hint.place, backend=hint.backend))

    def _on_backends(self, bound: Bound) -> list[Clause]:
        covered = self._mask(lambda build: bound.holds_for(build.backend))
        return bound_clauses(bound, self._universe.domain, (TORCH, covered))

    def _companion_ranges(self, name: str) -> Iterator[Clause]:
        domain, torch = self._universe.domain(name), self._universe.domain(TORCH)
        if isinstance(domain, FixedDomain) and _is_built_elsewhere(domain.choice):
            return
        yield from self._other_accelerator(domain)
        is_overridden = any(demand.name == TORCH for demand in self._problem.overrides)
        for companion, mask in self._table(domain).items():
            bound = self._known.torch_range(name, companion)
            if bound is None or (is_overridden and bound.origin == "declared"):
                continue
            cause = Cause("dependency", name, mask, other=TORCH, specifier=bound.needs)
            cause = cause if bound.origin == "declared" else cause._replace(kind="built-for", rule=bound.id)
            yield Clause([(name, mask), (TORCH, outside(torch.matching_rule(bound.needs)))], cause)

    def _other_accelerator(self, domain: Domain) -> Iterator[Clause]:
        """Rules out the wheels for another kind of accelerator for every torch, so that one line explains it."""
        name, problem, family = domain.name, self._problem, wanted_family(self._problem.target)
        sample = next((build for build in self._builds if build.family == family), None)
        if sample is None or domain.leader or problem.kept or problem.any_accelerator:
            return
        for companion, mask in self._table(domain).items():
            if companion.family not in (None, family) and (need := self._known.wheel_need(name, companion)):
                cause = Cause("unusable", name, mask, rule=need.rule, obstacle=need.obstacle(sample))
                yield Clause([(name, mask)], cause)

    def _build_needs(self, domain: Domain, position: int, choice: Choice) -> Iterator[Clause]:
        name, own = domain.name, bit(position)
        if choice.is_source:
            yield from self._clauses(name, own, self._known.toolkit_need(name))
        if not self._known.has_table(name) or _is_built_elsewhere(choice):
            return
        if label_backend(domain.versions[position]):
            yield from self._clauses(name, own, self._known.label_need(name, choice.version))
        elif not (domain.leader or has_label(choice.version)):
            yield from self._clauses(name, *self._wheel_need(domain, position, choice))

    def _wheel_need(self, domain: Domain, position: int, choice: Choice) -> tuple[int, WheelNeed | None]:
        """Returns what a wheel needs of the build, with the mask of all the releases that were built alike."""
        name, table = domain.name, self._table(domain)
        own = next((companion for companion, mask in table.items() if mask & bit(position)), None)
        if own is None and choice.files and choice.files[0].is_wheel:
            # Newer than the table, so its own wheel has to say.
            return bit(position), self._known.wheel_need(name, self._reader.companion(name, choice.files[0]))
        need = self._known.wheel_need(name, own)
        return sum(mask for other, mask in table.items() if self._known.wheel_need(name, other) == need), need

    def _clauses(self, name: str, mask: int, need: BuildNeed | None) -> Iterator[Clause]:
        if need:
            for obstacle, builds in self._grouped(need.obstacle).items():
                cause = Cause("unusable", name, mask, TORCH, rule=need.rule, obstacle=obstacle)
                yield Clause([(name, mask), (TORCH, builds)], cause)

    def _table(self, domain: Domain) -> dict[Companion, int]:
        """Returns the candidates that the companion table describes, grouped by how they were built."""
        if domain.name not in self._tables:
            alike = self._tables[domain.name] = {}
            for position, version in enumerate(domain.versions):
                if companion := self._known.companion(domain.name, version):
                    alike[companion] = alike.get(companion, 0) | bit(position)
        return self._tables[domain.name]

    def _mask(self, test: Callable[[Build], bool]) -> int:
        return mask_of(position for position, build in enumerate(self._builds) if test(build))

    def _grouped(self, obstacle_of: Callable[[Build], Obstacle | None]) -> dict[Obstacle, int]:
        masks: dict[Obstacle, int] = {}
        for position, build in enumerate(self._builds):
            if obstacle := obstacle_of(build):
                masks[obstacle] = masks.get(obstacle, 0) | bit(position)
        return masks


def _is_pypis(build: Build) -> bool:
    return build.origin == "pypi" or (build.origin == "environment" and not has_label(build.version))


def _misses(hint: BackendHint, build: Build) -> bool:
    has_other_abi = None not in (hint.cxx11_abi, build.cxx11_abi) and hint.cxx11_abi != build.cxx11_abi
    return has_other_abi or not hint.backend.covers(build.backend)


def _is_built_elsewhere(choice: Choice) -> bool:
    """Tells whether a package is built locally or by a vendor, so that PyPI's wheel says nothing about it."""
    return choice.provided or (choice.direct is not None and not choice.files)
