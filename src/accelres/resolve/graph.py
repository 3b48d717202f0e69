"""Requirements as incompatibilities, added as the search reaches them.

A package is a variable over its candidates. An extra is a variable of its own, `name[extra]`, present or absent.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from accelres.knowledge.constraints import StandIn
from accelres.model.cause import Bound, Cause, CauseKind, Obstacle, Reason
from accelres.model.demand import Demand
from accelres.model.errors import AccelresError, BadMetadataError, NeedsBuildError
from accelres.model.release import Dependency
from accelres.resolve.additions import needing
from accelres.resolve.domain import Choice, Domain, StaleDomainError, UnavailableError
from accelres.resolve.framework import Clause, Encoder, Terms, outside
from accelres.resolve.masks import bit, first
from accelres.resolve.period import Periods
from accelres.resolve.solver import ABSENT, Incompatibility, Solver
from accelres.resolve.universe import Universe, by_name
from accelres.support.versions import matches, release_of

Known = Incompatibility[Cause]
PRESENT = bit(0)
_REQUIRING = ("demand", "constraint", "dependency")


class Key(NamedTuple):
    """A candidate, with the build that it was looked up for if it follows one."""

    name: str
    position: int
    build: int = 0
    """The bit of the leader's candidate."""


class Graph:
    def __init__(
        self,
        universe: Universe,
        periods: Periods,
        lifted: frozenset[str] = frozenset(),
        solver: Solver[Cause] | None = None,
    ) -> None:
        """Starts with the user's requirements. `lifted` names the soft rules that were given up."""
        self.universe, self.problem, self.periods = universe, universe.problem, periods
        self.effective = universe.effective
        self.solver: Solver[Cause] = solver or Solver()
        self.domains: dict[str, Domain] = {}
        self.extras: dict[str, list[str]] = {}
        self.choices: dict[Key, Choice] = {}
        self.unreadable: dict[tuple[str, int], AccelresError] = {}
        offered = [stand_in for framework in universe.frameworks.values() for stand_in in framework.stand_ins]
        offered += [stand_in for amendment in universe.amendments for stand_in in amendment.stand_ins]
        self.stand_ins = {stand_in.name: stand_in for stand_in in offered if stand_in.rule not in lifted}
        self._extra_bounds = [rule for rule in self.problem.knowledge.extra_bounds if rule.id not in lifted]
        self.additions: list[Bound] = []
        """The additions that some candidate called for, and that a source offers."""
        self._uncalled: dict[str, list[Bound]] = {}
        """The other additions, under the first package of their condition."""
        for addition in (*universe.known.additions, *(each for one in universe.amendments for each in one.additions)):
            if addition.id not in lifted:
                self._uncalled.setdefault(next(iter(addition.when), ""), []).append(addition)
        self._had_extra: set[str] = set()
        self._constraints = by_name(self.problem.constraints)
        self._waiting: dict[str, list[Encoder]] = {}
        self._expanded: set[Key] = set()
        self._needs_added: set[tuple[str, int]] = set()
        self._stated: set[Cause] = set()
        self._closed: set[str] = set()
        self._admitted: set[tuple[str, str]] = set()
        for encoder in universe.encoders():
            self._once_met(encoder)
        for amendment in universe.amendments:
            self.state(amendment.clauses)
        periods.start()
        self._add_requirements()
        for addition in self._uncalled.pop("", ()):
            self._once_met(Encoder((), partial(self._addition_clauses, addition)))

    def meet(self, name: str) -> Domain:
        domain = self.domains.get(name)
        if domain is None:
            domain = self.domains[name] = self.universe.domain(name)
            self.solver.declare(name, len(domain.versions))
            for demand in self._constraints.get(name, ()):
                allowed = self.admit(domain, demand.specifier)
                self.solver.add([(name, outside(allowed))], _demand_cause(demand, "constraint"))
            for encoder in self._waiting.pop(name, ()):
                self._once_met(encoder)
            if domain.leader:
                self.meet(domain.leader)
                self.solver.add([(name, ~ABSENT), (domain.leader, ABSENT)], Cause("family", name))
        return domain

    def state(self, clauses: Iterable[Clause]) -> None:
        for clause in clauses:
            self._once_met(Encoder(tuple(name for name, _ in clause.terms), partial(list, [clause])))

    def key(self, name: str, position: int) -> Key:
        leader = self.domains[name].leader
        return Key(name, position, self.solver.allowed[leader] if leader else 0)

    def stand_in_for(self, name: str, parent: str | None) -> StandIn | None:
        stand_in = self.stand_ins.get(name)
        return stand_in if stand_in and parent != stand_in.framework else None

    def expand(self, key: Key) -> bool:
        """Adds what a candidate requires. Returns False if that was done already, so that it can be decided."""
        name, position = key.name, key.position
        if key in self._expanded:
            return False
        domain, beside = self.domains[name], self._beside(key)
        choice = self.choices.get(key) or self._look_up(domain, key)
        if choice is None:
            return True
        self.choices[key] = choice
        terms = [(name, bit(position)), *beside]
        if self._add_build_needs(domain, position, choice):
            return True
        if domain.leader:
            self._add_leader_pin(name, position, choice, domain.leader)
        if self._require(terms, name, choice.metadata.dependencies):
            self._expanded.add(key)
            self._add_extra_bounds(name, position, choice)
            self._add_additions(name, position)
        return True

    def expand_extra(self, key: Key, variable: str) -> bool:
        """Does what `expand` does, for an extra of a package that is decided."""
        name, _, extra = variable[:-1].partition("[")
        if key._replace(name=variable) in self._expanded:
            return False
        if self._predates(key, extra):
            mask = self.domains[name].everything & -bit(key.position)
            cause = Cause("unusable", name, mask, obstacle=Obstacle(Reason.NO_EXTRA, (extra,)))
            self.solver.add([(name, mask), (variable, PRESENT)], cause)
            self._expanded.add(key._replace(name=variable))
            return True
        terms = [(name, bit(key.position)), (variable, PRESENT), *self._beside(key)]
        if self._require(terms, name, self.choices[key].metadata.extras.get(extra, ()), extra):
            self._expanded.add(key._replace(name=variable))
        return True

    def declare_extra(self, name: str, variable: str) -> None:
        if variable not in self.solver.allowed:
            self.solver.declare(variable, 1)
            self.extras.setdefault(name, []).append(variable)

    def admit(self, domain: Domain, specifier: str) -> int:
        """Returns the candidates that a requirement allows, and opens the gated ones that it asks for."""
        if (domain.name, specifier) not in self._admitted:
            self._admitted.add((domain.name, specifier))
            self._open(domain, domain.opened_by(specifier))
        return domain.matching(specifier)

    def close_gate(self, domain: Domain) -> None:
        """Handles a package with only gated candidates left: opens them if nothing else fits, or rules them out."""
        wanted = domain.everything
        for known in self.solver.active(domain.name):
            if known.cause and known.cause.kind in _REQUIRING and known.cause.other == domain.name:
                wanted &= ~known.terms[domain.name]
        needed = 0 if wanted & domain.ordinary else domain.last_resort(wanted) & ~domain.sdists & ~domain.opened
        if needed:
            self._open(domain, needed)
            return
        self._closed.add(domain.name)
        for obstacle, mask in domain.gates().items():
            closed = mask & ~domain.opened
            self.solver.add([(domain.name, closed)], Cause("gated", domain.name, closed, obstacle=obstacle))

    def _add_requirements(self) -> None:
        demands = [
            (demand if need == demand.dependency else self.universe.overrides[need.name][0], need)
            for demand in self.problem.requirements
            for need in self.effective([demand.dependency])
        ]
        self._prefetch(need for _, need in demands)
        for demand, need in demands:
            self._depend([], need, _demand_cause(demand, "demand"))

    def _predates(self, key: Key, extra: str) -> bool:
        """Tells whether a candidate lacks an extra that the user asks for and that the newest allowed release has."""
        domain, choice = self.domains[key.name], self.choices[key]
        if extra in choice.metadata.extras or choice.provided or domain.leads or domain.leader:
            return False
        newest = self.universe.admitted(domain) & (bit(key.position) - 1)
        if not newest or not any(extra in demand.extras for demand in self.universe.lines_about(key.name)):
            return False
        later = self._look_up(domain, Key(key.name, first(newest)))
        return later is not None and extra in later.metadata.extras

    def _beside(self, key: Key) -> Terms:
        leader = self.domains[key.name].leader
        return [(leader, key.build)] if leader else []

    def _look_up(self, domain: Domain, key: Key) -> Choice | None:
        name, position, frameworks = key.name, key.position, self.universe.frameworks
        mask, rule = bit(position), None
        try:
            choice = domain.choose(
                position, frameworks[domain.leader].build(first(key.build)) if domain.leader else None
            )
        except UnavailableError as error:
            mask, obstacle, rule = error.mask, error.obstacle, error.rule
        except (BadMetadataError, NeedsBuildError) as error:
            self.unreadable[name, position] = error
            is_sdist = isinstance(error, NeedsBuildError)
            obstacle = Obstacle(Reason.NEEDS_BUILD if is_sdist else Reason.BAD_METADATA, (name,))
        else:
            if domain.leads and frameworks[name].drop_stale():
                raise StaleDomainError
            python = choice.metadata.requires_python
            if choice.provided or matches(python, self.problem.target.python_full_version):
                return choice
            obstacle = Obstacle(Reason.PYTHON, (python,))
        cause = Cause("unusable", name, mask, domain.leader or "", rule=rule, obstacle=obstacle)
        self.solver.add([(name, mask), *self._beside(key)], cause)
        return None

    def _require(self, terms: Terms, name: str, dependencies: Sequence[Dependency], extra: str = "") -> bool:
        """Adds a candidate's requirements. Returns False if one already rules it out, so the rest cost no request."""
        needs = list(self.effective(dependencies))
        mask, allowed = dict(terms)[name], self.solver.allowed
        for need in needs:
            if need.direct and need.name not in self.problem.direct:
                obstacle = Obstacle(Reason.REQUIRES_URL, (need.name,))
                self.solver.add(terms, Cause("unusable", name, mask, obstacle=obstacle))
                return False
            domain = self.domains.get(need.name)
            if domain and need.specifier and not allowed[need.name] & domain.matching(need.specifier):
                self._depend(
                    terms, need, Cause("dependency", name, mask, other=need.name, specifier=need.specifier, extra=extra)
                )
                return False
        self._prefetch(needs)
        for need in needs:
            self._depend(
                terms, need, Cause("dependency", name, mask, other=need.name, specifier=need.specifier, extra=extra)
            )
        return True

    def _depend(self, terms: Terms, need: Dependency, cause: Cause) -> None:
        if stand_in := self.stand_in_for(need.name, cause.package):
            for package in stand_in.packages:
                self._if_present(terms, package, need.specifier, cause)
            return
        allowed = self.admit(self.meet(need.name), need.specifier)
        self.solver.add([*terms, (need.name, ~allowed)], cause)
        for extra in need.extras:
            variable = f"{need.name}[{extra}]"
            self.declare_extra(need.name, variable)
            self.solver.add([*terms, (variable, ABSENT)], cause)

    def _add_leader_pin(self, name: str, position: int, choice: Choice, leader: str) -> None:
        """States a member's pin on its leader for all backends at once, so that not every build is fetched."""
        for need in self.effective(choice.metadata.dependencies):
            release = release_of(need.specifier)
            if need.name == leader and re.fullmatch(r"==[\w.]+", release):
                cause = Cause("dependency", name, bit(position), other=leader, specifier=release)
                self._depend([(name, bit(position))], need._replace(specifier=release), cause)

    def _add_build_needs(self, domain: Domain, position: int, choice: Choice) -> bool:
        """Adds what a candidate needs of the build. Returns True if that may rule it out before more is fetched."""
        if (domain.name, position) in self._needs_added:
            return False
        self._needs_added.add((domain.name, position))
        encoders = [framework.needs_of(domain, position, choice) for framework in self.universe.frameworks.values()]
        for encoder in filter(None, encoders):
            self._once_met(encoder._replace(clauses=partial(self._unstated, encoder)))
        return any(encoders)

    def _unstated(self, encoder: Encoder) -> list[Clause]:
        """Returns the clauses that are not yet stated, since releases that were built alike give the same ones."""
        new = [clause for clause in encoder.clauses() if clause.cause not in self._stated]
        self._stated.update(clause.cause for clause in new)
        return new

    def _add_extra_bounds(self, name: str, position: int, choice: Choice) -> None:
        for rule in self._extra_bounds:
            if rule.package != name:
                continue
            terms, cause = [(name, bit(position))], Cause("built-for", name, bit(position), rule.beside, rule=rule.id)
            specifiers = [n.specifier for n in choice.metadata.extras.get(rule.extra, ()) if n.name == rule.beside]
            if specifiers:
                self._had_extra.add(rule.id)
                specifier = ",".join(filter(None, specifiers))
                cause = cause._replace(specifier=specifier, extra=rule.extra)
                self._if_present(terms, rule.beside, specifier, cause)
            elif rule.id in self._had_extra:
                # Walking back to before the extra existed would escape the bound, not meet it.
                cause = cause._replace(kind="unusable", obstacle=Obstacle(Reason.PREDATES, (rule.beside,)))
                self._if_present(terms, rule.beside, "<0", cause)

    def _add_additions(self, name: str, position: int) -> None:
        """Adds the additions whose range holds this candidate. Until then, such a rule costs no request."""
        for addition in list(self._uncalled.get(name, ())):
            if self.domains[name].matching_rule(addition.when[name]) & bit(position):
                self._uncalled[name].remove(addition)
                self._once_met(Encoder(tuple(addition.when), partial(self._addition_clauses, addition)))

    def _addition_clauses(self, addition: Bound) -> list[Clause]:
        terms = needing(addition, self.universe.domain)
        cause = Cause("rule", next(iter(addition.when), addition.package), other=addition.package, rule=addition.id)
        for need in self.effective([Dependency(addition.package, addition.needs)]):
            if all(mask for _, mask in terms) and self.meet(need.name).matching(need.specifier):
                self.additions.append(addition)
                self._depend(terms, need, cause._replace(bound=addition))
        return []

    def _if_present(self, terms: Terms, name: str, specifier: str, cause: Cause) -> None:
        def clauses() -> list[Clause]:
            return [Clause([*terms, (name, outside(self.domains[name].matching(specifier)))], cause)]

        self._once_met(Encoder((name,), clauses))

    def _once_met(self, encoder: Encoder) -> None:
        missing = next((name for name in encoder.names if name not in self.domains), None)
        if missing is None:
            for clause in encoder.clauses():
                self.solver.add(clause.terms, clause.cause)
        else:
            self._waiting.setdefault(missing, []).append(encoder)

    def _open(self, domain: Domain, mask: int) -> None:
        if mask & ~domain.opened:
            domain.opened |= mask
            if domain.name in self._closed:
                raise StaleDomainError

    def _prefetch(self, needs: Iterable[Dependency]) -> None:
        new = (need for need in needs if not (need.name in self.domains or self.periods.is_followed(need.name)))
        wanted = [need for need in new if self.universe.is_on_default_index(need.name)]
        as_of, cooldown = self.problem.as_of, self.problem.cooldown
        self.universe.source.prefetch(wanted, as_of or (cooldown.until if cooldown else None))


def _demand_cause(demand: Demand, kind: CauseKind) -> Cause:
    return Cause(kind, other=demand.name, specifier=demand.specifier, place=demand.place, demand=demand)
