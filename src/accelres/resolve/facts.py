"""The given truths that a proof is made of, kept as data until `explain` words them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from accelres.model.demand import Demand
from accelres.model.finding import Place

Kind = Literal[
    "demand",  # the user asks for `other` within `specifier`, or constrains it so
    "limit",  # an option or a line of code bounds `package`; `text` is the whole statement
    "dependency",  # `package` within `mask` requires `other` within `specifier`
    "built-for",  # like a dependency, but known from a rule, and only if `other` is present
    "rule",  # a curated rule about `package`; `text` is the whole statement
    "unusable",  # `package` within `mask` cannot be used; `text` completes "foo 1.0 ..."
    "gated",  # like unusable, but only because nothing asked for those candidates
    "family",  # a member of torch's family follows torch's build
]


class Fact(NamedTuple):
    kind: Kind
    package: str = ""
    mask: int = 0
    other: str = ""
    specifier: str = ""
    text: str = ""
    rule: str | None = None
    place: Place | None = None
    demand: Demand | None = None


def restrictive(facts: Iterable[Fact]) -> list[Fact]:
    """Without the steps that a proof needs but a reader does not: that a package is asked for, or a release gated."""
    return [fact for fact in facts if fact.kind != "gated" and (fact.kind != "demand" or fact.specifier)]
