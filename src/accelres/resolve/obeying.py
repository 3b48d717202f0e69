"""The bounds to try once there is a solution: warnings, and rules that it escaped through an older release."""

from __future__ import annotations

from collections.abc import Iterator

from accelres.knowledge.constraints import is_broken
from accelres.knowledge.wording import statement
from accelres.model.cause import Bound
from accelres.model.finding import Finding
from accelres.resolve.graph import Graph
from accelres.resolve.masks import bit, last
from accelres.resolve.order import Order
from accelres.resolve.solution import Solution
from accelres.resolve.universe import Universe


def broken_warnings(universe: Universe, solution: Solution) -> Iterator[Bound]:
    """Without those about a feature that the project neither names nor uses."""
    pins = {name: choice.version for name, choice in solution.choices.items()}
    backend = solution.build.backend if solution.build else None
    for bound in universe.known.bounds:
        if bound.severity == "warning" and not bound.lacks_feature and is_broken(bound, pins, backend):
            yield bound


def escaped_rules(graph: Graph, solution: Solution) -> Iterator[Bound]:
    """The caps that ruled out the release which a package would have had, and so left it older than any they cover.

    Such a release is seldom better: the range ends where the rule's author stopped looking.
    """
    order = Order(graph.universe, graph.periods)
    for name in dict.fromkeys(subject(bound) for bound in graph.universe.enforced if _is_cap(bound)):
        if name not in solution.positions:
            continue
        domain, chosen = graph.domains[name], solution.positions[name]
        unruled, caps = domain.favoured | bit(chosen), {}
        for known in graph.solver.active(name):
            bound = known.cause.bound if known.cause else None
            if bound and subject(bound) == name and _is_cap(bound) and last(known.terms[name]) < chosen:
                caps[known.terms[name]] = bound
            else:
                unruled &= ~known.terms[name]
        if caps:
            wanted = bit(order.best(domain, unruled))
            yield from (bound for mask, bound in caps.items() if mask & wanted)


def without_escape(bound: Bound) -> Bound:
    """The bound as an error. A cap then covers the older releases of its subject too."""
    bound = bound._replace(severity="error")
    if not _is_cap(bound):
        return bound
    name = subject(bound)
    clauses = [clause for clause in bound.when[name].split(",") if not clause.startswith(">")]
    ceiling = (clause if "*" in clause else clause.replace("==", "<=") for clause in clauses)
    return bound._replace(when={**bound.when, name: ",".join(ceiling)})


def escape_finding(bound: Bound, solution: Solution) -> Finding:
    name = subject(bound)
    cause = (
        f"{name} went back to {solution.choices[name].version} because {statement(bound)}; "
        "so old a release is not known to work any better"
    )
    return Finding(bound.id, "warning", cause, f"allow {bound.package}{bound.needs}, or pin {name} if it does work")


def subject(bound: Bound) -> str:
    """The package that the rule is about."""
    return next(iter(bound.when), "")


def _is_cap(bound: Bound) -> bool:
    return bool(bound.when) and "<" in bound.needs
