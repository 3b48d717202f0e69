"""The horizon: beside an old pin or a held framework, releases that the knowledge has seen are preferred.

What breaks an old release is a newer one of something else, and the rules know only of those up to their own date.
"""

from collections.abc import Iterator
from datetime import date

from accelres.model.finding import Finding
from accelres.resolve.domain import Domain
from accelres.resolve.draft import Draft
from accelres.resolve.masks import bit, first, positions
from accelres.resolve.obeying import sources
from accelres.resolve.order import Order
from accelres.resolve.period import OLD_DAYS, within
from accelres.support.names import some_of
from accelres.support.versions import release_of

_AGED_DAYS = 92
"""How old the knowledge must be before the user is told."""


def seen(order: Order, domain: Domain, usable: int) -> int:
    problem, horizon = order.universe.problem, order.universe.horizon
    if horizon is None or domain.name in problem.upgraded or domain.name in problem.knowledge.period_lists.patched:
        return usable
    offered = usable & domain.wheels if bit(first(usable)) & domain.wheels else usable
    return offered & within(domain, horizon)


def keep_to_what_is_known(draft: Draft) -> None:
    """Solves again up to the knowledge's date, or up to that of the latest release which the project must have."""
    problem, before = draft.problem, draft.solution
    known_until = problem.knowledge.tables.date
    if not (problem.today and problem.today > known_until and _later_than(draft, known_until) and _is_anchored(draft)):
        return
    draft.universe.horizon = max(known_until, *_earlier_days(draft), "")
    draft.try_limits(())
    patched = problem.knowledge.period_lists.patched
    leading = {*(demand.name for demand in problem.requirements), *draft.universe.frameworks} - {*patched}
    if forced := [day for name, day in _later_than(draft, draft.universe.horizon).items() if name in leading]:
        draft.universe.horizon = max(forced)
        draft.try_limits(())
    if not sources(draft.solution) <= sources(before):
        draft.universe.horizon = None
        draft.try_limits(())


def report(draft: Draft) -> Iterator[Finding]:
    """Says that the knowledge is old, if that held a package back or left one unjudged which it speaks of."""
    problem, knowledge = draft.problem, draft.problem.knowledge
    if not problem.today or _days_between(knowledge.tables.date, problem.today) <= _AGED_DAYS:
        return
    chosen = {name: at for name, at in draft.solution.positions.items() if name not in problem.preferred}
    covered = {*knowledge.companions.names, *knowledge.pinners, *draft.universe.frameworks}
    covered.update(name for bound in knowledge.bounds for name in (bound.package, *bound.when))
    aged = f"this accelres knows of releases up to {knowledge.tables.date}"
    if any(is_held(draft, name) for name in chosen):
        cause = f"{aged}, so beside an old pin or a held framework it prefers those up to {draft.universe.horizon}"
        yield Finding("old-knowledge", "note", cause, "upgrade accelres, or lift this with --resolution highest")
    elif unseen := sorted(_later_than(draft, knowledge.tables.date).keys() & chosen.keys() & covered):
        cause = f"{aged}, so its rules have not seen the locked {some_of(unseen)}"
        yield Finding("old-knowledge", "note", cause, "upgrade accelres")


def is_held(draft: Draft, name: str) -> bool:
    """Tells whether the horizon passes over the release that a package would have on its own."""
    domain = draft.universe.domain(name)
    admitted = draft.universe.admitted(domain)
    liked = seen(draft.order, domain, admitted) if admitted and not draft.periods.of(name) else 0
    return bool(liked) and first(liked) == draft.solution.positions[name] != first(admitted)


def _is_anchored(draft: Draft) -> bool:
    """Tells whether the user's line holds a package at an old release, or anything holds a framework at one."""
    problem, universe = draft.problem, draft.universe
    for name, position in draft.solution.positions.items():
        domain = universe.domain(name)
        if domain.leads and draft.solution.choices[name].provided:
            return True
        day = domain.dates[position]
        if not day or day > problem.knowledge.tables.date:
            continue
        newer = domain.favoured & ~domain.matching(f"<={release_of(domain.versions[position])}")
        if domain.leads:
            if newer & within(domain, problem.cooldown.until if problem.cooldown else "9"):
                return True
        elif newer and _days_between(day, str(problem.today)) > OLD_DAYS and not universe.admitted(domain, newer):
            return True
    return False


def _later_than(draft: Draft, day: str) -> dict[str, str]:
    days = {name: draft.universe.domain(name).dates[at] for name, at in draft.solution.positions.items()}
    return {name: own for name, own in days.items() if own > day}


def _earlier_days(draft: Draft) -> Iterator[str]:
    """Yields the days of the releases that the user already has, so that an upgrade never goes back from them."""
    problem = draft.problem
    for name in draft.solution.positions.keys() & problem.earlier.keys() - {*problem.knowledge.period_lists.patched}:
        domain = draft.universe.domain(name)
        yield from (domain.dates[each] for each in positions(domain.matching(f"=={release_of(problem.earlier[name])}")))


def _days_between(one: str, other: str) -> int:
    return (date.fromisoformat(other) - date.fromisoformat(one)).days
