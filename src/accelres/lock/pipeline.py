"""The steps from a project's jobs to their solved locks, in order."""

from collections.abc import Sequence

from accelres.lock.drafting import draft
from accelres.lock.imported import imported_pins, with_foreign_pins, with_pins_for_new_parts
from accelres.lock.job import Job
from accelres.lock.profiles import aligned, draft_among, with_same_torch
from accelres.lock.solved import Solved
from accelres.model.progress import Progress


def solve_jobs(jobs: Sequence[Job], progress: Progress) -> list[Solved]:
    """Solve every lock. Nothing is written."""
    is_first = not any(job.previous for job in jobs)
    imports = [imported_pins(job) if is_first else None for job in jobs]
    jobs = [pins.kept_by(job) if pins else with_foreign_pins(job) for job, pins in zip(jobs, imports, strict=True)]
    jobs = list(map(with_pins_for_new_parts, jobs))
    if len(jobs) == 1:
        drafts = [draft(jobs[0], progress)]
    else:
        jobs = with_same_torch(jobs, progress)
        apart = [draft_among(job, progress) for job in jobs]
        drafts = [aligned(job, own, apart, progress) for job, own in zip(jobs, apart, strict=True)]
    return [
        own._replace(findings=(*pins.findings(own.lock), *own.findings)) if pins else own
        for own, pins in zip(drafts, imports, strict=True)
    ]
