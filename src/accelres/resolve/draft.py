"""A solution in the making, and the ways in which a preference can try to improve it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar, cast

from accelres.model.cause import Bound, Cause
from accelres.model.errors import BadMetadataError, ConflictError, GaveUpError, NeedsBuildError
from accelres.model.finding import Finding
from accelres.resolve.change import ProblemChange
from accelres.resolve.conflict import NoSolutionError
from accelres.resolve.domain import StaleDomainError
from accelres.resolve.framework import Amendment
from accelres.resolve.graph import Graph
from accelres.resolve.masks import bit
from accelres.resolve.order import Order
from accelres.resolve.search import Assumption, AssumptionError, Search
from accelres.resolve.solution import Solution
from accelres.resolve.solver import UnsatisfiableError
from accelres.resolve.universe import Universe

IsAcceptable = Callable[[Solution], bool]
_Engine = TypeVar("_Engine", bound="Draft")


class Draft(ABC):
    """Each `try_` method replaces the solution and returns True, or leaves it as it was and returns False."""

    solution: Solution
    graph: Graph
    """The clauses and decisions of the last search."""

    def __init__(self, universe: Universe) -> None:
        self.universe, self.problem = universe, universe.problem
        self.order = self._new_order()
        self.periods = self.order.periods
        self.kept_limits: list[Assumption] = []
        """The limits that every later search must keep to."""
        self._given_up: dict[str, Finding | None] = {}
        """The soft rules that no solution could meet, each with its warning if it has one."""
        self._search: Search | None = None
        self._limits: Sequence[Assumption] = ()
        """The limits under which the solution was found."""
        self._is_graph_stale = False

    @abstractmethod
    def _new_order(self) -> Order: ...

    @abstractmethod
    def solve(self) -> Solution:
        """Returns the preferred solution. Raises NoSolutionError or GaveUpError."""

    @classmethod
    def solve_under(cls: type[_Engine], change: ProblemChange, universe: Universe) -> _Engine:
        """Solves the universe's problem afresh under a change, and returns the resolver that holds the solution."""
        resolver = cls(universe.of(change.applied_to(universe.problem)))
        resolver.solve()
        return resolver

    def try_limits(self, limits: Sequence[Assumption]) -> bool:
        """Continues the last search with some packages limited to some of their candidates."""
        try:
            self.solution = self._find(limits)
        except AssumptionError:
            self._is_graph_stale = True
            return False
        self._limits, self._is_graph_stale = limits, False
        return True

    def try_bound(self, bound: Bound, limits: Sequence[Assumption], is_acceptable: IsAcceptable) -> bool:
        """Searches afresh with one more bound, which stays in force if the outcome is accepted."""
        self.universe.enforced.append(bound)
        if not (is_accepted := self._try_afresh(limits, is_acceptable)):
            self.universe.enforced.pop()
        return is_accepted

    def try_amendment(self, amendment: Amendment, limits: Sequence[Assumption], is_acceptable: IsAcceptable) -> bool:
        """Searches afresh with an amendment, which stays in force with its limits if the outcome is accepted."""
        self.universe.amendments.append(amendment)
        if is_accepted := self._try_afresh(limits, is_acceptable):
            self.kept_limits += limits
        else:
            self.universe.amendments.pop()
        return is_accepted

    def _try_afresh(self, limits: Sequence[Assumption], is_acceptable: IsAcceptable) -> bool:
        """Puts the last search back if the new one fails, gives up a further soft rule or is not acceptable."""
        search, graph, given_up = self._search, self.graph, dict(self._given_up)
        self._search = None
        with suppress(AssumptionError, ConflictError, GaveUpError, BadMetadataError, NeedsBuildError):
            solution = self._find(limits)
            if self._given_up == given_up and is_acceptable(solution):
                self.solution = solution
                return True
        self._search, self.graph, self._given_up = search, graph, given_up
        return False

    def _settle(self) -> None:
        """Ends a preference's turn. Limits that failed leave the graph half decided, so the search is then rerun."""
        if self._is_graph_stale:
            self.solution = self._find(self._limits)
        self._limits, self._is_graph_stale = (), False

    def _find(self, limits: Sequence[Assumption] = ()) -> Solution:
        """Searches until a solution stands, starting again whenever a soft rule or a stale domain is dropped."""
        periods = self.periods
        periods.start()
        while True:
            try:
                changes = periods.changes
                self._search_once([*self.kept_limits, *limits])
                solution = Solution.of(self.graph)
                periods.notice(solution.positions)
                if periods.changes != changes and periods.dated.keys() & solution.choices:
                    continue  # A package may have been decided before it was known to be dated.
                if not solution.unanswered:
                    return solution
                self._given_up |= dict.fromkeys(stand_in.rule for stand_in in solution.unanswered)
            except StaleDomainError:
                pass
            except UnsatisfiableError as proof:
                self._give_up_a_rule_or_fail(cast("list[Cause]", proof.causes))
            self._search = None

    def _new_graph(self) -> Graph:
        return Graph(self.universe, self.periods, frozenset(self._given_up))

    def _search_once(self, assumptions: Sequence[Assumption]) -> None:
        """Leaves `graph` holding a solution. Raises UnsatisfiableError, AssumptionError or StaleDomainError."""
        self._search = self._search or Search(self._new_graph(), self.order)
        self.graph = self._search.graph
        for name, _ in assumptions:
            self.graph.meet(name)
        self._search.run(assumptions)

    def _give_up_a_rule_or_fail(self, causes: list[Cause]) -> None:
        if addition := next((cause.bound for cause in causes if cause.bound in self.graph.additions), None):
            self._given_up[addition.id] = None  # The findings on the final pins report what is missing.
            return
        soft = {rule.id: rule for rule in self.problem.knowledge.extra_bounds}
        rule = next((soft[cause.rule] for cause in causes if cause.rule in soft), None)
        if rule:
            words = f"no solution lets {rule.beside} meet what {rule.package}[{rule.extra}] asks of it"
            fix = f"{rule.package}'s {rule.beside} support may not work; loosen the pins on either to get it"
            self._given_up[rule.id] = Finding(rule.id, "warning", words, fix)
            return
        for (name, position), error in self.graph.unreadable.items():
            blamed = any(cause.package == name and cause.mask & bit(position) for cause in causes)
            read_one = any(key.name == name for key in self.graph.choices)
            if blamed and not read_one:
                raise error
        raise NoSolutionError(causes, self.graph)

    def _passed_over(self) -> list[Finding]:
        """Warns of each newer release that could not be read, so that an older one is never taken unnoticed."""
        solution = self.solution
        findings: dict[str, Finding] = {}
        for (name, position), error in self.graph.unreadable.items():
            if position < solution.positions.get(name, position + 1):
                if isinstance(error, BadMetadataError):
                    raise error
                held = f"{name} is held at {solution.choices[name].version}" if name in solution.choices else None
                cause = f"{held or f'releases that need {name} were passed over'}: {error.message}"
                findings.setdefault(name, Finding("needs-build", "warning", cause, error.hint))
        return list(findings.values())
