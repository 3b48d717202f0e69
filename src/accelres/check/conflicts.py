"""Find the errors of one scenario: solve it, report what the proof blames, leave that out, and solve again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from accelres.check.fault import Fault
from accelres.check.scenario import Scenario
from accelres.check.solving import Question, Selection
from accelres.check.versions import allowed_versions, known_versions, pinned_version
from accelres.check.wording import Proof, conflict_fault, never_released
from accelres.inputs.torch_hints import exact_version
from accelres.knowledge.constraints import Constraints, Features, holds_on, is_broken, is_foreign
from accelres.knowledge.cuda import GpuPackage
from accelres.knowledge.database import Knowledge
from accelres.knowledge.forks import doubting, is_fork
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import TORCH, is_gpu_package, is_triton
from accelres.model.cause import Bound, Cause, Reason
from accelres.resolve.resolver import NoSolutionError
from accelres.support.versions import release_of


class Needs(NamedTuple):
    """What the project asks for besides its requirements."""

    features: Features
    code: tuple[Bound, ...] = ()
    """Bounds from code: errors for a project's or `--scan`'s, and warnings for code that merely lies beside a file."""


class _Outcome(NamedTuple):
    proofs: list[Proof]
    question: Question
    """The question, without what the proofs blame."""
    answer: Selection


class Conflicts:
    def __init__(self, scenario: Scenario, knowledge: Knowledge, needs: Needs) -> None:
        self.scenario = scenario
        forks = {each.name for each in scenario.lines if is_fork(each.name, exact_version(each), each.direct)}
        knowledge = doubting(knowledge.about({TORCH, *scenario.demands}), forks)
        # A rule for one platform or Python counts only if the declared hardware leaves no other.
        targets = scenario.targets if scenario.hardware else [None]
        limited = (bound.id for bound in knowledge.bounds if not all(holds_on(bound, each) for each in targets))
        self.knowledge = knowledge.lifting(limited)
        self.bounds = Constraints(self.knowledge, scenario.targets[0], needs.features, needs.code).bounds
        self.versions: dict[str, list[str]] = {}
        for name in self._present():
            self.versions[name] = self.versions_of(name)
        for bound in self.bounds:
            if bound.package in scenario.demands and self.comes_unlisted(bound):
                self.versions[bound.package] = self.versions_of(bound.package)
        self.contradicted = [name for name, versions in self.versions.items() if not versions]
        self.faults: list[Fault] = []
        self.versions = {name: versions for name, versions in self.versions.items() if versions}
        question = self._question(needs)
        if unreleased := never_released(question):
            self.faults.append(unreleased)
            question = replace(question, hints=())
        outcome = _settled(question)
        for target in scenario.targets[1:] if question.hints or question.hardware else ():
            # The build that is missing may exist for another Python.
            if any(cause.package == TORCH for proof in outcome.proofs for cause in proof.error.causes):
                outcome = min(outcome, _settled(replace(question, target=target)), key=lambda each: len(each.proofs))
        proofs, self.question, self.answer = outcome
        self.faults += [*(conflict_fault(proof, self.answer) for proof in proofs), *self._unmet_warnings()]

    def versions_of(self, name: str) -> list[str]:
        ranges = [bound.needs for bound in self.bounds if bound.package == name]
        ranges += [bound.when[name] for bound in self.bounds if name in bound.when]
        if is_gpu_package(name) and (self.scenario.hardware or self.scenario.hints):
            ranges += GpuPackage(self.knowledge, name, self.scenario.gpu_extras(name)).edges()
        torch, known = self.versions.get(TORCH), known_versions(self.knowledge, name)
        future = bool(torch and numbers(torch[-1]) > numbers(list(self.knowledge.catalogue.releases)[-1]))
        return allowed_versions(known, self.scenario.demands_on([name]), ranges, future=future)

    def comes_unlisted(self, bound: Bound) -> bool:
        """Whether the bound is on a package that no line requires, but that its `when` packages are likely to bring."""
        name, dependents = bound.package, bound.when.keys()
        if name in self.versions or name in self.scenario.required or bound.severity != "error":
            return False
        if name == TORCH or name in self.knowledge.companions.names or is_triton(name):
            return False  # These are chosen together with torch, or not wanted at all.
        if not dependents or dependents - self.versions.keys() or self.versions.keys() == {TORCH}:
            return False  # Torch itself requires next to nothing.
        optional = self.knowledge.tables.load("optional.toml")["optional"]
        return not any(name in optional.get(dependent, ()) for dependent in dependents)

    def _present(self) -> list[str]:
        """Return the packages that the knowledge mentions, torch first.

        Source trees have no version and are skipped.
        """
        scenario, companions = self.scenario, self.knowledge.companions.names
        known = {*companions, *(name for bound in self.bounds for name in (bound.package, *bound.when))}
        known.update(filter(is_gpu_package, scenario.required if scenario.hardware or scenario.hints else ()))
        names = sorted(scenario.required & known - {TORCH})
        brings_torch = scenario.required & {TORCH, *companions, *self.knowledge.pinners}
        lines = {name: scenario.demands_on([name]) for name in ([TORCH, *names] if brings_torch else names)}
        names = [name for name, own in lines.items() if pinned_version(own) or not any(each.direct for each in own)]
        return names if TORCH in names else [name for name in names if name not in companions]

    def _question(self, needs: Needs) -> Question:
        scenario, torches = self.scenario, self.versions.get(TORCH, ())
        is_official = not any(is_foreign(TORCH, version) for version in torches)
        is_catalogued = any(release_of(version) in self.knowledge.catalogue.releases for version in torches)
        is_direct = any(demand.direct for demand in scenario.demands_on([TORCH]))
        return Question(
            scenario=scenario,
            target=scenario.targets[0],
            knowledge=self.knowledge,
            versions=self.versions,
            features=needs.features,
            bounds=needs.code,
            hints=tuple(hint._replace(cxx11_abi=None) for hint in scenario.hints if torches and is_official),
            hardware=scenario.hardware if is_official and (is_catalogued or not torches) else None,
            any_build_exists=scenario.other_indexes
            or is_direct
            or any(hint.channel != "stable" for hint in scenario.hints),
        )

    def _unmet_warnings(self) -> Iterator[Fault]:
        """Report each warning-level rule that no allowed versions can meet."""
        question, answer = self.question, self.answer
        backend = answer.build.backend if answer.build else None
        soft = [bound for bound in self.bounds if bound.severity == "warning"]
        for rule in dict.fromkeys(bound.id for bound in soft if is_broken(bound, answer.pins, backend)):
            enforced = tuple(bound._replace(severity="error") for bound in soft if bound.id == rule)
            try:
                replace(question, bounds=question.bounds + enforced).solve()
            except NoSolutionError as error:
                blamed = next(cause for cause in error.causes if cause.bound in enforced)
                fault = conflict_fault(Proof(question, error, blamed), answer)
                yield fault._replace(finding=fault.finding._replace(severity="warning"))


def _settled(question: Question) -> _Outcome:
    proofs: list[Proof] = []
    while True:
        try:
            answer = question.solve()
        except NoSolutionError as error:
            # An extra index restricts nothing: where it lacks the build, an installer falls back on PyPI.
            gives_way = question.scenario.falls_back and any(
                cause.reason is Reason.NOT_ON_TORCH_INDEX for cause in error.causes
            )
            blamed = None if gives_way else _blamed(error.causes)
            proofs.append(Proof(question, error, blamed))
            question = _without(question, blamed)
        else:
            needed = [proof for proof in proofs if proof is proofs[-1] or _matters(proof, question)]
            return _Outcome(needed, question, answer)


def _matters(proof: Proof, settled: Question) -> bool:
    """Whether a proof still stands once the later conflicts are left out, since the rule it blames may then be met."""
    if not (proof.blamed and proof.blamed.rule):
        return True
    knowledge = proof.question.knowledge.lifting(settled.knowledge.ignored - {proof.blamed.rule})
    try:
        replace(settled, knowledge=knowledge).solve()
    except NoSolutionError:
        return True
    return False


def _blamed(causes: Sequence[Cause]) -> Cause | None:
    """Choose the cause to blame: a rule, else a companion, else the code. Return None if only torch's builds fail."""
    suspects = (cause for cause in causes if cause.bound or cause.package not in ("", TORCH))
    own = (cause for cause in suspects if cause.kind != "family")
    return max(own, key=lambda c: (c.kind == "rule", c.kind != "use", c.kind == "unusable", c.package), default=None)


def _without(question: Question, blamed: Cause | None) -> Question:
    if blamed is None:
        if question.hardware:
            return replace(question, hardware=None)
        gives_way = question.any_build_exists or question.scenario.falls_back
        return replace(question, hints=()) if gives_way else replace(question, any_build_exists=True)
    if blamed.rule:
        return replace(question, knowledge=question.knowledge.lifting([blamed.rule]))
    # What a package declares is no rule that could be lifted, so the package itself is left out.
    return replace(question, versions={name: own for name, own in question.versions.items() if name != blamed.package})
