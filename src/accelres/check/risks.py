"""Warn about files that can be installed soundly, but for which an installer may well choose broken versions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from accelres.check.conflicts import Conflicts
from accelres.check.fault import Fault, RangeEdit
from accelres.check.versions import JUST_ABOVE, pinned_version
from accelres.check.wording import reasoned
from accelres.knowledge.constraints import Constraints, backend_rule, is_broken, range_rule
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import TORCH, TRITON
from accelres.model.build import backend_of_label
from accelres.model.cause import Bound
from accelres.model.demand import Demand
from accelres.model.finding import Finding, VersionChange
from accelres.support.versions import matches, release_of

# These follow torch release by release, and so hold it back only when they are held themselves.
_IN_STEP_WITH_TORCH = ("torchvision", "torchaudio")


class Risks:
    def __init__(self, conflicts: Conflicts) -> None:
        question = self._question = conflicts.question
        self._conflicts, self._scenario, self._sound = conflicts, conflicts.scenario, conflicts.answer.possible
        self._known = Constraints(question.knowledge, question.target)
        self._bounds = [bound for bound in conflicts.bounds if bound.id not in question.knowledge.ignored]
        # An installer knows only what the packages declare.
        rules = [bound.id for bound in self._bounds]
        rules += [rule(name) for name in question.versions for rule in (range_rule, backend_rule)]
        self._installed = replace(question, knowledge=question.knowledge.lifting(rules)).solve()

    def loose_torch(self) -> Iterator[Fault]:
        demands, torches = self._scenario.demands_on([TORCH]), self._question.versions.get(TORCH, ())
        if TORCH not in self._scenario.required or len({numbers(torch)[:2] for torch in torches}) < 2:
            return
        if pinners := [name for name in sorted(self._scenario.required) if self._pins_torch(name, torches[0])]:
            verb = "pin" if len(pinners) > 1 else "pins"
            cause = (
                f"{demands[0]} leaves the version to {' and '.join(pinners)}, which {verb} torch "
                "and can make an installer replace the one you have"
            )
            fix = "pin torch to the version that you run, or lock this file with `accelres lock`"
            related = tuple(demand.place for demand in self._scenario.demands_on(pinners))
            yield Fault(Finding("loose-torch", "warning", cause, fix, demands[0].place), related)

    def wider_than_needed(self) -> Iterator[Fault]:
        """Report ranges that admit versions which the code or a feature cannot use, once for each end of a range."""
        uses = [use for use in self._bounds if use.origin != "rule" and use.package in self._scenario.required]
        clauses = [(use, end) for use in uses if self._admits(use.package, use.needs) for end in use.needs.split(",")]
        ends: dict[tuple[str, str], tuple[int, Fault]] = {}
        for use, clause in clauses:
            name, demand = use.package, self._scenario.demands[use.package][0]
            unusable = sum(not matches(clause, version) for version in self._installed.possible.get(name, ()))
            if unusable > ends.get((name, clause[0]), (0,))[0]:
                cause = f"{demand} admits versions that will not do: {reasoned(use)}"
                finding = Finding(
                    use.id, "warning", cause, f"use {name}{clause}", demand.place, VersionChange(name, clause)
                )
                ends[name, clause[0]] = (
                    unusable,
                    Fault(finding, (use.place or demand.place,), self._edit(demand, name, clause)),
                )
        yield from (fault for _, fault in ends.values())

    def newest_that_break(self, *, unlisted: bool) -> Iterator[Fault]:
        """Report the rules that an installer's choice breaks.

        With `unlisted`, packages that no line names count too.
        """
        versions = dict(self._installed.possible)
        pins = {name: self._installed.pins[name] for name in versions}
        rules = [bound for bound in self._bounds if bound.origin == "rule" and bound.severity == "error"]
        rules = [bound for bound in rules if bound.when.keys() <= pins.keys()]
        brought = [bound for bound in rules if unlisted and self._conflicts.comes_unlisted(bound)]
        for name in {bound.package for bound in brought}:
            if own := self._conflicts.versions_of(name):
                versions[name], pins[name] = own, own[0]
        rules = [bound for bound in rules if bound.package in (*self._question.versions, TRITON)] + brought
        for broken in {bound.id: bound for bound in self._broken(rules, pins)}.values():
            steps = [bound for bound in rules if bound.id == broken.id]
            yield from self._breaking(broken, steps, versions, pins)

    def _breaking(
        self, broken: Bound, steps: list[Bound], versions: Mapping[str, Sequence[str]], pins: dict[str, str]
    ) -> Iterator[Fault]:
        def breach(name: str, version: str) -> Bound | None:
            return next(
                (each for each in self._broken(steps, pins | {name: version})[::-1] if each.id == broken.id), None
            )

        names = [broken.package if broken.package in pins else TORCH, *broken.when]
        names = names if broken.origin == "rule" else names[::-1]
        oldest = {}
        for name in names if broken.package in (*self._question.versions, TRITON) else names[:1]:
            below = [version for version in versions[name] if numbers(version) <= numbers(release_of(pins[name]))]
            run = list(takewhile(partial(breach, name), below))
            if 0 < len(run) < len(below):
                oldest[name] = run[-1]
        if not oldest:
            return
        # Blame the package that has to come down in any case.
        name = min(oldest, key=lambda name: pins[name] in self._sound.get(name, ()))
        held = self._scenario.demands_on(other for other in names if other != name)
        own = self._scenario.demands_on([name]) if name in self._scenario.required else []
        if own or held:
            first, demand = oldest[name], (own or held)[0]
            cap = f"<={first.removesuffix(JUST_ABOVE)}" if first.endswith(JUST_ABOVE) else f"<{first}"
            subject = f"{own[0]} lets" if own else f"nothing here caps {name}, which lets"
            cause = f"{subject} an installer take a release that breaks: {reasoned(breach(name, first) or broken)}"
            finding = Finding(broken.id, "warning", cause, f"{'use' if own else 'add'} {name}{cap}", demand.place)
            yield Fault(finding, tuple(each.place for each in held), self._edit(demand, name, cap))

    def _broken(self, rules: list[Bound], pins: dict[str, str]) -> list[Bound]:
        """Return the rules, and the companions' ranges of torch, that these pins break."""
        torch, ranges = pins.get(TORCH), []
        for name, version in pins.items() if TORCH not in self._scenario.overridden else ():
            if (companion := self._known.companion(name, version)) and (
                bound := self._known.torch_range(name, companion)
            ):
                ranges.append(bound._replace(when={name: f"=={version}"}))
        if torch and (triton := self._question.triton_of(torch)):
            pins = pins | {TRITON: triton}
        return [bound for bound in (*ranges, *rules) if is_broken(bound, pins, backend_of_label(torch or ""))]

    def _pins_torch(self, name: str, newest_torch: str) -> bool:
        knowledge = self._question.knowledge
        if name not in knowledge.companions.names or name not in self._conflicts.versions:
            return name in knowledge.pinners
        found = (knowledge.companions.lookup(name, version, None) for version in self._conflicts.versions[name])
        pins = [companion.pin or "" for companion in found if companion]
        if name in _IN_STEP_WITH_TORCH:
            return bool(pins) and not matches(pins[0], newest_torch)
        return sum(pin.startswith("==") for pin in pins) * 2 > len(pins)

    def _admits(self, name: str, specifier: str) -> bool:
        return name not in self._sound or any(matches(specifier, version) for version in self._sound[name])

    def _edit(self, demand: Demand, name: str, clause: str) -> RangeEdit | None:
        """Return the edit that adds a clause, or None if it is unsafe or would leave no sound version."""
        is_range = not (demand.direct or pinned_version([demand])) or name != demand.name
        safe = clause[0] in "<>" and is_range and not demand.hashes and self._admits(name, clause)
        return RangeEdit(demand, name, clause) if safe else None
