"""Strike out the versions that no choice of the other packages can go with.

What is struck out is in no solution, so an empty package proves a conflict. The converse need not hold.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, product

from accelres.check.candidates import Candidate
from accelres.check.limits import Domains, Limit


def narrowed(domains: Domains, limits: Sequence[Limit], changed: Sequence[str] | None = None) -> Domains | None:
    """None if a package is left without a version. `changed` names all that changed since the last narrowing."""
    left = dict(domains)
    pending = [limit for limit in limits if changed is None or set(changed) & set(limit.scope)]
    while pending:
        limit = pending.pop(0)
        for name in limit.scope:
            kept = _supported(name, limit, left)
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


def _supported(name: str, limit: Limit, domains: Domains) -> list[Candidate]:
    """Neighbouring versions mostly go with the same partners, so each search starts where the last one ended."""
    others = [other for other in limit.scope if other != name]
    partners = [dict(zip(others, each, strict=True)) for each in product(*(domains[other][::-1] for other in others))]
    kept, start = [], 0
    for candidate in reversed(domains[name]):
        for position in chain(range(start, len(partners)), range(start)):
            partners[position][name] = candidate
            if limit.allows(partners[position]):
                kept.append(candidate)
                start = position
                break
    return kept[::-1]
