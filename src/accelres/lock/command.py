"""`accelres lock`: solve each lock of a project, and write the files only when all of them are ready."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.lock.job import Job, jobs_of
from accelres.lock.solved import Solved
from accelres.lock.stamps import is_stamped, stamp
from accelres.lockfile.files import render_lock
from accelres.lockfile.parts import records_parts
from accelres.model.demand import MAIN
from accelres.model.finding import Finding
from accelres.model.lock import PARTS_DIGEST, Lock
from accelres.model.progress import SILENT, Progress
from accelres.project.project import Project
from accelres.support.names import names, suggestion


class LockRequest(NamedTuple):
    check: bool = False
    """Whether to write nothing, and only say what would change."""
    progress: Progress = SILENT
    jobs: Sequence[Job] = ()
    """The locks to make. By default, they are those that the project's options point to."""


class Locked(NamedTuple):
    """One lock after the command, and whether its file changed or would have."""

    job: Job
    solved: Solved
    changed: bool

    @property
    def lock(self) -> Lock:
        return self.solved.lock

    @property
    def path(self) -> Path:
        return self.job.path


def lock(project: Project, request: LockRequest) -> list[Locked]:
    """Bring the locks up to date."""
    jobs = request.jobs or jobs_of(project, request.progress)
    if all(map(is_stamped, jobs)):
        return [Locked(job, Solved(job.previous), changed=False) for job in jobs if job.previous]
    from accelres.lock.pipeline import solve_jobs  # A lock with nothing to change does not load the solver.

    return save(jobs, solve_jobs(jobs, request.progress), check=request.check)


def save(jobs: Sequence[Job], everyone: Sequence[Solved], *, check: bool) -> list[Locked]:
    """Write the solved locks, unless `check` is set or any of them has an error."""
    unknown = list(_unknown_names(jobs, [solved.lock for solved in everyone]))
    texts = [render_lock(solved.lock, job.path) for job, solved in zip(jobs, everyone, strict=True)]
    results = [
        Locked(job, solved.with_findings(*unknown), changed=_differs(job, solved.lock, text, check=check))
        for job, solved, text in zip(jobs, everyone, texts, strict=True)
    ]
    if check or any(solved.error for solved in everyone):
        return results
    from accelres.edit.files import all_or_nothing  # A lock with nothing to change writes no file.

    with all_or_nothing() as files:
        for result, text in zip(results, texts, strict=True):
            if result.changed:
                files.open(result.path).replace(result.job.text, text)
    for result, text in zip(results, texts, strict=True):
        # Without a stamp, the warning about a yanked release is given again.
        if not any(finding.rule == "yanked" for finding in result.solved.findings):
            stamp(result.job, result.lock, text)
    return results


def _differs(job: Job, lock: Lock, text: str, *, check: bool) -> bool:
    """Tell whether the text is new. A check passes over notes that a lock gains or loses with the same pins."""
    old = job.previous
    if text == job.text or not check or old is None:
        return text != job.text
    lock = lock._replace(is_guess=old.is_guess)
    if not records_parts(old):
        options = {key: value for key, value in lock.options.items() if key != PARTS_DIGEST}
        lock = lock._replace(options=options, packages=tuple(each._replace(parts=(MAIN,)) for each in lock.packages))
    return render_lock(lock, job.path) != job.text


def _unknown_names(jobs: Sequence[Job], locks: Sequence[Lock]) -> Iterator[Finding]:
    """Warn of a package that an option names and no lock has, since it is probably misspelt."""
    earlier = (job.previous for job in jobs if job.previous)
    known = {name for each in (*locks, *earlier) for name in each.pins}
    for name in names(jobs[0].settings.upgrade_package):
        if name not in known:
            cause = f"--upgrade-package {name} had no effect, because the lock has no such package"
            yield Finding("unknown-package", "warning", cause, suggestion(name, known, "name a package of the lock"))
