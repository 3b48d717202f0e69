"""Periods: what an old pin touches prefers the releases of the pin's time, and all of an old project those of its date.

A period only decides which candidate is tried first, so it cannot cause a conflict.
"""

from collections import deque
from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

from accelres.model.demand import Demand, Period
from accelres.model.errors import BadMetadataError, NeedsBuildError
from accelres.model.release import Dependency, Metadata
from accelres.resolve.domain import Domain, IndexDomain
from accelres.resolve.masks import bit, first, last, mask_of, no_older_than
from accelres.resolve.problem import Problem
from accelres.resolve.universe import Universe
from accelres.support.versions import release_of

WINDOW_DAYS = 0
"""How long after the pinned release the period ends. What came out later, its authors cannot have tested."""
TOGETHER_DAYS = 1
"""How much later it ends for the packages that are released together with the pinned one."""
CATCH_UP_DAYS = 30
"""How long after a foundation's release the period of its dependents ends. They need time to adapt to it."""
OLD_DAYS = 90
"""How old a release must be to start a period."""
_FURTHEST_BACK_DAYS = 365
_DEVELOPMENT_EXTRAS = ("dev", "test", "doc", "lint", "quality", "style", "typing", "bench", "example", "ci")
_NO_RELEASE = "<0"


class _Reach(NamedTuple):
    need: Dependency
    period: Period
    is_required: bool = True
    """It is False for a package that only an extra names, which is dated if something else brings it in."""


class Periods:
    """Finds the dated packages by following the requirements of the releases that each period would take."""

    def __init__(self, universe: Universe) -> None:
        self._universe, self._problem = universe, universe.problem
        self._lists = self._problem.knowledge.period_lists
        self.dated: dict[str, Period] = {}
        """The packages that old pins date."""
        self._of_project = Period(None, self._problem.as_of) if self._problem.as_of else None
        self.changes = 0
        """Counts the times that a package was dated, so that a search can tell whether it missed one."""
        self._pins: dict[str, Demand] = {}
        if self._problem.today:
            for demand in universe.own_lines:
                if has_ceiling(demand.specifier) and not self._dates_nothing(demand.name):
                    self._pins.setdefault(demand.name, demand)
        self._visited: set[str] = set()
        self._followed: dict[tuple[str, tuple[str, ...]], str] = {}
        self._foundations: dict[str, Period] = {}
        """The old libraries whose dependents are dated."""
        self._ended_at: dict[str, str] = {}
        self._barred: dict[str, int] = {}
        self._undated: dict[str, Demand] = {}

    def start(self) -> None:
        """Follows the pins before anything is decided. A pin in a constraint counts once its package is needed."""
        needs = list(self._universe.effective(demand.dependency for demand in self._problem.requirements))
        pinned = [need for need in needs if need.name in self._pins and need.name not in self._visited]
        if not pinned:
            return
        self._prefetch([need._replace(specifier=_NO_RELEASE) if need in pinned else need for need in needs])
        self._visited.update(need.name for need in pinned)
        self._spread([reach for need in pinned for reach in self._of_pin(need)])
        changes = -1
        while changes != self.changes:
            changes = self.changes
            for need in needs:
                self._visit(need)

    def is_followed(self, name: str) -> bool:
        """Tells whether a package's release and requirements were already fetched ahead, for the right date."""
        return name in self.dated or (name in self._visited and name in self._pins)

    def narrow(self, domain: Domain, usable: int) -> int:
        """Returns the one candidate to try first, or all of them if the package is not dated."""
        if self._pins:
            self._visit(Dependency(domain.name))
        period = self.of(domain.name)
        return self._nearest_installable(domain, usable, period.until) if period else usable

    def of(self, name: str) -> Period | None:
        """Returns the period that a package prefers: the earlier of an old pin's and the project's."""
        by_pin, own = self.dated.get(name), self._of_project
        if by_pin and by_pin.pin and _are_released_together(name, by_pin.pin.name):
            by_pin = by_pin._replace(until=_after(by_pin.until, TOGETHER_DAYS))
        if own is None or name in self._lists.patched or name in self._lists.tooling or self._is_lifted(name):
            return by_pin
        return by_pin if by_pin and by_pin.until < own.until else own

    def not_behind(self, domain: Domain) -> int:
        """Returns the candidates that are no older than the project's date calls for, or none if it has no say."""
        period, admitted = self._of_project and self.of(domain.name), self._universe.admitted(domain)
        return no_older_than(first(_nearest(domain, admitted, period.until))) if period and admitted else 0

    def lacks_wheels(self, name: str) -> bool:
        """Tells whether a package must leave its period even if nothing else, such as a security floor, moves it."""
        period, domain = self.of(name), self._universe.domain(name)
        admitted = self._universe.admitted(domain)
        return bool(period and admitted and domain.dates[first(self.narrow(domain, admitted))] > period.until)

    def undated_pins(self) -> list[Demand]:
        """Returns the pins that hold a package back, but can start no period because its release has no date."""
        return list(self._undated.values())

    def bar(self, name: str, position: int) -> None:
        """Stops the period from proposing this candidate or an older one."""
        self._barred[name] = self._barred.get(name, 0) | -bit(position)

    def notice(self, positions: dict[str, int]) -> None:
        """Dates the packages again if a foundation had to leave its period, so that its dependents follow it."""
        days = {
            name: self._universe.domain(name).dates[positions[name]] for name in self._foundations if name in positions
        }
        late = {name: day for name, day in days.items() if day > self._foundations[name].until}
        if late:
            self._ended_at |= late
            for record in (self.dated, self._visited, self._followed, self._foundations):
                record.clear()
            self.changes += 1
            self.start()

    def _of_pin(self, need: Dependency) -> Iterator[_Reach]:
        domain, pin = self._universe.domain(need.name), self._pins[need.name]
        admitted = self._universe.admitted(domain, domain.favoured | domain.opened_by(pin.specifier))
        is_exact = _is_exact(pin.specifier)
        if not (admitted and isinstance(domain, IndexDomain)):
            return
        position = first(admitted)
        day, holds_back = domain.dates[position], domain.favoured & (bit(position) - 1)
        if holds_back and not day and (metadata := _read(domain, position)) and metadata.dependencies:
            self._undated[need.name] = pin
        if not (day and _after(day, OLD_DAYS) < str(self._problem.today) and (is_exact or holds_back)):
            return
        period = Period(pin, _after(day, WINDOW_DAYS))
        if is_exact and need.name in self._lists.foundations:
            self._foundations[need.name] = Period(pin, _after(day, CATCH_UP_DAYS))
        if metadata := _read(domain, position):
            yield from self._required(metadata, need.extras, period)
            for extra, further in metadata.extras.items():
                # What a project tests with tells which libraries it builds on, but says nothing of anyone's pytest.
                is_for_use = not extra.startswith(_DEVELOPMENT_EXTRAS)
                named = (each for each in further if is_for_use or each.name in self._lists.foundations)
                yield from (_Reach(Dependency(each.name), period, is_required=False) for each in named)

    def _visit(self, need: Dependency) -> None:
        """Follows the pin and the period of a package, now that it is known to be needed."""
        name = need.name
        if name in self._pins and name not in self._visited:
            self._visited.add(name)
            self._spread(list(self._of_pin(need)))
        periods = [self.dated[name]] if name in self.dated else list(self._of_dependent(name))
        if periods:
            self._spread([_Reach(need, min(periods, key=lambda period: period.until))])

    def _of_dependent(self, name: str) -> Iterator[Period]:
        if not self._foundations or name in self._foundations or self._stays_new(name):
            return
        domain = self._universe.domain(name)
        admitted = self._universe.admitted(domain)
        if admitted and domain.wheels & bit(first(admitted)) and (metadata := _read(domain, first(admitted))):
            # These libraries use one another wherever they find one another installed.
            optional = metadata.extras.values() if name in self._lists.foundations else ()
            needs = (need for group in (metadata.dependencies, *optional) for need in group)
            periods = (self._foundations[need.name] for need in needs if need.name in self._foundations)
            # Of the foundations that one pin dates, it must have caught up with the last.
            yield from {each.pin: each for each in sorted(periods, key=lambda each: each.until)}.values()

    def _spread(self, reaches: list[_Reach]) -> None:
        queue = deque(reaches)
        while queue:
            need, period, is_required = queue.popleft()
            name = need.name
            if self._stays_new(name):
                continue
            if name not in self.dated or period.until < self.dated[name].until:
                self.dated[name] = period
                self.changes += 1
            period = self.dated[name]
            if is_required and self._followed.get((name, need.extras)) != period.until:
                self._followed[name, need.extras] = period.until
                queue += self._follow(need, period)

    def _follow(self, need: Dependency, period: Period) -> list[_Reach]:
        name, domain = need.name, self._universe.domain(need.name)
        admitted = self._universe.admitted(domain)
        usable = admitted & domain.matching(need.specifier) or admitted
        if not usable:
            return []
        until = (self.of(name) or period).until
        position = first(usable & self._universe.preferred(domain) or self._choose(domain, usable, until))
        day = max(domain.dates[position], self._ended_at.get(name, ""))
        if day > period.until:
            if name in self._pins:
                return []  # The user's own pin gives it another time.
            if name in self._lists.foundations:
                period = period._replace(until=_after(day, WINDOW_DAYS))
        if name in self._lists.foundations:
            self._foundations[name] = period._replace(until=max(period.until, day and _after(day, CATCH_UP_DAYS)))
        metadata = _read(domain, position) if domain.wheels & bit(position) else None
        return self._required(metadata, need.extras, period) if metadata else []

    def _required(self, metadata: Metadata, extras: tuple[str, ...], period: Period) -> list[_Reach]:
        groups = (metadata.dependencies, *(metadata.extras.get(extra, ()) for extra in extras))
        needs = [need for group in groups for need in self._universe.effective(group) if not need.direct]
        self._prefetch([need for need in needs if self._stays_new(need.name)])
        self._prefetch([need for need in needs if not self._stays_new(need.name)], period.until)
        return [_Reach(need, period) for need in needs]

    def _choose(self, domain: Domain, usable: int, until: str) -> int:
        nearest, series = _nearest(domain, usable, until), self._lists.series.get(domain.name)
        alike = usable & domain.matching(series) if series else 0
        return bit(first(alike)) if alike & nearest else nearest

    def _nearest_installable(self, domain: Domain, usable: int, until: str) -> int:
        if self._universe.owner(domain.name):
            # A release has several builds, of which the first is the best.
            nearest = _nearest(domain, usable & domain.wheels or usable, until)
            return bit(first(usable & domain.matching(f"=={release_of(domain.versions[first(nearest)])}") or nearest))
        while offered := usable & ~self._barred.get(domain.name, 0):
            nearest = self._choose(domain, offered, until)
            if first(nearest) == first(usable) or not self._causes_build(domain, first(nearest), first(usable)):
                return nearest
            self.bar(domain.name, first(nearest))
        return usable

    def _causes_build(self, domain: Domain, position: int, newest: int) -> bool:
        """Tells whether a release lacks a wheel, or needs a package without one that the newest does not need."""
        is_built_anyway = self._of_project and not domain.wheels
        metadata = _read(domain, position) if domain.wheels & bit(position) or is_built_anyway else None
        if metadata is None:
            return True
        lacking = self._without_wheels(metadata)
        if self._of_project:
            listed = lacking.intersection(demand.name for demand in self._problem.requirements)
            lacking -= {name for name in listed if not self._universe.domain(name).wheels}
        latest = _read(domain, newest) if lacking and domain.wheels & bit(newest) else None
        return bool(lacking - (self._without_wheels(latest) if latest else set()))

    def _without_wheels(self, metadata: Metadata) -> set[str]:
        needs = [
            need for need in self._universe.effective(metadata.dependencies) if not self._universe.owner(need.name)
        ]
        domains = ((self._universe.domain(need.name), need.specifier) for need in needs if not need.direct)
        return {each.name for each, specifier in domains if not each.matching(specifier) & each.wheels & ~each.yanked}

    def _is_lifted(self, name: str) -> bool:
        return name in self._problem.upgraded or name in self._problem.direct

    def _dates_nothing(self, name: str) -> bool:
        return name in self._lists.utilities or self._universe.owner(name) is not None

    def _stays_new(self, name: str) -> bool:
        universe = self._universe
        return self._is_lifted(name) or universe.owner(name) is not None or universe.known.is_never_dated(name)

    def _prefetch(self, needs: list[Dependency], until: str | None = None) -> None:
        new = (need for need in needs if need.name not in self._universe.domains)
        self._universe.source.prefetch([need for need in new if self._universe.is_on_default_index(need.name)], until)


def may_have_period(problem: Problem) -> bool:
    """Tells whether the dates of releases can decide anything."""
    lines = (*problem.requirements, *problem.constraints, *problem.overrides)
    return bool(problem.as_of or (problem.today and any(has_ceiling(demand.specifier) for demand in lines)))


def within(domain: Domain, until: str) -> int:
    """Returns the candidates of a period. One without a date belongs to every period."""
    return mask_of(position for position, day in enumerate(domain.dates) if day <= until)


def _nearest(domain: Domain, usable: int, until: str) -> int:
    """Returns the newest candidate of the period, or the first after it if there is none or only a very old one."""
    of_period = within(domain, until)
    inside = usable & of_period
    later = usable & (bit(first(inside)) - 1) if inside else usable
    if inside and later:
        day, latest = (domain.dates[first(mask)] for mask in (inside, inside | of_period & domain.ordinary))
        inside = 0 if day and _after(day, _FURTHEST_BACK_DAYS) < latest else inside
    if inside:
        return bit(first(inside))
    # A late upload with a low number, such as albumentations 0.0.0, does not follow the period's releases.
    released = of_period & ~(domain.prereleases | domain.yanked)
    successors = later & (bit(first(released)) - 1) if released else later
    return bit(last(successors or later))


def _are_released_together(name: str, other: str) -> bool:
    """Tells by their names whether two packages are of one project: the first word of one begins the other."""
    return name.startswith(other.partition("-")[0]) or other.startswith(name.partition("-")[0])


def _read(domain: Domain, position: int) -> Metadata | None:
    try:
        return domain.choose(position, None).metadata
    except (BadMetadataError, NeedsBuildError):
        return None


def _after(day: str, days: int) -> str:
    return (date.fromisoformat(day) + timedelta(days=days)).isoformat()


def has_ceiling(specifier: str) -> bool:
    return any(operator in specifier for operator in ("<", "==", "~="))


def _is_exact(specifier: str) -> bool:
    return "==" in specifier and "*" not in specifier
