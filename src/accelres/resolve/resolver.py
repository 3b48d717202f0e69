"""Solve a problem: search, give up soft rules if need be, and search again where the answer can be bettered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import cast

from accelres.model.cause import Bound, Cause
from accelres.model.demand import Period
from accelres.model.errors import BadMetadataError, ConflictError, GaveUpError, NeedsBuildError
from accelres.model.finding import Finding
from accelres.resolve.amending import (
    STALE_DAYS,
    alignments,
    confirmed_builds,
    costs_nothing,
    is_met,
    limits_of,
    picks_of,
    replacements,
    since,
)
from accelres.resolve.domain import Domain, FixedDomain, StaleDomainError
from accelres.resolve.explain import explain, narrowed
from accelres.resolve.framework import Amendment, Picks
from accelres.resolve.graph import Graph
from accelres.resolve.holds import Holds
from accelres.resolve.masks import bit, first
from accelres.resolve.obeying import broken_warnings, escape_finding, escaped_rules, subject, without_escape
from accelres.resolve.period import Periods
from accelres.resolve.search import Assumption, AssumptionError, Search
from accelres.resolve.solution import Solution
from accelres.resolve.solver import ABSENT, UnsatisfiableError
from accelres.resolve.universe import Universe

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
        self.proof = causes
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
        self.periods = Periods(universe)
        self._lifted: dict[str, Finding | None] = {}
        self._search: Search | None = None
        self._floors: list[Assumption] = []
        """What every later search must keep to."""
        self._limits: list[Assumption] = []
        """The same, for the sake of amendments."""

    def solve(self) -> Solution:
        """Raises NoSolutionError, or GaveUpError."""
        solution = self._undo_escapes(self._run(()))
        solution = self._amended(solution, partial(replacements, self.universe))
        if runtime := self.universe.runtime(solution.choices):
            solution = self._amended(solution, runtime.wishes)
        solution = self._keep_frameworks_new(solution)
        solution = self._obey_warnings(self._catch_up(solution))
        solution = self._amended(solution, partial(alignments, self.universe))
        if runtime:
            solution = self._amended(solution, runtime.supplies)
        escapes = {subject(bound): escape_finding(bound, solution) for bound in escaped_rules(self.graph, solution)}
        findings = [*filter(None, self._lifted.values()), *escapes.values(), *self._passed_over(solution)]
        return solution._replace(findings=solution.findings + findings)

    def behind(self, solution: Solution) -> dict[str, str]:
        """What was asked for and ended over a year behind, with the release that it would have had."""
        escaped = set(map(subject, escaped_rules(self.graph, solution)))
        names = (name for name in self._requested(solution) if self._lags(name, solution) and name not in escaped)
        domains = map(self.universe.domain, names)
        return {domain.name: domain.versions[self._newest_admitted(domain) or 0] for domain in domains}

    def held_by_period(self, solution: Solution) -> dict[str, Period]:
        """The packages that would be newer, given all the others, but for an old pin."""
        held, periods = {}, self.periods
        for name, period in list(periods.dated.items()):
            if name in solution.positions:
                domain, chosen = self.graph.domains[name], bit(solution.positions[name])
                free = domain.favoured | chosen
                for known in self.graph.solver.active(name):
                    free &= ~known.terms[name]
                if free & (chosen - 1) and periods.narrow(domain, free) == chosen:
                    held[name] = period
        return held

    def _run(self, assumptions: Sequence[Assumption]) -> Solution:
        periods = self.periods
        periods.start()
        while True:
            try:
                changes = periods.changes
                self._search_once([*self._limits, *self._floors, *assumptions])
                solution = Solution.of(self.graph)
                periods.notice(solution.positions)
                if periods.changes != changes and periods.dated.keys() & solution.choices:
                    continue  # A package may have been decided before it was known to be dated.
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
        self._search = self._search or Search(Graph(self.universe, self.periods, self._left_out))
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

    def _undo_escapes(self, solution: Solution) -> Solution:
        tried: list[Bound] = []
        while bound := next((each for each in escaped_rules(self.graph, solution) if each not in tried), None):
            tried.append(bound)
            solution = self._enforcing(bound, ()) or solution
        return solution

    def _obey_warnings(self, solution: Solution) -> Solution:
        """Only if the frameworks stay as they are, and nothing that was asked for goes back by more than a year."""
        limits: list[Assumption] = []
        for name, position in solution.positions.items():
            if name in self.universe.frameworks:
                limits.append((name, bit(position)))
            elif any(edge.parent is None for edge in solution.edges[name]):
                limits.append((name, since(self.universe.domain(name), position, STALE_DAYS)))
        tried: list[Bound] = []
        while bound := next((each for each in broken_warnings(self.universe, solution) if each not in tried), None):
            tried.append(bound)
            solution = self._enforcing(bound, limits) or solution
        return solution

    def _enforcing(self, bound: Bound, assumptions: Sequence[Assumption]) -> Solution | None:
        """Solve with one more bound. If that fails, or a warning costs a source build, all stays as it was."""
        sources = _sources(Solution.of(self.graph))
        self.universe.enforced.append(without_escape(bound))
        solution = self._attempt(assumptions, lambda new: bound.severity == "error" or _sources(new) <= sources)
        if solution is None:
            self.universe.enforced.pop()
        return solution

    def _attempt(self, assumptions: Sequence[Assumption], is_good: Callable[[Solution], bool]) -> Solution | None:
        """Search afresh. The last search is put back if this one fails, costs a soft rule or is not good."""
        search, graph, lifted = self._search, self.graph, dict(self._lifted)
        self._search = None
        with suppress(AssumptionError, ConflictError, GaveUpError, BadMetadataError, NeedsBuildError):
            solution = self._run(assumptions)
            if self._lifted == lifted and is_good(solution):
                return solution
        self._search, self.graph, self._lifted = search, graph, lifted
        return None

    def _amended(self, solution: Solution, propose: Callable[[Picks], Iterable[Amendment]]) -> Solution:
        for amendment in list(propose(picks_of(solution))):
            self.universe.amendments.append(amendment)
            if is_met(amendment, solution):
                self.graph.state(amendment.clauses)  # So that they explain what is held.
            else:
                solution = self._amending(amendment, solution) or solution
        return solution

    def _amending(self, amendment: Amendment, solution: Solution) -> Solution | None:
        """It must cost no source build, and no build that could not be confirmed."""
        limits = limits_of(amendment, solution, self.universe)
        amended = self._attempt(limits, partial(costs_nothing, solution))
        if amended is None and (confirmed := confirmed_builds(solution, self.universe)):
            limits += confirmed
            amended = self._attempt(limits, partial(costs_nothing, solution))
        if amended is None:
            self.universe.amendments.pop()
        else:
            self._limits += limits
        return amended

    def _keep_frameworks_new(self, solution: Solution) -> Solution:
        """If a dated package is among the reasons that a framework is not newer, see what it would be without."""
        leading = [
            name for name in (*self.problem.knowledge.pinners, *self.universe.frameworks) if name in solution.choices
        ]
        dated, holds = self.periods.dated, Holds(self.graph, solution.positions)
        reasons = (cause for name in leading for cause in self.graph.solver.why_not(name, holds.newer(name)))
        if not dated or not any(cause.package in dated for cause in reasons):
            return solution
        highest = type(self)(self.universe.of(self.problem._replace(today=None))).solve()
        for name in leading:
            if highest.positions.get(name, inf) < solution.positions[name]:
                self._floors.append((name, (bit(highest.positions[name]) << 1) - 2))
        try:
            return self._run(()) if self._floors else solution
        except AssumptionError:
            self._floors.clear()  # A rule that was escaped there forbids it here.
            return self._run(())

    def _catch_up(self, solution: Solution) -> Solution:
        """If something that was asked for ended a year behind, look for a solution in which it does not.

        Not if another package caps it: an older release of that one, without the cap, had only not heard of it.
        """
        holds = Holds(self.graph, solution.positions)
        lagging = [name for name in self._requested(solution) if self._lags(name, solution)]
        assumed: list[Assumption] = []
        is_current = True
        for name in [name for name in lagging if not holds.is_capped(name)]:
            for days in (_FRESH_DAYS, STALE_DAYS) if self._lags(name, solution) else ():
                # No other package may pay for it by falling behind, or further behind.
                others = [(n, self._floor(n, days, solution)) for n in self._requested(solution) if n != name]
                recent = self._recent(name, days)
                if recent & self.graph.solver.at_root(name):
                    floors, is_current = [*others, (name, recent)], False
                    with suppress(AssumptionError):
                        solution, assumed, is_current = self._run(floors), floors, True
                        break
        return solution if is_current else self._run(assumed)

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
        """The releases within `days` of the newest that the user's own lines admit, or that its period has."""
        domain = self.universe.domain(name)
        newest = self._newest_admitted(domain)
        return domain.everything if newest is None else since(domain, newest, days)

    def _newest_admitted(self, domain: Domain) -> int | None:
        admitted = self.universe.admitted(domain)
        return first(self.periods.narrow(domain, admitted)) if admitted else None


def _sources(solution: Solution) -> set[str]:
    return {name for name, choice in solution.choices.items() if choice.is_source}
