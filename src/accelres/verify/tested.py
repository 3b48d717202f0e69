"""Tell from upload dates and earlier readings which packages were tested with what they are locked beside."""

import re
from datetime import date

from accelres.index.client import PackageIndex
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.lock import Lock
from accelres.support.versions import release_of, series_of
from accelres.verify.files.site import Site

TABLE = "readings.json"
LARGE_BYTES = 2**20
"""A package with less Python source than this is quick to follow, and less sure to have been tested well."""
SUPPORTED_DAYS = 365
"""A package is taken to support a provider that is this much older than itself."""


def tested_packages(lock: Lock, site: Site, index: PackageIndex, knowledge: Knowledge) -> set[str]:
    """Return the large packages that were tested with each package that they require.

    That is so if they came out after its series (such as 2.4), or if the bundled table has read the two together.
    """
    indexed = {each.name: each.version for each in lock.packages if not (each.direct or each.provided)}
    readings = {(each["package"], each["series"]): each["beside"] for each in knowledge.tables.load(TABLE)["records"]}

    def is_tested(name: str) -> bool:
        providers = providers_of(name, lock)
        if TORCH in lock.pins and any(
            re.match(r"torch(?![\w.-])", line) for line in site.distributions[name].requirements
        ):
            providers.add(TORCH)  # It may be named only under an extra.
        if not providers <= indexed.keys():
            return False
        released = index.listing(name).day_of(release_of(indexed[name]))
        beside = readings.get((name, series_of(indexed[name])), {})
        return bool(released or beside) and all(
            series_of(indexed[each]) in beside.get(each, ()) or _was_current(index, each, indexed[each], released)
            for each in providers
        )

    sizes = {name: site.distributions[name].paths for name in indexed}
    large = (
        name
        for name, paths in sizes.items()
        if sum(size for path, size in paths.items() if path.endswith(".py")) > LARGE_BYTES
    )
    return set(filter(is_tested, large))


def providers_of(name: str, lock: Lock) -> set[str]:
    return {each.name for each in lock.packages if name in each.via.packages}


def _was_current(index: PackageIndex, name: str, version: str, day: date | None) -> bool:
    """Tell whether the release's series had begun by that day, and the release was not long outdated."""
    listing, series = index.listing(name), series_of(version)
    locked = listing.day_of(release_of(version))
    releases = zip(listing.versions, listing.dates, strict=True)
    days = [when for each, when in releases if when and series_of(each) == series]
    if not (day and locked) or date.fromisoformat(min(days)) > day:
        return False
    return locked == listing.day_of(listing.versions[0]) or (day - locked).days <= SUPPORTED_DAYS
