"""From inputs to a lock, for every command that resolves."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from accelres.accelerators.cuda import cuda_runtime
from accelres.accelerators.torch.framework import Torch
from accelres.accelerators.torch.reader import CachedWheelReader
from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.inputs.settings import from_environment
from accelres.knowledge.fit import wanted_family
from accelres.knowledge.vocabulary import TORCH
from accelres.lock.held import Held
from accelres.lock.packages import locked_packages, with_hashes
from accelres.lock.problem import REVISIONS, Prepared, Start, prepare, with_named_torch_index
from accelres.lock.remarks import remarks
from accelres.model.cause import Reason
from accelres.model.demand import Inputs
from accelres.model.errors import NeedsBuildError, NetworkError, UnbuiltError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.resolve.masks import first
from accelres.resolve.problem import Problem
from accelres.resolve.resolver import NoSolutionError, Resolver
from accelres.resolve.solution import Solution
from accelres.resolve.universe import FrameworkFactory, Universe
from accelres.support.untrusted import without_credentials


class Solved(NamedTuple):
    lock: Lock
    findings: tuple[Finding, ...]
    holds: Mapping[str, list[str]]
    """What keeps torch, the packages that pin it, and any that are far behind, from a newer release."""
    source: str | None
    """The index or page that torch comes from."""
    download_size: int | None
    """Of the files whose size is known."""
    index_failure: NetworkError | None
    """Why the PyTorch index could not be read."""
    wheel_costs: Sequence[str] = ()
    """What is older than it would be, for the sake of prebuilt wheels."""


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
                raise _lacking(failure, f"{TORCH} {build}") from None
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
def session(inputs: Inputs, target: Target, settings: Settings, progress: Progress, start: Start) -> Iterator[Session]:
    settings = with_named_torch_index(settings, inputs, target)
    progress.status("reading the indexes")
    with open_index(settings, target, progress, inputs, start.ambient, start.knowledge) as index:
        prepared = prepare(inputs, settings, index, progress, start)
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


def solve(
    inputs: Inputs, target: Target, settings: Settings, progress: Progress, start: Start, *, hashes: bool = True
) -> Solved:
    findings: list[Finding] = []
    if settings.torch_backend == "cpu" and wanted_family(target) != "cpu":
        cause = f"--torch-backend cpu: torch will not use the {target.gpus[0]}"
        findings.append(Finding("cpu-build", "warning", cause, "say --gpu none if that is what you mean"))
        target = Target(target.python, target.platform)
    with session(inputs, target, settings, progress, start) as opened:
        solution, problem = opened.solve(), opened.prepared.problem
        held = Held(opened.resolver, solution)
        from_catalogue = any(choice.from_catalogue for choice in solution.choices.values())
        named_index = None if settings.index_url == from_environment("index_url") else settings.index_url
        lock = Lock(
            target,
            solution.build,
            tuple(locked_packages(solution, problem)),
            options={REVISIONS: opened.prepared.revisions} if opened.prepared.revisions else {},
            rules=held.rules(),
            periods=held.periods(),
            learned=tuple(start.learned),
            index_url=without_credentials(named_index or inputs.index_url or "") or None,
            extra_index_urls=_public((*settings.extra_index_url, *inputs.extra_index_urls, *_bound(inputs, solution))),
            find_links=_public((*settings.find_links, *inputs.find_links)),
            no_index=inputs.no_index,
            hashed=hashes and not from_catalogue,
            from_catalogue=from_catalogue,
            no_deps=solution.departs_from_metadata,
        )
        findings += [*opened.prepared.findings, *_catalogue_findings(opened, solution), *solution.findings]
        findings += [*held.warnings(), *remarks(lock, opened.prepared, opened.resolver.universe, held)]
        findings += _yanked(opened, solution)
        if lock.hashed:
            lock = with_hashes(lock, opened.packages, problem.requirements)
        sizes = [package.files[0].size or 0 for package in lock.packages if package.files and not package.provided]
        return Solved(
            lock,
            (*opened.packages.warnings, *findings),
            held.rows(),
            _torch_source(opened, solution),
            sum(sizes) or None,
            opened.index_failure,
            wheel_costs=opened.wheel_costs,
        )


def _yanked(opened: Session, solution: Solution) -> Iterator[Finding]:
    for name, choice in solution.choices.items():
        may_be = choice.files and not (choice.page or choice.direct) and opened.resolver.universe.domain(name).yanked
        if may_be and (warning := opened.packages.yank_warning(name, choice.version)):
            yield warning


def _public(urls: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(without_credentials, urls)))


def _bound(inputs: Inputs, solution: Solution) -> list[str]:
    return [url for name, url in sorted(inputs.package_indexes.items()) if name in solution.choices]


def _catalogue_findings(opened: Session, solution: Solution) -> Iterator[Finding]:
    failure = opened.index_failure
    if failure is None:
        return
    for name, choice in solution.choices.items():
        if choice.incomplete:
            raise _lacking(failure, f"{name} {choice.version}")
    if any(choice.from_catalogue for choice in solution.choices.values()):
        cause = f"{failure.message}; torch's build comes from the bundled catalogue, so the lock has no hashes"
        yield Finding("catalogue", "warning", cause, "lock again where the PyTorch index can be reached")
    else:
        cause = f"{failure.message}; the bundled catalogue was used to rule out its builds"
        yield Finding("catalogue", "note", cause)


def _lacking(failure: NetworkError, release: str) -> NetworkError:
    message = f"{failure.message}, and the catalogue lacks the requirements of {release}"
    return NetworkError(message, "name a mirror with --torch-index-url, or try --torch-backend pypi")


def _torch_source(opened: Session, solution: Solution) -> str | None:
    torch = solution.choices.get(TORCH)
    if torch is None or torch.provided:
        return None
    if torch.page:
        return torch.page.removesuffix("/torch/")
    return torch.direct.location if torch.direct else opened.packages.listing(TORCH).location
