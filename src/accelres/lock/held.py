"""Which packages the summary calls held, and why, in a line or two each."""

from collections.abc import Iterator
from itertools import islice

from accelres.model.finding import Finding
from accelres.model.lock import PROJECT_DATE, Dated
from accelres.resolve.explain import DEMANDS, explain_steps
from accelres.resolve.holds import Holds
from accelres.resolve.lagging import behind, held_by_period
from accelres.resolve.resolver import Resolver
from accelres.resolve.solution import Solution

_STEPS_IN_A_ROW = 2
_STEPS_IN_A_WARNING = 3


class Held:
    def __init__(self, resolver: Resolver, solution: Solution) -> None:
        self._resolver, self._solution, self._problem = resolver, solution, resolver.problem
        self.holds = Holds(resolver.graph, solution.positions)
        self._behind = {name: newest for name, newest in behind(resolver).items() if not self.holds.is_capped(name)}
        leading = (*self._problem.knowledge.pinners, *resolver.universe.frameworks)
        self.leading = [name for name in leading if name in solution.choices]
        """The frameworks, and the packages that pin them."""
        expected = [name for name in self._behind if self._follows_from_framework_pin(name)]
        names = (*self.leading, *expected, *self._lost_to_an_assumption())
        self._steps = {name: list(islice(self.holds.of(name), _STEPS_IN_A_ROW)) for name in names}

    def rows(self) -> dict[str, list[str]]:
        """Returns the reasons for each held package, leaving out a second line that an earlier row has."""
        rows: dict[str, list[str]] = {}
        for name, steps in self._steps.items():
            if lines := explain_steps(steps, self._resolver.graph.domains):
                rows[name] = [lines[0], *(line for line in lines[1:] if not any(line in row for row in rows.values()))]
        return rows

    def warnings(self) -> Iterator[Finding]:
        """Warns of each requested package that went back more than a year in search of a release that fits."""
        for name, newest in self._behind.items():
            if not self._follows_from_framework_pin(name):
                steps = islice(self.holds.of(name), 1 if name in self._steps else _STEPS_IN_A_WARNING)
                reasons = "".join(f"\n{line}" for line in explain_steps(steps, self._resolver.graph.domains))
                words = f"{name} {self._solution.choices[name].version} is over a year behind {newest}"
                words += f":{reasons}" if reasons else ""
                yield Finding("held-back", "warning", words, f"see `accelres why {name}`")

    def rules(self) -> tuple[str, ...]:
        """Returns the ids of the rules that keep some package from a newer release."""
        rules = {cause.rule for name in self._steps for step in self.holds.of(name) for cause in step}
        rules |= {rule for name in self._solution.choices for rule in self._rules_above(name)}
        return tuple(sorted(filter(None, rules)))

    def periods(self) -> tuple[Dated, ...]:
        held = held_by_period(self._resolver)
        return Dated.merged(Dated(str(pin or PROJECT_DATE), until, (name,)) for name, (pin, until) in held.items())

    def _rules_above(self, name: str) -> Iterator[str]:
        """Yields just enough rules, the widest first, to forbid the newer releases that requirements would allow."""
        newer = self.holds.newer(name)
        forbidden: dict[str | None, int] = {}
        for known in self._resolver.graph.solver.active(name) if newer else ():
            rule = known.cause.rule if known.cause else None
            forbidden[rule] = forbidden.get(rule, 0) | known.terms[name] & newer
        newer &= ~forbidden.pop(None, 0)
        for rule in sorted(forbidden, key=lambda rule: -forbidden[rule].bit_count()):
            if rule and newer & forbidden[rule]:
                newer &= ~forbidden[rule]
                yield rule

    def _follows_from_framework_pin(self, name: str) -> bool:
        """Tells whether the user's pin on a framework holds a package. That is expected, so it needs no warning."""
        causes = (cause for step in self.holds.of(name) for cause in step)
        return any(cause.kind in DEMANDS and cause.other in self._resolver.universe.frameworks for cause in causes)

    def _lost_to_an_assumption(self) -> Iterator[str]:
        if not self._problem.target.platform.version:
            for name in (demand.name for demand in self._problem.requirements):
                if name in self._solution.choices and (lost := self.holds.lost(name)):
                    yield from [name] if next(self.holds.of(name), None) == [lost] else ()
