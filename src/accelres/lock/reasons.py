"""Explains one locked package: who needs it, what holds it, and what would lift that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from accelres.knowledge.fit import fit
from accelres.knowledge.vocabulary import TORCH
from accelres.knowledge.wording import statement
from accelres.lock.advice import hints, other_system
from accelres.lock.learned import finder_of
from accelres.lock.session import Session
from accelres.model.build import Build
from accelres.model.cause import Obstacle, Reason
from accelres.model.demand import Demand
from accelres.model.errors import RefusalError
from accelres.model.finding import Place
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.resolve.change import ProblemChange
from accelres.resolve.domain import Choice
from accelres.resolve.explain import explain_steps
from accelres.resolve.graph import Graph
from accelres.resolve.holds import Holds, Step
from accelres.resolve.lagging import held_by_period
from accelres.resolve.masks import first, parse_version
from accelres.resolve.obeying import broken_warnings, escaped_rules, subject
from accelres.resolve.problem import Problem
from accelres.resolve.resolver import NoSolutionError, Resolver
from accelres.resolve.solution import Solution
from accelres.support.names import some_of
from accelres.support.versions import release_of

_MOST_STEPS = 4


class Requirer(NamedTuple):
    text: str
    children: tuple[Requirer, ...] = ()

    def to_json(self) -> dict[str, object]:
        return {"text": self.text, "children": [child.to_json() for child in self.children]}


class Reasons(NamedTuple):
    lock: str
    name: str
    version: str
    newest: str
    needed_by: tuple[Requirer, ...]
    build: list[str]
    held_by: list[str]
    lifted_by: list[str]


def reasons_for(name: str, opened: Session, lock: Lock, path: Path) -> Reasons:
    solution = opened.solve(thorough=True)
    _require_locked(name, solution, lock, path)
    return _reasons(name, opened, solution, lock, path, advises=True)


def held_back(names: Sequence[str], opened: Session, lock: Lock, path: Path, progress: Progress) -> Iterator[Reasons]:
    """Explains those of the packages that have a newer release. It spends no time on ways out of a conflict."""
    solution = opened.solve()
    holds = Holds(opened.resolver.graph, solution.positions)
    for name in names:
        _require_locked(name, solution, lock, path)
        if holds.newer(name) or holds.lost(name):
            progress.status(f"finding what holds {name}")
            yield _reasons(name, opened, solution, lock, path, advises=False)


def _require_locked(name: str, solution: Solution, lock: Lock, path: Path) -> None:
    if name not in solution.choices or solution.choices[name].version != lock.pins.get(name):
        raise RefusalError(f"{path} no longer fits its inputs as regards {name}", "run `accelres lock` first")


def _reasons(name: str, opened: Session, solution: Solution, lock: Lock, path: Path, *, advises: bool) -> Reasons:
    resolver = opened.resolver
    domain, holds = resolver.universe.domain(name), Holds(resolver.graph, solution.positions)
    newer, lost = holds.newer(name), holds.lost(name)
    held_by = _lines(holds.of(name), resolver.graph)
    lifted_by: list[str] = []
    if newer:
        held_by, lifted_by = _try_newer(name, opened, solution, held_by, advises=advises)
    if lost and lost.obstacle:
        lifted_by = list(dict.fromkeys((other_system(lost.obstacle, resolver.problem.target), *lifted_by)))
    newest = domain.versions[first(newer) if newer else solution.positions[name]]
    held_by += [f"{finder_of(rule)} found: {rule.reason}" for rule in lock.learned if rule.provider == name]
    return Reasons(
        lock=str(path),
        name=name,
        version=lock.pins[name],
        newest=max((newest, *(lost.versions if lost else ())), key=parse_version),
        needed_by=_needed_by(name, solution, resolver.problem, {name}),
        build=_origin(solution.choices[name], resolver.problem),
        held_by=held_by,
        lifted_by=lifted_by,
    )


def _try_newer(
    name: str, opened: Session, solution: Solution, held_by: list[str], *, advises: bool
) -> tuple[list[str], list[str]]:
    """Solves with a newer release required. A solution shows the price, and a conflict shows what forbids it."""
    universe = opened.resolver.universe
    release = parse_version(release_of(solution.choices[name].version))
    # `>1.0` would pass over 1.0.post1.
    has_post = not release.is_postrelease and universe.domain(name).matching(f"=={release}.post1")
    probe = Demand(name, f">={release}.post1" if has_post else f">{release}", Place("a newer release"))
    # An upgrade keeps the other packages' prebuilt wheels, though perhaps not those very ones.
    wheels = frozenset(other for other, choice in solution.choices.items() if choice.prebuilt and other != name)
    try:
        prober = Resolver.solve_under(ProblemChange(requiring=(probe,), upgrading=name, wheels_only=wheels), universe)
    except NoSolutionError as conflict:
        steps = Holds(conflict.graph, solution.positions, conflict.proof).of(name)
        ways_out = hints(conflict, whole_stack=True, fixed=probe) if advises else []
        return _lines(steps, conflict.graph) or held_by, ways_out
    other = prober.solution
    moved = [
        f"{each} {choice.version} -> {other.choices[each].version}"
        for each, choice in sorted(solution.choices.items(), key=lambda item: _is_transitive(item[0], solution))
        if each != name and each in other.choices and other.choices[each].version != choice.version
    ]
    version = other.choices[name].version
    warnings = [bound for bound in broken_warnings(universe, other) if bound not in broken_warnings(universe, solution)]
    held_by = held_by or [f"{statement(bound)} [{bound.id}]" for bound in warnings]
    if solution.choices[name].prebuilt and other.choices[name].is_source:
        held_by = list(dict.fromkeys([*held_by, f"{name} {version} {Obstacle(Reason.COMPILES)}"]))
    period = held_by_period(opened.resolver).get(name)
    is_forced = held_by and not period
    how = f"requiring {name}>={release_of(version)}" if is_forced else f"`accelres lock --upgrade-package {name}`"
    lifts = [f"{how} gives {version}" + (f", and moves {some_of(moved)}" if moved else "")]
    for bound in escaped_rules(prober):
        lifts.append(f"that only escapes [{bound.id}]: that {subject(bound)} is not known to work any better")
    if period:
        pin, until = period
        subject_of = f"{pin} ({pin.place}) is old, so what it touches" if pin else "the project is dated, so its lock"
        held_by = [f"{subject_of} prefers releases up to {until}"]
        lifts.append("`accelres lock --resolution highest` lifts the period for every package")
        if pin is None:
            lifts.append("the date is that of the last work on the code, unless `--as-of DATE --upgrade` names another")
    cooldown, day = universe.problem.cooldown, prober.universe.domain(name).dates[other.positions[name]]
    is_waiting = cooldown is not None and day > cooldown.until
    waiting = (
        [f"{name} {version} is less than {cooldown.days} days old (--cooldown)"] if cooldown and is_waiting else []
    )
    return held_by or [*waiting, f"{'' if waiting else 'only '}the existing lock, whose pins are kept"], lifts


def _lines(steps: Iterable[Step], graph: Graph) -> list[str]:
    return explain_steps(islice(steps, _MOST_STEPS), graph.domains)


def _is_transitive(name: str, solution: Solution) -> bool:
    return name != TORCH and all(edge.parent for edge in solution.edges[name])


def _needed_by(name: str, solution: Solution, problem: Problem, shown: set[str]) -> tuple[Requirer, ...]:
    """Builds the tree of what requires a package, spelling out each package's own parents only once."""
    nodes = [Requirer(f"{demand.place}: {demand}") for demand in problem.requirements if demand.name == name]
    nodes += [Requirer(f"the rule {edge.rule}") for edge in solution.edges[name] if edge.rule and not edge.parent]
    edges = [edge for edge in dict.fromkeys(solution.edges[name]) if edge.parent and edge.parent != name]
    fresh = {edge.parent for edge in edges} - shown
    shown |= set(filter(None, fresh))
    for parent, dependency, rule in sorted(edges, key=str):
        assert parent is not None
        above = _needed_by(parent, solution, problem, shown) if parent in fresh else ()
        fresh.discard(parent)
        undeclared = f", which it does not declare [{rule}]" if rule else ""
        nodes.append(Requirer(f"{parent} {solution.choices[parent].version}: {dependency}{undeclared}", above))
    return tuple(nodes)


def _origin(choice: Choice, problem: Problem) -> list[str]:
    if choice.prebuilt and choice.direct:
        return [f"a wheel from `--prebuilt {choice.prebuilt}`: {choice.direct.location}"]
    return _build_reasons(choice.build, problem) if choice.build else []


def _build_reasons(build: Build, problem: Problem) -> list[str]:
    target, knowledge = problem.target, problem.knowledge
    if build.origin in ("environment", "direct"):
        return [
            f"{build} is {'kept from the environment' if build.origin == 'environment' else 'named by its location'}"
        ]
    reasons = [f"{cause.place} asks for {cause.backend or 'pypi'}" for cause in problem.backend_causes(TORCH)]
    if build.origin == "pypi":
        return [*reasons, f"PyPI's own build ({build.backend}) fits {target.hardware}"]
    if misfit := fit(knowledge, knowledge.catalogue.pypi_build(build.release, target.platform), target).misfit:
        reasons.append(f"PyPI's build of {build.release} {misfit}")
    return [*reasons, f"{build.backend} from the PyTorch index fits {target.hardware} and every compiled package"]
