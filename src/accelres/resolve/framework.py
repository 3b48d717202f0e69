"""What the resolver needs to know of an accelerator framework, and the form in which constraints reach the solver."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from accelres.knowledge.constraints import StandIn
from accelres.model.build import Build
from accelres.model.cause import Bound, Cause
from accelres.resolve.domain import Choice, Domain
from accelres.resolve.solver import ABSENT

Terms = list[tuple[str, int]]


class Clause(NamedTuple):
    """States that the packages cannot all lie within their masks at once."""

    terms: Terms
    cause: Cause


class Encoder(NamedTuple):
    """Makes clauses once all these packages have been met, so that a constraint never fetches a package."""

    names: tuple[str, ...]
    clauses: Callable[[], Iterable[Clause]]


class Framework(Protocol):
    """A package whose candidates are builds, with a family of packages that follow the chosen build."""

    package: str
    followers: Sequence[str]
    """Packages that the user names, outside the family, which are decided after it."""
    stand_ins: tuple[StandIn, ...]

    def owns(self, name: str) -> bool:
        """Tells whether a package is the framework's own or belongs to its family."""

    def domain(self, name: str) -> Domain | None:
        """Returns the candidates of a package that it owns, or None if they are the ordinary ones."""

    def is_on_default_index(self, name: str) -> bool:
        """Tells whether the page of a package that it owns is worth fetching ahead."""

    def build(self, position: int) -> Build:
        """Returns the build that the family follows, given a candidate of the framework's package."""

    def hardware(self) -> Iterable[Encoder]:
        """Encodes what the target rules out. This comes before the rules, so it takes the blame where both apply."""

    def encoders(self) -> Iterable[Encoder]:
        """Encodes the framework's other constraints."""

    def needs_of(self, domain: Domain, position: int, choice: Choice) -> Encoder | None:
        """Encodes what any package's candidate needs of the build, once it has been looked up."""

    def drop_stale(self) -> bool:
        """Drops the family's domains that looking up a build has outdated, and tells whether there were any."""


class Pick(NamedTuple):
    """A package in a solution."""

    position: int
    extras: frozenset[str]
    is_asked_for: bool


Picks = Mapping[str, Pick]


class Amendment(NamedTuple):
    """A change to a solution. It is given up if a package that the user named would have to go far back for it."""

    clauses: tuple[Clause, ...] = ()
    additions: tuple[Bound, ...] = ()
    """Packages to add. Nothing else may move for them."""
    stand_ins: tuple[StandIn, ...] = ()
    kept: tuple[str, ...] = ()
    """Packages that must stay, since losing one would meet its clauses too."""
    free: tuple[str, ...] = ()
    """Packages that may go back as far as it takes."""


class Runtime(Protocol):
    """What several packages share at run time, whether or not a framework is among them."""

    def encoders(self) -> Iterable[Encoder]:
        """Encodes what follows from the user's own lines."""

    def wishes(self, picks: Picks) -> Iterable[Amendment]:
        """Proposes what the other packages ask, the most pressing first."""

    def supplies(self, picks: Picks) -> Iterable[Amendment]:
        """Proposes adding the libraries that the final versions load but do not require."""


def outside(mask: int) -> int:
    """Returns the mask of a package that is present but not within the given mask."""
    return ~mask & ~ABSENT


def bound_clauses(bound: Bound, domain: Callable[[str], Domain], *further: tuple[str, int]) -> list[Clause]:
    """Returns the clause for a bound, limited by any `further` terms, or none if no candidate can break it."""
    terms = [(name, domain(name).matching_rule(specifier)) for name, specifier in bound.when.items()]
    if not all(mask for _, mask in terms):
        return []
    terms += [(bound.package, outside(domain(bound.package).matching_rule(bound.needs))), *further]
    if bound.origin in ("feature", "code"):
        cause = Cause("use", bound.package, specifier=bound.needs, rule=bound.id, place=bound.place, bound=bound)
    else:
        cause = Cause("rule", next(iter(bound.when), bound.package), other=bound.package, rule=bound.id, bound=bound)
    return [Clause(terms, cause)]
