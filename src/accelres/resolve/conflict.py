"""The error that says why a problem has no solution."""

from accelres.model.cause import Cause
from accelres.model.errors import ConflictError
from accelres.resolve.explain import explain, narrowed
from accelres.resolve.graph import Graph


class NoSolutionError(ConflictError):
    """Carries the proof, so that a caller can look for the nearest stack that works."""

    tried_in_part = False
    """Whether the way out in the hint was tried only on the packages in the conflict."""

    def __init__(self, causes: list[Cause], graph: Graph) -> None:
        for name in graph.universe.frameworks:
            if any(cause.kind == "unusable" and cause.package == name for cause in causes):
                # A named backend also decides which builds were candidates at all, which no step of the proof shows.
                causes = [*causes, *graph.problem.backend_causes(name)]
        self.proof = causes
        self.causes, self.graph = narrowed(causes, graph.domains), graph
        target = graph.problem.target
        lines = "".join(f"\n- {line}" for line in explain(self.causes, graph.domains))
        super().__init__(f"no solution for {target.hardware}, Python {target.python}, {target.platform}:{lines}")

    @property
    def packages(self) -> set[str]:
        """Returns the packages that take part in the conflict."""
        return {name for cause in self.causes for name in (cause.package, cause.other) if name}
