"""A conflict-driven solver in the manner of PubGrub, over finite domains held as bit masks.

It knows nothing about packages. A variable's bit 0 means "absent" and each higher bit is one candidate.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

ABSENT = 1
Cause = TypeVar("Cause")


class Incompatibility(Generic[Cause]):
    """States that not all variables lie within their masks at once. It is given (`cause`) or derived (`parents`)."""

    __slots__ = ("cause", "parents", "terms")

    def __init__(
        self, terms: dict[str, int], cause: Cause | None, parents: tuple[Incompatibility[Cause], ...] = ()
    ) -> None:
        self.terms = terms
        self.cause = cause
        self.parents = parents


class _Step(NamedTuple):
    variable: str
    before: int
    after: int
    level: int


class UnsatisfiableError(Exception):
    """The causes are enough, together, to prove that there is no solution."""

    def __init__(self, causes: list[object]) -> None:
        self.causes = causes


class Solver(Generic[Cause]):
    """Draws the conclusions. The caller makes the decisions, and may add incompatibilities at any time."""

    def __init__(self) -> None:
        self.allowed: dict[str, int] = {}
        self.touched: set[str] = set()
        """Variables whose mask or decision changed since the caller last cleared this."""
        self.conflicts = 0
        self._full: dict[str, int] = {}
        self._mentions: dict[str, list[Incompatibility[Cause]]] = {}
        self._trail: list[_Step] = []
        self._reasons: list[Incompatibility[Cause] | None] = []
        self._steps_of: dict[str, list[int]] = {}
        self._unchecked: list[Incompatibility[Cause]] = []
        # Per level, what was added while it was current: backjumping must not lose their conclusions.
        self._added: list[list[Incompatibility[Cause]]] = [[]]
        self._changed: list[str] = []
        self.decided: dict[str, int] = {}
        """The level at which each variable was fixed."""

    @property
    def level(self) -> int:
        return len(self._added) - 1

    def declare(self, variable: str, candidates: int) -> None:
        self.allowed[variable] = self._full[variable] = (2 << candidates) - 1
        self._mentions[variable] = []
        self._steps_of[variable] = []

    def add(self, terms: Iterable[tuple[str, int]], cause: Cause) -> None:
        """Adds an incompatibility, which takes effect at the next `propagate`. Masks may be negative."""
        merged: dict[str, int] = {}
        for variable, mask in terms:
            merged[variable] = merged.get(variable, self._full[variable]) & mask
        if all(merged.values()):
            self._register(Incompatibility({v: mask for v, mask in merged.items() if mask != self._full[v]}, cause))

    def assume(self, variable: str, mask: int) -> None:
        """Opens a level by narrowing a variable, which must still have some of `mask`."""
        self._added.append([])
        self._narrow(variable, self.allowed[variable] & mask, None)

    def decide(self, variable: str, bit: int) -> None:
        self.assume(variable, bit)
        self.decided[variable] = self.level

    def backjump(self, level: int) -> None:
        while self._trail and self._trail[-1].level > level:
            step = self._trail.pop()
            self._reasons.pop()
            self._steps_of[step.variable].pop()
            self.allowed[step.variable] = step.before
            self.touched.add(step.variable)
            if self.decided.get(step.variable, 0) > level:
                del self.decided[step.variable]
        self._changed.clear()
        while self.level > level:
            late = self._added.pop()
            self._unchecked += late
            self._added[min(level, self.level)] += late

    def propagate(self) -> None:
        """Draws every conclusion, learning and backjumping on conflicts. Raises UnsatisfiableError."""
        while self._unchecked or self._changed:
            if self._unchecked:
                batch, self._unchecked = self._unchecked, []
                broken = self._check(batch)
                if broken is not None:
                    self._unchecked += batch
            else:
                broken = self._check(self._mentions[self._changed.pop()])
            if broken is not None:
                self._learn(broken)

    def before_decision(self, variable: str) -> int:
        """Returns what a decided variable could have been."""
        level = self.decided[variable]
        return next(self._trail[i].before for i in self._steps_of[variable] if self._trail[i].level == level)

    def at_root(self, variable: str) -> int:
        """Returns what the variable can be, as far as is proved without any decision."""
        steps = (self._trail[i] for i in self._steps_of[variable])
        return next((step.before for step in steps if step.level), self.allowed[variable])

    def given(self, variable: str) -> list[Incompatibility[Cause]]:
        return [known for known in self._mentions[variable] if known.cause is not None]

    def active(self, variable: str) -> list[Incompatibility[Cause]]:
        """Returns the given incompatibilities that restrict the variable now, their other terms all holding."""
        return [
            known
            for known in self._mentions[variable]
            if known.cause is not None
            and all(v == variable or not self.allowed[v] & ~mask for v, mask in known.terms.items())
        ]

    def why_not(self, variable: str, mask: int) -> list[Cause]:
        """Returns the causes behind the loss of `mask`, followed back as far as the decisions."""
        reasons: list[Incompatibility[Cause]] = []
        seen: set[int] = set()
        queue = [(variable, mask, len(self._trail))]
        while queue:
            variable, lost, limit = queue.pop()
            for position in self._steps_of[variable]:
                step, reason = self._trail[position], self._reasons[position]
                if position >= limit:
                    break
                if reason is None or position in seen or not step.before & ~step.after & lost:
                    continue
                seen.add(position)
                reasons.append(reason)
                for other, held in reason.terms.items():
                    if other != variable and not self._chosen_before(other, position):
                        queue.append((other, ~held, position))
        return _causes(reasons)

    def _chosen_before(self, variable: str, limit: int) -> bool:
        steps = (i for i in self._steps_of[variable] if i < limit)
        return variable in self.decided and any(self._trail[i].level >= self.decided[variable] for i in steps)

    def _register(self, incompatibility: Incompatibility[Cause]) -> None:
        for variable in incompatibility.terms:
            self._mentions[variable].append(incompatibility)
        self._unchecked.append(incompatibility)
        self._added[-1].append(incompatibility)

    def _narrow(self, variable: str, mask: int, reason: Incompatibility[Cause] | None) -> None:
        before = self.allowed[variable]
        self._steps_of[variable].append(len(self._trail))
        self._trail.append(_Step(variable, before, mask, len(self._added) - 1))
        self._reasons.append(reason)
        self.allowed[variable] = mask
        self.touched.add(variable)
        if mask != before and variable not in self._changed[-1:]:
            self._changed.append(variable)

    def _check(self, incompatibilities: list[Incompatibility[Cause]]) -> Incompatibility[Cause] | None:
        """Narrows the last open term of each incompatibility, and returns the first whose terms all hold."""
        allowed = self.allowed
        for incompatibility in incompatibilities:
            last_open = None
            for variable, mask in incompatibility.terms.items():
                common = allowed[variable] & mask
                if not common:
                    break
                if common != allowed[variable]:
                    if last_open is not None:
                        break
                    last_open = variable
            else:
                if last_open is None:
                    return incompatibility
                self._narrow(last_open, allowed[last_open] & ~incompatibility.terms[last_open], incompatibility)
        return None

    def _learn(self, broken: Incompatibility[Cause]) -> None:
        """Resolves backwards until one term alone belongs to the latest level, then jumps to where it is open."""
        self.conflicts += 1
        terms, parents = broken.terms, [broken]
        while terms:
            *earlier, position = sorted(self._satisfier(variable, mask) for variable, mask in terms.items())
            step, reason = self._trail[position], self._reasons[position]
            previous_level = self._trail[earlier[-1]].level if earlier else 0
            if reason is None or previous_level < step.level:
                self.backjump(previous_level)
                self._register(Incompatibility(terms, None, tuple(parents)))
                return
            terms = self._resolvent(terms, reason.terms, step.variable)
            parents.append(reason)
        raise UnsatisfiableError(list(_causes(parents)))

    def _satisfier(self, variable: str, mask: int) -> int:
        return next(i for i in self._steps_of[variable] if not self._trail[i].after & ~mask)

    def _resolvent(self, left: dict[str, int], right: dict[str, int], pivot: str) -> dict[str, int]:
        terms = dict(left)
        for variable, mask in right.items():
            terms[variable] = left[pivot] | mask if variable == pivot else terms.get(variable, mask) & mask
        if terms[pivot] == self._full[pivot]:
            del terms[pivot]
        return terms


def _causes(incompatibilities: list[Incompatibility[Cause]]) -> list[Cause]:
    found: list[Cause] = []
    seen: set[int] = set()
    stack = incompatibilities[::-1]
    while stack:
        incompatibility = stack.pop()
        if id(incompatibility) not in seen:
            seen.add(id(incompatibility))
            stack += incompatibility.parents
            if incompatibility.cause is not None:
                found.append(incompatibility.cause)
    return found
