"""Find out how far each vulnerable package can move, and what holds it beyond that."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from packaging.version import Version

from accelres.inputs.evaluate import evaluate_metadata
from accelres.knowledge.vocabulary import TORCH
from accelres.knowledge.wording import statement
from accelres.lock.drafting import start_of
from accelres.lock.job import Job
from accelres.lock.session import session
from accelres.model.demand import Demand
from accelres.model.errors import GaveUpError, NeedsBuildError
from accelres.model.finding import Place
from accelres.model.progress import Progress
from accelres.model.release import Installed
from accelres.model.target import Target
from accelres.resolve.change import ProblemChange
from accelres.resolve.explain import explain_steps
from accelres.resolve.holds import Holds
from accelres.resolve.obeying import broken_warnings, sources
from accelres.resolve.resolver import NoSolutionError, Resolver
from accelres.resolve.solution import Solution
from accelres.support.versions import matches, release_of

Fixes = Mapping[str, Sequence[Version]]
"""For each vulnerable package, the releases that first fix one of its vulnerabilities, newest first."""

_MOST_STEPS = 3
_FIX = Place("the fix")


class Upgrade(NamedTuple):
    to: str | None = None
    """The release that the package can move to, if that fixes anything."""
    along: tuple[str, ...] = ()
    """The other packages that move with it."""
    held_by: tuple[str, ...] = ()
    """What keeps it from the first fix that it cannot reach."""


def moves_in_lock(job: Job, fixes: Fixes, progress: Progress) -> tuple[dict[str, Upgrade], dict[str, str]]:
    """Return the move of each package, and the pins after all of them. Each is tried on top of the earlier ones."""
    settings = job.settings._replace(advisories=None)  # The fixes stand in for its floors.
    with session(job.inputs, job.chosen.target, settings, progress, start_of(job, job.previous)) as opened:
        opened.solve()
        mover = _Mover(opened.resolver, may_change_torch=job.settings.allow_torch_change)
        moves = {}
        for name, releases in fixes.items():
            progress.status(f"trying to move {name}")
            if name in mover.solution.choices:
                moves[name] = mover.move(name, releases)
        return moves, _pins(mover.solution)


def moves_in_environment(installed: Mapping[str, Installed], fixes: Fixes, target: Target) -> dict[str, Upgrade]:
    """Judge by the installed packages' own requirements, since an environment does not say what its user asked for."""
    needs = []
    for package in installed.values():
        with suppress(ValueError):
            metadata = evaluate_metadata(package.name, package.version, package.requires_dist, (), "", target)
            needs += [(package, need) for need in metadata.dependencies if need.name in fixes]
    moves = {}
    for name, releases in fixes.items():
        move = Upgrade()
        for release in map(str, releases):
            caps = [(each, need) for each, need in needs if need.name == name and not matches(need.specifier, release)]
            if not caps:
                move = move._replace(to=release)
                break
            move = Upgrade(held_by=tuple(f"{each.name} {each.version} needs {need}" for each, need in caps))
        moves[name] = move
    return moves


class _Mover:
    def __init__(self, resolver: Resolver, *, may_change_torch: bool) -> None:
        self.solution = self._first = resolver.solution
        self._universe, self._may_change_torch = resolver.universe, may_change_torch
        self._dated_foundations = set(filter(resolver.periods.of, resolver.problem.knowledge.period_lists.foundations))
        self._floors: tuple[Demand, ...] = ()

    def move(self, name: str, releases: Sequence[Version]) -> Upgrade:
        before, held_by = _pins(self.solution), []
        for release in releases:
            if not (reasons := self._try(name, release)):
                break
            held_by = reasons
        after = _pins(self.solution)
        is_fixing = name in after and bool(releases) and _release(after[name]) >= releases[-1]
        along = (f"{other} {before[other]} -> {after[other]}" for other in _moved(before, after) if other != name)
        return Upgrade(after[name] if is_fixing else None, tuple(along), tuple(held_by))

    def _try(self, name: str, release: Version) -> list[str]:
        """Move a package to this release or the nearest later one, or else return why it cannot go there."""
        pins, domain = _pins(self.solution), self._universe.domain(name)
        if _release(pins[name]) >= release:
            return []
        floor = Demand(name, f">={release}", _FIX)
        later = [version for version in domain.versions if _release(version) >= release]
        nearest = {name: release_of(later[-1])} if later else {}
        change = ProblemChange(constraining=(*self._floors, floor), preferring=pins | nearest, quick=True)
        try:
            moved = Resolver.solve_under(change, self._universe).solution
        except NoSolutionError as conflict:
            holds = Holds(conflict.graph, self.solution.positions, conflict.proof).of(name)
            steps = islice((step for step in holds if step[0].place != _FIX), _MOST_STEPS)
            return explain_steps(steps, conflict.graph.domains) or [f"no {name}>={release} is there for this target"]
        except (GaveUpError, NeedsBuildError) as error:
            return [error.message]
        objections = list(islice(self._objections(name, release, moved), _MOST_STEPS))
        if not objections:
            self.solution, self._floors = moved, (*self._floors, floor)
        return objections

    def _objections(self, name: str, release: Version, moved: Solution) -> Iterator[str]:
        """Say what a move would cost that the user has not agreed to."""
        before, after = _pins(self.solution), _pins(moved)
        if TORCH in _moved(before, after) and not self._may_change_torch:
            yield f"that changes torch from {before[TORCH]} to {after[TORCH]}; --allow-torch-change consents to it"
        for other in _moved(before, after):
            old, new = _release(before[other]), _release(after[other])
            if new < old:
                yield f"{name}>={release} would take {other} back from {old} to {new}"
            elif other in self._dated_foundations and new.release[:2] != old.release[:2]:
                lift = f"`accelres lock --upgrade-package {other}` lifts that"
                yield f"a period keeps {other} at {old}, since its later releases break their callers; {lift}"
        for other in sorted(sources(moved) - sources(self.solution)):
            yield f"{other} {after[other]} would have to be built from source"
        broken = list(broken_warnings(self._universe, self._first))
        yield from (
            f"{statement(each)} [{each.id}]" for each in broken_warnings(self._universe, moved) if each not in broken
        )


def _pins(solution: Solution) -> dict[str, str]:
    return {name: choice.version for name, choice in solution.choices.items()}


def _moved(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return [name for name in sorted(before) if after.get(name, before[name]) != before[name]]


def _release(version: str) -> Version:
    return Version(release_of(version))
