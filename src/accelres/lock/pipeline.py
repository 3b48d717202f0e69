"""Solve lock jobs against what their files held before."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import Version

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH, in_family, is_accelerator_requirement
from accelres.lock.freshness import rebased
from accelres.lock.packages import unhashable
from accelres.lock.plan import Job
from accelres.lock.problem import Start
from accelres.lock.solve import Solved, solve
from accelres.lockfile.files import is_pylock, read_pins
from accelres.model.build import Build, backend_named, torch_change
from accelres.model.errors import AccelresError, InputError, NetworkError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import LearnedRule, Lock
from accelres.model.progress import Progress
from accelres.model.release import Installed
from accelres.model.settings import Settings
from accelres.resolve.resolver import NoSolutionError
from accelres.support.names import names
from accelres.support.versions import matches

if TYPE_CHECKING:
    from accelres.lock.imported import Imported


class Verdict(NamedTuple):
    """A lock that passed the user's test."""

    lock: Lock
    findings: tuple[Finding, ...]


Tester = Callable[[Job, Lock], Verdict]


def solve_jobs(jobs: Sequence[Job], progress: Progress, tester: Tester | None = None) -> list[Solved]:
    if tester is None:
        return _solve_jobs(jobs, progress)
    jobs = [_without_upgraded_lessons(job) for job in jobs]
    return [_tested(job, own, tester, progress) for job, own in zip(jobs, _solve_jobs(jobs, progress), strict=True)]


def _without_upgraded_lessons(job: Job) -> Job:
    """A test that comes with an upgrade finds out again whether the earlier tests' limits are needed."""
    if job.previous is None:
        return job
    upgraded = job.previous.pins if job.settings.upgrade else names(job.settings.upgrade_package)
    kept = tuple(rule for rule in job.previous.learned if rule.method != "test" or rule.provider not in upgraded)
    return job._replace(previous=job.previous._replace(learned=kept))


def _tested(job: Job, solved: Solved, tester: Tester, progress: Progress) -> Solved:
    if any(finding.severity == "error" for finding in solved.findings):
        return solved
    lock, findings = tester(job, solved.lock)
    if lock.pins != solved.lock.pins:
        # The search solved without hashes, and under rules of its own.
        limits = {rule.id for rule in lock.learned[len(solved.lock.learned) :] if not rule.adds}
        lock = lock._replace(rules=tuple(sorted({*solved.lock.rules, *limits})))
        settings = job.settings._replace(upgrade=False, upgrade_package=(), allow_torch_change=True)
        solved = _solve_job(job._replace(settings=settings), lock, progress)
        _refuse_torch_change(job, _earlier(job), solved)
    tested = lock.tested if lock.pins == solved.lock.pins else None
    return solved._replace(lock=solved.lock._replace(tested=tested), findings=(*solved.findings, *findings))


def _solve_jobs(jobs: Sequence[Job], progress: Progress) -> list[Solved]:
    imports: dict[Path, Imported] = {}
    if not any(job.previous for job in jobs):
        from accelres.lock.imported import imported_pins

        imports = {job.path: found for job in jobs if (found := imported_pins(job))}
    earlier = {job.path: imports[job.path].as_lock(job) if job.path in imports else _earlier(job) for job in jobs}

    def solve_one(job: Job) -> Solved:
        try:
            return _solve_job(job, earlier[job.path], progress)
        except AccelresError as error:
            if isinstance(error, NoSolutionError) and error.tried_in_part:
                name = next(cause.other or cause.package for cause in error.causes)
                error.hint = (
                    f"{error.hint}\n`accelres why {name}`, with the same options, tries that on the whole stack"
                )
            if len(jobs) > 1:
                error.args = (f"{job.profile or job.path}: {error}",)
            raise

    if len(jobs) > 1 and any(job.settings.same_torch for job in jobs):
        from accelres.lock.same_torch import jobs_with_same_torch

        jobs = jobs_with_same_torch(jobs, solve_one)
    results = list(map(solve_one, jobs))
    if len(jobs) > 1:
        results = [
            _shared(job, earlier[job.path], own, results, progress) for job, own in zip(jobs, results, strict=True)
        ]
    return [
        own._replace(findings=(*imports[job.path].findings(own.lock), *own.findings)) if job.path in imports else own
        for job, own in zip(jobs, results, strict=True)
    ]


def start_of(job: Job, previous: Lock | None) -> Start:
    installed, kept = _environment_to_keep(job.settings, job.knowledge) if job.settings.keep_torch else ({}, None)
    return Start(job.knowledge, previous, installed, kept, previous.learned if previous else ())


def _environment_to_keep(settings: Settings, knowledge: Knowledge) -> tuple[dict[str, Installed], Build]:
    """The installed torch, and the installed packages that were built for it."""
    from accelres.environment.choosing import find_python
    from accelres.environment.interpreter import read_interpreter
    from accelres.environment.packages import installed_packages, installed_torch

    python = find_python(settings.python, Path())
    interpreter = read_interpreter(python) if python else None
    torch = installed_torch(interpreter) if interpreter else None
    if interpreter is None or torch is None:
        hint = "lock inside the image that has it, name its interpreter with --python, or pass --forget keep-torch"
        raise InputError(f"--keep-torch finds no torch in {python or 'any environment'}", hint)
    return {
        name: package
        for name, package in installed_packages(interpreter).items()
        if in_family(name)
        or is_accelerator_requirement(name)
        or name in knowledge.companions.names
        or knowledge.compiled(name)
    }, torch


def _earlier(job: Job) -> Lock | None:
    """The previous lock. If another tool wrote the file, its pins are kept all the same."""
    if job.previous or not (job.text or "").strip():
        return job.previous
    try:
        packages = read_pins(job.path, job.chosen.target)
    except InputError as error:
        message = f"{job.path} exists and is not a lock ({error.message})"
        raise InputError(message, "delete it, or name another file with -o", error.place) from None
    version = next((package.version for package in packages if package.name == TORCH), None)
    release, _, label = (version or "").partition("+")
    build = job.knowledge.catalogue.pypi_build(release, job.chosen.target.platform) if version else None
    return Lock(
        job.chosen.target,
        build and build._replace(version=version or "", backend=backend_named(label) or build.backend),
        packages,
        hashed=False,
    )


def _solve_job(job: Job, previous: Lock | None, progress: Progress) -> Solved:
    settings = job.settings
    start = start_of(job, previous)
    hashes = not settings.no_hashes or is_pylock(job.path)
    attempts: list[Solved] = []

    def solve_with(learned: Sequence[LearnedRule]) -> Lock:
        informed = start._replace(learned=learned)
        attempts.append(solve(job.inputs, job.chosen.target, settings, progress, informed, hashes=hashes))
        return attempts[-1].lock

    verified: list[Finding] = []
    if settings.verify:
        from accelres.lock.learned import learned_findings
        from accelres.verify.command import lock_until_clean

        lock, verified = lock_until_clean(solve_with, job.knowledge, settings, progress, start.learned)
        verified += learned_findings(lock.learned[len(start.learned) :])
    else:
        lock = solve_with(start.learned)
    solved: Solved = next(attempt for attempt in reversed(attempts) if attempt.lock.packages == lock.packages)
    packages = tuple(package._replace(via=_via_from(job.path.parent, package.via)) for package in lock.packages)
    lock = lock._replace(packages=packages, options={**job.options, **lock.options}, inputs_digest=job.digest)
    _refuse_torch_change(job, previous, solved)
    lock, hash_findings = _settle_hashes(job, lock, solved)
    left_over: list[Finding] = []
    if previous and previous.periods:
        from accelres.lock.periods import with_earlier_periods

        lock, left_over = with_earlier_periods(job, previous, lock)
    if previous and job.text and previous.pins == lock.pins and not settings.upgrade:
        # Kept pins are never tried against newer releases, so the earlier solve knew more about what holds them.
        lock = lock._replace(
            rules=tuple(rule for rule in previous.rules if rule not in settings.ignore_rule and not settings.no_rules),
            periods=previous.periods if lock.periods and previous.inputs_digest == job.digest else lock.periods,
        )
    still_apply = tuple(rule for rule in lock.learned if rule.method != "test" or _applies(rule, lock))
    lock = lock._replace(
        learned=still_apply, tested=previous.tested if previous and previous.pins == lock.pins else None
    )
    is_accelerated = lock.build and lock.build.family != "cpu"
    about_target = [f for f in job.chosen.findings if lock.build and not (f.rule == "no-gpu" and is_accelerated)]
    if not job.inputs.requirements:
        about_target = [Finding("no-requirements", "warning", f"{', '.join(settings.sources)} lists no requirements")]
    findings = (*about_target, *solved.findings, *left_over, *hash_findings, *verified)
    return solved._replace(lock=lock, findings=findings)


def _applies(rule: LearnedRule, lock: Lock) -> bool:
    pins = lock.pins
    return rule.provider in pins and (not rule.package or matches(rule.versions, pins.get(rule.package, "")))


def _via_from(folder: Path, via: tuple[str, ...]) -> tuple[str, ...]:
    """Sources as seen from the lock, so that its bytes do not depend on where the command was run."""
    return tuple(f"-r {rebased(each[3:], Path(), folder)}" if each.startswith("-r ") else each for each in via)


def _refuse_torch_change(job: Job, previous: Lock | None, solved: Solved) -> None:
    old, new = previous.build if previous else None, solved.lock.build
    change = torch_change(old, new) if old and new else None
    if old and new and old.origin == "environment" != new.origin and old.version != new.version:
        change = change or f"replace the environment's torch {old} with {new}"
    if change and not job.settings.allow_torch_change:
        reasons = "".join(f"\n- {line}" for line in solved.holds.get(TORCH, ()))
        if previous and previous.target.hardware != solved.lock.target.hardware:
            reasons += f"\n- the target changed from {previous.target.hardware} to {solved.lock.target.hardware}"
        hint = f"{job.path} is unchanged; pass --allow-torch-change to accept this, or pin torch to keep it"
        raise RefusalError(f"this would {change}{':' if reasons else ''}{reasons}", hint)


def _settle_hashes(job: Job, lock: Lock, solved: Solved) -> tuple[Lock, list[Finding]]:
    if lock.from_catalogue and solved.index_failure:
        refusals = {
            "--require-hashes is set": job.settings.require_hashes,
            "a pylock.toml needs each wheel's address": is_pylock(job.path),
            f"{job.path} would lose its hashes": job.previous and job.previous.hashed and not job.settings.no_hashes,
        }
        if reason := next((reason for reason, applies in refusals.items() if applies), None):
            cause = solved.index_failure.message
            hint = "name a mirror with --torch-index-url, or try --torch-backend pypi"
            raise NetworkError(f"{cause}; the catalogue cannot stand in, because {reason}", hint)
    names = unhashable(lock) if lock.hashed and not is_pylock(job.path) else []
    if not names:
        return lock, []
    cause = f"pip refuses hashes beside a path or git requirement ({', '.join(names)})"
    if job.settings.require_hashes:
        raise RefusalError(cause, "write a pylock.toml instead: -o pylock.toml")
    finding = Finding(
        "no-hashes", "warning", f"{cause}, so the lock has none", "-o pylock.toml keeps the others' hashes"
    )
    return lock._replace(hashed=False), [finding]


def _shared(job: Job, previous: Lock | None, own: Solved, everyone: Sequence[Solved], progress: Progress) -> Solved:
    """Move to the versions that the other profiles have, unless that changes torch or anything that was asked for."""
    asked = {demand.name for demand in job.inputs.requirements}
    own_pins = own.lock.pins
    fixed = {n for n in own_pins if n in asked or in_family(n) or is_accelerator_requirement(n)}
    fixed |= set(previous.pins) if previous and not job.settings.upgrade else set()
    others = [result.lock.pins for result in everyone]
    packages = tuple(
        package
        if package.name in fixed
        else package._replace(version=min((pins[package.name] for pins in others if package.name in pins), key=Version))
        for package in own.lock.packages
    )
    if packages == own.lock.packages:
        return own
    settings = job.settings._replace(upgrade=False, upgrade_package=(), allow_torch_change=True)
    aligned = _solve_job(job._replace(settings=settings), own.lock._replace(packages=packages), progress)
    pins = aligned.lock.pins
    return aligned if all(pins.get(name) == own_pins.get(name) for name in fixed) else own
