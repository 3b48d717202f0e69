"""Solves for the lock that a move leads to, and for the same versions on this machine."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from accelres.environment.interpreter import Interpreter
from accelres.knowledge.constraints import bound_of_learned
from accelres.knowledge.fit import fit
from accelres.knowledge.vocabulary import TORCH, is_accelerator_requirement
from accelres.lock.drafting import start_of
from accelres.lock.job import Job
from accelres.lock.solve import solve
from accelres.model.demand import Demand
from accelres.model.errors import ConflictError, GaveUpError, HostError, NeedsBuildError, NetworkError, RefusalError
from accelres.model.finding import Place
from accelres.model.lock import LearnedRule, Lock
from accelres.model.progress import SILENT
from accelres.model.settings import Settings
from accelres.project.targeting import choose_target
from accelres.resolve.change import ProblemChange
from accelres.resolve.resolver import NoSolutionError
from accelres.trial.search import Move

_MOST_LIFTED = 3


class Candidates:
    """Solves each move from the first lock's pins, so that only what must move does."""

    def __init__(self, job: Job, first: Lock) -> None:
        self._job = job._replace(settings=job.settings._replace(upgrade=False, upgrade_package=()))
        self._first = first
        self.may_move_torch = False
        self.may_overrule = False
        """Whether the user's pins and the rules give way to a move. Such a lock is tried, and never written."""
        self.was_blocked = False

    def solve(self, move: Move) -> tuple[Lock, list[str]] | None:
        """Returns the lock and what had to be overruled for it, or None if no lock makes the move."""
        job, first = self._job, self._first
        wanted = {name: version for name, version in {**move.wishes, **move.versions}.items() if name in first.pins}
        rules = tuple(self._rules_of(move))
        change, overruled = ProblemChange(preferring=wanted, bounds=tuple(map(bound_of_learned, rules))), []
        start = start_of(job, first)
        for _ in range(_MOST_LIFTED + 1):
            try:
                lock = solve(job.inputs, first.target, job.settings, SILENT, start, hashes=False, change=change).lock
            except NoSolutionError as conflict:
                self.was_blocked = True
                if not self.may_overrule:
                    return None
                change, lifted = _overruling(change, conflict)
                if not lifted:
                    return None
                overruled += lifted
            except (GaveUpError, NeedsBuildError, RefusalError):
                return None
            else:
                if any(name in first.pins for name, _ in _sources(lock) - _sources(first)):
                    return None  # An old release without a wheel for this Python is not worth a build.
                return lock._replace(learned=(*first.learned, *rules)), overruled
        return None

    def _rules_of(self, move: Move) -> Iterator[LearnedRule]:
        first = self._first
        yield from move.additions
        yield from (limit(name, version, first) for name, version in move.versions.items())
        if first.build and not self.may_move_torch:
            yield _rule_on(TORCH, f"=={first.build.release}", "torch stays")


def _rule_on(name: str, needs: str, reason: str) -> LearnedRule:
    return LearnedRule(package="", versions="", provider=name, needs=needs, reason=reason, method="test")


def limit(name: str, version: str, first: Lock) -> LearnedRule:
    """Returns a rule that holds a package at a version, or at one that is further from the first lock's."""
    sign = "<=" if Version(version) < Version(first.pins[name]) else ">="
    return _rule_on(name, f"{sign}{version}", "it is being tried")


def _sources(lock: Lock) -> set[tuple[str, str]]:
    """Returns the releases that would have to be built."""
    return {(each.name, each.version) for each in lock.packages if each.files and not each.files[0].is_wheel}


def _overruling(change: ProblemChange, conflict: NoSolutionError) -> tuple[ProblemChange, list[str]]:
    """Extends a change so that it lifts the pins and the rules in a conflict, and describes each of them."""
    demands = {
        cause.demand for cause in conflict.causes if cause.demand and cause.specifier and not cause.demand.direct
    }
    known = conflict.graph.problem.knowledge.entries
    rules = {cause.rule for cause in conflict.causes if cause.rule and cause.rule in known}
    lifted = sorted(f"{demand} ({demand.place})" for demand in demands) + [f"the rule {rule}" for rule in sorted(rules)]
    return replace(change, loosening={*change.loosening, *demands}, lifting={*change.lifting, *rules}), lifted


class ThisMachine:
    """Adapts a lock for another target to this machine, keeping its versions and changing its build of torch."""

    def __init__(self, job: Job, interpreter: Interpreter) -> None:
        self._job = job
        self.target = interpreter.target()
        with suppress(HostError):
            self.target = choose_target(Settings(python=str(interpreter.executable))).target
        self._has_own_build = True

    def exercises_gpu(self, lock: Lock) -> bool:
        return bool(self.target.gpus) and lock.target.vendor == self.target.vendor and self._runs(lock)

    def version_of(self, lock: Lock) -> Lock:
        is_same_platform = lock.target.platform.key == self.target.platform.key
        if is_same_platform and (self._runs(lock) or not self._has_own_build):
            return lock
        try:
            own = self._solve(lock)
        except (ConflictError, NetworkError) as error:
            if not is_same_platform:
                error.hint = f"this is the lock as it would be for this machine; run the test on {lock.target.platform}"
                raise
            own = None
        # A GPU build runs on a CPU too, and is used if this machine's own cannot be had.
        self._has_own_build = own is not None and not own.from_catalogue
        return own if own and (self._has_own_build or not is_same_platform) else lock

    def _runs(self, lock: Lock) -> bool:
        if lock.build is None or lock.build.family == "cpu" or lock.build.origin in ("environment", "direct"):
            return True
        return bool(self.target.gpus) and not fit(self._job.knowledge, lock.build, self.target).misfit

    def _solve(self, lock: Lock) -> Lock:
        job = self._job
        inputs = job.inputs._replace(
            requirements=tuple(each._replace(specifier="", hashes=()) for each in job.inputs.requirements),
            constraints=tuple(_same_releases(lock)),
            backend_hints=(),
        )
        backend = "pypi" if job.settings.torch_backend == "pypi" else "auto"
        settings = job.settings._replace(torch_backend=backend, upgrade=False, upgrade_package=())
        start = start_of(job, None)._replace(learned=lock.learned)
        return solve(inputs, self.target, settings, SILENT, start, hashes=False).lock


def _same_releases(lock: Lock) -> Iterator[Demand]:
    for package in lock.packages:
        if not is_accelerator_requirement(package.name):
            yield Demand(package.name, f"=={Version(package.version).public}", Place("the lock under test"))
