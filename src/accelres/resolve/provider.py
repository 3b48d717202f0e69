"""The same candidates and constraints as our solver's, in the form that resolvelib asks for.

resolvelib knows only that a candidate requires a package. A rule says "if that package is present", so two kinds of
placeholder stand beside the real candidates:

- A package that only rules speak of is pinned as absent.
- `<name>` holds the release that `name` is pinned to. A requirement on it can refuse a candidate, but cannot bring
  the package in or move it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from resolvelib import AbstractProvider

from accelres.model.build import Build
from accelres.model.cause import Cause
from accelres.model.errors import InputError
from accelres.model.release import DistFile
from accelres.resolve.domain import Choice, Domain, StaleDomainError
from accelres.resolve.graph import PRESENT, Graph, Key, Known
from accelres.resolve.masks import bit, first, positions
from accelres.resolve.order import Tier
from accelres.resolve.period import Periods
from accelres.resolve.preferences import candidate_order
from accelres.resolve.solver import ABSENT, Solver
from accelres.resolve.universe import Universe

if TYPE_CHECKING:
    from resolvelib.resolvers import Result
    from resolvelib.structs import RequirementInformation

    Information = RequirementInformation["Condition | Requirement", "Candidate"]

_PATIENCE = 3
"""A package that has had no usable candidate this often is decided earlier, as pip does."""


class Condition(NamedTuple):
    """A requirement: the identifier must be pinned within the mask, whose lowest bit admits absence."""

    identifier: str
    mask: int
    cause: Cause | None = None


@dataclass(frozen=True)
class Candidate:
    """A release of a package, or a placeholder, which has no `version`."""

    identifier: str
    mask: int
    key: Key | None = None
    domain: Domain | None = field(default=None, repr=False)
    _provider: Provider | None = field(default=None, repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.key.name if self.key else self.identifier

    @property
    def version(self) -> str | None:
        """The version, which has its local label, such as `+cu126`, once the candidate is pinned."""
        if self.key is None or self.domain is None:
            return None
        return self._choice.version if self._choice else self.domain.versions[self.key.position]

    @property
    def build(self) -> Build | None:
        """The build of a framework's own package, once it is pinned."""
        return self._choice.build if self._choice else None

    @property
    def files(self) -> tuple[DistFile, ...]:
        """The files that install on the target, best first, once it is pinned."""
        return self._choice.files if self._choice else ()

    @property
    def _choice(self) -> Choice | None:
        return self._provider.choices.get(self.key) if self._provider and self.key else None


class Clauses(Solver[Cause]):
    """Takes the solver's place under a graph. It draws no conclusion, and files each clause under who must state it."""

    def __init__(self, universe: Universe) -> None:
        super().__init__()
        self._universe = universe
        self.roots: list[Known] = []
        self.of: dict[str, list[Known]] = {}
        self.excluding: dict[str, list[Known]] = {}
        """The clauses about a package alone or beside its leader, which decide whether a candidate is offered."""
        self.stated: set[str] = set()
        """The packages of which some candidate has stated its requirements, and so may have missed later clauses."""
        self.expanding: str | None = None

    def _register(self, incompatibility: Known) -> None:
        terms = incompatibility.terms
        present = [variable for variable, mask in terms.items() if not mask & ABSENT]
        if not present:
            self.roots.append(incompatibility)
            return
        owner = next((variable for variable in present if variable.endswith("]")), present[0])
        self.of.setdefault(owner, []).append(incompatibility)
        leader = None if owner.endswith("]") else self._universe.domain(owner).leader
        if terms.keys() <= {owner, leader}:
            self.excluding.setdefault(owner, []).append(incompatibility)
        elif present[0] != self.expanding and owner in self.stated:
            for variable in set(present) - self.stated:
                self.of.setdefault(variable, []).append(incompatibility)


class Provider(AbstractProvider["Condition | Requirement", Candidate, str]):
    """Offers the candidates that fit the target, and states the knowledge as their requirements.

    Resolve `requirements`, or `packaging.requirements.Requirement` objects. Read the result with `packages`.
    """

    def __init__(
        self, universe: Universe, periods: Periods, lifted: frozenset[str] = frozenset(), *, firm: bool = False
    ) -> None:
        """With `firm`, a later requirement cannot move a pin: resolvelib has to backtrack to it instead."""
        self._universe, self._periods, self._lifted, self._firm = universe, periods, lifted, firm
        self._order = candidate_order(universe, periods)
        self._met: dict[str, int] = {}
        self._options: dict[str, list[Condition]] = {}
        self._dead_ends: Counter[str] = Counter()
        self._selected: str | None = None
        self._blamed: set[str] = set()
        self.choices: dict[Key, Choice] = {}
        self._start()
        self.requirements: list[Condition] = [self._any_of(known, known.terms) for known in self._clauses.roots]
        """The requirements that the provider was made with."""

    def packages(self, result: Result[Condition | Requirement, Candidate, str]) -> dict[str, Candidate]:
        """Returns the pinned release of each package, without the placeholders."""
        return {
            name: candidate for name, candidate in result.mapping.items() if name == candidate.name and candidate.key
        }

    def identify(self, requirement_or_candidate: Condition | Requirement | Candidate) -> str:
        if not isinstance(requirement_or_candidate, Requirement):
            return requirement_or_candidate.identifier
        extras = ",".join(sorted(map(canonicalize_name, requirement_or_candidate.extras)))
        return canonicalize_name(requirement_or_candidate.name) + (f"[{extras}]" if extras else "")

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[str],
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[Information]],
        backtrack_causes: Sequence[Information],
    ) -> Iterable[str]:
        """Selects as resolvelib would. A selection that is still unpinned in the next round was a dead end."""
        if self._selected and self._selected not in resolutions:
            self._dead_ends.update(self._blamed)
        self._selected = min(
            identifiers, key=lambda each: self.get_preference(each, resolutions, candidates, information, ())
        )
        needs = (each for each in information[self._selected] if not self._need(each.requirement).mask & ABSENT)
        self._blamed = {_package(self._selected), *(each.parent.name for each in needs if each.parent)}
        return [self._selected]

    @property
    def promoted(self) -> set[str]:
        """The packages that are decided early, because they, or what they require, keep failing."""
        return {name for name, count in self._dead_ends.items() if count >= _PATIENCE}

    def get_preference(
        self,
        identifier: str,
        resolutions: Mapping[str, Candidate],
        candidates: Mapping[str, Iterator[Candidate]],
        information: Mapping[str, Iterator[Information]],
        backtrack_causes: Sequence[Information],
    ) -> tuple[int, ...]:
        """Ranks as our solver does, but puts a framework last, since its family's candidates each name a build."""
        name = _package(identifier)
        met = self._met.setdefault(name, len(self._met))
        if name not in self.graph.domains:
            return Tier.DEFERRED + 2, met
        domain = self.graph.domains[name]
        allowed = self._allowed(each.requirement for each in information[identifier])
        usable = allowed & domain.everything
        if allowed & ABSENT:
            return Tier.DEFERRED + 1, met
        tier, rank = self._order.rank(domain, usable, met)
        if not usable & (usable - 1) and not domain.leader:
            tier = Tier.FORCED
        elif domain.leads and tier == Tier.FRAMEWORK and not self._is_one_release(domain, usable):
            tier = Tier.DEFERRED
        elif tier >= Tier.PINNER and not domain.leads and self._dead_ends[name] >= _PATIENCE:
            is_pinner = tier == Tier.PINNER
            tier, rank = (Tier.PINNER, rank - len(self._met)) if is_pinner else (Tier.REQUESTED, -self._dead_ends[name])
        elif domain.leader and tier == Tier.FRAMEWORK:
            rank = usable.bit_count()
        return tier, domain.leads, rank, identifier == name

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Condition | Requirement]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> Callable[[], Iterator[Candidate]]:
        allowed, refused = self._allowed(requirements[identifier]), set(incompatibilities[identifier])
        return lambda: (each for each in self._candidates(identifier, allowed) if each not in refused)

    def is_satisfied_by(self, requirement: Condition | Requirement, candidate: Candidate) -> bool:
        is_current = candidate.domain is None or candidate.domain is self.graph.domains.get(candidate.name)
        return is_current and bool(self._need(requirement).mask & candidate.mask)

    def get_dependencies(self, candidate: Candidate) -> Iterator[Condition]:
        """Yields the requirements lazily, so that a candidate which is already known to conflict costs no request."""
        if candidate.identifier in self._options:
            yield self._options[candidate.identifier][first(candidate.mask)]
        elif candidate.key:
            try:
                yield from self._needs_of(candidate, candidate.key)
            except StaleDomainError:
                self._start()
                yield from self.get_dependencies(candidate)

    def exclusions(self, need: Condition | Requirement) -> list[Cause]:
        """Explains why candidates that a requirement admits were never offered."""
        need = self._need(need)
        name = _package(need.identifier)
        excluding = self._clauses.excluding.get(name, ()) if not need.mask & ABSENT else ()
        return [known.cause for known in excluding if known.cause and known.terms[name] & need.mask]

    def _start(self) -> None:
        """Builds the graph, at first and whenever something is learnt that its clauses contradict."""
        earlier = self.graph.domains if hasattr(self, "graph") else ()
        self._clauses = Clauses(self._universe)
        self._external: dict[Requirement, Condition] = {}
        self.graph: Graph = Graph(self._universe, self._periods, self._lifted, self._clauses)
        for name in earlier:
            self.graph.meet(name)

    def _need(self, requirement: Condition | Requirement) -> Condition:
        if isinstance(requirement, Condition):
            return requirement
        if requirement not in self._external:
            name = canonicalize_name(requirement.name)
            if requirement.url and name not in self._universe.problem.direct:
                raise InputError(f"{name} is required from a URL", "give that line when you make the provider")
            allowed = self.graph.admit(self.graph.meet(name), str(requirement.specifier))
            self._external[requirement] = Condition(self.identify(requirement), allowed)
        return self._external[requirement]

    def _allowed(self, requirements: Iterable[Condition | Requirement]) -> int:
        allowed = -1
        for requirement in requirements:
            allowed &= self._need(requirement).mask
        return allowed

    def _candidates(self, identifier: str, allowed: int) -> Iterator[Candidate]:
        if identifier in self._options:
            yield from (Candidate(identifier, bit(i)) for i in range(len(self._options[identifier])))
            return
        domain = self.graph.domains.get(_package(identifier))
        if domain is None:
            yield from [Candidate(identifier, -1)] if allowed else ()
            return
        if allowed & ABSENT:
            yield Candidate(identifier, ABSENT)
            return
        allowed &= domain.everything
        if not allowed & domain.ordinary:
            domain.opened |= domain.last_resort(allowed) & ~domain.sdists
        for build in self._builds(domain):
            for position in self._in_order(domain, allowed, build):
                yield Candidate(identifier, bit(position), Key(domain.name, position, build), domain, self)

    def _builds(self, domain: Domain) -> Iterator[int]:
        """Yields the leader's builds, since a candidate of a family is a release paired with one of them."""
        if domain.leader is None:
            yield 0
        else:
            leader = self.graph.domains[domain.leader]
            yield from map(bit, self._in_order(leader, leader.everything, 0))

    def _in_order(self, domain: Domain, usable: int, build: int) -> Iterator[int]:
        """Yields the candidates best first, checking exclusions at each step, since trying one teaches about others."""
        while usable := usable & (domain.ordinary | domain.opened) & ~self._excluded(domain, build):
            position = self._order.best(domain, usable)
            yield position
            usable &= ~bit(position)

    def _excluded(self, domain: Domain, build: int) -> int:
        excluded = 0
        for known in self._clauses.excluding.get(domain.name, ()):
            if len(known.terms) == 1 or known.terms[domain.leader or ""] & build:
                excluded |= known.terms[domain.name]
        return excluded

    def _needs_of(self, candidate: Candidate, key: Key) -> Iterator[Condition]:
        name, leader = key.name, self.graph.domains[key.name].leader
        fixed = {name: bit(key.position)} | ({leader: key.build} if leader else {})
        for package, mask in fixed.items():
            yield Condition(f"<{package}>", mask)
            if package != candidate.identifier or self._firm:
                yield Condition(package, mask)
        extras = [f"{name}[{extra}]" for extra in candidate.identifier[len(name) + 1 : -1].split(",") if extra]
        fixed |= dict.fromkeys(extras, PRESENT)
        stated: set[Known] = set()
        while True:
            for known in [known for variable in (name, *extras) for known in self._clauses.of.get(variable, ())]:
                if known not in stated and all(mask & fixed.get(other, -1) for other, mask in known.terms.items()):
                    stated.add(known)
                    rest = {other: mask for other, mask in known.terms.items() if other not in fixed}
                    yield self._any_of(known, rest, name)
                    if not rest:
                        return
            if not self._expand(key, extras):
                break
        self._clauses.stated.add(name)

    def _expand(self, key: Key, extras: list[str]) -> bool:
        self._clauses.expanding = key.name
        for variable in extras:
            self.graph.declare_extra(key.name, variable)
        is_new = self.graph.expand(key) or any(self.graph.expand_extra(key, variable) for variable in extras)
        self._clauses.expanding = None
        if key in self.graph.choices:
            self.choices[key] = self.graph.choices[key]
        return is_new

    def _any_of(self, known: Known, terms: Mapping[str, int], stated_by: str = "") -> Condition:
        """Returns the requirement that not all of a clause's remaining terms hold."""
        # A rule moves the package that it bounds, and never the one that it is about: older releases would escape it.
        moves = len(terms) == 1 and next(iter(known.terms)) == stated_by
        options = [
            Condition(variable, ~ABSENT if variable.endswith("]") else ~mask, known.cause)
            if mask & ABSENT or moves
            else Condition(f"<{variable}>", ~mask, known.cause)
            for variable, mask in terms.items()
        ]
        if len(options) < 2:
            return options[0] if options else Condition(f"<{stated_by}>", 0, known.cause)
        options.sort(key=lambda need: not need.mask & ABSENT)
        identifier = f"<either {' or '.join(f'{need.identifier} {need.mask:x}' for need in options)}>"
        self._options[identifier] = options
        return Condition(identifier, -1)

    @staticmethod
    def _is_one_release(domain: Domain, usable: int) -> bool:
        return len({domain.versions[position] for position in positions(usable)}) == 1


def _package(identifier: str) -> str:
    return identifier.partition("[")[0]
