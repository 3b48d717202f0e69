"""Moves dated packages forward where they keep another package from its security fixes."""

from collections.abc import Iterator
from datetime import date, timedelta

from accelres.resolve.amending import STALE_DAYS
from accelres.resolve.domain import Domain
from accelres.resolve.draft import Draft
from accelres.resolve.masks import bit, no_older_than
from accelres.resolve.obeying import broken_warnings, sources
from accelres.resolve.period import within
from accelres.resolve.search import Assumption
from accelres.resolve.solver import ABSENT


def give_way(draft: Draft) -> None:
    """Takes each package to the most patched release that it can have if dated packages alone move for it."""
    for name in list(draft.solution.positions) if draft.periods.dated or draft.problem.as_of else ():
        for wanted in _more_patched(draft, name):
            if _is_held_by_a_period(draft, name, wanted) and _try_within(draft, (name, wanted | ABSENT)):
                break


def _more_patched(draft: Draft, name: str) -> Iterator[int]:
    """Yields the sets of releases that are better than the chosen one, from the best to the least."""
    universe, position = draft.universe, draft.solution.positions.get(name)
    if position is None:
        return
    domain = universe.domain(name)
    is_patched = name in draft.problem.knowledge.period_lists.patched
    if not (is_patched or universe.affected(domain)) or universe.preferred(domain) & bit(position):
        return
    later = universe.admitted(domain) & domain.wheels & (bit(position) - 1)
    if is_patched and later:
        yield from dict.fromkeys((no_older_than(draft.order.preferred(domain, later)), later))
    yield from universe.safer(domain, position, later)


def _is_held_by_a_period(draft: Draft, name: str, wanted: int) -> bool:
    """Tells whether dated packages, and nothing else, forbid one of the wanted releases."""
    by_dated = 0
    for known in draft.graph.solver.active(name):
        if any(other != name and _may_move(draft, other.partition("[")[0]) for other in known.terms):
            by_dated |= known.terms[name]
        else:
            wanted &= ~known.terms[name]
    return bool(wanted & by_dated)


def _may_move(draft: Draft, name: str) -> bool:
    """Tells whether a package gives way. A foundation does not, since its callers are what the period protects."""
    if not draft.periods.of(name) or name not in draft.solution.positions:
        return False
    if draft.universe.owner(name):
        return False
    is_locked = draft.universe.preferred(draft.universe.domain(name)) & bit(draft.solution.positions[name])
    return not is_locked and name not in draft.problem.knowledge.period_lists.foundations


def _try_within(draft: Draft, wish: Assumption) -> bool:
    """Meets the wish unless that takes a source build or breaks a warning-level rule."""
    before = draft.solution
    as_before = [(name, bit(position) | ABSENT) for name, position in before.positions.items()]
    limits = [(name, _leeway(draft, name) | ABSENT) for name in before.positions if name != wish[0]]
    if not draft.try_limits([wish, *limits]):
        draft.try_limits(as_before)
        return False
    warnings = list(broken_warnings(draft.universe, before))
    is_worse = any(bound not in warnings for bound in broken_warnings(draft.universe, draft.solution))
    if is_worse or not sources(draft.solution) <= sources(before):
        draft.try_limits(as_before)
        return False
    draft.kept_limits.append(wish)
    return True


def _leeway(draft: Draft, name: str) -> int:
    """Returns the releases that a package may take for another's sake. One that the user lists moves a year at most."""
    position = draft.solution.positions[name]
    if not _may_move(draft, name):
        return bit(position)
    domain = draft.universe.domain(name)
    is_listed = any(edge.parent is None for edge in draft.solution.edges[name])
    later = no_older_than(position) & domain.wheels
    return bit(position) | (later & _year_from(domain, position) if is_listed else later)


def _year_from(domain: Domain, position: int) -> int:
    day = domain.dates[position]
    return within(domain, str(date.fromisoformat(day) + timedelta(days=STALE_DAYS))) if day else domain.everything
