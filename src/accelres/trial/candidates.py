"""The lock that a move leads to, and the same versions for this machine."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.version import Version

from accelres.environment.interpreter import Interpreter
from accelres.knowledge.fit import fit
from accelres.knowledge.vocabulary import TORCH, is_accelerator_requirement, is_triton
from accelres.lock.pipeline import start_of
from accelres.lock.plan import Job
from accelres.lock.solve import solve
from accelres.model.demand import Demand
from accelres.model.errors import ConflictError, GaveUpError, HostError, NeedsBuildError, NetworkError, RefusalError
from accelres.model.finding import Place
from accelres.model.lock import LearnedRule, Lock
from accelres.model.progress import SILENT
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.project.targeting import choose_target
from accelres.resolve.resolver import NoSolutionError
from accelres.trial.search import Move

_MOST_LIFTED = 3


class Candidates:
    """Every solve starts from the first lock's pins, so only what must move does."""

    def __init__(self, job: Job, first: Lock) -> None:
        self._job = job._replace(settings=job.settings._replace(upgrade=False, upgrade_package=()))
        self._first = first
        self.may_move_torch = False
        self.may_overrule = False
        """Whether the user's pins and the rules give way to a move. Such a lock is tried, and never written."""
        self.was_blocked = False

    def solve(self, move: Move) -> tuple[Lock, list[str]] | None:
        """The lock, and what had to be overruled for it."""
        job, overruled = self._job, []
        for _ in range(_MOST_LIFTED + 1):
            try:
                lock = self._solve(job, move)
            except NoSolutionError as conflict:
                self.was_blocked = True
                if not self.may_overrule:
                    return None
                job, lifted = _without_causes(job, conflict)
                if not lifted:
                    return None
                overruled += lifted
            except (GaveUpError, NeedsBuildError, RefusalError):
                return None
            else:
                built = {name for name, version in _sources(lock) - _sources(self._first) if name in self._first.pins}
                return None if built else (lock, overruled)
        return None

    def _solve(self, job: Job, move: Move) -> Lock:
        first, wanted = self._first, {**move.wishes, **move.versions}
        packages = tuple(
            package._replace(version=wanted.get(package.name, package.version)) for package in first.packages
        )
        rules = [*first.learned, *move.additions, *(limit(name, to, first) for name, to in move.versions.items())]
        if first.build and not self.may_move_torch:
            rules.append(LearnedRule("", "", TORCH, f"=={first.build.release}", "torch stays", method="test"))
        start = start_of(job, first._replace(packages=packages))._replace(learned=rules)
        return solve(job.inputs, first.target, job.settings, SILENT, start, hashes=False).lock


def limit(name: str, version: str, first: Lock) -> LearnedRule:
    """Holds a package at a version, or further from the first lock's."""
    sign = "<=" if Version(version) < Version(first.pins[name]) else ">="
    return LearnedRule("", "", name, f"{sign}{version}", "it is being tried", method="test")


def _sources(lock: Lock) -> set[tuple[str, str]]:
    """What would have to be compiled. An old release without a wheel for this Python is not worth a build."""
    return {(each.name, each.version) for each in lock.packages if each.files and not each.files[0].is_wheel}


def _without_causes(job: Job, conflict: NoSolutionError) -> tuple[Job, list[str]]:
    demands = {
        cause.demand for cause in conflict.causes if cause.demand and cause.specifier and not cause.demand.direct
    }
    rules = {cause.rule for cause in conflict.causes if cause.rule and cause.rule in job.knowledge.entries}

    def loosened(group: Sequence[Demand]) -> tuple[Demand, ...]:
        return tuple(demand._replace(specifier="", hashes=()) if demand in demands else demand for demand in group)

    inputs = job.inputs._replace(
        requirements=loosened(job.inputs.requirements), constraints=loosened(job.inputs.constraints)
    )
    lifted = sorted(f"{demand} ({demand.place})" for demand in demands) + [f"the rule {rule}" for rule in sorted(rules)]
    return job._replace(inputs=inputs, knowledge=job.knowledge.lifting(rules)), lifted


class ThisMachine:
    """Where this machine is not the target, the same versions are tested on this machine's build of torch."""

    def __init__(self, job: Job, interpreter: Interpreter) -> None:
        self._job = job
        self.target = Target(interpreter.python, interpreter.platform)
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
        if not (is_accelerator_requirement(package.name) or is_triton(package.name)):
            yield Demand(package.name, f"=={Version(package.version).public}", Place("the lock under test"))
