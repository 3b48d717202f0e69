"""Opens the indexes and solves one problem against them, adding advice to any failure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from accelres.accelerators.cuda import cuda_runtime
from accelres.accelerators.torch.framework import Torch
from accelres.accelerators.torch.reader import CachedWheelReader
from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.inputs.installers.constraints import with_constraints
from accelres.knowledge.release_dates import release_dates
from accelres.knowledge.sources import consented_sources
from accelres.knowledge.vocabulary import TORCH
from accelres.lock.advice import hints
from accelres.lock.problem import Prepared, Start, prepare, with_named_torch_index
from accelres.lock.pythons import IndexFor, python_hints
from accelres.lock.unbuilt import with_the_others
from accelres.model.cause import Reason
from accelres.model.demand import Demand, Inputs
from accelres.model.errors import NeedsBuildError, NetworkError, UnbuiltError
from accelres.model.lock import UNLISTED
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.resolve.change import NO_CHANGE, ProblemChange
from accelres.resolve.masks import first
from accelres.resolve.period import may_have_period
from accelres.resolve.problem import Problem
from accelres.resolve.resolver import NoSolutionError, Resolver
from accelres.resolve.solution import Solution
from accelres.resolve.universe import FrameworkFactory, Universe


class Session:
    """`resolver` is the one whose solution was returned last, so it can explain that solution."""

    def __init__(self, prepared: Prepared, resolver: Resolver, packages: PackageIndex, index_for: IndexFor) -> None:
        self.prepared, self.resolver, self.packages = prepared, resolver, packages
        self.index_for = index_for
        """Opens the same indexes for another target."""
        self.wheel_costs: list[str] = []
        """What is older than it would be, for the sake of prebuilt wheels."""

    @property
    def index_failure(self) -> NetworkError | None:
        return self.resolver.universe.framework(Torch).index.failure

    def solve(self, *, thorough: bool = False) -> Solution:
        """Returns the solution. With `thorough`, the advice for a conflict is tried on the whole stack."""
        try:
            self._solve_giving_way()
        except UnbuiltError as error:
            raise with_the_others(error, self.resolver.universe) from None
        except NoSolutionError as conflict:
            self._blame_the_index(conflict)
            conflict.hint = "\n".join([*self.packages.gaps, *hints(conflict, whole_stack=thorough)])
            raise
        self._add_imports()
        return self.resolver.solution

    def solve_quietly(self) -> Resolver:
        """Solves, and spends no time on advice if that fails."""
        self._solve_giving_way()
        self._add_imports()
        return self.resolver

    def _solve_plainly(self) -> None:
        self.resolver = self._solved_with_wheels() if self.prepared.problem.prebuilt else self._solved()

    def _restate(self, change: ProblemChange) -> None:
        self.prepared = self.prepared._replace(problem=change.applied_to(self.prepared.problem))
        self.resolver = type(self.resolver)(self.resolver.universe.of(self.prepared.problem))

    def _solve_giving_way(self) -> None:
        """Solves, giving up each wish of the code that is part of a conflict. Caps go first, as old code sets them."""
        wishes = self.prepared.wishes
        places = {*(bound.place for bound in wishes.bounds), *wishes.features.values()}
        while True:
            try:
                return self._solve_plainly()
            except NoSolutionError as conflict:
                blamed = [cause for cause in conflict.causes if cause.kind == "use" and cause.place in places]
                if not blamed:
                    raise
                place = min(blamed, key=lambda cause: "<" not in cause.specifier).place
                places.discard(place)
                self._restate(ProblemChange(without_use=place))

    def _add_imports(self) -> None:
        prepared, start = self.prepared, self.prepared.start
        had_imports = start.previous and any(package.via.imports for package in start.previous.packages)
        if not (start.code and (start.code.files or had_imports) and prepared.problem.knowledge.heeds(UNLISTED)):
            return
        from accelres.lock.unlisted import complete  # A lock without code does not load the table.

        tried: dict[Resolver, Session] = {self.resolver: self}

        def solve_with(demands: Sequence[Demand]) -> Resolver:
            other = Session(prepared, self.resolver, self.packages, self.index_for)
            other._restate(ProblemChange(requiring=tuple(demands)))
            other._solve_giving_way()
            tried[other.resolver] = other
            return other.resolver

        solver = None if start.code_only_warns else solve_with
        self.resolver, findings = complete(
            self.resolver, solver, start.code, prepared.inputs, self.packages, start.previous
        )
        best = tried[self.resolver]
        self.prepared = best.prepared._replace(findings=[*prepared.findings, *findings])
        self.wheel_costs = best.wheel_costs

    def _solved(self) -> Resolver:
        """Solves, and does so again if a cached page that caused a conflict or moved a pin turns out to be outdated."""
        while True:
            try:
                self.resolver.solve()
            except NoSolutionError as conflict:
                if not self.packages.ask_again(conflict.packages):
                    raise
            else:
                if not self.packages.ask_again(_doubtful_pages(self.resolver)):
                    return self.resolver
            self.resolver = type(self.resolver)(self.resolver.universe.of(self.resolver.problem))

    def _solved_with_wheels(self) -> Resolver:
        from accelres.lock.prebuilt import conflict_hints, prefer_wheels, with_own_torch

        listed = [demand.name for demand in self.prepared.problem.requirements]
        try:
            first = with_own_torch(self.resolver, listed) or self._solved()
        except NoSolutionError as conflict:
            other = with_own_torch(self.resolver, sorted(conflict.packages.difference(listed)))
            if other is None:
                self.packages.gaps += conflict_hints(self.resolver, sorted(conflict.packages))
                raise
            first = other
        best, self.wheel_costs = prefer_wheels(first)
        return best

    def _blame_the_index(self, conflict: NoSolutionError) -> None:
        """Raises NetworkError if the conflict may exist only because the PyTorch index could not be read."""
        failure = self.index_failure
        if failure and (unknown := [each for each in conflict.causes if each.reason is Reason.UNKNOWN_TO_CATALOGUE]):
            build = conflict.graph.domains[TORCH].label(min(first(cause.mask) for cause in unknown))
            raise catalogue_lacks(failure, f"{TORCH} {build}") from None
        if failure and any(cause.reason is Reason.NOT_IN_CATALOGUE for cause in conflict.causes):
            raise NetworkError(f"{failure.message}, and the catalogue has no build that fits", failure.hint) from None


def _doubtful_pages(resolver: Resolver) -> list[str]:
    """Returns the packages whose pin moved or whose page lacked a wanted release, which a stale cache would explain."""
    pins, choices = resolver.problem.preferred, resolver.solution.choices
    moved = [name for name in pins if name in choices and choices[name].version != pins[name]]
    return [*moved, *(name for name, domain in resolver.universe.domains.items() if domain.was_missed)]


@contextmanager
def session(
    inputs: Inputs,
    target: Target,
    settings: Settings,
    progress: Progress,
    start: Start,
    change: ProblemChange = NO_CHANGE,
) -> Iterator[Session]:
    settings = with_named_torch_index(settings, inputs, target)
    progress.status("reading the indexes")
    with open_index(settings, target, progress, inputs, start.ambient, start.knowledge) as index:
        if not start.ambient:
            inputs = with_constraints(inputs, index.config.installers)
        prepared = prepare(inputs, settings, index, progress, start)
        prepared = prepared._replace(problem=change.applied_to(prepared.problem))
        if may_have_period(prepared.problem):
            index.complete_dates(partial(release_dates, start.knowledge.tables))
        universe = Universe(prepared.problem, index, [_torch(index, prepared.problem)], cuda_runtime)

        def index_for(other: Target) -> PackageIndex:
            return open_index(settings, other, progress, inputs, start.ambient, start.knowledge)

        opened = Session(prepared, _engine(settings)(universe), index, index_for)
        try:
            yield opened
        except (NoSolutionError, NeedsBuildError) as error:
            pythons = python_hints(opened.resolver, error, index, index_for)
            error.hint = "\n".join(filter(None, [*pythons, error.hint]))
            raise


def _torch(index: PackageIndex, problem: Problem) -> FrameworkFactory:
    """Returns what makes torch's candidates. The code for prebuilt wheels is loaded only when they are allowed."""
    reader = CachedWheelReader(index, problem.knowledge)
    if not problem.prebuilt:
        return lambda universe: Torch(universe, index, reader)
    from accelres.accelerators.prebuilt.candidates import TorchWithPrebuilt
    from accelres.accelerators.prebuilt.wheels import Finder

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
