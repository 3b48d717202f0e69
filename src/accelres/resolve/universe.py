"""Holds every package met so far. It outlives a search, so that starting again costs no look-up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import combinations
from operator import or_
from typing import TypeVar

from accelres.knowledge.constraints import Constraints
from accelres.model.cause import Bound, Cause, Obstacle, Reason
from accelres.model.demand import Demand
from accelres.model.release import Dependency
from accelres.resolve.domain import Domain, FixedDomain, IndexDomain, names_prerelease
from accelres.resolve.framework import Amendment, Clause, Encoder, Framework, Runtime, bound_clauses
from accelres.resolve.masks import bit, mask_of, positions
from accelres.resolve.problem import Problem, Source
from accelres.resolve.solver import ABSENT
from accelres.support.versions import release_of

FrameworkFactory = Callable[["Universe"], Framework]
RuntimeFactory = Callable[["Universe", Iterable[str]], Runtime | None]
"""Makes the runtime, or returns None if none of these packages uses it."""
_Kind = TypeVar("_Kind")


class Universe:
    def __init__(
        self,
        problem: Problem,
        source: Source,
        factories: Sequence[FrameworkFactory] = (),
        runtime: RuntimeFactory | None = None,
    ) -> None:
        self.problem, self.source, self._factories, self._make_runtime = problem, source, factories, runtime
        self._runtime: Runtime | None = None
        self.known = Constraints(problem.knowledge, problem.target, problem.features, problem.bounds)
        self.domains: dict[str, Domain] = {}
        self._asked: dict[str, list[str]] = {}
        for demand in problem.requirements:
            self._asked.setdefault(demand.name, []).append(demand.specifier)
        self.own_lines = (*problem.requirements, *problem.constraints, *problem.overrides)
        self._own_lines, self.overrides = by_name(self.own_lines), by_name(problem.overrides)
        self.enforced = [bound for bound in self.known.bounds if bound.severity == "error"]
        """The error-level bounds, and those that a preference has since added."""
        self.amendments: list[Amendment] = []
        """The amendments that are in force."""
        self.horizon: str | None = None
        """The last day whose releases are preferred, if the age of the knowledge sets one."""
        self.frameworks = {framework.package: framework for framework in (make(self) for make in factories)}

    def of(self, problem: Problem) -> Universe:
        """Returns a fresh universe for another problem, with the same sources."""
        return Universe(problem, self.source, self._factories, self._make_runtime)

    def runtime(self, names: Iterable[str]) -> Runtime | None:
        """Returns the shared runtime, which is made when one of these packages first has a use for it."""
        if self._runtime is None and self._make_runtime:
            self._runtime = self._make_runtime(self, names)
        return self._runtime

    def framework(self, kind: type[_Kind]) -> _Kind:
        return next(framework for framework in self.frameworks.values() if isinstance(framework, kind))

    def domain(self, name: str) -> Domain:
        domain = self.domains.get(name)
        if domain is None:
            domain = self.domains[name] = self._create(name)
            domain.leads = name in self.frameworks
            if self._wants_prereleases(name):
                domain.opened |= domain.plain_prereleases
                domain.favoured |= domain.opened
            domain.opened |= self.preferred(domain)
        return domain

    def preferred(self, domain: Domain) -> int:
        """Returns the candidates that have the version which the lock or the environment holds."""
        version = self.problem.preferred.get(domain.name)
        if version is None:
            return 0
        return domain.matching(f"=={release_of(version) if domain.leads else version}")

    def admitted(self, domain: Domain, among: int | None = None) -> int:
        """Returns the candidates that the user's own lines allow, by default among the favoured ones."""
        admitted = domain.favoured if among is None else among
        for demand in self.lines_about(domain.name):
            admitted &= domain.matching(demand.specifier)
        return admitted

    def affected(self, domain: Domain) -> list[int]:
        """Returns, for each security floor of a package, the candidates that lie below it."""
        floors = self.problem.knowledge.floors(domain.name)
        heeded = (floor for floor in floors if not (floor.is_indirect and domain.name in self._asked))
        return [reduce(or_, map(domain.matching, floor.affects), 0) for floor in heeded]

    def safer(self, domain: Domain, position: int, among: int) -> Iterator[int]:
        """Yields the later candidates that lie below fewer floors than this one, in groups, from the safest on."""
        affected = self.affected(domain)

        def count(candidate: int) -> int:
            return sum(bool(mask & bit(candidate)) for mask in affected)

        own = count(position)
        counts = {later: count(later) for later in positions(among & (bit(position) - 1))} if own else {}
        for fewer in sorted(each for each in set(counts.values()) if each < own):
            yield mask_of(later for later, each in counts.items() if each == fewer)

    def lines_about(self, name: str) -> list[Demand]:
        return self.overrides.get(name) or self._own_lines.get(name, [])

    def effective(self, dependencies: Iterable[Dependency]) -> Iterator[Dependency]:
        """Yields the requirements as the user's exclusions and overrides leave them."""
        scope = self.problem.scope
        for dependency in dependencies:
            if scope is not None and dependency.name not in scope:
                continue
            if dependency.name in self.overrides:
                for demand in self.overrides[dependency.name]:
                    yield demand.dependency._replace(extras=(*dependency.extras, *demand.extras))
            elif dependency.name not in self.problem.exclusions:
                yield dependency

    def owner(self, name: str) -> Framework | None:
        return next((framework for framework in self.frameworks.values() if framework.owns(name)), None)

    def is_on_default_index(self, name: str) -> bool:
        owner = self.owner(name)
        return name not in self.problem.direct and (owner is None or owner.is_on_default_index(name))

    def encoders(self) -> Iterator[Encoder]:
        """Encodes the hardware and the knowledge, so that they explain themselves like any other conflict."""
        for framework in self.frameworks.values():
            yield from framework.hardware()
        if runtime := self.runtime(self._asked):
            yield from runtime.encoders()
        for overlap in self.problem.knowledge.overlaps:
            for pair in combinations(overlap.packages, 2) if overlap.keep == "one" else ():
                yield Encoder(pair, partial(_not_both, overlap.id, *pair))
        # A bound that is limited to some backends is its framework's to encode.
        bounds = [bound for bound in self.enforced if not bound.backends]
        uses: dict[str, list[Bound]] = {}
        for bound in bounds:
            if bound.origin != "rule":
                uses.setdefault(bound.package, []).append(bound)
        for package, own in uses.items():
            yield Encoder((package,), partial(self._strictest_first, own))
        for bound in bounds:
            if bound.origin == "rule":
                yield Encoder((*bound.when, bound.package), partial(bound_clauses, bound, self.domain))
        for framework in self.frameworks.values():
            yield from framework.encoders()

    def _strictest_first(self, bounds: list[Bound]) -> Iterator[Clause]:
        """Encodes the strictest bound first, so that it takes the blame and the looser ones add nothing."""
        domain = self.domain(bounds[0].package)
        for bound in sorted(bounds, key=lambda bound: domain.matching_rule(bound.needs).bit_count()):
            yield from bound_clauses(bound, self.domain)

    def _create(self, name: str) -> Domain:
        owner, problem = self.owner(name), self.problem
        if owner and (own := owner.domain(name)):
            return own
        if name in problem.direct:
            return FixedDomain.of_direct(name, problem.direct[name], None)
        listing = self.source.listing(name)
        domain = IndexDomain(name, listing, self.source, problem.installed.get(name))
        reason = Reason.MACOS if problem.target.platform.system == "macos" else Reason.GLIBC
        domain.too_new = {version: Obstacle(reason, (needed,)) for version, needed in listing.too_new.items()}
        return domain

    def _wants_prereleases(self, name: str) -> bool:
        problem, asked = self.problem, self._asked.get(name)
        if (problem.pre or problem.channel == "nightly") and (asked is not None or self.owner(name)):
            return True
        return any(map(names_prerelease, asked or ()))


def _not_both(rule: str, one: str, other: str) -> list[Clause]:
    return [Clause([(one, ~ABSENT), (other, ~ABSENT)], Cause("twins", one, other=other, rule=rule))]


def by_name(demands: Iterable[Demand]) -> dict[str, list[Demand]]:
    grouped: dict[str, list[Demand]] = {}
    for demand in demands:
        grouped.setdefault(demand.name, []).append(demand)
    return grouped
