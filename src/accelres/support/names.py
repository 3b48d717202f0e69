"""Names of packages, extras and groups, without `packaging`, which is slow to import."""

from functools import lru_cache

from accelres.support.patterns import deferred

NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"

_SEPARATORS = deferred(r"[-_.]+")


@lru_cache(maxsize=8192)
def normalise(name: str) -> str:
    return _SEPARATORS.sub("-", name).lower()
