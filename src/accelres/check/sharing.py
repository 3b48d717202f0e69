"""Which edits are safe, given that extras, groups, platforms and other files share lines."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accelres.check.context import same_file
from accelres.check.fault import Fault, RangeEdit
from accelres.check.fixing import can_apply
from accelres.check.scenario import Scenario
from accelres.model.demand import Demand
from accelres.model.finding import Place

# One line gives several demands, with other markers, where extras include each other.
_Line = tuple[Place, str, str]


class Usage(NamedTuple):
    """One way to install a file, and what is wrong with it."""

    scenario: Scenario
    faults: list[Fault]


def with_safe_edits(usages: Sequence[Usage], file: str) -> Iterator[Fault]:
    """Yield the faults, keeping an edit only if everyone who installs its line also installs what calls for it."""
    installed = [frozenset(map(_line, usage.scenario.lines)) for usage in usages]
    callers: dict[tuple[_Line, str, str], set[frozenset[_Line]]] = {}
    for usage, lines in zip(usages, installed, strict=True):
        for key in (_key(fault.edit) for fault in usage.faults if fault.edit):
            callers.setdefault(key, set()).add(lines)
    binds_others = {
        key
        for key, calling in callers.items()
        if not all(any(some <= lines for some in calling) for lines in set(installed) if key[0] in lines)
    }
    for fault in (fault for usage in usages for fault in usage.faults):
        edit = fault.edit
        if edit and (_key(edit) in binds_others or not same_file(edit.demand.place.file, file)):
            yield _for_its_cause_only(fault, edit)
        else:
            yield fault if edit and can_apply(edit) else fault._replace(edit=None)


def _for_its_cause_only(fault: Fault, edit: RangeEdit) -> Fault:
    """Drop the edit of a shared line, and advise a new line beside its cause instead."""
    finding = fault.finding
    causes = [place for place in fault.related if place != finding.place]
    if causes and not edit.adds_line and edit.clause.startswith("<"):
        finding = finding._replace(fix=f"add {edit.package}{edit.clause} beside {causes[0]}, which calls for it")
    return Fault(finding, fault.related)


def _line(demand: Demand) -> _Line:
    return demand.place, demand.name, demand.specifier


def _key(edit: RangeEdit) -> tuple[_Line, str, str]:
    return _line(edit.demand), edit.package, edit.clause
