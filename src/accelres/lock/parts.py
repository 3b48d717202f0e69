"""Work out which packages each part of a project needs, so that groups and extras can be chosen at install."""

from collections.abc import Collection, Iterable

from accelres.model.demand import MAIN, Demand, Part
from accelres.resolve.solution import Edge, Solution


def parts_needing(solution: Solution, demands: Collection[Demand]) -> dict[str, tuple[Part, ...]]:
    """Returns the parts of the project that need each package."""
    parts = sorted({part for demand in demands for part in demand.parts} - {MAIN})
    needing: dict[str, tuple[Part, ...]] = {}
    for part in (MAIN, *parts):
        for name in _needed_by((demand for demand in demands if part in demand.parts), solution):
            needing[name] = (*needing.get(name, ()), part)
    return needing


def _needed_by(demands: Iterable[Demand], solution: Solution) -> set[str]:
    outgoing: dict[str | None, list[tuple[str, Edge]]] = {}
    for name, edges in solution.edges.items():
        for edge in edges:
            outgoing.setdefault(edge.parent, []).append((name, edge))
    # An edge may lead to a package that answers for the one that it names.
    answering = {edge.dependency.name: name for name, edge in outgoing.get(None, ())}
    waiting = [(answering[demand.name], demand.extras) for demand in demands if demand.name in answering]
    seen = set()
    for name, extras in waiting:
        if (name, extras) in seen:
            continue
        seen.add((name, extras))
        metadata = solution.choices[name].metadata
        unwanted = {need.name for needs in metadata.extras.values() for need in needs}
        unwanted -= {need.name for extra in extras for need in metadata.extras.get(extra, ())}
        unwanted -= {need.name for need in metadata.dependencies}
        needs = outgoing.get(name, ())
        waiting += [(other, edge.dependency.extras) for other, edge in needs if edge.dependency.name not in unwanted]
    return {name for name, _ in seen}
