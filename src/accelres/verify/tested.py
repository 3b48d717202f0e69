"""Tell from upload dates which packages were tested with what they are locked beside."""

import re
from datetime import date

from accelres.index.client import PackageIndex
from accelres.knowledge.vocabulary import TORCH
from accelres.model.lock import Lock
from accelres.support.versions import release_of
from accelres.verify.files.site import Site

LARGE_BYTES = 2**20
"""A package with less Python source than this is quick to follow, and less sure to have been tested well."""
SUPPORTED_DAYS = 365
"""A package is taken to support a provider that is this much older than itself."""


def tested_packages(lock: Lock, site: Site, index: PackageIndex) -> set[str]:
    """Return the large packages that came out after the series (such as 2.4) of each package that they require."""
    indexed = {each.name: each.version for each in lock.packages if not (each.direct or each.provided)}

    def is_tested(name: str) -> bool:
        providers = {each.name for each in lock.packages if name in each.via.packages}
        if TORCH in lock.pins and any(
            re.match(r"torch(?![\w.-])", line) for line in site.distributions[name].requirements
        ):
            providers.add(TORCH)  # It may be named only under an extra.
        released = uploaded(index, name, indexed[name])
        if released is None or not providers <= indexed.keys():
            return False
        for provider in providers:
            began, locked = (
                _series_began(index, provider, indexed[provider]),
                uploaded(index, provider, indexed[provider]),
            )
            is_behind = locked != uploaded(index, provider, next(iter(index.listing(provider).versions), ""))
            if not (began and locked) or began > released or (is_behind and (released - locked).days > SUPPORTED_DAYS):
                return False
        return True

    sizes = {name: site.distributions[name].paths for name in indexed}
    large = (
        name
        for name, paths in sizes.items()
        if sum(size for path, size in paths.items() if path.endswith(".py")) > LARGE_BYTES
    )
    return set(filter(is_tested, large))


def uploaded(index: PackageIndex, name: str, version: str) -> date | None:
    """Return the day on which a release came out, if its index says."""
    listing, release = index.listing(name), release_of(version)
    day = listing.dates[listing.versions.index(release)] if release in listing.versions else ""
    return date.fromisoformat(day) if day else None


def _series_began(index: PackageIndex, name: str, version: str) -> date | None:
    listing, series = index.listing(name), release_of(version).split(".")[:2]
    days = [
        day for each, day in zip(listing.versions, listing.dates, strict=True) if day and each.split(".")[:2] == series
    ]
    return date.fromisoformat(min(days)) if days else None
