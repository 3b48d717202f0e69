"""The constraints evaluated on a set of pins. lock, check, doctor and verify all ask here."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from accelres.knowledge.constraints import (
    Constraints,
    LabelNeed,
    WheelNeed,
    are_present,
    is_any_present,
    is_broken,
    is_foreign,
    is_missing,
)
from accelres.knowledge.cuda_findings import CudaStack
from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import driver_need, driver_supports
from accelres.knowledge.fit import fit, ptx_warning
from accelres.knowledge.forks import doubting, is_fork
from accelres.knowledge.publishers import publisher_offer
from accelres.knowledge.tables import dotted
from accelres.knowledge.vocabulary import TORCH, gpu_packages, in_family, is_gpu_package, rules_moot_on
from accelres.knowledge.wording import first_change, remedy
from accelres.model.build import Backend, Build
from accelres.model.cause import Bound, covers
from accelres.model.finding import Finding, Place, VersionChange
from accelres.model.lock import Lock
from accelres.model.target import Platform, Target
from accelres.support.names import names
from accelres.support.versions import has_label, matches, parse_version, release_of

_ORDER = {"error": 0, "warning": 1, "note": 2}


class Stack(NamedTuple):
    """A set of pins to judge. Rules limited to a backend, platform or Python stay silent where that is unknown."""

    pins: Mapping[str, str]
    build: Build | None = None
    target: Target | None = None
    features: tuple[str, ...] = ()
    places: Mapping[str, Place] = MappingProxyType({})
    """Where each package, or feature, was asked for."""
    is_complete: bool = False
    """Whether a package that is not pinned is known to be absent."""
    excluded: Collection[str] = ()
    """The packages that were left out on purpose."""
    asked: Collection[str] | None = None
    """The packages that the user names, or None if that is unknown."""

    @property
    def backend(self) -> Backend | None:
        return self.build.backend if self.build else None

    def named(self, packages: Iterable[str], joint: str) -> str:
        return joint.join(f"{name} {self.pins[name]}" for name in packages)

    def place_of(self, *subjects: str) -> Place | None:
        return next((self.places[name] for name in subjects if name in self.places), None)


def evaluate(knowledge: Knowledge, stack: Stack) -> list[Finding]:
    """Return every finding about the stack: errors first, then warnings, then notes."""
    found = [*rule_findings(knowledge, stack), *_hardware(knowledge, stack), *companion_findings(knowledge, stack)]
    found += cuda_findings(knowledge, stack)
    kept = (finding for finding in found if finding.rule not in knowledge.ignored)
    return sorted(kept, key=lambda finding: _ORDER[finding.severity])


def evaluate_lock(
    knowledge: Knowledge,
    lock: Lock,
    *,
    features: Iterable[str] = (),
    places: Mapping[str, Place] = MappingProxyType({}),
    excluded: Iterable[str] | None = (),
) -> list[Finding]:
    """Judge a lock, with the same allowances that its solve made for forks and for other indexes.

    `excluded` names the packages that the lock's sources leave out, which the lock does not record. If that is
    unknown it is None, and then no package is reported as missing.
    """
    knowledge = doubting(knowledge, {each.name for each in lock.packages if is_fork(each.name, "", each.direct)})
    if moot := rules_moot_on((lock.index_url, *lock.extra_index_urls)):
        knowledge = knowledge.lifting(moot)
    stack = Stack(
        lock.pins,
        build=_build_with_facts(knowledge, lock),
        target=lock.target,
        features=tuple(features),
        places=places,
        is_complete=excluded is not None,
        excluded={*(excluded or ()), *names(tuple(lock.options.get("exclude", ())))},
        asked=lock.asked,
    )
    return evaluate(knowledge, stack)


def _build_with_facts(knowledge: Knowledge, lock: Lock) -> Build | None:
    """Return the lock's build with its kernels and ABI, which a saved lock omits, if the catalogue knows them."""
    build, platform = lock.build, lock.target.platform
    if build is None or build.archs or build.origin not in ("pypi", "index"):
        return build
    if build.origin == "pypi":
        known = knowledge.catalogue.pypi_build(build.version, platform)
    else:
        known = knowledge.catalogue.index_build(build.version, build.backend, platform)
    return known if known.backend == build.backend and not known.assumed_from else build


def evaluate_installed(knowledge: Knowledge, stack: Stack, *, python_known: bool = True) -> Iterator[Finding]:
    """Judge installed packages. No toolkit is needed any more, and an overlap is an error: it has overwritten files."""
    target = stack.target._replace(cuda_toolkit=None) if stack.target else None
    overlaps = {overlap.id for overlap in knowledge.overlaps if overlap.keep != "equal"}
    undecided = {bound.id for bound in knowledge.bounds if bound.python and not python_known}
    for finding in evaluate(knowledge, stack._replace(target=target)):
        if finding.rule not in undecided:
            yield finding._replace(severity="error") if finding.rule in overlaps else finding


def known_packages(knowledge: Knowledge) -> frozenset[str]:
    """Return the packages that some rule or table mentions."""
    bounded = (name for bound in knowledge.bounds for name in (bound.package, *bound.when))
    overlapping = (name for overlap in knowledge.overlaps for name in overlap.packages)
    return frozenset((TORCH, *bounded, *overlapping, *gpu_packages(), *knowledge.companions.names))


def rule_findings(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    """Yield the findings of the rules files alone, without the tables of builds and companions."""
    pins = {name: version for name, version in stack.pins.items() if parse_version(version)}
    stack = stack._replace(pins=pins, excluded={*stack.excluded, *(stack.pins.keys() - pins.keys())})
    if labelled := [name for name, version in stack.pins.items() if has_label(version) and not in_family(name)]:
        knowledge = doubting(knowledge, {name for name in labelled if is_fork(name, stack.pins[name])})
    constraints = Constraints(knowledge, stack.target, dict.fromkeys(stack.features))
    for check in (_bounds, _additions, _overlaps, _toolkit, _advisories):
        yield from check(constraints, stack)


def companion_findings(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    torch = stack.pins.get(TORCH) or (stack.build.version if stack.build else None)
    if not (torch and knowledge.enabled):
        return
    constraints = Constraints(knowledge, stack.target)
    for name in knowledge.companions.names:
        if name in stack.pins and not is_foreign(name, stack.pins[name]):
            finding = _range_finding(constraints, name, stack.pins[name], torch)
            if finding is None and stack.build:
                finding = _backend_finding(constraints, name, stack.pins[name], stack.build)
            if finding:
                yield finding._replace(place=stack.place_of(name, TORCH))


def cuda_findings(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    if knowledge.enabled and any(map(is_gpu_package, stack.pins)):
        # With no target, all that can be judged is whether the packages agree.
        target = stack.target or Target("3", Platform("linux", "x86_64"))
        judged = CudaStack(knowledge, stack.pins, stack.build, target, stack.asked)
        for name, finding in judged.findings(is_complete=stack.is_complete, excluded=stack.excluded):
            yield finding._replace(place=stack.place_of(name))


def _bounds(constraints: Constraints, stack: Stack) -> Iterator[Finding]:
    broken: dict[tuple[str, ...], list[Bound]] = {}
    for bound in constraints.bounds:
        if is_broken(bound, stack.pins, stack.backend):
            broken.setdefault((bound.id, *bound.when), []).append(bound)
    asked = {(steps[-1].package, steps[-1].needs) for steps in broken.values() if not steps[-1].lacks_feature}
    for steps in broken.values():
        bound, fix = steps[-1], remedy(steps)
        if bound.lacks_feature and (bound.package, bound.needs) in asked:
            continue
        subject = f"feature {bound.id}" if bound.origin == "feature" else stack.named(bound.when, " with ")
        cause = f"{subject or 'this project'} needs {bound.package}{bound.needs}, not {stack.pins[bound.package]}"
        if bound.lacks_feature:
            fix = f"if you need that, lock with --feature {bound.feature} (or {fix})"
        place = stack.place_of(bound.package, *bound.when, bound.id)
        change = None if bound.lacks_feature else first_change(steps)
        yield Finding(bound.id, bound.severity, f"{cause}: {bound.reason}", fix, place, change)


def _additions(constraints: Constraints, stack: Stack) -> Iterator[Finding]:
    missing: dict[str, list[Bound]] = {}
    for addition in constraints.additions if stack.is_complete else ():
        if addition.package not in stack.excluded and is_missing(addition, stack.pins):
            missing.setdefault(addition.id, []).append(addition)
    for steps in missing.values():
        first = steps[0]
        change = VersionChange(first.package, ",".join(dict.fromkeys(step.needs for step in steps if step.needs)))
        subject = stack.named(first.when, " with ") or "this project"
        cause = f"{subject} needs {change}, which nothing requires and which is missing: {first.reason}"
        fix = f"add {change} to the requirements, or lock with --exclude {first.package} to do without it"
        yield Finding(first.id, first.severity, cause, fix, stack.place_of(*first.when), change)


def _overlaps(constraints: Constraints, stack: Stack) -> Iterator[Finding]:
    for overlap in constraints.knowledge.overlaps:
        present = [name for name in overlap.packages if name in stack.pins]
        if len({stack.pins[name] if overlap.keep == "equal" else name for name in present}) > 1:
            cause = f"{stack.named(present, ' and ')} overwrite one another: {overlap.reason}"
            yield Finding(overlap.id, overlap.severity, cause, overlap.fix, stack.place_of(*present))


def _toolkit(constraints: Constraints, stack: Stack) -> Iterator[Finding]:
    for name in stack.pins:
        need, build = constraints.toolkit_need(name), stack.build
        if need and build and need.obstacle(build):
            major = build.backend.major
            cause = f"{name} compiles against torch {build}, which needs a CUDA {major} toolkit, not {need.toolkit}"
            fix = f"install a CUDA {major} toolkit and name it with --cuda-toolkit, or use a CUDA {need.major} torch"
            yield Finding(need.rule, "error", cause, fix, stack.place_of(name, TORCH))


def _advisories(constraints: Constraints, stack: Stack) -> Iterator[Finding]:
    for advisory in constraints.knowledge.advisories:
        is_wanted = advisory.feature is None or advisory.feature in constraints.features
        is_present = advisory.when and are_present(advisory.when, stack.pins)
        is_needless = is_any_present(advisory.unless, stack.pins)
        if is_wanted and is_present and not is_needless and covers(advisory.backends, stack.backend):
            yield Finding(advisory.id, "note", advisory.reason, advisory.fix, stack.place_of(*advisory.when))


def _hardware(knowledge: Knowledge, stack: Stack) -> Iterator[Finding]:
    if not (stack.build and stack.target):
        return
    misfit, warnings = fit(knowledge, stack.build, stack.target)
    if misfit and not stack.target.gpus and stack.build.family != "cpu":
        # A GPU build still runs on a CPU, and is often meant for another machine.
        fix = "name the GPU with --gpu, so that the build is checked against it"
        yield Finding("torch-fit", "warning", f"torch {stack.build} {misfit}", fix, stack.place_of(TORCH))
    elif misfit:
        fix = "lock for this hardware; `accelres detect` lists the builds that fit it"
        yield Finding("torch-fit", "error", f"torch {stack.build} {misfit}", fix, stack.place_of(TORCH))
    yield from warnings


def _range_finding(constraints: Constraints, name: str, version: str, torch: str) -> Finding | None:
    companion = constraints.companion(name, version)
    bound = constraints.torch_range(name, companion) if companion else None
    if bound is None or matches(bound.needs, torch):
        return None
    verb = "needs" if bound.origin == "declared" else "was built for"
    fitting = constraints.knowledge.companions.built_for(name, torch)
    alternative = f"{name}=={fitting[-1]}, or " if fitting else ""
    cause = f"{name} {version} {verb} torch{bound.needs}, not {torch}"
    change = VersionChange(name, f"=={fitting[-1]}") if fitting else VersionChange(TORCH, bound.needs)
    return Finding(bound.id, "error", cause, f"use {alternative}torch{bound.needs}", change=change)


def _backend_finding(constraints: Constraints, name: str, version: str, build: Build) -> Finding | None:
    knowledge, target, subject = constraints.knowledge, constraints.target, f"{name} {version}"
    need: LabelNeed | WheelNeed | None = constraints.label_need(name, version)
    if need is None and target and not _may_be_from_index(knowledge, name, version, build, target):
        need = constraints.wheel_need(name, constraints.companion(name, version))
    if need is None:
        return None
    if obstacle := need.obstacle(build):
        fix = _remedy(knowledge, name, version, build, target)
        return Finding(need.rule, "error", f"{subject} {obstacle}; torch is {build}", fix)
    if not (need.cuda and target and target.vendor == "nvidia"):
        return None
    support = driver_supports(knowledge, need.cuda, target)
    if support == "no":
        cause = f"{subject} is built for CUDA {dotted(need.cuda)} and needs {driver_need(knowledge, need.cuda, target)}"
        return Finding(need.rule, "error", cause, "update the driver, or lock again for this one")
    # torch's family has compiled kernels wherever torch has, while the others leave some GPUs to PTX.
    if support == "minor" and not in_family(name):
        return ptx_warning(knowledge, subject, need.cuda, target)
    return None


def _may_be_from_index(knowledge: Knowledge, name: str, version: str, build: Build, target: Target) -> bool:
    """Whether an unlabelled version may be a wheel of the PyTorch index, some of whose wheels have no label."""
    is_labelled = knowledge.catalogue.is_labelled(name, version, build.backend, target.platform)
    return in_family(name) and not is_labelled and build.family != "cpu"


def _remedy(knowledge: Knowledge, name: str, version: str, build: Build, target: Target | None) -> str:
    if in_family(name):
        return f"take {name} {release_of(version)} from the same backend as torch, {build.backend}"
    line = publisher_offer(knowledge, name, version, build, target) if target else None
    return line or f"use a release or build of {name} made for this torch"
