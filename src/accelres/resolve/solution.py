"""The packages that a finished search leaves, and who needs each."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from accelres.knowledge.constraints import StandIn
from accelres.model.build import Build
from accelres.model.finding import Finding
from accelres.model.release import Dependency
from accelres.resolve.additions import applies
from accelres.resolve.domain import Choice
from accelres.resolve.graph import Graph
from accelres.resolve.masks import VersionMasks, first, parse_version


class Edge(NamedTuple):
    parent: str | None
    """The package that requires it, or None for the user's own line."""
    dependency: Dependency
    rule: str | None = None
    """The rule that states it, where the parent's metadata does not."""


class Solution(NamedTuple):
    choices: dict[str, Choice]
    positions: dict[str, int]
    edges: dict[str, list[Edge]]
    """The edges that lead into each package."""
    departs_from_metadata: bool
    unanswered: list[StandIn]
    """The stand-ins that something relies on, though their framework brought none of their packages."""
    findings: list[Finding]

    @property
    def build(self) -> Build | None:
        return next((choice.build for choice in self.choices.values() if choice.build), None)

    @classmethod
    def of(cls, graph: Graph) -> "Solution":
        """Collects what the user's lines reach, which leaves out a framework that served only to choose a backend."""
        choices: dict[str, Choice] = {}
        positions: dict[str, int] = {}
        edges: dict[str, list[Edge]] = {}
        findings: list[Finding] = []
        followed: set[tuple[str, str]] = set()
        on_stand_ins: dict[StandIn, list[Edge]] = {}
        departs = False
        queue = [Edge(None, demand.dependency) for demand in graph.problem.requirements]
        for parent, declared, rule in _with_additions(queue, graph, positions):
            needs = list(graph.effective([declared]))
            departs |= parent is not None and not needs
            for need in needs:
                name = need.name
                if stand_in := graph.stand_in_for(name, parent):
                    on_stand_ins.setdefault(stand_in, []).append(Edge(parent, need))
                    continue
                if name not in choices:
                    positions[name] = first(graph.solver.allowed[name])
                    choices[name] = graph.choices[graph.key(name, positions[name])]
                    queue += (Edge(name, further) for further in choices[name].metadata.dependencies)
                choice = choices[name]
                edges.setdefault(name, []).append(Edge(parent, need, rule))
                if parent and not rule and (need != declared or choice.provided):
                    departs |= not VersionMasks([str(parse_version(choice.version))]).matching(declared.specifier)
                for extra in need.extras:
                    if parent is None and extra not in choice.metadata.extras:
                        findings.append(_unknown_extra(name, choice, extra))
                    if (name, extra) not in followed:
                        followed.add((name, extra))
                        queue += (Edge(name, further) for further in choice.metadata.extras.get(extra, ()))
        unanswered = []
        for stand_in, relying in on_stand_ins.items():
            if present := next((name for name in stand_in.packages if name in choices), None):
                edges[present] += relying
                departs |= any(edge.parent for edge in relying)
            else:
                unanswered.append(stand_in)
        return cls(choices, positions, edges, departs, unanswered, findings)


def _with_additions(queue: list[Edge], graph: Graph, positions: Mapping[str, int]) -> Iterator[Edge]:
    """Empties the queue, which grows meanwhile, and then refills it with what the packages found so far add."""
    waiting = list(graph.additions)
    while True:
        yield from queue
        due = [addition for addition in waiting if applies(addition, positions, graph.universe.domain)]
        if not due:
            return
        waiting = [addition for addition in waiting if addition not in due]
        queue[:] = (Edge(next(iter(each.when), None), Dependency(each.package, each.needs), each.id) for each in due)


def _unknown_extra(name: str, choice: Choice, extra: str) -> Finding:
    offered = ", ".join(sorted(choice.metadata.extras)) or "none"
    return Finding("unknown-extra", "warning", f"{name} {choice.version} has no extra {extra!r}", f"it has: {offered}")
