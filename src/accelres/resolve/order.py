"""Says which package is decided next and which of its candidates is tried first, for both engines."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum, auto

from accelres.resolve.domain import Domain
from accelres.resolve.masks import bit, first, last, mask_of
from accelres.resolve.period import Periods
from accelres.resolve.universe import Universe

Narrowing = Callable[["Order", Domain, int], int]
"""Picks some candidates from a mask of usable ones."""


class Tier(IntEnum):
    """Orders the decisions. What pins a framework comes before it, or would go back for years to keep it new."""

    FORCED = auto()
    UPGRADED = auto()
    LOCKED = auto()
    PINNER = auto()
    REQUESTED = auto()
    FRAMEWORK = auto()
    DATED = auto()
    TRANSITIVE = auto()
    DEFERRED = auto()


class Order:
    def __init__(self, universe: Universe, periods: Periods, narrowings: Sequence[tuple[Narrowing, bool]]) -> None:
        """Takes the narrowings by rank, each with whether its choice is final."""
        self._narrowings = narrowings
        self.universe, self._problem, self.periods = universe, universe.problem, periods
        pinners, requested = self._problem.knowledge.pinners, [d.name for d in self._problem.requirements]
        self._ranks = {name: (Tier.REQUESTED, rank) for rank, name in reversed(list(enumerate(requested)))}
        self._ranks |= {name: (Tier.PINNER, rank) for rank, name in enumerate(pinners)}
        for framework in universe.frameworks.values():
            self._ranks |= dict.fromkeys(framework.followers, (Tier.FRAMEWORK, 1))
            self._ranks[framework.package] = Tier.FRAMEWORK, 0

    def rank(self, domain: Domain, allowed: int, met: int) -> tuple[Tier, int]:
        """Returns a key that is lower for what is decided earlier. `met` counts the packages met before this one."""
        problem, name = self._problem, domain.name
        if problem.near and name == problem.near.name:
            return Tier.UPGRADED, 0
        tier, rank = self._ranks.get(name, (Tier.TRANSITIVE, met))
        if name in problem.upgraded:
            return Tier.UPGRADED, tier * len(self._ranks) + rank
        if problem.preferred and allowed & self.universe.preferred(domain):
            return Tier.LOCKED, met
        if problem.as_of and not self.periods.of(name):
            # What stays new must not push the rest out of the project's date.
            return Tier.DEFERRED, met
        if name in self.periods.dated:
            return Tier.DATED, tier * len(self._ranks) + rank
        return (Tier.FRAMEWORK, met) if domain.leader else (tier, rank)

    def best(self, domain: Domain, usable: int) -> int:
        """Returns the position of the candidate to try first."""
        position, old = self.preferred(domain, usable), self._problem.previous_build
        if domain.leads and old and domain.versions[position] == old.release:
            # Another backend of the locked release would need consent, even when upgrading finds nothing newer.
            builds = enumerate(domain.builds)
            same = mask_of(i for i, build in builds if (build.release, build.backend) == (old.release, old.backend))
            return first(same & usable or bit(position))
        return position

    def preferred(self, domain: Domain, usable: int, *, with_final: bool = True) -> int:
        """Lets each preference narrow the candidates in turn, and returns the position that is left."""
        for narrow, is_final in self._narrowings:
            if (with_final or not is_final) and (liked := narrow(self, domain, usable)):
                usable = liked
                if is_final:
                    break
        return first(usable)

    def preferred_below(self, rank: Narrowing, domain: Domain, usable: int) -> int:
        """Returns the position that the preferences below this one would choose."""
        narrowings = [narrow for narrow, _ in self._narrowings]
        for narrow in narrowings[narrowings.index(rank) + 1 :]:
            usable = narrow(self, domain, usable) or usable
        return first(usable)


def locked(order: Order, domain: Domain, usable: int) -> int:
    return usable & order.universe.preferred(domain)


def favoured(order: Order, domain: Domain, usable: int) -> int:
    return usable & domain.favoured


def above_the_floors(order: Order, domain: Domain, usable: int) -> int:
    """Replaces a vulnerable choice with the first later release that has the fewest known vulnerabilities."""
    if not any(usable & affected for affected in order.universe.affected(domain)):
        return usable
    position = order.preferred_below(above_the_floors, domain, usable)
    safest = next(order.universe.safer(domain, position, usable & domain.wheels), 0)
    return bit(last(safest) if safest else position)


def of_the_period(order: Order, domain: Domain, usable: int) -> int:
    return order.periods.narrow(domain, usable)


def newest(order: Order, domain: Domain, usable: int) -> int:
    return bit(first(usable))


def near_the_loosened_demand(order: Order, domain: Domain, usable: int) -> int:
    """Picks the release that is closest to those which the demand wanted, preferring the newer side."""
    near = order.universe.problem.near
    if not (near and near.name == domain.name):
        return usable
    specifier = near.specifier
    wanted = domain.matching(specifier)
    if usable & wanted:
        return usable & wanted
    if wanted:
        newer = usable & ((wanted & -wanted) - 1)
    else:
        pin = re.fullmatch(r"===?([\d.]+\d)\S*", specifier)
        newer = usable & domain.matching(f">={pin[1]}") if pin else 0
    return usable & domain.matching(f"=={domain.versions[last(newer)]}") if newer else usable
