"""Requirements as incompatibilities, added as the search reaches them.

A package is a variable over its candidates. An extra is a variable of its own, `name[extra]`, present or absent.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from accelres.knowledge.catalogue import catalogue
from accelres.model.build import Build
from accelres.model.demand import Demand
from accelres.model.errors import AccelresError, BadMetadataError, NeedsBuildError
from accelres.model.release import Dependency
from accelres.resolve.domain import Choice, Domain, StaleDomainError, UnavailableError
from accelres.resolve.facts import Fact
from accelres.resolve.known import Clause, Encoder, Known, outside
from accelres.resolve.masks import bit, first
from accelres.resolve.solver import ABSENT, Solver
from accelres.resolve.universe import Universe
from accelres.support.versions import matches

PRESENT = bit(0)
Terms = list[tuple[str, int]]


class Graph:
    def __init__(self, universe: Universe, lifted: frozenset[str] = frozenset()) -> None:
        """`lifted` names the soft rules that were given up."""
        self.universe, self.problem = universe, universe.problem
        self.solver: Solver[Fact] = Solver()
        self.domains: dict[str, Domain] = {}
        self.extras: dict[str, list[str]] = {}
        self.choices: dict[tuple[str, int, int], Choice] = {}
        self.unreadable: dict[tuple[str, int], AccelresError] = {}
        self._known = Known(universe)
        self.tritons = () if "one-triton" in lifted else self._known.stand_in_tritons()
        self._extra_bounds = [rule for rule in self.problem.knowledge.extra_bounds if rule.id not in lifted]
        self._had_extra: set[str] = set()
        self._overrides = _by_name(self.problem.overrides)
        self._constraints = _by_name(self.problem.constraints)
        self._waiting: dict[str, list[tuple[tuple[str, ...], Encoder]]] = {}
        self._expanded: set[tuple[str, int, int]] = set()
        self._backend_checked: set[tuple[str, int]] = set()
        self._closed: set[str] = set()
        self._admitted: set[tuple[str, str]] = set()
        for names, encoder in self._known.encoders():
            self._once_met(names, encoder)
        self._add_requirements()

    def meet(self, name: str) -> Domain:
        domain = self.domains.get(name)
        if domain is None:
            domain = self.domains[name] = self.universe.domain(name)
            self.solver.declare(name, len(domain.versions))
            for demand in self._constraints.get(name, ()):
                allowed = self._admit(domain, demand.specifier)
                self.solver.add([(name, outside(allowed))], _demand_fact(demand, "constrains"))
            for names, encoder in self._waiting.pop(name, ()):
                self._once_met(names, encoder)
            if domain.follows_torch:
                self.meet("torch")
                self.solver.add([(name, ~ABSENT), ("torch", ABSENT)], Fact("family", name))
        return domain

    def key(self, name: str, position: int) -> tuple[str, int, int]:
        """A candidate, with the torch build that it was looked up for if that matters."""
        return name, position, self.solver.allowed["torch"] if self.domains[name].follows_torch else 0

    def expand(self, name: str, position: int) -> bool:
        """Add what a candidate requires. False if that was done already, so that it can be decided."""
        key = self.key(name, position)
        if key in self._expanded:
            return False
        domain, beside = self.domains[name], [("torch", key[2])] if key[2] else []
        choice = self.choices.get(key) or self._look_up(domain, position, beside)
        if choice is None:
            return True
        self.choices[key] = choice
        terms = [(name, bit(position)), *beside]
        if self._add_backend_needs(domain, position, choice):
            return True
        if beside:
            self._add_torch_pin(name, position, choice)
        if self._require(terms, name, choice.metadata.dependencies):
            self._expanded.add(key)
            self._add_extra_bounds(name, position, choice)
        return True

    def expand_extra(self, variable: str) -> bool:
        """Like `expand`, for an extra of a package that is decided."""
        name, _, extra = variable[:-1].partition("[")
        _, position, torch = key = self.key(name, first(self.solver.allowed[name]))
        if (variable, position, torch) in self._expanded:
            return False
        terms = [(name, bit(position)), (variable, PRESENT), *([("torch", torch)] if torch else [])]
        if self._require(terms, name, self.choices[key].metadata.extras.get(extra, ()), extra):
            self._expanded.add((variable, position, torch))
        return True

    def close_gate(self, domain: Domain) -> None:
        """Only gated candidates are left: open them if the requirements allow nothing else, or else rule them out."""
        wanted = domain.everything
        for known in self.solver.active(domain.name):
            if known.cause and known.cause.kind in ("demand", "dependency") and known.cause.other == domain.name:
                wanted &= ~known.terms[domain.name]
        needed = 0 if wanted & domain.ordinary else domain.last_resort(wanted) & ~domain.sdists & ~domain.opened
        if needed:
            self._open(domain, needed)
            return
        self._closed.add(domain.name)
        for mask, text in (
            (domain.yanked, "is yanked"),
            (domain.hidden, "is on a later index than the first that has the package"),
            (domain.prereleases & ~domain.yanked, "is a pre-release that nothing asks for"),
            (domain.sdists & ~domain.prereleases & ~domain.yanked, "has no wheel for the target"),
        ):
            closed = mask & ~domain.opened
            self.solver.add([(domain.name, closed)], Fact("gated", domain.name, closed, text=text))

    def effective(self, dependencies: Iterable[Dependency]) -> Iterator[Dependency]:
        """The requirements as the user's exclusions and overrides leave them."""
        scope = self.problem.scope
        for dependency in dependencies:
            if scope is not None and dependency.name not in scope:
                continue
            if dependency.name in self._overrides:
                for demand in self._overrides[dependency.name]:
                    yield demand.dependency._replace(extras=(*dependency.extras, *demand.extras))
            elif dependency.name not in self.problem.exclusions:
                yield dependency

    def _add_requirements(self) -> None:
        demands = [
            (demand if need == demand.dependency else self._overrides[need.name][0], need)
            for demand in self.problem.requirements
            for need in self.effective([demand.dependency])
        ]
        self._prefetch(need for _, need in demands)
        for demand, need in demands:
            self._depend([], need, _demand_fact(demand, "asks for"))

    def _look_up(self, domain: Domain, position: int, beside: Terms) -> Choice | None:
        name, mask, rule = domain.name, bit(position), None
        try:
            choice = domain.choose(position, self._torch_build() if beside else None)
        except UnavailableError as error:
            mask, reason, rule = error.mask, error.reason, error.rule
        except (BadMetadataError, NeedsBuildError) as error:
            self.unreadable[name, position] = error
            is_sdist = isinstance(error, NeedsBuildError)
            reason = f"states its requirements only when built (--build {name})" if is_sdist else "has broken metadata"
        else:
            if name == "torch" and self.universe.drop_stale():
                raise StaleDomainError
            python = choice.metadata.requires_python
            if choice.provided or matches(python, self.problem.target.python_full_version):
                return choice
            reason = f"needs Python {python}"
        fact = Fact("unusable", name, mask, "torch" if beside else "", text=reason, rule=rule)
        self.solver.add([(name, mask), *beside], fact)
        return None

    def _torch_build(self) -> Build:
        builds, position = self.universe.torch_builds(), first(self.solver.allowed["torch"])
        if builds:
            return builds[position]
        # A torch built from source says nothing about its backend: assume PyPI's.
        return catalogue().pypi_build(self.domains["torch"].versions[0], self.problem.target.platform)

    def _require(self, terms: Terms, name: str, dependencies: Sequence[Dependency], extra: str = "") -> bool:
        """False if one requirement already rules the candidate out: the others then cost no request."""
        needs = list(self.effective(dependencies))
        mask, allowed = terms[0][1], self.solver.allowed
        for need in needs:
            if need.direct and need.name not in self.problem.direct:
                text = f"requires {need.name} from a URL, which only your own files may do"
                self.solver.add(terms, Fact("unusable", name, mask, text=text))
                return False
            domain = self.domains.get(need.name)
            if domain and need.specifier and not allowed[need.name] & domain.matching(need.specifier):
                self._depend(terms, need, Fact("dependency", name, mask, need.name, need.specifier, extra))
                return False
        self._prefetch(needs)
        for need in needs:
            self._depend(terms, need, Fact("dependency", name, mask, need.name, need.specifier, extra))
        return True

    def _depend(self, terms: Terms, need: Dependency, fact: Fact) -> None:
        if need.name == "triton" and self.tritons and fact.package != "torch":
            for stand_in in self.tritons:
                self._once_met((stand_in,), partial(self._if_present, terms, stand_in, need.specifier, fact))
            return
        allowed = self._admit(self.meet(need.name), need.specifier)
        self.solver.add([*terms, (need.name, ~allowed)], fact)
        for extra in need.extras:
            variable = f"{need.name}[{extra}]"
            if variable not in self.solver.allowed:
                self.solver.declare(variable, 1)
                self.extras.setdefault(need.name, []).append(variable)
            self.solver.add([*terms, (variable, ABSENT)], fact)

    def _add_torch_pin(self, name: str, position: int, choice: Choice) -> None:
        """A member pins the same torch release on every backend. Learnt per build, each torch would be fetched."""
        for need in self.effective(choice.metadata.dependencies):
            release = need.specifier.partition("+")[0]
            if need.name == "torch" and re.fullmatch(r"==[\w.]+", release):
                fact = Fact("dependency", name, bit(position), "torch", release)
                self._depend([(name, bit(position))], need._replace(specifier=release), fact)

    def _add_backend_needs(self, domain: Domain, position: int, choice: Choice) -> bool:
        """True if something was added that may rule the candidate out before its requirements are fetched."""
        if (domain.name, position) in self._backend_checked or not self._known.is_tied_to_backend(domain.name):
            return False
        self._backend_checked.add((domain.name, position))
        self._once_met(("torch",), partial(self._known.backend_needs, domain, position, choice))
        return True

    def _add_extra_bounds(self, name: str, position: int, choice: Choice) -> None:
        for rule in self._extra_bounds:
            if rule.package != name:
                continue
            terms, fact = [(name, bit(position))], Fact("built-for", name, bit(position), rule.beside, rule=rule.id)
            specifiers = [n.specifier for n in choice.metadata.extras.get(rule.extra, ()) if n.name == rule.beside]
            if specifiers:
                self._had_extra.add(rule.id)
                specifier = ",".join(filter(None, specifiers))
                fact = fact._replace(specifier=specifier, text=rule.extra)
                self._once_met((rule.beside,), partial(self._if_present, terms, rule.beside, specifier, fact))
            elif rule.id in self._had_extra:
                # Walking back to before the extra existed would escape the bound, not meet it.
                fact = fact._replace(kind="unusable", text=f"predates support for {rule.beside}")
                self._once_met((rule.beside,), partial(self._if_present, terms, rule.beside, "<0", fact))

    def _if_present(self, terms: Terms, name: str, specifier: str, fact: Fact) -> list[Clause]:
        return [([*terms, (name, outside(self.domains[name].matching(specifier)))], fact)]

    def _once_met(self, names: tuple[str, ...], encoder: Encoder) -> None:
        missing = next((name for name in names if name not in self.domains), None)
        if missing is None:
            for clause in encoder():
                self.solver.add(*clause)
        else:
            self._waiting.setdefault(missing, []).append((names, encoder))

    def _admit(self, domain: Domain, specifier: str) -> int:
        if (domain.name, specifier) not in self._admitted:
            self._admitted.add((domain.name, specifier))
            self._open(domain, domain.opened_by(specifier))
        return domain.matching(specifier)

    def _open(self, domain: Domain, mask: int) -> None:
        if mask & ~domain.opened:
            domain.opened |= mask
            if domain.name in self._closed:
                raise StaleDomainError

    def _prefetch(self, needs: Iterable[Dependency]) -> None:
        new = (need for need in needs if need.name not in self.domains)
        self.universe.source.prefetch([need for need in new if self.universe.is_on_default_index(need.name)])


def _demand_fact(demand: Demand, verb: str) -> Fact:
    return Fact("demand", other=demand.name, specifier=demand.specifier, text=verb, place=demand.place, demand=demand)


def _by_name(demands: Iterable[Demand]) -> dict[str, list[Demand]]:
    grouped: dict[str, list[Demand]] = {}
    for demand in demands:
        grouped.setdefault(demand.name, []).append(demand)
    return grouped
