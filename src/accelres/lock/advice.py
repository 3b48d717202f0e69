"""After a conflict, the nearest stack that works: found by solving again with one demand relaxed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from accelres.knowledge.companions import own_build_line
from accelres.knowledge.fit import first_fitting
from accelres.knowledge.gpus import is_jetson
from accelres.model.demand import Demand
from accelres.model.errors import AccelresError
from accelres.model.progress import SILENT
from accelres.resolve.facts import Fact
from accelres.resolve.masks import first
from accelres.resolve.problem import Problem
from accelres.resolve.resolver import NoSolutionError, Resolver
from accelres.resolve.solution import Solution
from accelres.resolve.universe import Universe

_MOST_ATTEMPTS = 4
_BUDGET = 300


def hints(conflict: NoSolutionError, *, whole_stack: bool, fixed: Demand | None = None) -> list[str]:
    """Things to try, the most specific first. None of them relaxes `fixed`.

    Trying only the packages in the conflict is nearly free. Trying the whole stack costs as much as a lock.
    """
    problem, facts = conflict.graph.problem, [fact for fact in conflict.facts if not fixed or fact.demand != fixed]
    found = [*_publisher_builds(facts, problem, conflict), *_target_changes(conflict, facts)]
    scope = None if whole_stack else frozenset(name for fact in facts for name in (fact.package, fact.other))
    if way_out := _way_out(conflict.graph.universe, facts, scope):
        found.append(way_out)
        conflict.tried_in_part = not whole_stack
    elif not fixed and any("no kernels" in fact.text for fact in facts) and (oldest := first_fitting(problem.target)):
        found.append(f"the first torch that runs on {problem.target.hardware} is {oldest}")
    if not found and not fixed:
        found.append("loosen or remove one of the requirements above")
    rules = sorted({fact.rule for fact in facts if fact.rule and fact.kind != "limit"})
    if rules and len(found) < 3:
        found.append(f"if you know better than a rule, lift it with --ignore-rule {rules[0]}")
    return found


def _way_out(universe: Universe, facts: list[Fact], scope: frozenset[str] | None) -> str | None:
    for advice, relaxed in islice(_relaxations(universe.problem, facts), _MOST_ATTEMPTS):
        universe.problem.progress.status("looking for the nearest stack that works")
        easier = relaxed._replace(scope=scope, budget=_BUDGET, progress=SILENT)
        try:
            solution = Resolver(easier, universe.source, universe.reader).solve()
        except AccelresError:
            continue
        if stack := _stack(solution, facts):
            return f"{advice}: {stack} would {'work' if scope is None else 'end this conflict'}"
        if easier.requirements:
            return advice
    return None


def _publisher_builds(facts: list[Fact], problem: Problem, conflict: NoSolutionError) -> Iterator[str]:
    for name in dict.fromkeys(fact.package for fact in facts if fact.rule == f"{fact.package}-backend"):
        domain, solver = conflict.graph.domains[name], conflict.graph.solver
        asked = domain.everything
        for demand in problem.requirements:
            asked &= domain.matching(demand.specifier) if demand.name == name else -1
        version = domain.versions[first(asked & domain.ordinary or asked or solver.allowed[name])]
        if line := own_build_line(name, version, None, problem.target):
            yield f"{name}'s publisher has a build for this target: {' and '.join(line.splitlines())}"


def _target_changes(conflict: NoSolutionError, facts: list[Fact]) -> Iterator[str]:
    target = conflict.graph.problem.target
    if not target.gpus and any(fact.kind == "unusable" and "built for" in fact.text for fact in facts):
        yield "if this is for a machine with a GPU, name it: --gpu h100"
    if target.jetpack or any(map(is_jetson, target.gpus)):
        yield "on a Jetson, install NVIDIA's torch and lock around it with --keep-torch"
    if any(fact.package == "torch" and fact.text.startswith("needs driver") for fact in facts):
        yield "a newer driver, or a forward-compatibility package (--cuda-compat), allows newer builds"
    if re.search(r"(needs?|no wheel for) Python", conflict.message):
        yield "another Python or platform may have the wheel: see --python-version and --python-platform"


def _relaxations(problem: Problem, facts: list[Fact]) -> Iterator[tuple[str, Problem]]:
    demands = [fact.demand for fact in facts if fact.demand]
    demands.sort(key=lambda demand: (demand.name != "torch", demand.place.line or 0))
    for place in dict.fromkeys(fact.place for fact in facts if fact.kind == "limit" and not fact.rule):
        others = tuple(hint for hint in problem.backend_hints if hint.place != place)
        plain = tuple(d._replace(specifier=d.specifier.partition("+")[0]) for d in problem.requirements)
        yield (
            f"leave the backend to accelres ({place})",
            problem._replace(backend_hints=others, requirements=plain, any_accelerator=False),
        )
    for demand in demands:
        if demand.specifier and not demand.direct:
            loose = demand._replace(specifier="")
            requirements = tuple(loose if other == demand else other for other in problem.requirements)
            constraints = tuple(other for other in problem.constraints if other != demand)
            relaxed = problem._replace(requirements=requirements, constraints=constraints, near=demand)
            yield f"loosen {demand} ({demand.place})", relaxed
    for demand in demands:
        if demand.name != "torch" and demand in problem.requirements:
            rest = tuple(other for other in problem.requirements if other.name != demand.name)
            if demand.extras:
                rest += (demand._replace(extras=()),)
            what = f"the extra [{','.join(demand.extras)}] of {demand.name}" if demand.extras else demand.name
            yield f"drop {what} ({demand.place})", problem._replace(requirements=rest)
    for fact in facts:
        if fact.kind == "limit" and fact.rule:
            advice = f"do without what {fact.place} uses" if fact.place and fact.place.line else f"drop {fact.place}"
            bounds = tuple(bound for bound in problem.torch_bounds if bound.place != fact.place)
            yield advice, problem._replace(torch_bounds=bounds)


def _stack(solution: Solution, facts: list[Fact]) -> str:
    names = dict.fromkeys(name for fact in facts for name in (fact.other, fact.package) if name in solution.choices)
    asked_first = sorted(names, key=lambda name: all(edge.parent for edge in solution.edges[name]))
    return ", ".join(f"{name} {solution.choices[name].version}" for name in asked_first[:4])
