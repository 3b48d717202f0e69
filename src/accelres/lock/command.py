"""`accelres lock`: solve each job, hold torch steady, and write only when every lock is ready."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from accelres.lock.formats.files import render_lock, was_edited
from accelres.lock.plan import Job, plan
from accelres.lock.stamps import is_stamped, stamp
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import SILENT, Progress
from accelres.support.files import write_atomically


class Locked(NamedTuple):
    path: Path
    profile: str | None
    lock: Lock
    previous: Lock | None
    changed: bool
    findings: tuple[Finding, ...] = ()
    holds: Mapping[str, list[str]] = {}
    source: str | None = None
    download_size: int | None = None


def lock(
    flags: Mapping[str, Any], *, check: bool = False, forget: Sequence[str] = (), progress: Progress = SILENT
) -> list[Locked]:
    """With `check`, nothing is written, and `changed` says whether it would have been."""
    jobs = plan(flags, forget)
    if all(map(_is_current, jobs)):
        return [Locked(job.path, job.profile, job.previous, job.previous, False) for job in jobs if job.previous]
    from accelres.lock.pipeline import solve_jobs

    results: list[Locked] = []
    texts = []
    for job, solved in zip(jobs, solve_jobs(jobs, progress), strict=True):
        texts.append(render_lock(solved.lock, job.path))
        changed = texts[-1] != job.text
        results.append(
            Locked(
                job.path,
                job.profile,
                solved.lock,
                job.previous,
                changed,
                solved.findings,
                solved.holds,
                solved.source,
                solved.download_size,
            )
        )
    if any(finding.severity == "error" for result in results for finding in result.findings) or check:
        return results
    for job, result, text in zip(jobs, results, texts, strict=True):
        if result.changed:
            write_atomically(job.path, text.encode())
        stamp(job, result.lock, text)
    return results


def _is_current(job: Job) -> bool:
    """Whether solving again must give the same lock, so that it can be skipped."""
    old, settings = job.previous, job.settings
    if old is None or job.text is None or old.from_catalogue:
        return False
    if settings.upgrade or settings.upgrade_package or settings.verify or settings.keep_torch:
        return False
    same_question = (old.inputs_digest, old.target) == (job.digest, job.chosen.target)
    return same_question and not was_edited(job.text) and is_stamped(job, old, job.text)
