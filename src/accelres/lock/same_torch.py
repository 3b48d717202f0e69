"""`--same-torch`: the newest torch release that fits every profile."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from packaging.version import Version

from accelres.knowledge.vocabulary import TORCH
from accelres.lock.plan import Job
from accelres.lock.solve import Solved
from accelres.model.demand import Demand
from accelres.model.errors import ConflictError
from accelres.model.finding import Place


def jobs_with_same_torch(jobs: Sequence[Job], solve: Callable[[Job], Solved]) -> Sequence[Job]:
    """The jobs, with torch bounded so that they agree. Those that agree already are left as they are."""

    def releases_of(jobs: Sequence[Job]) -> set[str]:
        # These solves only explore. Consent is asked for the one that is written.
        trials = (job._replace(settings=job.settings._replace(allow_torch_change=True, verify=False)) for job in jobs)
        return {build.release for job in trials if (build := solve(job).lock.build)}

    def within(specifier: str) -> list[Job]:
        return [_bounded(job, specifier) for job in jobs]

    if len(releases_of(jobs)) < 2:
        return jobs
    releases = releases_of(within(""))
    while len(releases) > 1:
        try:
            releases = releases_of(within(f"<={min(releases, key=Version)}"))
        except ConflictError as conflict:
            # The lowest may be only what one profile prefers, so that it can still rise to meet the others.
            try:
                releases = releases_of(within(f"=={max(releases, key=Version)}"))
            except ConflictError:
                conflict.hint = "the profiles share no torch release; lock without --same-torch (--forget same-torch)"
                raise conflict from None
    return within(f"=={releases.pop()}")


def _bounded(job: Job, specifier: str) -> Job:
    """torch's pin is let go, or a profile would stay below a release that fits them all."""
    constraints = (*job.inputs.constraints, Demand(TORCH, specifier, Place("--same-torch")))
    settings = job.settings._replace(upgrade_package=(*job.settings.upgrade_package, TORCH))
    return job._replace(settings=settings, inputs=job.inputs._replace(constraints=constraints))
