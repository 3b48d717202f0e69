"""The one engine: what the knowledge says about a set of versions. lock, check, doctor and verify all ask here."""

from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from accelres.knowledge.database import Knowledge
from accelres.knowledge.rules import Bound, covers
from accelres.knowledge.wording import remedy
from accelres.model.build import Build, runtime_of
from accelres.model.finding import Finding, Place
from accelres.model.target import Target
from accelres.support.versions import matches, parse_version

_ORDER = {"error": 0, "warning": 1, "note": 2}


class Stack(NamedTuple):
    """Rules limited to a backend, platform or Python stay silent where that is unknown."""

    pins: Mapping[str, str]
    build: Build | None = None
    target: Target | None = None
    features: tuple[str, ...] = ()
    places: Mapping[str, Place] = MappingProxyType({})
    """Where each package, or feature, was asked for."""

    @property
    def backend(self) -> str | None:
        return self.build.backend if self.build else None

    def has(self, ranges: Mapping[str, str]) -> bool:
        return all(name in self.pins and matches(specifier, self.pins[name]) for name, specifier in ranges.items())

    def named(self, names: Iterable[str], joint: str) -> str:
        return joint.join(f"{name} {self.pins[name]}" for name in names)

    def place_of(self, *names: str) -> Place | None:
        return next((self.places[name] for name in names if name in self.places), None)


def evaluate(knowledge: Knowledge, stack: Stack) -> list[Finding]:
    """Errors first, then warnings, then notes."""
    found = [*rule_findings(knowledge, stack), *_build_findings(knowledge, stack)]
    kept = (finding for finding in found if finding.rule not in knowledge.ignored)
    return sorted(kept, key=lambda finding: _ORDER[finding.severity])


def rule_findings(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    """The findings of the rules files alone, without the tables of builds and companions."""
    pins = {name: version for name, version in stack.pins.items() if parse_version(version)}
    stack = stack._replace(pins=pins, features=tuple(knowledge.feature(name).id for name in stack.features))
    for check in (_features, _bounds, _overlaps, _toolkit, _advisories):
        yield from check(knowledge, stack)


def _features(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    torch = stack.pins.get("torch")
    for feature in map(knowledge.feature, dict.fromkeys(stack.features)):
        if torch and not matches(feature.torch, torch):
            cause = f"feature {feature.id} needs torch{feature.torch}, not {torch}: {feature.reason}"
            yield Finding(feature.id, "error", cause, f"use torch{feature.torch}", stack.place_of("torch", feature.id))


def _bounds(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    broken: dict[tuple[str, ...], list[Bound]] = {}
    for bound in knowledge.bounds:
        if _breaks(bound, stack):
            broken.setdefault((bound.id, *bound.when), []).append(bound)
    for steps in broken.values():
        bound = steps[-1]
        subject = stack.named(bound.when, " with ") or "this project"
        cause = f"{subject} needs {bound.package}{bound.needs}, not {stack.pins[bound.package]}: {bound.reason}"
        finding = Finding(bound.id, bound.severity, cause, remedy(steps), stack.place_of(bound.package, *bound.when))
        if bound.feature and bound.feature not in stack.features:
            fix = f"if you need that, lock with --feature {bound.feature} (or {finding.fix})"
            finding = finding._replace(severity="warning", fix=fix)
        yield finding


def _breaks(bound: Bound, stack: Stack) -> bool:
    return (
        bound.package in stack.pins
        and stack.has(bound.when)
        and not matches(bound.needs, stack.pins[bound.package])
        and bound.holds_for(stack.backend)
        and (bound.holds_on(stack.target) if stack.target else not (bound.platforms or bound.python))
    )


def _overlaps(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    for overlap in knowledge.overlaps:
        present = [name for name in overlap.packages if name in stack.pins]
        if len(present) > 1:
            cause = f"{stack.named(present, ' and ')} overwrite one another: {overlap.reason}"
            yield Finding(overlap.id, overlap.severity, cause, overlap.fix, stack.place_of(*present))


def _toolkit(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    toolkit = stack.target.cuda_toolkit if stack.target else None
    if not (knowledge.enabled and toolkit and stack.build and stack.build.family == "cuda"):
        return
    major, toolkit_major = runtime_of(stack.build.backend)[0], toolkit.partition(".")[0]
    if str(major) == toolkit_major:
        return
    for name in stack.pins:
        compiled = knowledge.compiled(name)
        if compiled and compiled.needs_toolkit:
            cause = f"{name} compiles against torch {stack.build}, which needs a CUDA {major} toolkit, not {toolkit}"
            fix = f"install a CUDA {major} toolkit and name it with --cuda-toolkit, or use a CUDA {toolkit_major} torch"
            yield Finding(compiled.id, "error", cause, fix, stack.place_of(name, "torch"))


def _advisories(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    for advisory in knowledge.advisories:
        wanted = advisory.feature is None or advisory.feature in stack.features
        if advisory.when and wanted and stack.has(advisory.when) and covers(advisory.backends, stack.backend):
            yield Finding(advisory.id, "note", advisory.reason, advisory.fix, stack.place_of(*advisory.when))


def _build_findings(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    if stack.build and stack.target:
        from accelres.knowledge.fit import fit

        misfit, warnings = fit(stack.build, stack.target)
        if misfit and not stack.target.gpus and stack.build.family != "cpu":
            # It runs on a CPU, and is often meant for another machine.
            fix = "name the GPU with --gpu, so that the build is checked against it"
            yield Finding("torch-fit", "warning", f"torch {stack.build} {misfit}", fix, stack.place_of("torch"))
        elif misfit:
            fix = "lock for this hardware; `accelres detect` lists the builds that fit it"
            yield Finding("torch-fit", "error", f"torch {stack.build} {misfit}", fix, stack.place_of("torch"))
        yield from warnings
    if knowledge.enabled and (stack.build or "torch" in stack.pins):
        from accelres.knowledge.companions import companion_findings

        for finding in companion_findings(stack.pins, stack.build, stack.target):
            package = finding.rule.rpartition("-")[0]
            yield finding._replace(place=finding.place or stack.place_of(package, "torch"))
