"""Solve a problem with resolvelib in place of our own search."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import resolvelib
from packaging.requirements import Requirement

from accelres.model.cause import Cause
from accelres.model.errors import GaveUpError
from accelres.resolve.provider import Candidate, Condition, Provider
from accelres.resolve.resolver import Resolver
from accelres.resolve.search import Assumption, AssumptionError, Search
from accelres.resolve.solver import UnsatisfiableError

if TYPE_CHECKING:
    from accelres.resolve.provider import Information

_RESTART_AFTER = 25


class ResolvelibResolver(Resolver):
    """Lets resolvelib choose every version. Our solver follows its choices, to check them and to explain them."""

    def _search_once(self, assumptions: Sequence[Assumption]) -> None:
        # resolvelib may move a pin for a later requirement, as it does for pip. That gives the better lock, but now and
        # then it loses a requirement or a solution on the way. Firm pins are slower, and exact.
        for firm in (False, True):
            provider = Provider(self.universe, self.periods, frozenset(self._given_up), firm=firm)
            try:
                chosen = self._choose(provider, assumptions)
            except UnsatisfiableError:
                if not firm:
                    continue
                if assumptions:
                    raise AssumptionError(*assumptions[-1]) from None
                self.graph = provider.graph
                raise
            except RecursionError:
                continue  # Moved pins left a cycle of packages, which resolvelib follows for ever.
            self.graph = self._new_graph()
            self.graph.unreadable |= provider.graph.unreadable
            if Search(self.graph, self.order).follow(chosen):
                return
        raise AssertionError("resolvelib's answer does not meet the constraints")

    def _choose(self, provider: Provider, assumptions: Sequence[Assumption]) -> dict[str, int]:
        conflicts = _Conflicts(provider)
        for name, _ in assumptions:
            provider.graph.meet(name)
        roots: list[Condition | Requirement] = [*provider.requirements, *(Condition(*each) for each in assumptions)]
        try:
            result = resolvelib.Resolver(provider, conflicts).resolve(roots, max_rounds=self.problem.budget)
        except _RestartError:
            return self._choose(provider, assumptions)
        except resolvelib.ResolutionImpossible as impossible:
            conflicts.note(impossible.causes)
            raise UnsatisfiableError(conflicts.causes()) from None
        except resolvelib.ResolutionTooDeep:
            message = f"resolvelib gave up after {self.problem.budget} rounds; a solution may still exist"
            raise GaveUpError(message, "try --resolver accelres, or raise ACCELRES_SEARCH_BUDGET") from None
        return {name: each.key.position for name, each in provider.packages(result).items() if each.key}


class _RestartError(Exception):
    """Restarts resolvelib with a better order, since it would otherwise undo its pins one release at a time."""


class _Conflicts(resolvelib.BaseReporter["Condition | Requirement", Candidate, str]):
    """Collects every conflict that resolvelib meets, since the last one alone does not explain a failure."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._needs: dict[int, Condition] = {}
        self._promoted, self._count = provider.promoted, 0

    def pinning(self, candidate: Candidate) -> None:
        if candidate.key:
            self._provider.graph.problem.progress.status(f"resolving {candidate.name} {candidate.version}")

    def resolving_conflicts(self, causes: Iterable[Information]) -> None:
        self._count += 1
        if self._count % _RESTART_AFTER == 0 and self._provider.promoted != self._promoted:
            raise _RestartError
        self.note(causes)

    def note(self, causes: Iterable[Information]) -> None:
        needs = (each.requirement for each in causes if isinstance(each.requirement, Condition))
        self._needs |= {id(need.cause): need for need in needs if need.cause}

    def causes(self) -> list[object]:
        met: list[Cause] = [need.cause for need in self._needs.values() if need.cause]
        names = {name for cause in met for name in (cause.package, cause.other)}
        asked = [need for need in self._provider.requirements if need.cause and need.cause.other in names]
        required: dict[str, int] = {}
        for need in (*asked, *self._needs.values()):
            is_users = need in asked
            required[need.identifier] = required.get(need.identifier, -1) & (need.mask if is_users else -1)
        excluded = (cause for each in required.items() for cause in self._provider.exclusions(Condition(*each)))
        return [*(need.cause for need in asked), *met, *excluded]
