"""The cooldown: a release is passed over for its first days, which is when a bad or poisoned one is found out."""

from collections.abc import Iterator
from datetime import date

from accelres.model.finding import Finding
from accelres.resolve import horizon
from accelres.resolve.domain import Domain
from accelres.resolve.draft import Draft
from accelres.resolve.masks import bit, first, no_older_than, parse_version, positions
from accelres.resolve.obeying import sources
from accelres.resolve.order import Order
from accelres.resolve.period import within
from accelres.resolve.problem import Cooldown
from accelres.resolve.solver import ABSENT
from accelres.support.names import some_of
from accelres.support.versions import release_of

_PROVEN_DAYS = 23
"""How long after its cooldown a release counts as sound, whatever patch is waiting."""


def settled(order: Order, domain: Domain, usable: int) -> int:
    """Returns the candidates that have settled, without any whose fix is still waiting."""
    problem = order.universe.problem
    cooldown, newest = problem.cooldown, first(usable)
    if cooldown is None or domain.dates[newest] <= cooldown.until or _is_lifted(order, domain, cooldown):
        return usable
    offered = usable & domain.wheels if bit(newest) & domain.wheels else usable
    if not (old := offered & within(domain, cooldown.until)):
        return usable
    position = _before_any_fault(domain, old, usable & ~old, cooldown)
    liked = old & -bit(position) if position is not None else 0
    if earlier := problem.earlier.get(domain.name):
        # An upgrade must not go back from what the user already has.
        no_older = offered & domain.matching(f">={release_of(earlier)}")
        own = no_older & domain.matching(f"=={release_of(earlier)}")
        return liked & no_older or own or (no_older & old) or liked
    return liked


def avoid_builds(draft: Draft) -> None:
    """Gives a package its new release where waiting for it would mean a build from source."""
    for name in held(draft) if sources(draft.solution) else ():
        before = draft.solution
        if name not in before.positions or not sources(before):
            continue
        wish = name, no_older_than(before.positions[name] - 1) | ABSENT
        if draft.try_limits([wish]) and sources(draft.solution) < sources(before):
            draft.kept_limits.append(wish)
        else:
            draft.try_limits([(other, bit(position) | ABSENT) for other, position in before.positions.items()])


def report(draft: Draft) -> Iterator[Finding]:
    cooldown = draft.problem.cooldown
    if cooldown and (waiting := held(draft)):
        listed = some_of([f"{name} {version}" for name, version in waiting.items()])
        days = f"{cooldown.days} day{'s' * (cooldown.days != 1)}"
        yield Finding("cooldown", "note", f"not taken until {days} old, or with --cooldown 0: {listed}")


def held(draft: Draft) -> dict[str, str]:
    """Returns the packages that only the cooldown holds, listed ones first, each with the release that is waiting."""
    cooldown, solution, found = draft.problem.cooldown, draft.solution, {}
    for name, position in solution.positions.items():
        domain = draft.universe.domain(name)
        newer = domain.favoured & (bit(position) - 1)
        if not (cooldown and newer and domain.dates[first(newer)] > cooldown.until):
            continue
        if name in draft.problem.preferred or draft.periods.of(name) or horizon.is_held(draft, name):
            continue
        free = _unforbidden(draft, name, newer)
        is_waiting = free and domain.dates[first(free)] > cooldown.until
        if is_waiting and draft.order.preferred(domain, free | bit(position)) == position:
            found[name] = domain.versions[first(free)]
    listed = {demand.name for demand in draft.problem.requirements}
    return dict(sorted(found.items(), key=lambda item: (item[0] not in listed, item[0])))


def _unforbidden(draft: Draft, name: str, among: int) -> int:
    """Returns the candidates that the other versions allow. A framework's family would move along with it."""
    domains = draft.graph.domains
    among &= draft.graph.solver.at_root(name)
    for known in draft.graph.solver.active(name):
        if not any(other in domains and domains[other].leader == name for other in known.terms):
            among &= ~known.terms[name]
    return among


def _is_lifted(order: Order, domain: Domain, cooldown: Cooldown) -> bool:
    problem = order.universe.problem
    is_preview = problem.channel != "stable" and order.universe.owner(domain.name) is not None
    return is_preview or domain.name in problem.upgraded or domain.name in cooldown.exempt


def _before_any_fault(domain: Domain, old: int, waiting: int, cooldown: Cooldown) -> int | None:
    """Returns the newest settled release that no waiting patch casts doubt on, or None if there is none.

    A patch casts doubt on a series that has just begun, and on a release that was replaced before it had settled.
    """
    proven = _shifted(cooldown.until, -_PROVEN_DAYS)
    for position in positions(old):
        day, series = domain.dates[position], _series(domain, position)
        patches = series & domain.favoured & (bit(domain.versions.index(domain.versions[position])) - 1)
        if not (day and patches & waiting):
            return position
        is_hasty = min(domain.dates[patch] or "9" for patch in positions(patches)) <= _shifted(day, cooldown.days)
        if day <= proven:
            # Where patches come every few days for weeks on end, one more says nothing.
            return first(old) if is_hasty else position
        if not is_hasty and series & within(domain, proven):
            return position
    return None


def _series(domain: Domain, position: int) -> int:
    """Returns the releases that differ from this one only in their patch number."""
    version = parse_version(domain.versions[position])
    major, minor, *_ = (*version.release, 0)
    alike = domain.matching(f"=={version.epoch}!{major}.{minor}.*")
    return alike & ~domain.prereleases | bit(position)


def _shifted(day: str, days: int) -> str:
    return date.fromordinal(max(date.fromisoformat(day).toordinal() + days, 1)).isoformat()
