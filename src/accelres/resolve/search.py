"""Our own search: decide one package after another, and let the solver draw the conclusions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from heapq import heappop, heappush
from itertools import islice

from accelres.model.errors import GaveUpError
from accelres.resolve.domain import Domain
from accelres.resolve.graph import PRESENT, Graph
from accelres.resolve.masks import bit, first, last, mask_of, positions
from accelres.resolve.order import Order, Tier
from accelres.resolve.solver import ABSENT, UnsatisfiableError

_MOST_PREFETCHED = 32
_MOST_UNDONE_AT_ONCE = 100

Assumption = tuple[str, int]


class AssumptionError(Exception):
    """No solution has this package within this mask, though the problem may have others."""

    def __init__(self, name: str, mask: int) -> None:
        self.name, self.mask = name, mask


class Search:
    def __init__(self, graph: Graph, order: Order) -> None:
        self.graph, self.solver, self._problem = graph, graph.solver, graph.problem
        self._queue: list[tuple[int, int, str]] = []
        self._met: dict[str, int] = {}
        self._rejected: Counter[str] = Counter()
        self._prefetched: dict[str, int] = {}
        self._deferred: dict[str, int] = {}
        self._swapped: set[tuple[str, str]] = set()
        self._parked: dict[str, str] = {}
        """Maps each waiting package to the one that it caps, whose decision must be undone first."""
        self._waiting_for_leader: set[str] = set()
        self._dead_ends = 0
        self._order = order
        self._followed: Mapping[str, int] = {}

    def run(self, assumptions: Sequence[Assumption] = ()) -> None:
        """Leaves the solver holding a solution. What earlier runs learnt is kept."""
        solver = self.solver
        solver.backjump(0)
        self._undo_culprits()
        while True:
            solver.propagate()
            if self._assume_next(assumptions):
                continue
            name = self._next()
            if name is None and not self._parked:
                return
            if name is None:
                self._undo_culprits()
                continue
            solver.touched.add(name)
            if name.endswith("]"):
                package = name.partition("[")[0]
                if not self.graph.expand_extra(self.graph.key(package, first(solver.allowed[package])), name):
                    solver.decide(name, PRESENT)
            else:
                self._try(self.graph.domains[name])

    def follow(self, chosen: Mapping[str, int]) -> bool:
        """Decides as another engine did, and tells whether its positions are a solution."""
        self._followed = chosen
        try:
            self.run()
        except UnsatisfiableError:
            return False
        decided = self.solver.decided.keys() & self.graph.domains.keys()
        return all(name in chosen and self.solver.allowed[name] == bit(chosen[name]) for name in decided)

    def _assume_next(self, assumptions: Sequence[Assumption]) -> bool:
        for name, mask in assumptions:
            allowed = self.solver.allowed[name]
            if allowed & ~mask:
                if not allowed & mask:
                    raise AssumptionError(name, mask)
                self.solver.assume(name, mask)
                return True
        return False

    def _next(self) -> str | None:
        solver = self.solver
        if len(self._met) < len(solver.allowed):
            for name in islice(solver.allowed, len(self._met), None):
                self._met[name] = len(self._met)
        for name in solver.touched:
            if self._is_pending(name):
                heappush(self._queue, self._priority(name))
        solver.touched.clear()
        while self._queue:
            entry = heappop(self._queue)
            _, _, name = entry
            if not self._is_pending(name) or name in self._parked:
                continue
            if entry != self._priority(name):
                heappush(self._queue, self._priority(name))
            elif name.endswith("]"):
                if name.partition("[")[0] in solver.decided:
                    return name
            elif (leader := self.graph.domains[name].leader) and leader not in solver.decided:
                self._waiting_for_leader.add(name)
            else:
                return name
        return None

    def _is_pending(self, name: str) -> bool:
        return not self.solver.allowed[name] & ABSENT and name not in self.solver.decided

    def _priority(self, name: str) -> tuple[int, int, str]:
        allowed, met = self.solver.allowed[name], self._met[name]
        if not allowed & (allowed - 1):
            return Tier.FORCED, met, name
        if name in self._deferred and not (self._problem.near and name == self._problem.near.name):
            return Tier.DEFERRED, self._deferred[name], name
        return *self._order.rank(self.graph.domains[name], allowed, met), name

    def _try(self, domain: Domain) -> None:
        solver, name = self.solver, domain.name
        usable = solver.allowed[name] & (domain.ordinary | domain.opened)
        if not usable:
            self.graph.close_gate(domain)
            return
        followed = usable & bit(self._followed[name]) if name in self._followed else 0
        position = first(followed) if followed else self._order.best(domain, usable)
        if self.graph.expand(self.graph.key(name, position)):
            conflicts = solver.conflicts
            solver.propagate()
            if solver.conflicts != conflicts or not solver.allowed[name] & bit(position):
                self._reject(domain, position)
            return
        solver.decide(name, bit(position))
        solver.touched.update(self.graph.extras.get(name, ()), self._waiting_for_leader if domain.leads else ())
        if len(solver.decided) % 8 == 1:
            self._problem.progress.status(f"resolving {name} {domain.versions[position]}")
        self._check_budget()

    def _reject(self, domain: Domain, position: int) -> None:
        name = domain.name
        self._rejected[name] += 1
        self._dead_ends += 1
        self._check_budget()
        self._problem.progress.status(f"looking for a {name} that fits: not {domain.versions[position]}")
        if self._defer_culprit(domain, position):
            return
        if self.graph.periods.of(name) and self._caps_something(domain, position):
            self.graph.periods.bar(name, position)
        count = self._rejected[name]
        if count > 1:
            remaining = self.solver.allowed[name] & domain.favoured
            ahead = list(positions(remaining))
            if self.graph.periods.of(name):
                ahead.sort(key=lambda other: abs(other - position))
            window = mask_of(ahead[: min(2 * count, _MOST_PREFETCHED)])
            for upcoming in positions(window & ~self._prefetched.get(name, 0)):
                domain.prefetch(upcoming)
            self._prefetched[name] = self._prefetched.get(name, 0) | window

    def _caps_something(self, domain: Domain, position: int) -> bool:
        """Tells whether a candidate needs an older release of something than can be had, so the way out is forward."""
        choice = self.graph.choices.get(self.graph.key(domain.name, position))
        for need in self.graph.effective(choice.metadata.dependencies) if choice else ():
            if other := self.graph.domains.get(need.name):
                wanted, allowed = other.matching(need.specifier), self.solver.allowed[need.name] & other.everything
                if wanted and allowed and first(wanted) > last(allowed):
                    return True
        return False

    def _defer_culprit(self, domain: Domain, position: int) -> bool:
        """Postpones the decision on an earlier package that this release caps, and tells whether there was one.

        Going back to a release without the cap would not help, since it is probably incompatible too.
        """
        solver, name = self.solver, domain.name
        choice = None if domain.leader else self.graph.choices.get(self.graph.key(name, position))
        for need in self.graph.effective(choice.metadata.dependencies) if choice else ():
            culprit = need.name
            if culprit not in solver.decided or (name, culprit) in self._swapped:
                continue
            other, chosen = self.graph.domains[culprit], solver.allowed[culprit]
            wanted = other.matching(need.specifier)
            is_held = chosen & self.graph.universe.preferred(other) and name not in self._problem.upgraded
            if not (chosen & wanted or is_held) and wanted & solver.before_decision(culprit):
                self._swapped.add((name, culprit))
                self._deferred[culprit] = len(self._swapped)
                self._parked[name] = culprit
                # Undoing many decisions for each cap would take quadratic time, so distant ones are undone together.
                if solver.level - solver.decided[culprit] < _MOST_UNDONE_AT_ONCE:
                    self._undo_culprits([name])
                return True
        return False

    def _undo_culprits(self, names: Sequence[str] | None = None) -> None:
        solver, names = self.solver, names or list(self._parked)
        culprits = [self._parked.pop(name) for name in names]
        levels = [solver.decided[culprit] for culprit in culprits if culprit in solver.decided]
        solver.backjump(min(levels, default=solver.level + 1) - 1)
        solver.touched.update(names)

    def _check_budget(self) -> None:
        if self._dead_ends + self.solver.conflicts > self._problem.budget:
            names = ", ".join(name for name, _ in self._rejected.most_common(3))
            raise GaveUpError(
                f"gave up after {self._problem.budget} dead ends; a solution may still exist",
                f"pin or set a floor on {names or 'the packages that you list'}, or raise ACCELRES_SEARCH_BUDGET",
            )
