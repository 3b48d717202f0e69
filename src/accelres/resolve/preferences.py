"""What decides a version, as one list in which each entry outranks those below it.

Requirements, the hardware and error-level rules are clauses of the search, so they outrank the whole list. A preference
never causes a conflict. It narrows the candidates that the search tries first, or revises a finished solution, or both.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from accelres.model.finding import Finding
from accelres.resolve import amending, cooldown, floors, horizon, lagging, obeying, order
from accelres.resolve.draft import Draft
from accelres.resolve.order import Narrowing, Order
from accelres.resolve.period import Periods
from accelres.resolve.universe import Universe


class Stage(IntEnum):
    """When a revision runs. It differs from the rank, because each stage needs the results of those before it."""

    HORIZON = auto()
    """Settles the last day whose releases are preferred, which may change every version."""
    PACKAGES = auto()
    """Settles which packages and builds the rules call for."""
    AGE = auto()
    """Brings forward what fell behind."""
    FAULTS = auto()
    """Moves away from known faults. It comes after AGE, to have the last word and to measure what a move costs."""
    FINAL = auto()
    """Completes the versions that were chosen."""


class Preference(NamedTuple):
    narrow: Narrowing | None = None
    """Returns the candidates that it likes among those that higher entries left. If none, it is passed over."""
    is_final: bool = False
    """Whether lower entries have no say among the candidates that it likes."""
    revise: Callable[[Draft], None] | None = None
    """Proposes changes through the draft's `try_` methods, and says which outcomes are acceptable."""
    stage: Stage = Stage.FAULTS
    report: Callable[[Draft], Iterable[Finding]] | None = None
    """Returns what the user should know about the final solution."""


PREFERENCES = (
    # The spirit of the requirements and the rules, where their clauses leave a choice.
    Preference(narrow=order.near_the_loosened_demand),
    Preference(revise=obeying.undo_escapes, stage=Stage.PACKAGES, report=obeying.report_escapes),
    Preference(revise=amending.keep_one_twin, stage=Stage.PACKAGES),
    Preference(revise=amending.share_the_runtime, stage=Stage.PACKAGES),
    Preference(revise=amending.align_twins, stage=Stage.FINAL),
    Preference(revise=amending.supply_the_runtime, stage=Stage.FINAL),
    # The pins of an existing lock.
    Preference(narrow=order.locked, is_final=True),
    # Warning-level rules.
    Preference(revise=obeying.obey_warnings, stage=Stage.FAULTS),
    # Ordinary releases, before pre-releases and yanked ones.
    Preference(narrow=order.favoured),
    # Security floors. They are revised after the warnings, which must stay obeyed.
    Preference(narrow=order.above_the_floors, revise=floors.give_way, stage=Stage.FAULTS),
    # The period of an old pin, which must not hold a framework back.
    Preference(narrow=order.of_the_period, revise=lagging.keep_frameworks_new, stage=Stage.AGE),
    # Beside an old pin or a held framework, the releases that the knowledge has seen.
    Preference(narrow=horizon.seen, revise=horizon.keep_to_what_is_known, stage=Stage.HORIZON, report=horizon.report),
    # The cooldown.
    Preference(narrow=cooldown.settled, revise=cooldown.avoid_builds, stage=Stage.AGE, report=cooldown.report),
    # The newest release.
    Preference(narrow=order.newest, revise=lagging.catch_up, stage=Stage.AGE),
)


def candidate_order(universe: Universe, periods: Periods) -> Order:
    return Order(universe, periods, [(each.narrow, each.is_final) for each in PREFERENCES if each.narrow])


def revisions() -> list[Callable[[Draft], None]]:
    """Returns the revisions in the order in which they run: by stage, and then by rank."""
    return [each.revise for each in sorted(PREFERENCES, key=lambda each: each.stage) if each.revise]


def reports(draft: Draft) -> list[Finding]:
    return [finding for each in PREFERENCES if each.report for finding in each.report(draft)]
