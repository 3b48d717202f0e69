"""Install and run candidates for the search, within a budget of runs."""

from collections.abc import Sequence
from functools import cache

from accelres.index.client import PackageIndex
from accelres.install.installer import InstallerError
from accelres.knowledge.vocabulary import in_family, is_accelerator_requirement
from accelres.lock.job import Job
from accelres.model.lock import LearnedRule, Lock
from accelres.model.progress import Progress
from accelres.model.release import HAS_WHEEL, HIDDEN, PRERELEASE, YANKED
from accelres.model.trial import Trial
from accelres.support.names import normalise, some_of
from accelres.support.tracebacks import StackFrame
from accelres.trial.candidates import Candidates, ThisMachine
from accelres.trial.failure import RunFailure
from accelres.trial.imports import import_command
from accelres.trial.scratch import Scratch
from accelres.trial.search import Attempt, DatedRelease, Move, OutOfRunsError
from accelres.trial.secrets import without_secrets
from accelres.verify.providers import addition_for

Pins = frozenset[tuple[str, str]]


class ScratchBench:
    def __init__(
        self, trial: Trial, job: Job, first: Lock, scratch: Scratch, index: PackageIndex, progress: Progress
    ) -> None:
        self._trial, self._job, self._scratch, self._index, self._progress = trial, job, scratch, index, progress
        self._first = first
        self.candidates = Candidates(job, first)
        self.machine = ThisMachine(job, scratch.interpreter)
        self.runs = 0
        self.overruled: list[str] = []
        """What stood in the way of the lock that passed last."""
        self._attempts: dict[Pins, Attempt | None] = {}
        self._additions: dict[Pins, LearnedRule | None] = {}
        self.releases = cache(self._releases)

    def attempt(self, move: Move) -> Attempt | None:
        solved = (self._first, []) if move == Move() else self.candidates.solve(move)
        if solved is None:
            return None
        lock, overruled = solved
        key = frozenset(lock.pins.items())
        if key not in self._attempts:
            try:
                self._attempts[key] = self.run(lock)
            except InstallerError:
                if lock is self._first:
                    raise
                self._attempts[key] = None
        attempt = self._attempts[key]
        if attempt and not attempt.failure:
            self.overruled = overruled
        return attempt

    def run(self, lock: Lock, *, is_confirmation: bool = False) -> Attempt:
        """Installs and runs a lock. A confirmation may exceed the budget, since nothing is learned without one."""
        if self.runs >= self._trial.runs and not is_confirmation:
            raise OutOfRunsError
        self.runs += 1
        label = f"run {self.runs}, {'again ' * is_confirmation}with {self._difference(lock)}"
        listed = {demand.name for demand in self._job.inputs.requirements}
        with self._progress.task(f"{label} (at most {self._trial.runs} to search)", None):
            self._scratch.install(self.machine.version_of(lock))
            self._progress.say(label)
            failure = None
            if self._trial.imports:
                failure = self._scratch.run(import_command(self._job, self._scratch), self._trial.seconds, listed)
            if self._trial.command and not failure:
                failure = self._scratch.run(self._trial.command, self._trial.seconds, listed)
        if failure is None:
            return Attempt(lock, None)
        # The summary is cut short for the lock, and half of a secret would not be recognised.
        failure = failure._replace(errors=tuple(without_secrets(line, self._trial) for line in failure.errors))
        self._progress.say(f"  failed: {failure.summary}")
        return self._with_suspects(lock, failure)

    @property
    def proved(self) -> Trial:
        """The test without its command, if that never started the scratch environment's Python."""
        return self._trial if self._scratch.was_used else self._trial._replace(command=None)

    def addition(self, attempt: Attempt) -> LearnedRule | None:
        failure, key = attempt.failure, frozenset(attempt.lock.pins.items())
        if failure and key not in self._additions:
            is_asking = "install" in failure.words or any("ImportError" in line for line in failure.errors)
            words = failure.words if is_asking else []
            found = None
            if failure.missing_module or words:
                knowledge = self._job.knowledge
                found = addition_for(
                    failure.missing_module, attempt.callers, attempt.lock, self._index, knowledge, words
                )
            self._additions[key] = found and found._replace(method="test")
        return self._additions.get(key)

    def may_move_unsuspected(self, name: str) -> bool:
        return not (in_family(name) or is_accelerator_requirement(name))

    def _releases(self, name: str) -> Sequence[DatedRelease]:
        if any(each.name == name and (each.direct or each.provided) for each in self._first.packages):
            return ()
        listing = self._index.listing(name)
        rows = zip(listing.versions, listing.dates, listing.flags, strict=True)
        wanted = HAS_WHEEL | PRERELEASE | YANKED | HIDDEN
        locked = self._first.pins.get(name)
        return [
            DatedRelease(version, day)
            for version, day, flags in rows
            if flags & wanted == HAS_WHEEL or version == locked
        ]

    def _with_suspects(self, lock: Lock, failure: RunFailure) -> Attempt:
        owner = cache(self._scratch.owner)

        def owners(frames: Sequence[StackFrame]) -> tuple[str, ...]:
            innermost_first = (owner(frame.module) for frame in reversed(frames) if frame.module)
            return tuple(dict.fromkeys(filter(None, innermost_first)))

        callers = owners(failure.last_call)
        named = [owner(module) for module in failure.named_modules]
        if definition := failure.named_definition:
            needed = [each.name for each in lock.packages if not callers or callers[0] in each.via.packages]
            named.append(self._scratch.definer(definition, [*needed, *callers, *lock.pins]))
        words = [word.strip("`'\":,") for line in failure.errors for word in line.split()]
        # A type such as `numpy.float32` is a weaker sign than a frame, since it may only be the data.
        of_types = (owner(word.partition(".")[0]) for word in words if word.partition(".")[2].isidentifier())
        suspects = (*named, *map(normalise, words), *owners(failure.frames), *of_types)
        return Attempt(
            lock, failure, tuple(name for name in dict.fromkeys(suspects) if name and name in lock.pins), callers
        )

    def _difference(self, lock: Lock) -> str:
        moved = [f"{name} {version}" for name, version in lock.pins.items() if self._first.pins.get(name) != version]
        return some_of(moved, 3) or "the lock as solved"
