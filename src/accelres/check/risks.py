"""Files that can be installed soundly, but that an installer may well install otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from accelres.check.candidates import Candidate, pinned_version
from accelres.check.limits import Choice, Domains, Limit, bound_limit, need_limit
from accelres.check.narrowing import narrowed
from accelres.check.problem import Edit, Problem
from accelres.check.stack import RangeStack
from accelres.knowledge.tables import numbers
from accelres.model.demand import Demand
from accelres.model.finding import Finding
from accelres.support.versions import matches

# These follow torch release by release, and so hold it back only when they are held themselves.
_IN_STEP_WITH_TORCH = ("torchvision", "torchaudio")


class Risks:
    """For a stack whose `conflicts` have been taken out."""

    def __init__(self, stack: RangeStack) -> None:
        self._stack, self._scenario = stack, stack.scenario
        self._sound = stack.sound
        self._declared = [limit for limit in stack.limits if limit.declared]
        self._installable = narrowed(stack.domains, self._declared) or self._sound

    def loose_torch(self) -> Iterator[Problem]:
        demands, torches = self._scenario.demands_on(["torch"]), self._stack.domains.get("torch", ())
        if "torch" not in self._scenario.required or len({numbers(torch.version)[:2] for torch in torches}) < 2:
            return
        pinners = [name for name in sorted(self._scenario.required) if self._pins_torch(name, torches[-1])]
        if pinners:
            verb = "pin" if len(pinners) > 1 else "pins"
            cause = (
                f"{demands[0]} leaves the version to {' and '.join(pinners)}, which {verb} torch "
                "and can make an installer replace the one you have"
            )
            fix = "pin torch to the version that you run, or lock this file with `accelres lock`"
            related = tuple(demand.place for demand in self._scenario.demands_on(pinners))
            yield Problem(Finding("loose-torch", "warning", cause, fix, demands[0].place), related)

    def wider_than_needed(self) -> Iterator[Problem]:
        """A range that admits versions which the code cannot use: one finding for each end."""
        ends: dict[tuple[str, str], tuple[int, Problem]] = {}
        for need in (*self._stack.needs.enforced, *self._stack.needs.advisory):
            if need.package not in self._scenario.required or need.rule in self._stack.knowledge.ignored:
                continue
            demand, versions = self._scenario.demands[need.package][0], self._installable.get(need.package, ())
            for clause in need.specifier.split(",") if self._admits(need.package, need.specifier) else ():
                unusable = sum(not matches(clause, candidate.version) for candidate in versions)
                if unusable > ends.get((need.package, clause[0]), (0,))[0]:
                    words = need_limit(need, enforced=False).describe(self._sound)
                    cause = f"{demand} admits versions that will not do: {words.statement}"
                    finding = Finding(need.rule, "warning", cause, f"use {need.package}{clause}", demand.place)
                    problem = Problem(finding, (need.place,), self._edit(demand, need.package, clause, ()))
                    ends[need.package, clause[0]] = unusable, problem
        yield from (problem for _, problem in ends.values())

    def floating_breakers(self, *, unlisted: bool) -> Iterator[Problem]:
        """Limits that the newest allowed versions break. With `unlisted`, also by packages that no line names."""
        newest = self._installers_choice()
        for limit in self._stack.limits:
            if len(limit.scope) > 1 and not limit.declared and not limit.rule.endswith("-backend"):
                yield from self._floating(limit, limit.scope, self._installable, newest)
        for steps in self._stack.rules() if unlisted else ():
            limit, name = bound_limit(steps, self._stack.needs.features), steps[0].package
            if limit.enforced and self._stack.comes_unlisted(name, tuple(steps[0].when)):
                versions = self._stack.candidates_of(name)
                if versions:
                    yield from self._floating(limit, [name], {name: versions}, newest | {name: versions[-1]})

    def _installers_choice(self) -> dict[str, Candidate]:
        """The newest versions that published metadata lets go together, with what pins torch chosen first."""
        left, pinners = self._installable, self._stack.knowledge.pinners
        for name in sorted(left, key=lambda name: (name not in pinners, name == "torch")):
            if len(left[name]) > 1:
                left = narrowed({**left, name: left[name][-1:]}, self._declared, changed=[name]) or left
        return {name: domain[-1] for name, domain in left.items()}

    def _floating(self, limit: Limit, names: Sequence[str], domains: Domains, newest: Choice) -> Iterator[Problem]:
        if limit.allows(newest):
            return
        breaking = {name: first for name in names if (first := _first_breaking(name, domains[name], limit, newest))}
        # Blame the package that has to come down in any case.
        name = min(breaking, key=lambda name: newest[name] in self._sound.get(name, ()), default=None)
        held = self._scenario.demands_on(other for other in limit.scope if other != name)
        own = self._scenario.demands_on([name]) if name in self._scenario.required else []
        if name is None or not (own or held):
            return
        subject = f"{own[0]} lets" if own else f"nothing here caps {name}, which lets"
        first = breaking[name]
        cap = f"<={first.just_above}" if first.just_above else f"<{first.version}"
        words = limit.describe({other: [newest[other]] for other in limit.scope} | {name: [first]})
        cause = f"{subject} an installer take a release that breaks: {words.statement}"
        demand = (own or held)[0]
        finding = Finding(limit.rule, "warning", cause, f"{'use' if own else 'add'} {name}{cap}", demand.place)
        yield Problem(finding, tuple(each.place for each in held), self._edit(demand, name, cap, held))

    def _pins_torch(self, name: str, newest_torch: Candidate) -> bool:
        if name not in companions().names or name not in self._stack.domains:
            return name in self._stack.knowledge.pinners
        found = (companions().lookup(name, own.version, None) for own in self._stack.domains[name])
        pins = [companion.pin or "" for companion in found if companion]
        if name in _IN_STEP_WITH_TORCH:
            return bool(pins) and not matches(pins[-1], newest_torch.version)
        return sum(pin.startswith("==") for pin in pins) * 2 > len(pins)

    def _admits(self, name: str, specifier: str) -> bool:
        return name not in self._sound or any(matches(specifier, each.version) for each in self._sound[name])

    def _edit(self, demand: Demand, name: str, clause: str, causes: Sequence[Demand]) -> Edit | None:
        """None unless it is safe: it leaves a sound version, and binds no machine that its cause does not."""
        same_machines = all(cause.marker in (None, demand.marker) for cause in causes)
        is_range = not (demand.direct or pinned_version([demand])) or name != demand.name
        safe = clause[0] in "<>" and is_range and same_machines and not demand.hashes and self._admits(name, clause)
        return Edit(demand, name, clause) if safe else None


def _first_breaking(name: str, versions: Sequence[Candidate], limit: Limit, newest: Choice) -> Candidate | None:
    """Where the run of versions starts that break the limit and end in the installer's choice; None if all do."""
    first = None
    for candidate in reversed(versions[: versions.index(newest[name]) + 1]):
        if limit.allows({**newest, name: candidate}):
            return first
        first = candidate
    return None
