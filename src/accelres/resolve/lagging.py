"""Finds the packages that a solution leaves behind their newest release, and brings them forward where it can."""

from math import inf

from accelres.model.demand import Period
from accelres.resolve.amending import STALE_DAYS, since
from accelres.resolve.change import ProblemChange
from accelres.resolve.domain import FixedDomain
from accelres.resolve.draft import Draft
from accelres.resolve.holds import Holds
from accelres.resolve.masks import bit, no_older_than
from accelres.resolve.obeying import escaped_rules, subject

_FRESH_DAYS = 90


def keep_frameworks_new(draft: Draft) -> None:
    """Where a dated package holds back a framework or what pins it, gives those the release of an undated solve."""
    solution, dated = draft.solution, draft.periods.dated
    names = (*draft.problem.knowledge.pinners, *draft.universe.frameworks)
    leading = [name for name in names if name in solution.choices]
    holds = Holds(draft.graph, solution.positions)
    reasons = (cause for name in leading for cause in draft.graph.solver.why_not(name, holds.newer(name)))
    if not dated or not any(cause.package in dated for cause in reasons):
        return
    undated = draft.solve_under(ProblemChange(undated=True), draft.universe).solution.positions
    newer = [name for name in leading if undated.get(name, inf) < solution.positions[name]]
    floors = [(name, no_older_than(undated[name])) for name in newer]
    # This can fail, since the undated solve may have escaped a rule that is enforced here.
    if floors and draft.try_limits(floors):
        draft.kept_limits += floors


def catch_up(draft: Draft) -> None:
    """Brings forward each requested package that ended a year behind, if no other falls behind for it.

    It skips a package that another one caps. An older release without the cap is probably incompatible too.
    """
    holds = Holds(draft.graph, draft.solution.positions)
    lagging = [name for name in _requested(draft) if _lags(draft, name)]
    for name in [name for name in lagging if not holds.is_capped(name)]:
        for days in (_FRESH_DAYS, STALE_DAYS) if _lags(draft, name) else ():
            others = [(other, _floor(draft, other, days)) for other in _requested(draft) if other != name]
            recent = _recent(draft, name, days)
            if recent & draft.graph.solver.at_root(name) and draft.try_limits([*others, (name, recent)]):
                break


def behind(draft: Draft) -> dict[str, str]:
    """Returns the requested packages that ended over a year behind, each with the release that it would have had."""
    escaped = set(map(subject, escaped_rules(draft)))
    names = (name for name in _requested(draft) if _lags(draft, name) and name not in escaped)
    return {name: draft.universe.domain(name).versions[_unhindered(draft, name) or 0] for name in names}


def held_by_period(draft: Draft) -> dict[str, Period]:
    """Returns the packages that only a period keeps from a newer release, given all the other versions."""
    held, positions = {}, draft.solution.positions
    for name in positions:
        if period := draft.periods.of(name):
            domain, chosen = draft.graph.domains[name], bit(positions[name])
            free = domain.favoured | chosen
            if period.pin is None:
                # Under the project's date, what caps a package is of that date too.
                free &= draft.graph.solver.at_root(name)
            for known in draft.graph.solver.active(name) if period.pin else ():
                free &= ~known.terms[name]
            if free & (chosen - 1) and bit(draft.order.preferred(domain, free, with_final=False)) == chosen:
                held[name] = period
    return held


def _requested(draft: Draft) -> list[str]:
    """Returns the packages that the user listed, without the frameworks' families, which follow what pins them."""
    names = dict.fromkeys(each.name for each in draft.problem.requirements if each.name in draft.solution.choices)
    domains = map(draft.universe.domain, names)
    return [each.name for each in domains if not (each.leads or each.leader or isinstance(each, FixedDomain))]


def _lags(draft: Draft, name: str) -> bool:
    if name not in draft.solution.positions or draft.problem.near:
        return False
    domain = draft.universe.domain(name)
    excused = _recent(draft, name, STALE_DAYS) | draft.universe.preferred(domain) | draft.periods.not_behind(domain)
    return not bit(draft.solution.positions[name]) & excused


def _floor(draft: Draft, name: str, days: int) -> int:
    """Returns the releases that are recent, or at least no older than the chosen one."""
    return _recent(draft, name, days) | no_older_than(draft.solution.positions[name])


def _recent(draft: Draft, name: str, days: int) -> int:
    """Returns the releases that are at most `days` older than the one that the package would have on its own."""
    domain, position = draft.universe.domain(name), _unhindered(draft, name)
    return domain.everything if position is None else since(domain, domain.dates[position], days)


def _unhindered(draft: Draft, name: str) -> int | None:
    """Returns the position that the user's own lines and the preferences choose, leaving the lock's pins aside."""
    domain = draft.universe.domain(name)
    admitted = draft.universe.admitted(domain)
    return draft.order.preferred(domain, admitted, with_final=False) if admitted else None
