"""Solve a problem: search, give up soft rules if need be, and keep what was asked for recent."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from typing import cast

from accelres.model.cause import Cause
from accelres.model.errors import BadMetadataError, ConflictError
from accelres.model.finding import Finding
from accelres.resolve.domain import Domain, FixedDomain, StaleDomainError
from accelres.resolve.explain import OWN_WISHES, explain, narrowed, restrictive
from accelres.resolve.graph import Graph
from accelres.resolve.masks import bit, first, mask_of
from accelres.resolve.search import Assumption, AssumptionError, Search
from accelres.resolve.solution import Solution
from accelres.resolve.solver import ABSENT, UnsatisfiableError
from accelres.resolve.universe import Universe

STALE_DAYS = 365
_FRESH_DAYS = 90


class NoSolutionError(ConflictError):
    """Carries the proof, so that a caller can look for the nearest stack that works."""

    tried_in_part = False
    """The way out in the hint was tried only on the packages in the conflict."""

    def __init__(self, causes: list[Cause], graph: Graph) -> None:
        for name in graph.universe.frameworks:
            if any(cause.kind == "unusable" and cause.package == name for cause in causes):
                # A named backend also decides which builds were candidates at all, which no step of the proof shows.
                causes = [*causes, *graph.problem.backend_causes(name)]
        self.causes, self.graph = narrowed(causes, graph.domains), graph
        target = graph.problem.target
        lines = "".join(f"\n- {line}" for line in explain(self.causes, graph.domains))
        super().__init__(f"no solution for {target.hardware}, Python {target.python}, {target.platform}:{lines}")

    @property
    def packages(self) -> set[str]:
        """Those that take part in the conflict."""
        return {name for cause in self.causes for name in (cause.package, cause.other) if name}


class Resolver:
    graph: Graph
    """That of the last search."""

    def __init__(self, universe: Universe) -> None:
        self.universe, self.problem = universe, universe.problem
        self._lifted: dict[str, Finding | None] = {}
        self._search: Search | None = None
        self._specifiers: dict[str, set[str]] = {}
        for demand in (*self.problem.requirements, *self.problem.constraints, *self.problem.overrides):
            self._specifiers.setdefault(demand.name, set()).add(demand.specifier)

    def solve(self) -> Solution:
        """Raises NoSolutionError, or GaveUpError."""
        solution = self._run(())
        solution, lagging = self._catch_up(solution)
        findings = [*filter(None, self._lifted.values()), *lagging, *self._passed_over(solution)]
        return solution._replace(findings=solution.findings + findings)

    def newer(self, name: str, solution: Solution) -> int:
        domain = self.universe.domain(name)
        same_release = domain.versions.index(domain.versions[solution.positions[name]])
        return (bit(same_release) - 2) & domain.favoured

    def holds(self, name: str, solution: Solution) -> list[Cause]:
        """What keeps a package below its newest release. Valid until the next search."""
        newer, solver = self.newer(name, solution), self.graph.solver
        if not newer:
            return []
        # One requirement that explains it all reads better than the order in which the search happened to learn it.
        for known in solver.active(name):
            cause = known.cause
            if cause and cause.package != name and not newer & ~known.terms[name] and not self._only_follows(cause):
                return [cause]
        causes = restrictive(solver.why_not(name, newer))
        return [
            cause._replace(mask=cause.mask & newer or cause.mask) if cause.package == name else cause
            for cause in causes
        ]

    def _only_follows(self, cause: Cause) -> bool:
        """A member of a family that was free to match any release of its leader pins the chosen one, but is not why."""
        domain = self.graph.domains.get(cause.package)
        return bool(domain and domain.leader and self.graph.solver.at_root(cause.package) & ~cause.mask)

    def _run(self, assumptions: Sequence[Assumption]) -> Solution:
        while True:
            try:
                self._search_once(assumptions)
                solution = Solution.of(self.graph)
                if not solution.unanswered:
                    return solution
                self._lifted |= dict.fromkeys(stand_in.rule for stand_in in solution.unanswered)
            except StaleDomainError:
                pass
            except UnsatisfiableError as proof:
                self._lift_or_fail(cast("list[Cause]", proof.causes))
            self._search = None

    @property
    def _left_out(self) -> frozenset[str]:
        return frozenset(self._lifted)

    def _search_once(self, assumptions: Sequence[Assumption]) -> None:
        """Leave `graph` holding a solution. Raises UnsatisfiableError, AssumptionError or StaleDomainError."""
        self._search = self._search or Search(Graph(self.universe, self._left_out))
        self.graph = self._search.graph
        for name, _ in assumptions:
            self.graph.meet(name)
        self._search.run(assumptions)

    def _lift_or_fail(self, causes: list[Cause]) -> None:
        if addition := next((cause.bound for cause in causes if cause.bound in self.graph.additions), None):
            self._lifted[addition.id] = None  # Whoever evaluates the pins reports what is missing.
            return
        soft = {rule.id: rule for rule in self.problem.knowledge.extra_bounds}
        rule = next((soft[cause.rule] for cause in causes if cause.rule in soft), None)
        if rule:
            words = f"no solution lets {rule.beside} meet what {rule.package}[{rule.extra}] asks of it"
            fix = f"{rule.package}'s {rule.beside} support may not work; loosen the pins on either to get it"
            self._lifted[rule.id] = Finding(rule.id, "warning", words, fix)
            return
        for (name, position), error in self.graph.unreadable.items():
            blamed = any(cause.package == name and cause.mask & bit(position) for cause in causes)
            read_one = any(key.name == name for key in self.graph.choices)
            if blamed and not read_one:
                raise error
        raise NoSolutionError(causes, self.graph)

    def _passed_over(self, solution: Solution) -> list[Finding]:
        """A release that could not be read must not turn into an older one unnoticed."""
        findings: dict[str, Finding] = {}
        for (name, position), error in self.graph.unreadable.items():
            if position < solution.positions.get(name, position + 1):
                if isinstance(error, BadMetadataError):
                    raise error
                held = f"{name} is held at {solution.choices[name].version}" if name in solution.choices else None
                cause = f"{held or f'releases that need {name} were passed over'}: {error.message}"
                findings.setdefault(name, Finding("needs-build", "warning", cause, error.hint))
        return list(findings.values())

    def _catch_up(self, solution: Solution) -> tuple[Solution, list[Finding]]:
        """If something that was asked for ended a year behind, look for a solution in which it does not."""
        findings: dict[str, Finding] = {}
        assumed: list[Assumption] = []
        is_current = True
        for name in self._requested(solution):
            if not self._lags(name, solution):
                continue
            for days in (_FRESH_DAYS, STALE_DAYS):
                # No other package may pay for it by falling behind, or further behind.
                others = [(n, self._floor(n, days, solution)) for n in self._requested(solution) if n != name]
                recent = self._recent(name, days)
                floors = [*others, (name, recent)]
                is_current &= not recent & self.graph.solver.at_root(name)
                if is_current:
                    causes = self.graph.solver.why_not(name, recent)
                    continue
                try:
                    solution, assumed, is_current = self._run(floors), floors, True
                    break
                except AssumptionError as failed:
                    causes = self.graph.solver.why_not(failed.name, failed.mask)
            else:
                findings[name] = self._lag_finding(name, solution, causes)
        if not is_current:
            solution = self._run(assumed)
        return solution, [finding for name, finding in findings.items() if self._lags(name, solution)]

    def _requested(self, solution: Solution) -> list[str]:
        """Frameworks and their families are left out: they follow the packages that pin them."""
        names = dict.fromkeys(demand.name for demand in self.problem.requirements if demand.name in solution.choices)
        domains = (self.universe.domain(name) for name in names)
        return [each.name for each in domains if not (each.leads or each.leader or isinstance(each, FixedDomain))]

    def _lags(self, name: str, solution: Solution) -> bool:
        if name not in solution.positions or self.problem.near:
            return False
        chosen = bit(solution.positions[name])
        return not chosen & (self._recent(name, STALE_DAYS) | self.universe.preferred(self.universe.domain(name)))

    def _floor(self, name: str, days: int, solution: Solution) -> int:
        no_older = (bit(solution.positions[name]) << 1) - 1
        return (self._recent(name, days) | no_older) & ~ABSENT

    def _recent(self, name: str, days: int) -> int:
        """The releases within `days` of the newest that the user's own lines admit."""
        domain = self.universe.domain(name)
        newest = self._newest_admitted(domain)
        if newest is None or not domain.dates[newest]:
            return domain.everything
        since = (date.fromisoformat(domain.dates[newest]) - timedelta(days=days)).isoformat()
        return mask_of(i for i, day in enumerate(domain.dates) if not "" < day < since)

    def _newest_admitted(self, domain: Domain) -> int | None:
        admitted = domain.favoured
        for specifier in self._specifiers.get(domain.name, ()):
            admitted &= domain.matching(specifier)
        return first(admitted) if admitted else None

    def _lag_finding(self, name: str, solution: Solution, causes: list[Cause]) -> Finding:
        domain = self.universe.domain(name)
        newest = domain.versions[self._newest_admitted(domain) or 0]
        nearest = [cause for cause in causes if name in (cause.package, cause.other) or cause.kind in OWN_WISHES]
        reasons = explain(restrictive(nearest), self.graph.domains)
        words = f"{name} {solution.choices[name].version} is over a year behind {newest}"
        words += ":" + "".join(f"\n{line}" for line in reasons[:3]) if reasons else ", to keep the others recent"
        return Finding("held-back", "warning", words, f"see `accelres why {name}`")
