"""Advises on a conflict, by solving again with one demand relaxed to find the nearest stack that works."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from accelres.knowledge.constraints import backend_rule
from accelres.knowledge.drivers import jetson_torch_advice
from accelres.knowledge.fit import first_fitting
from accelres.knowledge.gpus import is_jetson
from accelres.knowledge.modules import module_table
from accelres.knowledge.vocabulary import TORCH, in_family, is_gpu_package
from accelres.lock.gpu_lines import other_line
from accelres.lock.offers import absent_offer, other_backend_offer
from accelres.model.cause import Cause, Obstacle, Reason
from accelres.model.demand import Demand
from accelres.model.errors import AccelresError
from accelres.model.release import HAS_WHEEL
from accelres.model.target import Target
from accelres.resolve.change import ProblemChange
from accelres.resolve.masks import first
from accelres.resolve.problem import Problem
from accelres.resolve.resolver import NoSolutionError, Resolver
from accelres.resolve.solution import Solution
from accelres.resolve.universe import Universe
from accelres.support.versions import matches

_MOST_ATTEMPTS = 4


def hints(conflict: NoSolutionError, *, whole_stack: bool, fixed: Demand | None = None) -> list[str]:
    """Returns things to try, the most specific first. None of them relaxes `fixed`.

    Trying only the packages in the conflict is nearly free. Trying the whole stack costs as much as a lock.
    """
    problem, causes = conflict.graph.problem, [cause for cause in conflict.causes if not fixed or cause.demand != fixed]
    found = [*dict.fromkeys(_publisher_builds(causes, problem, conflict)), *_target_changes(conflict, causes)]
    found[:0] = dict.fromkeys(_maintained_names(conflict.graph.universe, causes))
    if not fixed and any(is_gpu_package(cause.other) for cause in causes if cause.demand):
        found[:0] = filter(None, [other_line(conflict)])
    on_torch = [cause for cause in causes if cause.package == TORCH]
    scope = None if whole_stack else frozenset(name for cause in causes for name in (cause.package, cause.other))
    if scope and any(cause.rule == backend_rule(cause.package) for cause in causes):
        scope |= {TORCH}  # Without it, a build for the wrong backend would seem to fit.
    if way_out := _way_out(conflict.graph.universe, causes, scope):
        found.append(way_out)
        conflict.tried_in_part = not whole_stack
    elif (
        not fixed and _has(on_torch, Reason.NO_KERNELS) and (oldest := first_fitting(problem.knowledge, problem.target))
    ):
        found.append(f"the first torch that runs on {problem.target.hardware} is {oldest}")
    if not found and not fixed:
        found.append("loosen or remove one of the requirements above")
    rules = sorted({cause.rule for cause in causes if cause.rule and cause.kind != "use"})
    if rules and len(found) < 3:
        found.append(f"if you know better than a rule, lift it with --ignore-rule {rules[0]}")
    return found


def other_system(obstacle: Obstacle, target: Target) -> str:
    """Advises naming the machine's glibc or macOS, where wheels need a newer one than the target's."""
    system, needed = "macOS" if obstacle.reason is Reason.MACOS else "glibc", str(obstacle.details[0])
    platform = target.platform._replace(version=needed)
    return f"if the machine has {system} {needed} or newer, say so: --python-platform {platform}"


def _has(causes: list[Cause], *reasons: Reason) -> bool:
    return any(cause.reason in reasons for cause in causes)


def _way_out(universe: Universe, causes: list[Cause], scope: frozenset[str] | None) -> str | None:
    for advice, change in islice(_relaxations(universe.problem, causes), _MOST_ATTEMPTS):
        universe.problem.progress.status("looking for the nearest stack that works")
        try:
            easier = Resolver.solve_under(replace(change, scope=scope, quick=True), universe)
        except AccelresError:
            continue
        if stack := _stack(easier.solution, causes):
            return f"{advice}: {stack} would {'work' if scope is None else 'end this conflict'}"
        if easier.problem.requirements:
            return advice
    return None


def _maintained_names(universe: Universe, causes: list[Cause]) -> Iterator[str]:
    """Yields, for a listed name that has no wheel here, the package that has one with the same module."""
    table = module_table(universe.problem.knowledge)

    def has_wheel(name: str) -> bool:
        return any(flags & HAS_WHEEL for flags in universe.source.listing(name).flags)

    for demand in (cause.demand for cause in causes if cause.demand and cause.kind == "demand"):
        if demand.direct or is_gpu_package(demand.name) or in_family(demand.name):
            continue
        module = next(iter(table.packages.get(demand.name, ())), demand.name.replace("-", "_"))
        usual = table.provider(module)
        others = [usual.name] if usual and usual.name != demand.name else table.holders(module)
        others = [name for name in others if name != demand.name]
        if others and not has_wheel(demand.name) and (other := next(filter(has_wheel, others), None)):
            yield f"list {other} in place of {demand.name} ({demand.place}): it has wheels with the module {module}"


def _publisher_builds(causes: list[Cause], problem: Problem, conflict: NoSolutionError) -> Iterator[str]:
    for name in dict.fromkeys(cause.package for cause in causes if cause.rule == backend_rule(cause.package)):
        domain, solver = conflict.graph.domains[name], conflict.graph.solver
        asked = domain.everything
        for demand in problem.requirements:
            asked &= domain.matching(demand.specifier) if demand.name == name else -1
        version = domain.versions[first(asked & domain.ordinary or asked or solver.allowed[name])]
        yield from filter(None, [other_backend_offer(problem, name, version)])
    for cause in causes:
        wanted = conflict.graph.domains.get(cause.other) if cause.kind in ("demand", "dependency") else None
        if wanted and not wanted.matching(cause.specifier):
            yield from filter(None, [absent_offer(problem, wanted.name)])
    for name in dict.fromkeys(cause.package for cause in causes if cause.reason is Reason.COMPILES):
        yield f"requiring the newer release lifts this, but {name} is then built from source"


def _target_changes(conflict: NoSolutionError, causes: list[Cause]) -> Iterator[str]:
    target = conflict.graph.problem.target
    if not target.gpus and _has(causes, Reason.NO_GPU, Reason.OTHER_FAMILY, Reason.OTHER_LABEL):
        yield "if this is for a machine with a GPU, name it: --gpu h100"
    if not conflict.graph.problem.kept and (target.jetpack or any(map(is_jetson, target.gpus))):
        yield jetson_torch_advice(conflict.graph.problem.knowledge, target)
    if not target.jetpack and _has(causes, Reason.DRIVER, Reason.CUDA_DRIVER):
        yield "a newer driver, or a forward-compatibility package (--cuda-compat), allows newer builds"
    if obstacle := next(_too_new(conflict, causes), None):
        yield other_system(obstacle, target)
    elif _has(causes, Reason.PYTHON, Reason.NO_WHEEL):
        yield "another Python or platform may have the wheel: see --python-version and --python-platform"


def _too_new(conflict: NoSolutionError, causes: list[Cause]) -> Iterator[Obstacle]:
    """Yields the obstacles of the releases in a conflict that need a newer glibc or macOS."""
    for cause in causes:
        domain = conflict.graph.domains.get(cause.other)
        if cause.obstacle and cause.reason in (Reason.GLIBC, Reason.MACOS):
            if conflict.graph.problem.target.platform.system != "musl":
                yield cause.obstacle
        elif domain and domain.too_new and not domain.matching(cause.specifier):
            yield from (obstacle for version, obstacle in domain.too_new.items() if matches(cause.specifier, version))


def _relaxations(problem: Problem, causes: list[Cause]) -> Iterator[tuple[str, ProblemChange]]:
    """Yields the changes that might end the conflict, the mildest first, each with the words that advise it."""
    demands = [cause.demand for cause in causes if cause.demand]
    demands.sort(key=lambda demand: (demand.name != TORCH, demand.place.line or 0))
    for place in dict.fromkeys(cause.place for cause in causes if cause.kind == "backend"):
        yield f"leave the backend to accelres ({place})", ProblemChange(without_backend=place)
    for demand in demands:
        if demand.specifier and not demand.direct:
            yield f"loosen {demand} ({demand.place})", ProblemChange(loosening=(demand,), near=demand)
    for demand in demands:
        if demand.name != TORCH and demand in problem.requirements:
            rest = tuple(other for other in problem.requirements if other.name != demand.name)
            if demand.extras:
                rest += (demand._replace(extras=()),)
            what = f"the extra [{','.join(demand.extras)}] of {demand.name}" if demand.extras else demand.name
            yield f"drop {what} ({demand.place})", ProblemChange(only=rest)
    for cause in causes:
        if cause.kind == "use":
            advice = (
                f"do without what {cause.place} uses" if cause.place and cause.place.line else f"drop {cause.place}"
            )
            yield advice, ProblemChange(without_use=cause.place)


def _stack(solution: Solution, causes: list[Cause]) -> str:
    names = dict.fromkeys(name for cause in causes for name in (cause.other, cause.package) if name in solution.choices)
    asked_first = sorted(names, key=lambda name: all(edge.parent for edge in solution.edges[name]))
    return ", ".join(f"{name} {solution.choices[name].version}" for name in asked_first[:4])
