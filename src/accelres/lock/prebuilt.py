"""What `--prebuilt` changes in a lock: a wheel beats a compile, and may hold torch back by a year."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain

from accelres.accelerators.prebuilt.candidates import PrebuiltDomain, TorchWithPrebuilt
from accelres.accelerators.prebuilt.stacks import own_stacks, stack_wheels
from accelres.accelerators.prebuilt.wheels import Wheel
from accelres.knowledge.fit import fitting_builds
from accelres.knowledge.sources import HOLD_DAYS
from accelres.knowledge.tables import dotted, numbers
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.lock.advice import other_system
from accelres.model.build import Build
from accelres.model.cause import Reason
from accelres.model.demand import Demand
from accelres.model.errors import ConflictError, GaveUpError, NeedsBuildError
from accelres.model.finding import Finding, Place
from accelres.model.target import Target
from accelres.resolve.change import ProblemChange
from accelres.resolve.lagging import behind
from accelres.resolve.obeying import escaped_rules, subject
from accelres.resolve.resolver import Resolver
from accelres.resolve.universe import Universe
from accelres.support.versions import release_of


def with_own_torch(resolver: Resolver, names: Iterable[str]) -> Resolver | None:
    """Finds the best solution in which one of these packages comes from a source that also holds its torch."""
    problem = resolver.problem
    for stack in own_stacks(resolver.universe, names):
        if attempt := _attempt(resolver, ProblemChange(direct=stack.releases)):
            choices, consent = attempt.solution.choices, stack.top.source.consent
            taken = {name: choices[name]._replace(prebuilt=consent) for name in choices.keys() & stack.releases}
            findings = [*attempt.solution.findings, *_assumed_rocm(stack.top, problem.target)]
            attempt.solution = attempt.solution._replace(choices=choices | taken, findings=findings)
            return attempt
    return None


def _assumed_rocm(wheel: Wheel, target: Target) -> Iterator[Finding]:
    if wheel.built.system_rocm and wheel.built.backend and not target.rocm:
        cause = f"{wheel.name} {wheel.version} needs ROCm {dotted(wheel.built.backend.version)} installed"
        yield Finding("system-rocm", "warning", cause, "say which one the machine has with --rocm")


def conflict_hints(resolver: Resolver, names: Collection[str]) -> Iterator[str]:
    """Says what the sources had to offer, which the proof of a conflict among these packages does not tell."""
    finder = resolver.universe.framework(TorchWithPrebuilt).finder
    unfit = (finder.misfits[name] for name in names if name in finder.misfits)
    if wheel := next(chain(stack_wheels(resolver.universe, names), unfit), None):
        why = wheel.misfit or "brings a torch of its own, which does not fit the other requirements"
        yield f"the prebuilt {wheel.name} {wheel.version} {why}"
    else:
        files = (finder.for_others[name] for name in names if name in finder.for_others)
        yield from (f"there are prebuilt wheels for another Python or platform, such as {file}" for file in files)
    yield from (f"{finding.cause}; {finding.fix}" for finding in finder.silent_hosts())


def prefer_wheels(plain: Resolver) -> tuple[Resolver, list[str]]:
    """Solves again for each package that would be compiled. Also returns what the wheels cost, in words."""
    best, floor, tried = plain, _torch_floor(plain), set[str]()
    may_move = not _is_torch_locked(plain)
    while name := next((name for name in _compiled(best) if name not in tried), None):
        tried.add(name)
        if not _domain(best, name).usable_wheels():
            continue
        wanted = {name, *(other for other, choice in best.solution.choices.items() if choice.prebuilt)}
        other = _attempt(plain, ProblemChange(constraining=floor, wheels_only=frozenset(wanted)))
        is_sound = other and name in other.solution.choices and _lagging(other) <= _lagging(plain)
        if other and is_sound and (may_move or other.solution.build == plain.solution.build):
            best = other
    kept = {name: choice for name, choice in plain.solution.choices.items() if name in plain.problem.direct}
    findings = [*best.solution.findings, *(_no_wheel(best, name, may_move) for name in _compiled(best))]
    findings += plain.universe.framework(TorchWithPrebuilt).finder.silent_hosts()
    choices = {name: kept.get(name, choice) for name, choice in best.solution.choices.items()}
    best.solution = best.solution._replace(choices=choices, findings=findings)
    return best, list(_costs(plain, best))


def _attempt(resolver: Resolver, change: ProblemChange) -> Resolver | None:
    with suppress(ConflictError, GaveUpError, NeedsBuildError):
        return resolver.solve_under(change, resolver.universe)
    return None


def _is_torch_locked(attempt: Resolver) -> bool:
    build = attempt.solution.build
    return build is not None and attempt.problem.preferred.get(TORCH) == build.version


def _torch_floor(plain: Resolver) -> tuple[Demand, ...]:
    """Returns the constraint that limits how far torch may go back for a wheel, if torch can move at all."""
    problem, build = plain.problem, plain.solution.build
    if build is None or problem.kept or TORCH in problem.direct:
        return ()
    torch = plain.universe.domain(TORCH)
    floor, released = build.release, torch.dates[plain.solution.positions[TORCH]]
    if released and not _is_torch_locked(plain):
        since = (date.fromisoformat(released) - timedelta(days=HOLD_DAYS)).isoformat()
        recent = (version for version, day in zip(torch.versions, torch.dates, strict=True) if day >= since)
        floor = min(recent, key=numbers)
    return (Demand(TORCH, f">={floor}", Place("--prebuilt")),)


def _domain(attempt: Resolver, name: str) -> PrebuiltDomain:
    domain = attempt.universe.domain(name)
    assert isinstance(domain, PrebuiltDomain)
    return domain


def _compiled(attempt: Resolver) -> list[str]:
    """Returns the packages that a source serves, but that this solution builds."""
    built = (name for name, choice in attempt.solution.choices.items() if choice.is_source)
    return sorted(name for name in built if isinstance(attempt.universe.domain(name), PrebuiltDomain))


def _lagging(attempt: Resolver) -> set[str]:
    """Returns the packages that went back over a year or escaped a rule. No wheel is worth that."""
    return {*behind(attempt), *map(subject, escaped_rules(attempt))}


def _costs(plain: Resolver, best: Resolver) -> Iterator[str]:
    """Describes how torch and the listed packages moved for the wheels. The rest of torch's family only follows."""
    before, after = plain.solution, best.solution
    if before.build and after.build and before.build != after.build:
        yield f"torch {after.build} instead of {before.build}"
    for name in dict.fromkeys(demand.name for demand in plain.problem.requirements):
        if name in before.choices and name in after.choices and not in_family(name):
            old, new = (release_of(solution.choices[name].version) for solution in (before, after))
            if old != new:
                yield f"{name} {new} instead of {old}"


def _no_wheel(attempt: Resolver, name: str, may_move: bool) -> Finding:
    build, lead = attempt.solution.build, f"{name} will be built from source"
    wheels = _wheels_for_any_torch(attempt.universe, name)
    misfits = [wheel for wheel in wheels if wheel.misfit and (build is None or wheel.built.loads_beside(build))]
    usable = [wheel for wheel in wheels if not wheel.misfit]
    if misfits or (wheels and not usable):
        wheel = (misfits or wheels)[0]
        misfit, target = wheel.misfit, attempt.problem.target
        is_assumed = target.platform.system == "linux" and not target.platform.version
        way = other_system(misfit, target) if is_assumed and misfit and misfit.reason is Reason.GLIBC else None
        return Finding("no-prebuilt", "note", f"{lead}: the prebuilt {wheel.version} {wheel.misfit}", way)
    if not usable:
        return Finding("no-prebuilt", "note", f"{lead}: no prebuilt wheel of it fits this target")
    nearest = min(usable, key=lambda wheel: _distance(wheel, build)) if build else usable[0]
    if build is None or nearest.built.loads_beside(build):
        return Finding(
            "no-prebuilt", "note", f"{lead}: the prebuilt {nearest.version} conflicts with the other packages"
        )
    fix = f"the nearest is {name} {nearest.version}, for {nearest.built}"
    if not (may_move or attempt.problem.kept):
        fix += "; `accelres lock --upgrade-package torch --allow-torch-change` lets an unpinned torch move"
    return Finding("no-prebuilt", "note", f"{lead}: no prebuilt wheel goes with torch {build}", fix)


def _wheels_for_any_torch(universe: Universe, name: str) -> list[Wheel]:
    """Returns the wheels, newest first, even for builds that a kept torch or a named backend leaves out."""
    problem, torch = universe.problem, universe.framework(TorchWithPrebuilt)
    builds = [*torch.fitting_builds(), *fitting_builds(problem.knowledge, problem.target)]
    listed = (source for source in torch.finder.sources_of(name) if not source.is_per_release)
    wheels = [wheel for source in listed for wheel in torch.finder.wheels(source, name, problem, builds)]
    wanted = [wheel for wheel in wheels if wheel.is_wanted(problem) and any(map(wheel.built.loads_beside, builds))]
    return sorted(wanted, key=lambda wheel: numbers(wheel.release), reverse=True)


def _distance(wheel: Wheel, build: Build) -> tuple[list[int], bool]:
    pairs = zip(numbers(wheel.built.torch or build.release)[:2], numbers(build.release), strict=False)
    return [abs(mine - theirs) for mine, theirs in pairs], not wheel.built.loads_beside(build)
