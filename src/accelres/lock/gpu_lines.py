"""Advises a requirement that can run, where the user's line asks for a build that cannot."""

from itertools import islice

from accelres.knowledge.cuda import gpu_package, other_lines
from accelres.model.demand import Demand
from accelres.model.errors import AccelresError
from accelres.resolve.change import ProblemChange
from accelres.resolve.resolver import NoSolutionError, Resolver

_MOST_LINES = 3


def other_line(conflict: NoSolutionError) -> str | None:
    """Advises another requirement for a GPU package, if it solves together with the other lines of the conflict."""
    universe, problem = conflict.graph.universe, conflict.graph.problem
    demands = [cause.demand for cause in conflict.causes if cause.demand in problem.requirements]
    for demand in filter(None, demands):
        package = gpu_package(problem.knowledge, demand.name, demand.extras)
        if package is None or not package.uses_cuda:
            continue
        if package.is_for_gpu and not package.has_cuda_on(problem.target.platform):
            wsl = "; WSL 2 counts as Linux" if problem.target.platform.system == "windows" else ""
            return f"{package.name} has no CUDA build for {problem.target.platform}{wsl}"
        others = tuple(each for each in problem.requirements if each != demand and each.name in conflict.packages)
        for line in islice(other_lines(problem.knowledge, package, problem.target), _MOST_LINES):
            problem.progress.status(f"trying {line}")
            for specifier in dict.fromkeys((demand.specifier, "")):
                new = Demand(line.name, specifier, demand.place, line.extras)
                try:
                    solution = Resolver.solve_under(ProblemChange(only=(new, *others), quick=True), universe).solution
                except AccelresError:
                    continue
                if choice := solution.choices.get(line.name):
                    return f"ask for {new} instead ({demand.place}), which gives {line.name} {choice.version}"
    return None
