"""Which packages are decided first, and which of a package's candidates is tried first. Both engines follow it."""

from __future__ import annotations

import re
from enum import IntEnum, auto

from accelres.resolve.domain import Domain
from accelres.resolve.masks import bit, first, last, mask_of
from accelres.resolve.period import Periods
from accelres.resolve.universe import Universe


class Tier(IntEnum):
    """Packages that pin a framework come before it: otherwise they are walked back for years to keep it new."""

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
    def __init__(self, universe: Universe, periods: Periods) -> None:
        self._universe, self._problem, self._periods = universe, universe.problem, periods
        pinners, requested = self._problem.knowledge.pinners, [d.name for d in self._problem.requirements]
        self._ranks = {name: (Tier.REQUESTED, rank) for rank, name in reversed(list(enumerate(requested)))}
        self._ranks |= {name: (Tier.PINNER, rank) for rank, name in enumerate(pinners)}
        for framework in universe.frameworks.values():
            self._ranks |= dict.fromkeys(framework.followers, (Tier.FRAMEWORK, 1))
            self._ranks[framework.package] = Tier.FRAMEWORK, 0

    def rank(self, domain: Domain, allowed: int, met: int) -> tuple[Tier, int]:
        """Lower is earlier. `met` counts the packages that were met before this one."""
        problem, name = self._problem, domain.name
        if problem.near and name == problem.near.name:
            return Tier.UPGRADED, 0
        tier, rank = self._ranks.get(name, (Tier.TRANSITIVE, met))
        if name in problem.upgraded:
            return Tier.UPGRADED, tier * len(self._ranks) + rank
        if problem.preferred and allowed & self._universe.preferred(domain):
            return Tier.LOCKED, met
        if name in self._periods.dated:
            return Tier.DATED, tier * len(self._ranks) + rank
        return (Tier.FRAMEWORK, met) if domain.leader else (tier, rank)

    def best(self, domain: Domain, usable: int) -> int:
        """The position of the candidate to try first."""
        problem = self._problem
        if problem.near and problem.near.name == domain.name:
            usable = _nearest(domain, usable, problem.near.specifier)
        kept = usable & self._universe.preferred(domain)
        position = first(kept or self._periods.narrow(domain, usable & domain.favoured or usable))
        old = problem.previous_build
        if domain.leads and old and domain.versions[position] == old.release:
            # Another backend of the locked release would need consent, even when upgrading finds nothing newer.
            builds = enumerate(domain.builds)
            same = mask_of(i for i, build in builds if (build.release, build.backend) == (old.release, old.backend))
            return first(same & usable or bit(position))
        return position


def _nearest(domain: Domain, usable: int, specifier: str) -> int:
    """The usable release closest to the wanted ones, preferring the newer side."""
    wanted = domain.matching(specifier)
    if usable & wanted:
        return usable & wanted
    if wanted:
        newer = usable & ((wanted & -wanted) - 1)
    else:
        pin = re.fullmatch(r"===?([\d.]+\d)\S*", specifier)
        newer = usable & domain.matching(f">={pin[1]}") if pin else 0
    return usable & domain.matching(f"=={domain.versions[last(newer)]}") if newer else usable
