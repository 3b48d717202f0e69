"""The locks to export: those that are named, those that the project has, or new ones that are not saved."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from accelres.lock.formats.files import read_lock
from accelres.lock.freshness import recorded_options, recorded_profile
from accelres.lock.plan import Job, plan
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress


class ExportedLock(NamedTuple):
    path: Path
    profile: str | None
    lock: Lock
    findings: tuple[Finding, ...] = ()
    for_this_machine: bool = False
    """Solved just now, for hardware that nobody named."""

    @property
    def options(self) -> dict[str, Any]:
        return recorded_options(self.lock, self.path)


def locks_by_extra(files: Sequence[str], flags: Mapping[str, Any], progress: Progress) -> dict[str, ExportedLock]:
    """A lock that is alone needs no extra, and its key is empty."""
    locks = _named(files, flags) if files else _of_project(flags, progress)
    if not files and len({(each.lock.target, each.lock.build) for each in locks}) == 1 and not locks[0].profile:
        locks = locks[:1]  # the same decision in both formats
    if len(locks) == 1:
        return {"": locks[0]}
    extras = {_extra_for(each): each for each in locks}
    if len(extras) < len(locks):
        listed = ", ".join(str(each.path) for each in locks)
        raise InputError(f"two of these locks would become the same extra: {listed}", "name the ones to export")
    return dict(sorted(extras.items()))


def _named(files: Sequence[str], flags: Mapping[str, Any]) -> list[ExportedLock]:
    if solving := sorted(flags.keys() - {"rules", "cache_dir", "offline"}):
        option = f"--{solving[0].replace('_', '-')}"
        raise InputError(f"{option} cannot change a lock that is named", "give it to `accelres lock`, or name no lock")
    locks = {Path(file): read_lock(file) for file in files}
    return [ExportedLock(path, recorded_profile(lock), lock) for path, lock in locks.items()]


def _of_project(flags: Mapping[str, Any], progress: Progress) -> list[ExportedLock]:
    jobs = plan(flags)
    if all(map(_is_answered, jobs)):
        return [ExportedLock(job.path, job.profile, job.previous) for job in jobs if job.previous]
    from accelres.lock.pipeline import solve_jobs

    locks = []
    for job, solved in zip(jobs, solve_jobs(jobs, progress), strict=True):
        if error := next((finding for finding in solved.findings if finding.severity == "error"), None):
            raise RefusalError(error.cause, error.fix, error.place)
        findings = solved.findings
        if job.previous:
            cause = f"{job.path} was made for other inputs or options, so the decision was made again"
            findings += (Finding("export-uv", "warning", cause, "run `accelres lock` to bring it into line"),)
        locks.append(ExportedLock(job.path, job.profile, solved.lock, findings, job.chosen.detected))
    return locks


def _is_answered(job: Job) -> bool:
    old = job.previous
    if old is None or job.settings.upgrade or job.settings.upgrade_package:
        return False
    options = {key: list(value) if isinstance(value, tuple) else value for key, value in old.options.items()}
    return (old.inputs_digest, old.target, options) == (job.digest, job.chosen.target, job.options)


def _extra_for(decided: ExportedLock) -> str:
    _, _, label = decided.path.stem.partition(".")
    backend = str(decided.lock.build.backend) if decided.lock.build else "default"
    return canonicalize_name(re.sub(r"[^A-Za-z0-9]+", "-", decided.profile or label).strip("-") or backend)
