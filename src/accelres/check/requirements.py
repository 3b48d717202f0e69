"""Every problem in a set of requirements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from accelres.check.builds import mixed_backends
from accelres.check.options import added_sources, option_risks
from accelres.check.problem import Problem
from accelres.check.risks import Risks
from accelres.check.scenario import Profile, Scenario, scenarios
from accelres.check.silencing import Silencer
from accelres.check.stack import Needs, RangeStack
from accelres.knowledge.database import Knowledge
from accelres.model.demand import Inputs
from accelres.model.finding import Finding

Floating = Literal["anything", "listed", "nothing"]
"""What an installer is free to choose: `listed` in a compiled file, `nothing` where a lock decides."""


def requirement_problems(
    inputs: Inputs, knowledge: Knowledge, needs: Needs, floating: Floating, profile: Profile | None = None
) -> Iterator[Problem]:
    """With a profile, only the conflicts: the risks are the same on any hardware."""
    added = added_sources(inputs)
    for scenario in scenarios(inputs, profile):
        mixed = mixed_backends(scenario)
        stack = RangeStack(
            scenario._replace(hints=() if mixed else scenario.hints, added_sources=added), knowledge, needs
        )
        problems = [*filter(None, [mixed]), *stack.conflicts(), *_overlaps(scenario, knowledge)]
        yield from problems
        errors = (p for p in problems if p.finding.severity == "error" and p.finding.rule not in knowledge.ignored)
        if profile or not all(map(Silencer().silences, errors)):
            continue  # Mending an error changes the risks.
        risks = Risks(stack)
        yield from risks.wider_than_needed()
        if floating != "nothing":
            yield from risks.loose_torch()
            yield from risks.floating_breakers(unlisted=floating == "anything")
    if not profile and (inputs.backend_hints or uses_torch(inputs, knowledge)):
        yield from option_risks(inputs)


def uses_torch(inputs: Inputs, knowledge: Knowledge) -> bool:
    """Whether a required package is known to use torch."""
    users = {name for bound in knowledge.bounds if bound.package == "torch" for name in bound.when}
    users |= {*knowledge.pinners, *companions().names}
    return any(demand.name in users or "torch" in demand.name for demand in inputs.requirements)


def _overlaps(scenario: Scenario, knowledge: Knowledge) -> Iterator[Problem]:
    for overlap in knowledge.overlaps:
        present = [name for name in overlap.packages if name in scenario.required]
        if len(present) > 1:
            places = tuple(demand.place for demand in scenario.demands_on(present))
            cause = f"{' and '.join(present)} overwrite one another: {overlap.reason}"
            yield Problem(Finding(overlap.id, overlap.severity, cause, overlap.fix, places[-1]), places)
