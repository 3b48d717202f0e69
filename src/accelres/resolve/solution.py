"""The packages that a finished search leaves, and who needs each."""

from typing import NamedTuple

from accelres.model.build import Build
from accelres.model.finding import Finding
from accelres.model.release import Dependency
from accelres.resolve.domain import Choice
from accelres.resolve.graph import Graph
from accelres.resolve.masks import VersionMasks, first, parse_version


class Edge(NamedTuple):
    parent: str | None
    """None for the user's own line."""
    dependency: Dependency


class Solution(NamedTuple):
    choices: dict[str, Choice]
    positions: dict[str, int]
    edges: dict[str, list[Edge]]
    """Into each package."""
    departs_from_metadata: bool
    lacks_triton: bool
    """Something requires triton, and torch brought no stand-in for it."""
    findings: list[Finding]

    @property
    def build(self) -> Build | None:
        return self.choices["torch"].build if "torch" in self.choices else None

    @classmethod
    def of(cls, graph: Graph) -> "Solution":
        """Walks from the user's lines, so that a torch which served only to choose a backend is left out."""
        choices: dict[str, Choice] = {}
        positions: dict[str, int] = {}
        edges: dict[str, list[Edge]] = {}
        findings: list[Finding] = []
        followed: set[tuple[str, str]] = set()
        on_triton: list[Edge] = []
        departs = False
        queue = [Edge(None, demand.dependency) for demand in graph.problem.requirements]
        for parent, declared in queue:
            needs = list(graph.effective([declared]))
            departs |= parent is not None and not needs
            for need in needs:
                name = need.name
                if name == "triton" and graph.tritons and parent != "torch":
                    on_triton.append(Edge(parent, need))
                    continue
                if name not in choices:
                    positions[name] = first(graph.solver.allowed[name])
                    choices[name] = graph.choices[graph.key(name, positions[name])]
                    queue += (Edge(name, further) for further in choices[name].metadata.dependencies)
                choice = choices[name]
                edges.setdefault(name, []).append(Edge(parent, need))
                if parent and (need != declared or choice.provided):
                    departs |= not VersionMasks([str(parse_version(choice.version))]).matching(declared.specifier)
                for extra in need.extras:
                    if parent is None and extra not in choice.metadata.extras:
                        findings.append(_unknown_extra(name, choice, extra))
                    if (name, extra) not in followed:
                        followed.add((name, extra))
                        queue += (Edge(name, further) for further in choice.metadata.extras.get(extra, ()))
        stand_in = next((name for name in graph.tritons if name in choices), None)
        if stand_in:
            edges[stand_in] += on_triton
            departs |= any(edge.parent for edge in on_triton)
        return cls(choices, positions, edges, departs, bool(on_triton) and not stand_in, findings)


def _unknown_extra(name: str, choice: Choice, extra: str) -> Finding:
    offered = ", ".join(sorted(choice.metadata.extras)) or "none"
    return Finding("unknown-extra", "warning", f"{name} {choice.version} has no extra {extra!r}", f"it has: {offered}")
