"""Solves a problem: finds a solution, then lets each preference improve it."""

from accelres.resolve.conflict import NoSolutionError
from accelres.resolve.draft import Draft
from accelres.resolve.order import Order
from accelres.resolve.period import Periods
from accelres.resolve.preferences import candidate_order, reports, revisions
from accelres.resolve.solution import Solution

__all__ = ["NoSolutionError", "Resolver"]


class Resolver(Draft):
    def solve(self) -> Solution:
        self.solution = self._find()
        for revise in revisions():
            revise(self)
            self._settle()
        findings = [
            *self.solution.findings,
            *filter(None, self._given_up.values()),
            *reports(self),
            *self._passed_over(),
        ]
        self.solution = self.solution._replace(findings=findings)
        return self.solution

    def _new_order(self) -> Order:
        return candidate_order(self.universe, Periods(self.universe))
