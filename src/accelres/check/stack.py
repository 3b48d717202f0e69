"""One scenario as versions and limits, and the conflicts among them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accelres.check.builds import build_limits, wanted_backends
from accelres.check.candidates import Candidate, candidates, known_versions, pinned_version, with_builds
from accelres.check.limits import Domains, Limit, bound_limit, companion_limits, need_limit, triton_limit
from accelres.check.narrowing import narrowed, smallest_conflict
from accelres.check.problem import Problem
from accelres.check.scenario import Scenario
from accelres.knowledge.constraints import is_foreign
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import is_triton
from accelres.model.cause import Bound
from accelres.model.demand import TorchBound
from accelres.model.finding import Finding


class Needs(NamedTuple):
    """What the project asks for besides its requirements."""

    features: tuple[str, ...] = ()
    enforced: tuple[TorchBound, ...] = ()
    """Of features, and of the code of a project or of `--scan`."""
    advisory: tuple[TorchBound, ...] = ()
    """Of code that merely lies beside a requirements file."""


class RangeStack:
    def __init__(self, scenario: Scenario, knowledge: Knowledge, needs: Needs) -> None:
        self.scenario, self.knowledge, self.needs = scenario, knowledge, needs
        self.backends = wanted_backends(scenario)
        self.bounds = [bound for bound in knowledge.bounds if self._holds(bound)]
        self.domains: dict[str, Sequence[Candidate]] = {}
        for name in self._present():
            self.domains[name] = self.candidates_of(name)
        for bound in self.bounds:
            is_constrained = bound.package in scenario.demands and bound.severity == "error" and not bound.feature
            if is_constrained and self.comes_unlisted(bound.package, tuple(bound.when)):
                self.domains[bound.package] = self.candidates_of(bound.package)
        if self.domains.get("torch") and (self.backends is not None or scenario.profile):
            self.domains["torch"] = with_builds(list(self.domains["torch"]), scenario, self.backends)
        self.contradicted = [name for name, domain in self.domains.items() if not domain]
        self.domains = {name: domain for name, domain in self.domains.items() if domain}
        limits = (limit for limit in self._limits() if limit.rule not in knowledge.ignored)
        self.limits = [limit for limit in limits if all(name in self.domains for name in limit.scope)]
        """Once `conflicts` has run, those that hold together."""
        self.sound: Domains = self.domains
        """Once `conflicts` has run, the versions that those limits leave."""

    def candidates_of(self, name: str) -> list[Candidate]:
        specifiers = [bound.needs for bound in self.bounds if bound.package == name]
        specifiers += [bound.when[name] for bound in self.bounds if name in bound.when]
        specifiers += [need.specifier for need in (*self.needs.enforced, *self.needs.advisory) if need.package == name]
        torch = self.domains.get("torch")
        future = bool(torch and numbers(torch[0].version) > numbers(known_versions("torch")[-1]))
        return candidates(name, self.scenario.demands.get(name, ()), specifiers, future=future)

    def rules(self) -> list[list[Bound]]:
        """The steps of each rule, grouped by the packages that they name."""
        grouped: dict[tuple[str, ...], list[Bound]] = {}
        for bound in self.bounds:
            grouped.setdefault((bound.id, bound.package, *bound.when), []).append(bound)
        return list(grouped.values())

    def comes_unlisted(self, name: str, dependents: tuple[str, ...]) -> bool:
        """Whether a package that no line names is likely to be installed on account of the others."""
        required = self.scenario.required
        if name in self.domains or name in required or not dependents:
            return False
        if not all(dependent in self.domains for dependent in dependents):
            return False
        if name == "torch" or name in companions().names or is_triton(name):
            return False  # These are chosen together with torch, or not wanted at all.
        if dependents == ("torch",) and len(self.domains) == 1:
            return False  # Torch itself requires next to nothing.
        return not any(name in load("optional.toml")["optional"].get(dependent, ()) for dependent in dependents)

    def conflicts(self) -> Iterator[Problem]:
        """Limits are taken up one by one; one that cannot join those before it is reported and left out."""
        for name in self.contradicted:
            demands = self.scenario.demands[name]
            cause = f"no version of {name} meets {' and '.join(f'{each} ({each.place})' for each in demands)}"
            finding = Finding("contradiction", "error", cause, "loosen or delete one of them", demands[-1].place)
            yield Problem(finding, tuple(demand.place for demand in demands))
        accepted: list[Limit] = []
        reported: set[tuple[str, ...]] = set()
        left: Domains = self.domains
        for limit in sorted(self.limits, key=lambda limit: not limit.enforced):
            fewer = narrowed(left, [limit])
            if fewer and fewer != left:
                fewer = narrowed(fewer, [*accepted, limit], changed=limit.scope)
            if fewer is None and not {limit.scope, (limit.rule,)} & reported:
                yield self._explained(smallest_conflict(self.domains, [*accepted, limit]), limit)
                # A companion has several limits, and the code many; the first says enough.
                reported.add(limit.scope if limit.rule.startswith(f"{limit.scope[0]}-") else (limit.rule,))
            elif fewer and limit.enforced:
                left = fewer
                accepted.append(limit)
        self.limits, self.sound = accepted, left

    def _explained(self, core: list[Limit], last: Limit) -> Problem:
        demands = self.scenario.demands_on(dict.fromkeys(name for limit in (last, *core) for name in limit.scope))
        words = [limit.describe(self._left_by_others(limit, core)) for limit in core]
        statements = "; ".join(dict.fromkeys(each.statement for each in words))
        asked = " and ".join(dict.fromkeys(map(str, demands)))
        verdict = "do not go together" if len(demands) > 1 else "cannot be met"
        if self.scenario.profile and all(limit.rule != "torch-fit" for limit in core):
            verdict += f" on {self.scenario.profile.name}"
        others = narrowed(self.domains, core[:-1]) or self.domains
        places = [demand.place for demand in demands] + [limit.place for limit in core if limit.place]
        finding = Finding(
            last.rule,
            "error" if last.enforced else "warning",
            f"{asked} {verdict}: {statements}" if asked else statements,
            last.describe({**self.domains, "torch": others["torch"]} if "torch" in others else self.domains).fix,
            places[0] if places else None,
        )
        return Problem(finding, tuple(places))

    def _left_by_others(self, limit: Limit, core: list[Limit]) -> Domains:
        """A companion is described against the builds that the hardware and the code leave, not against all."""
        on_torch = [other for other in core if len(other.scope) == 1 < len(limit.scope)]
        return narrowed(self.domains, on_torch) or self.domains

    def _holds(self, bound: Bound) -> bool:
        backend = self.backends[0] if self.backends and len(self.backends) == 1 else None
        profile = self.scenario.profile
        on_target = all(map(bound.holds_on, profile.targets)) if profile else not (bound.platforms or bound.python)
        return on_target and bound.holds_for(backend)

    def _present(self) -> list[str]:
        """The packages that the knowledge speaks of, torch first. A checkout has no version to judge."""
        scenario = self.scenario
        known = {*companions().names, *(name for bound in self.bounds for name in (bound.package, *bound.when))}
        names = sorted(scenario.required & known - {"torch"})
        brings_torch = scenario.required & {"torch", *companions().names, *self.knowledge.pinners}
        return [
            name
            for name in (["torch", *names] if brings_torch else names)
            if not any(demand.direct for demand in scenario.demands_on([name]))
            or pinned_version(scenario.demands[name])
        ]

    def _limits(self) -> Iterator[Limit]:
        """Those on torch alone come first, so that a conflict is blamed on the package that cannot follow."""
        yield from build_limits(self.scenario, self.backends)
        yield from (need_limit(need, enforced=True) for need in self.needs.enforced)
        yield from (need_limit(need, enforced=False) for need in self.needs.advisory)
        for name in companions().names if self.knowledge.enabled else ():
            if name in self.domains and not is_foreign(name, self.domains[name][-1].version):
                yield from companion_limits(name, self.scenario)
        for steps in self.rules():
            yield bound_limit(steps, self.needs.features)
            if steps[0].package == "triton" and "triton" not in (*self.scenario.required, *self.scenario.overridden):
                yield triton_limit(steps, self.needs.features, self.scenario)
