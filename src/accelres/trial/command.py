"""Test a solved lock. If it fails, find the nearest one that passes, and turn the difference into rules."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.version import Version

from accelres.index.opening import open_index
from accelres.knowledge.vocabulary import TORCH
from accelres.lock.command import Locked, LockRequest, save
from accelres.lock.drafting import draft, refuse_torch_change
from accelres.lock.imported import with_foreign_pins
from accelres.lock.job import Job, jobs_of
from accelres.lock.learned import learned_findings
from accelres.lock.pipeline import solve_jobs
from accelres.lock.solved import Solved
from accelres.model.errors import RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import LearnedRule, Lock, Tested
from accelres.model.progress import Progress
from accelres.model.trial import Trial
from accelres.project.project import Project
from accelres.support.names import names
from accelres.trial.bench import ScratchBench
from accelres.trial.candidates import limit
from accelres.trial.scratch import Scratch, scratch_environment
from accelres.trial.search import Attempt, Blame, Cure, Move, OutOfRunsError, VersionSearch
from accelres.trial.secrets import recorded


class Verdict(NamedTuple):
    """A lock that passed the user's test."""

    lock: Lock
    findings: tuple[Finding, ...]


def lock_with_test(project: Project, request: LockRequest, trial: Trial) -> list[Locked]:
    """Solve the locks, test each of them, and write those that passed."""
    jobs = [_without_upgraded_lessons(job) for job in request.jobs or jobs_of(project)]
    tested = []
    for job, solved in zip(jobs, solve_jobs(jobs, request.progress), strict=True):
        if not solved.error:
            with scratch_environment(solved.lock, job.settings, request.progress) as scratch:
                verdict = run_trial_in(scratch, trial, request.progress, job, solved.lock)
            solved = _with_verdict(job, solved, verdict, request.progress)
        tested.append(solved)
    return save(jobs, tested, check=request.check)


def _without_upgraded_lessons(job: Job) -> Job:
    """Drop what earlier tests taught about the upgraded packages, so that this test finds out if it still holds."""
    if job.kept is None:
        return job
    upgraded = job.kept.pins if job.settings.upgrade else names(job.settings.upgrade_package)
    learned = tuple(rule for rule in job.kept.learned if rule.method != "test" or rule.provider not in upgraded)
    return job._replace(kept=job.kept._replace(learned=learned))


def _with_verdict(job: Job, solved: Solved, verdict: Verdict, progress: Progress) -> Solved:
    passed = verdict.lock
    if passed.pins != solved.lock.pins:
        # The search solved without hashes, and under rules of its own.
        limits = {rule.id for rule in passed.learned[len(solved.lock.learned) :] if not rule.adds}
        solved = draft(job.keeping(passed._replace(rules=tuple(sorted({*solved.lock.rules, *limits})))), progress)
        refuse_torch_change(with_foreign_pins(job), solved)
    tested = passed.tested if passed.pins == solved.lock.pins else None
    return solved._replace(lock=solved.lock._replace(tested=tested)).with_findings(*verdict.findings)


def run_trial_in(scratch: Scratch, trial: Trial, progress: Progress, job: Job, lock: Lock) -> Verdict:
    """Find the nearest lock that passes. If none may be written, raise RefusalError with the command's error."""
    with open_index(job.settings, lock.target, progress, job.inputs, knowledge=job.knowledge) as index:
        bench = ScratchBench(trial, job, lock, scratch, index, progress)
        first = bench.attempt(Move())
        assert first
        if first.failure is None:
            return _verdict(job, trial, bench, lock)
        if first.failure.is_the_users_own:
            raise _failed(trial, first, "no version can cure that", "correct the command or the code that it runs")
        if _is_flaky(bench, first):
            return _verdict(job, trial, bench, lock, _flaky(trial, first))
        is_torch_free = job.settings.allow_torch_change or not (job.previous and job.previous.build)
        search, cure = _search(trial, bench, first, torch_first=is_torch_free and first.suspects[:1] == (TORCH,))
        cured = bench.attempt(cure.move)
        assert cured
        if not _is_repeatable(bench, cured, [blame.attempt for blame in cure.blames] or [first]):
            if not _is_flaky(bench, first):
                raise _failed(trial, first, "but not always with one lock, so no version is blamed", _STEADY)
            return _verdict(job, trial, bench, lock, _flaky(trial, first))
        rules = [*cure.move.additions, *(_rule(cure.move, blame, lock, cured.lock) for blame in cure.blames)]
        findings = learned_findings(rules)
        if not search.is_complete:
            cause = f"the {trial.runs} runs were used up, so this lock passes but may hold back more than it must"
            findings.append(Finding("test-budget", "warning", cause, "lock again with --upgrade and more --test-runs"))
        return _verdict(job, trial, bench, cured.lock._replace(learned=(*lock.learned, *rules)), *findings)


_STEADY = "make the command give the same result each time"


def _search(trial: Trial, bench: ScratchBench, first: Attempt, *, torch_first: bool) -> tuple[VersionSearch, Cure]:
    """Search for a cure, moving torch last unless `torch_first`. Pins and rules are overruled only to name them."""
    candidates, furthest = bench.candidates, first
    hint = "if the fault is not the command's own, pin a version that is known to work"
    try:
        for stage in (*["torch stays"] * (not torch_first), "torch may move", "overruling"):
            candidates.may_move_torch = stage != "torch stays"
            candidates.may_overrule = stage == "overruling"
            search = VersionSearch(bench, first)
            try:
                cure = search.find()
            finally:
                furthest = search.furthest if furthest is first else furthest
            if cure and candidates.may_overrule and bench.attempt(cure.move) and bench.overruled:
                change = ", ".join(_changes(cure.move, first.lock))
                what = f"it passes with {change}, which {' and '.join(bench.overruled)} forbids"
                raise _failed(trial, first, what, "loosen that pin, or lift that rule with --ignore-rule")
            if cure:
                return search, cure
            if not candidates.was_blocked:
                break
        what = f"no other versions passed in {bench.runs} runs"
    except OutOfRunsError:
        what, hint = f"no other versions passed in the {trial.runs} runs allowed", f"raise --test-runs; {hint}"
    assert furthest.failure
    if furthest is not first:
        what += f"; some got further, and then failed with: {furthest.failure.summary}"
    if (module := furthest.failure.missing_module) and not bench.addition(furthest):
        hint = f"nothing names a package that supplies {module}; if you know it, add it to the requirements"
    if furthest.failure.status is None:
        hint = "allow more time with --test-timeout"
    raise _failed(trial, first, what, hint)


def _changes(move: Move, first: Lock) -> Iterator[str]:
    yield from (rule.provider for rule in move.additions)
    yield from (f"{name}{limit(name, version, first).needs}" for name, version in move.versions.items())


def _is_flaky(bench: ScratchBench, failed: Attempt) -> bool:
    return bench.run(failed.lock, is_confirmation=True).failure is None


def _is_repeatable(bench: ScratchBench, cured: Attempt, failed: Sequence[Attempt]) -> bool:
    """Run both sides of a lesson again. The search stopped at a pass, so luck favours it, and it must recur twice."""
    if any(_is_flaky(bench, attempt) for attempt in failed):
        return False
    return all(bench.run(cured.lock, is_confirmation=True).failure is None for _ in range(2))


def _flaky(trial: Trial, first: Attempt) -> Finding:
    assert first.failure
    cause = f"{trial} both failed and passed with one lock, so nothing was learned from it: {first.failure.summary}"
    return Finding("test-flaky", "warning", cause, _STEADY)


def _failed(trial: Trial, first: Attempt, what: str, hint: str) -> RefusalError:
    assert first.failure
    output = "".join(f"\n| {line}" for line in first.failure.tail.splitlines() if not line.startswith("Traceback"))
    return RefusalError(f"{trial} failed: {first.failure.summary}{output}\n{what}", f"{hint}\nnothing was written")


def _rule(move: Move, blame: Blame, first: Lock, cured: Lock) -> LearnedRule:
    """Turn a blame into a rule. It is tied to the culprit's caller, so that it lapses when that package moves on."""
    assert blame.attempt.failure
    # Other packages may have kept the culprit short of the move's limit, and only the release that ran is proved.
    passed = Version(cured.pins.get(blame.name, move.versions[blame.name])).public
    rule, pins = limit(blame.name, passed, first), blame.attempt.lock.pins
    reason = f"with {blame.name} {pins.get(blame.name, blame.version)}, {blame.attempt.failure.summary}"
    callers = blame.attempt.callers
    outer = callers[callers.index(blame.name) + 1 :] if blame.name in callers else callers
    with suppress(StopIteration):
        caller = next(name for name in outer if name not in move.versions and name in first.pins)
        versions = f"{rule.needs[:2]}{Version(first.pins[caller]).public}"
        rule = rule._replace(package=caller, versions=versions)
    return rule._replace(reason=reason)


def _verdict(job: Job, trial: Trial, bench: ScratchBench, lock: Lock, *findings: Finding) -> Verdict:
    is_blind = bool(lock.target.gpus) and not bench.machine.exercises_gpu(lock)
    here = bench.machine.target
    place = f"{here.hardware}; {here.platform}" + ("; the target's GPU was not exercised" if is_blind else "")
    if bench.proved != trial:
        cause = "the command passed without starting the lock's Python, so the lock does not record it as a test"
        findings += (Finding("test-unused", "warning", cause, "start the lock's tools by name, or with `python -m`"),)
    what = recorded(bench.proved, job.settings.root)
    return Verdict(lock._replace(tested=Tested(what, place) if what else None), findings)
