"""Solves one problem against the open indexes."""

from collections.abc import Iterator
from contextlib import contextmanager

from accelres.accelerators.cuda import cuda_runtime
from accelres.accelerators.torch.framework import Torch
from accelres.accelerators.torch.reader import CachedWheelReader
from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.knowledge.vocabulary import TORCH
from accelres.lock.problem import Prepared, Start, prepare, with_named_torch_index
from accelres.model.cause import Reason
from accelres.model.demand import Inputs
from accelres.model.errors import NeedsBuildError, NetworkError, UnbuiltError
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.resolve.change import NO_CHANGE, Change
from accelres.resolve.masks import first
from accelres.resolve.problem import Problem
from accelres.resolve.resolver import NoSolutionError, Resolver
from accelres.resolve.solution import Solution
from accelres.resolve.universe import FrameworkFactory, Universe


class Session:
    def __init__(self, prepared: Prepared, resolver: Resolver, packages: PackageIndex) -> None:
        self.prepared, self.resolver, self.packages = prepared, resolver, packages
        self.wheel_costs: list[str] = []

    @property
    def index_failure(self) -> NetworkError | None:
        return self.resolver.universe.framework(Torch).index.failure

    def solve(self, *, thorough: bool = False) -> Solution:
        """With `thorough`, the way out of a conflict is tried on the whole stack."""
        try:
            return self._solve_with_wheels() if self.prepared.problem.prebuilt else self._solve_confirmed()
        except UnbuiltError as error:
            from accelres.lock.unbuilt import with_the_others

            raise with_the_others(error, self.resolver.universe) from None
        except NoSolutionError as conflict:
            from accelres.lock.advice import hints

            failure = self.index_failure
            if failure and (unknown := [c for c in conflict.causes if c.reason is Reason.UNKNOWN_TO_CATALOGUE]):
                build = conflict.graph.domains[TORCH].label(min(first(cause.mask) for cause in unknown))
                raise catalogue_lacks(failure, f"{TORCH} {build}") from None
            if failure and any(cause.reason is Reason.NOT_IN_CATALOGUE for cause in conflict.causes):
                raise NetworkError(
                    f"{failure.message}, and the catalogue has no build that fits", failure.hint
                ) from None
            conflict.hint = "\n".join([*self.packages.gaps, *hints(conflict, whole_stack=thorough)])
            raise

    def _solve_with_wheels(self) -> Solution:
        from accelres.lock.prebuilt import Resolved, conflict_hints, prefer_wheels, with_own_torch

        listed = [demand.name for demand in self.prepared.problem.requirements]
        first = with_own_torch(self.resolver, listed)
        if first is None:
            try:
                solution = self._solve_confirmed()
                first = Resolved(self.resolver, solution)
            except NoSolutionError as conflict:
                first = with_own_torch(self.resolver, sorted(conflict.packages.difference(listed)))
                if first is None:
                    self.packages.gaps += conflict_hints(self.resolver, sorted(conflict.packages))
                    raise
        (self.resolver, solution), self.wheel_costs = prefer_wheels(first)
        return solution

    def _solve_confirmed(self) -> Solution:
        """A cached page may lack a new release, so it is asked again before it causes a conflict or moves a pin."""
        while True:
            universe = self.resolver.universe
            try:
                solution = self.resolver.solve()
            except NoSolutionError as conflict:
                if not self.packages.ask_again(conflict.packages):
                    raise
            else:
                pins, choices = universe.problem.preferred, solution.choices
                moved = [name for name in pins if name in choices and choices[name].version != pins[name]]
                missed = [name for name, domain in universe.domains.items() if domain.was_missed]
                if not self.packages.ask_again([*moved, *missed]):
                    return solution
            self.resolver = type(self.resolver)(universe.of(universe.problem))


@contextmanager
def session(
    inputs: Inputs, target: Target, settings: Settings, progress: Progress, start: Start, change: Change = NO_CHANGE
) -> Iterator[Session]:
    settings = with_named_torch_index(settings, inputs, target)
    progress.status("reading the indexes")
    with open_index(settings, target, progress, inputs, start.ambient, start.knowledge) as index:
        prepared = prepare(inputs, settings, index, progress, start)
        prepared = prepared._replace(problem=change.applied_to(prepared.problem))
        universe = Universe(prepared.problem, index, [_torch(index, prepared.problem)], cuda_runtime)
        try:
            yield Session(prepared, _engine(settings)(universe), index)
        except (NoSolutionError, NeedsBuildError) as error:
            from accelres.lock.pythons import python_hints

            def index_for(other: Target) -> PackageIndex:
                return open_index(settings, other, progress, inputs, start.ambient, start.knowledge)

            hints = python_hints(prepared.problem.requirements, index, index_for)
            error.hint = "\n".join(filter(None, [*hints, error.hint]))
            raise


def _torch(index: PackageIndex, problem: Problem) -> FrameworkFactory:
    reader = CachedWheelReader(index, problem.knowledge)
    if not problem.prebuilt:
        return lambda universe: Torch(universe, index, reader)
    from accelres.accelerators.prebuilt.candidates import TorchWithPrebuilt
    from accelres.accelerators.prebuilt.wheels import Finder
    from accelres.knowledge.sources import consented_sources

    finder = Finder(index, consented_sources(problem.knowledge, problem.prebuilt))
    return lambda universe: TorchWithPrebuilt(universe, index, reader, finder)


def _engine(settings: Settings) -> type[Resolver]:
    if settings.resolver != "resolvelib":
        return Resolver
    from accelres.resolve.by_resolvelib import ResolvelibResolver

    return ResolvelibResolver


def catalogue_lacks(failure: NetworkError, release: str) -> NetworkError:
    message = f"{failure.message}, and the catalogue lacks the requirements of {release}"
    return NetworkError(message, "name a mirror with --torch-index-url, or try --torch-backend pypi")
