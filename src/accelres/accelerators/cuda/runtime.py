"""One CUDA runtime for torch and every other GPU package, as constraints on the solve.

A line of the user's that asks for the GPU binds from the start. All else is a wish that is tried on a solution, since
the solver would meet it just as gladly by going back to a release that does without the GPU package.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations

from accelres.knowledge.cuda import (
    CUDNN_FLOOR,
    ONE_CUDA,
    CudaUse,
    GpuPackage,
    cuda_misfit,
    cudnn_cap,
    cudnn_wheels,
    gpu_package,
    missing_libraries,
    use_of_torch,
)
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import TORCH, cuda_in_name
from accelres.model.cause import Bound, Cause, Obstacle, Reason
from accelres.model.errors import BadMetadataError, NeedsBuildError
from accelres.model.release import Metadata
from accelres.resolve.domain import Domain
from accelres.resolve.framework import Amendment, Clause, Encoder, Picks, outside
from accelres.resolve.masks import bit
from accelres.resolve.universe import Universe

Member = GpuPackage | str
"""A package that shares the runtime. torch and the wheels of cuDNN are given by name."""
Uses = dict[CudaUse, int]
"""A package's candidates, grouped by what they ask of CUDA."""


class CudaRuntime:
    def __init__(self, universe: Universe) -> None:
        self._universe, self._problem = universe, universe.problem
        self._knowledge, self._target = universe.problem.knowledge, universe.problem.target
        self._cudnns = cudnn_wheels(self._knowledge)
        is_named = any(hint.backend.family == "cuda" for hint in self._problem.backend_hints)
        self._runs_cuda = self._target.vendor == "nvidia" or (is_named and self._problem.any_accelerator)
        self._known: dict[tuple[object, ...], Uses] = {}
        asked = (
            gpu_package(self._knowledge, need.name, need.extras)
            for need in universe.effective(demand.dependency for demand in self._problem.requirements)
        )
        self._binding = [package for package in asked if package and package.is_for_gpu]

    def encoders(self) -> Iterator[Encoder]:
        for package in self._binding:
            yield Encoder((package.name,), partial(self._having_extra, package))
        binding = list(filter(self._is_judged, self._binding))
        for package in binding:
            yield Encoder((package.name,), partial(self._fitting, package))
        if binding and self._runs_cuda:
            for package in binding:
                others: list[Member] = [TORCH, *self._cudnns, *binding[binding.index(package) + 1 :]]
                for other in others:
                    yield Encoder((package.name, _name(other)), partial(self._sharing_cudnn, package, other))
            yield from (Encoder((name,), partial(self._cudnn_floor, name)) for name in self._cudnns)

    def wishes(self, picks: Picks) -> Iterator[Amendment]:
        packages = self._among(picks) if self._runs_cuda else []
        torch = [TORCH] if TORCH in picks else []
        cudnns = [name for name in self._cudnns if name in picks]
        bound = {package.name for package in self._binding}
        for rule in dict.fromkeys(package.rule for package in packages):
            own = [package for package in packages if package.rule == rule and package.name not in bound]
            others: list[Member] = [*torch, *cudnns, *(each for each in packages if each.rule != rule)]
            free = (*torch, *cudnns, *map(_name, packages))
            yield self._wish((clause for package in own for clause in self._fitting(package)), own, free)
            sharing = (clause for package in own for other in others for clause in self._sharing_cudnn(package, other))
            yield self._wish(sharing, own, free)
        yield self._wish((clause for name in cudnns if packages for clause in self._cudnn_floor(name)), packages, ())
        if self._knowledge.heeds(ONE_CUDA):
            members: list[Member] = [*packages, *torch]
            yield self._wish(self._one_major(members), packages, ())

    def supplies(self, picks: Picks) -> Iterator[Amendment]:
        packages = self._among(picks) if self._runs_cuda else []
        members: list[Member] = [*packages, TORCH, *self._cudnns]
        chosen = {_name(member): self._chosen(member, picks) for member in members}
        present = {*picks, *self._problem.exclusions}
        for package in packages:
            use = chosen[package.name]
            if cuda_misfit(self._knowledge, use, self._target) or any(map(use.clashes_with, chosen.values())):
                continue
            when = {package.name: f"=={self._universe.domain(package.name).versions[picks[package.name].position]}"}
            additions = (
                Bound(
                    package.rule,
                    when=when,
                    package=library.requirement.name,
                    needs=library.requirement.specifier,
                    reason="",
                    adds=True,
                )
                for library in missing_libraries(package, use, self._target, present, chosen[TORCH])
            )
            yield Amendment(additions=tuple(additions))

    def _among(self, picks: Picks) -> list[GpuPackage]:
        known = (gpu_package(self._knowledge, name, pick.extras) for name, pick in picks.items())
        return [package for package in known if package and package.uses_cuda and self._is_judged(package)]

    def _is_judged(self, package: GpuPackage) -> bool:
        """Tells whether the tables describe a package. They cover the index's wheels, not one named by its location."""
        is_described = package.name not in self._problem.direct or bool(cuda_in_name(package.name))
        return is_described and package.has_cuda_on(self._target.platform)

    def _wish(self, clauses: Iterable[Clause], kept: Sequence[GpuPackage], free: Iterable[str]) -> Amendment:
        return Amendment(tuple(clauses), kept=tuple(map(_name, kept)), free=tuple(free))

    def _having_extra(self, package: GpuPackage) -> Iterator[Clause]:
        """Rules out the releases from before the extra, unless the user's lines admit no others."""
        domain, extra = self._universe.domain(package.name), package.extra
        if extra is None:
            return
        lines = [demand.specifier for demand in self._universe.lines_about(package.name)]
        having = domain.matching_rule(f">={extra.since}")
        is_capped = any(sign in line for line in lines for sign in ("<", "==", "~="))
        if self._universe.admitted(domain, having) or not is_capped:
            obstacle = Obstacle(Reason.NO_EXTRA, (extra.name,))
            yield self._unusable(package, outside(having) & domain.everything, obstacle)

    def _fitting(self, package: GpuPackage) -> Iterator[Clause]:
        misfits: dict[Obstacle, int] = {}
        for use, mask in self._uses(package).items():
            predates_extra = package.extra and use == CudaUse()
            if not predates_extra and (obstacle := cuda_misfit(self._knowledge, use, self._target)):
                misfits[obstacle] = misfits.get(obstacle, 0) | mask
        return (self._unusable(package, mask, obstacle) for obstacle, mask in misfits.items())

    def _unusable(self, package: GpuPackage, mask: int, obstacle: Obstacle) -> Clause:
        extra = package.extra.name if package.extra and obstacle.reason is not Reason.NO_EXTRA else ""
        cause = Cause("unusable", package.name, mask, extra=extra, rule=package.rule, obstacle=obstacle)
        return Clause([(package.name, mask)], cause)

    def _cudnn_floor(self, name: str) -> Iterator[Clause]:
        if cap := cudnn_cap(self._knowledge, self._target):
            domain = self._universe.domain(name)
            mask = domain.everything & ~domain.matching_rule(cap[0])
            yield Clause([(name, mask)], Cause("unusable", name, mask, rule=CUDNN_FLOOR, obstacle=cap[1]))

    def _sharing_cudnn(self, package: GpuPackage, other: Member) -> Iterator[Clause]:
        return self._agreeing(package, other, lambda use: CudaUse(use.cuda, use.cudnn), CudaUse.clashes_with)

    def _one_major(self, members: Sequence[Member]) -> Iterator[Clause]:
        for package, other in combinations(members, 2):
            assert isinstance(package, GpuPackage)
            for clause in self._agreeing(package, other, lambda use: CudaUse(use.cuda), CudaUse.differs_from):
                yield clause._replace(cause=clause.cause._replace(rule=ONE_CUDA))

    def _agreeing(
        self,
        package: GpuPackage,
        other: Member,
        shared: Callable[[CudaUse], CudaUse],
        disagree: Callable[[CudaUse, CudaUse], bool],
    ) -> Iterator[Clause]:
        """Yields the clauses that make two packages agree on the part of their CUDA use that `shared` selects."""
        own: Uses = {}
        for use, mask in self._uses(package).items():
            own[shared(use)] = own.get(shared(use), 0) | mask
        for use, mask in own.items() if package.name != _name(other) else ():
            if against := sum(theirs for each, theirs in self._uses(other).items() if disagree(use, each)):
                clause = self._unusable(package, mask, Obstacle(Reason.SHARES_CUDA, (use, _name(other))))
                yield Clause([*clause.terms, (_name(other), against)], clause.cause._replace(other=_name(other)))

    def _chosen(self, member: Member, picks: Picks) -> CudaUse:
        pick = picks.get(_name(member))
        uses = self._uses(member).items() if pick else ()
        return next((use for use, mask in uses if pick and mask & bit(pick.position)), CudaUse())

    def _uses(self, member: Member) -> Uses:
        domain = self._universe.domain(_name(member))
        key = (domain, *domain.builds) if isinstance(member, str) else (domain, member.extra)
        if key not in self._known:
            uses = self._known[key] = {}
            for position, use in enumerate(self._each_use(member, domain)):
                uses[use] = uses.get(use, 0) | bit(position)
        return self._known[key]

    def _each_use(self, member: Member, domain: Domain) -> Iterator[CudaUse]:
        if member == TORCH:
            return (use_of_torch(self._knowledge, build) for build in domain.builds)
        if isinstance(member, str):
            return (CudaUse(self._cudnns[member], numbers(version)[0]) for version in domain.versions)
        wanted = self._universe.admitted(domain, domain.ordinary | domain.opened) or domain.everything
        return (
            member.use(version, self._target.platform, _metadata(domain, position))
            if wanted & bit(position) and member.is_beyond_tables(version)
            else member.use(version, self._target.platform)
            for position, version in enumerate(domain.versions)
        )


def _name(member: Member) -> str:
    return member if isinstance(member, str) else member.name


def _metadata(domain: Domain, position: int) -> Metadata | None:
    """Returns None for a release that cannot be read, which the search reports if it gets there."""
    with suppress(BadMetadataError, NeedsBuildError):
        return domain.choose(position, None).metadata
    return None
