"""Find every fault in one scenario. Projects with many extras repeat scenarios, so each is solved only once."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import Literal

from accelres.check.conflicts import Conflicts, Needs
from accelres.check.fault import Fault
from accelres.check.risks import Risks
from accelres.check.scenario import Scenario
from accelres.check.silencing import Silencer
from accelres.check.versions import pinned_version
from accelres.inputs.torch_hints import built_for
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import in_family
from accelres.model.demand import BackendHint, Demand
from accelres.model.finding import Finding, Place

Floating = Literal["anything", "listed", "nothing"]
"""What an installer is free to choose: `listed` in a compiled file, `nothing` where a lock decides."""


class Judge:
    def __init__(self) -> None:
        self._verdicts: dict[object, _Verdict] = {}

    def faults(
        self, scenario: Scenario, knowledge: Knowledge, needs: Needs, floating: Floating, silencer: Silencer
    ) -> list[Fault]:
        """Return a scenario's faults.

        One with hardware gets only its conflicts, since risks do not depend on hardware.
        """
        labels = _labels(scenario)
        faults = [*_mixed_backends(scenario, labels), *_overlaps(scenario, knowledge)]
        is_mixed = any(fault.finding.rule == "mixed-backends" for fault in faults)
        scenario = scenario._replace(hints=() if is_mixed else tuple(labels) or scenario.hints)
        key = _shape(scenario), knowledge, tuple(needs.features), repr(needs.code), floating
        if key not in self._verdicts:
            self._verdicts[key] = _Verdict(scenario, knowledge, needs, floating)
        verdict = self._verdicts[key]
        faults += [*_contradictions(scenario, verdict.conflicts), *verdict.moved(verdict.conflicts.faults, scenario)]
        errors = (
            each for each in faults if each.finding.severity == "error" and each.finding.rule not in knowledge.ignored
        )
        if scenario.hardware or not all(map(silencer.silences, errors)):
            return faults  # Mending an error changes the risks.
        return faults + verdict.moved(verdict.risks, scenario)


class _Verdict:
    def __init__(self, scenario: Scenario, knowledge: Knowledge, needs: Needs, floating: Floating) -> None:
        self._scenario, self._floating = scenario, floating
        self.conflicts = Conflicts(scenario, knowledge, needs)

    @cached_property
    def risks(self) -> list[Fault]:
        risks = Risks(self.conflicts)
        found = list(risks.wider_than_needed())
        if self._floating != "nothing":
            found += [*risks.loose_torch(), *risks.newest_that_break(unlisted=self._floating == "anything")]
        return found

    def moved(self, faults: list[Fault], other: Scenario) -> list[Fault]:
        """Return the faults, moved to the lines of another scenario of the same shape."""
        places = dict(zip(_places(self._scenario), _places(other), strict=True))
        demands = dict(zip(self._scenario.lines, other.lines, strict=True))
        return [
            Fault(
                finding._replace(place=finding.place and places.get(finding.place, finding.place)),
                tuple(places.get(place, place) for place in related),
                edit and edit._replace(demand=demands[edit.demand]),
            )
            for finding, related, edit in faults
        ]


def _places(scenario: Scenario) -> list[Place]:
    return list(dict.fromkeys([*(line.place for line in scenario.lines), *(hint.place for hint in scenario.hints)]))


def _shape(scenario: Scenario) -> object:
    """Return a key for all that decides a verdict: the scenario, with numbers in place of its lines' places."""
    number = {place: position for position, place in enumerate(_places(scenario))}
    lines = tuple((each.dependency, bool(each.hashes), number[each.place]) for each in scenario.lines)
    hints = tuple((each.backend, each.channel, number[each.place]) for each in scenario.hints)
    # Without hardware, the other Pythons of a platform matter only to a backend's builds.
    targets = scenario.targets if hints or scenario.hardware else scenario.targets[:1]
    return lines, hints, targets, tuple(scenario._replace(demands={}, hints=(), targets=()))[1:]


def _contradictions(scenario: Scenario, conflicts: Conflicts) -> Iterator[Fault]:
    for name in conflicts.contradicted:
        demands = scenario.demands[name]
        cause = f"no version of {name} meets {' and '.join(f'{each} ({each.place})' for each in demands)}"
        finding = Finding("contradiction", "error", cause, "loosen or delete one of them", demands[-1].place)
        yield Fault(finding, tuple(demand.place for demand in demands))


def _labels(scenario: Scenario) -> dict[BackendHint, Demand]:
    """Return the hints that come from a requirement's label and not from an index, each with that requirement."""
    return {
        hint: demand
        for hint in scenario.hints
        for demand in scenario.demands_on(scenario.demands)
        if demand.place == hint.place and (label := built_for(demand).backend) and hint.backend.covers(label)
    }


def _mixed_backends(scenario: Scenario, labels: dict[BackendHint, Demand]) -> Iterator[Fault]:
    """Report labels or indexes that name different backends. A label may pick any one of several indexes."""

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
        pins = {pinned_version(scenario.demands_on([name])) for name in present} - {None}
        if len(pins if overlap.keep == "equal" else present) > 1:
            places = tuple(demand.place for demand in scenario.demands_on(present))
            cause = f"{' and '.join(present)} overwrite one another: {overlap.reason}"
            yield Fault(Finding(overlap.id, overlap.severity, cause, overlap.fix, places[-1]), places)
