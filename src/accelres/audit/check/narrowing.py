"""Strike out the versions that no choice of the other packages can go with.

What is struck out is in no solution, so an empty package proves a conflict. The converse need not hold.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from accelres.audit.check.candidates import Candidate
from accelres.audit.check.limits import Domains, Limit


def narrowed(domains: Domains, limits: Sequence[Limit]) -> Domains | None:
    """None if a package is left without a version."""
    left = dict(domains)
    pending = list(limits)
    while pending:
        limit = pending.pop(0)
        for name in limit.scope:
            kept = [candidate for candidate in left[name] if _is_supported(name, candidate, limit, left)]
            if not kept:
                return None
            if len(kept) < len(left[name]):
                left[name] = kept
                pending += [other for other in limits if name in other.scope and other not in (limit, *pending)]
    return left


def smallest_conflict(domains: Domains, limits: Sequence[Limit]) -> list[Limit]:
    """Limits that conflict and of which none can be spared, preferring earlier ones. `limits` must conflict."""
    core = list(limits)
    for limit in reversed(limits):
        rest = [other for other in core if other is not limit]
        if narrowed(domains, rest) is None:
            core = rest
    return core


def _is_supported(name: str, candidate: Candidate, limit: Limit, domains: Domains) -> bool:
    options = ([candidate] if other == name else domains[other][::-1] for other in limit.scope)
    return any(limit.allows(dict(zip(limit.scope, choice, strict=True))) for choice in product(*options))
