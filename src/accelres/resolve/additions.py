"""Packages that a release needs and does not declare, as clauses and as the edges of a solution."""

from collections.abc import Callable, Mapping

from accelres.model.cause import Bound
from accelres.resolve.domain import Domain
from accelres.resolve.framework import Terms
from accelres.resolve.masks import bit


def needing(addition: Bound, domain: Callable[[str], Domain]) -> Terms:
    """Returns the releases that need the addition and all older ones, so that going back cannot avoid it."""
    masks = ((name, domain(name).matching_rule(specifier)) for name, specifier in addition.when.items())
    return [(name, -(mask & -mask)) for name, mask in masks]


def applies(addition: Bound, positions: Mapping[str, int], domain: Callable[[str], Domain]) -> bool:
    return all(
        name in positions and domain(name).matching_rule(specifier) & bit(positions[name])
        for name, specifier in addition.when.items()
    )
