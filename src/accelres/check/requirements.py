"""Every fault in a set of requirements."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Literal

from accelres.check.conflicts import Conflicts, Needs
from accelres.check.fault import Fault
from accelres.check.options import added_sources, option_risks
from accelres.check.risks import Risks
from accelres.check.scenario import Hardware, Scenario, scenarios
from accelres.check.silencing import Silencer
from accelres.inputs.torch_hints import built_for
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.model.demand import BackendHint, Demand, Inputs
from accelres.model.finding import Finding

Floating = Literal["anything", "listed", "nothing"]
"""What an installer is free to choose: `listed` in a compiled file, `nothing` where a lock decides."""


def requirement_faults(
    inputs: Inputs, knowledge: Knowledge, needs: Needs, floating: Floating, hardware: Hardware | None
) -> Iterator[Fault]:
    """With hardware, only the conflicts: the risks are the same on any."""
    added = added_sources(inputs)
    for scenario in scenarios(inputs, hardware):
        labels = _labels(scenario)
        faults = [*_mixed_backends(scenario, labels)]
        hints = () if faults else tuple(labels) or scenario.hints
        only_added = not hardware and all(hint.place in added for hint in scenario.hints)
        conflicts = Conflicts(scenario._replace(hints=hints, falls_back=only_added), knowledge, needs)
        faults += [*conflicts.faults, *_overlaps(scenario, knowledge)]
        yield from faults
        errors = (
            each for each in faults if each.finding.severity == "error" and each.finding.rule not in knowledge.ignored
        )
        if hardware or not all(map(Silencer().silences, errors)):
            continue  # Mending an error changes the risks.
        risks = Risks(conflicts)
        yield from risks.wider_than_needed()
        if floating != "nothing":
            yield from risks.loose_torch()
            yield from risks.newest_that_break(unlisted=floating == "anything")
    if not hardware and (inputs.backend_hints or uses_torch(inputs, knowledge)):
        yield from option_risks(inputs, knowledge)


def uses_torch(inputs: Inputs, knowledge: Knowledge) -> bool:
    """Whether a required package is known to use torch."""
    users = {name for bound in knowledge.bounds if bound.package == TORCH for name in bound.when}
    users |= {*knowledge.pinners, *knowledge.companions.names}
    return any(demand.name in users or TORCH in demand.name for demand in inputs.requirements)


def _labels(scenario: Scenario) -> dict[BackendHint, Demand]:
    """The hints that come from a requirement's label, not from an index."""
    return {
        hint: demand
        for hint in scenario.hints
        for demand in scenario.demands_on(scenario.demands)
        if demand.place == hint.place and (label := built_for(demand).backend) and hint.backend.covers(label)
    }


def _mixed_backends(scenario: Scenario, labels: dict[BackendHint, Demand]) -> Iterator[Fault]:
    """A label decides among several indexes, as long as one of them has it."""

    def agree(one: BackendHint, other: BackendHint) -> bool:
        return one.backend.covers(other.backend) or other.backend.covers(one.backend)

    indexes = [hint for hint in scenario.hints if hint not in labels]
    clashes = [(one, other) for one, other in combinations(labels or indexes, 2) if not agree(one, other)]
    members = (label for label, demand in labels.items() if indexes and in_family(demand.name))
    clashes += [(indexes[0], label) for label in members if not any(agree(label, index) for index in indexes)]
    for one, other in clashes[:1]:
        first, second = labels.get(one, "the index"), labels.get(other, "the index")
        cause = f"{second} is for {other.backend}, but {first} ({one.place}) is for {one.backend}"
        fix = "use one backend for torch and everything compiled against it"
        yield Fault(Finding("mixed-backends", "error", cause, fix, other.place), (one.place,))


def _overlaps(scenario: Scenario, knowledge: Knowledge) -> Iterator[Fault]:
    for overlap in knowledge.overlaps:
        present = [name for name in overlap.packages if name in scenario.required]
        if len(present) > 1:
            places = tuple(demand.place for demand in scenario.demands_on(present))
            cause = f"{' and '.join(present)} overwrite one another: {overlap.reason}"
            yield Fault(Finding(overlap.id, overlap.severity, cause, overlap.fix, places[-1]), places)
