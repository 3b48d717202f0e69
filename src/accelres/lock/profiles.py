"""Make the locks of several profiles agree where they can."""

from collections.abc import Sequence

from packaging.version import Version

from accelres.knowledge.vocabulary import TORCH, in_family, is_accelerator_requirement
from accelres.lock.drafting import draft
from accelres.lock.job import Job
from accelres.lock.solved import Solved
from accelres.model.demand import Demand
from accelres.model.errors import AccelresError, ConflictError
from accelres.model.finding import Place
from accelres.model.progress import Progress


def draft_among(job: Job, progress: Progress) -> Solved:
    """Make one of several locks. An error says which of them failed."""
    try:
        return draft(job, progress)
    except AccelresError as error:
        error.args = (f"{job.profile or job.path}: {error}",)
        raise


def aligned(job: Job, own: Solved, everyone: Sequence[Solved], progress: Progress) -> Solved:
    """Move to the versions that the other profiles have, unless that changes torch or anything that was asked for."""
    asked = {demand.name for demand in job.inputs.requirements}
    own_pins = own.lock.pins
    fixed = {n for n in own_pins if n in asked or in_family(n) or is_accelerator_requirement(n)}
    fixed |= set(job.kept.pins) if job.kept and not job.settings.upgrade else set()
    others = [result.lock.pins for result in everyone]
    packages = tuple(
        package
        if package.name in fixed
        else package._replace(version=min((pins[package.name] for pins in others if package.name in pins), key=Version))
        for package in own.lock.packages
    )
    if packages == own.lock.packages:
        return own
    moved = draft(job.keeping(own.lock._replace(packages=packages)), progress)
    pins = moved.lock.pins
    return moved if all(pins.get(name) == own_pins.get(name) for name in fixed) else own


def with_same_torch(jobs: Sequence[Job], progress: Progress) -> Sequence[Job]:
    """For `--same-torch`, bound torch in every job to the newest release that fits them all."""

    def releases_of(jobs: Sequence[Job]) -> set[str]:
        # These solves only explore. Consent is asked for the one that is written.
        trials = (job._replace(settings=job.settings._replace(allow_torch_change=True, verify=False)) for job in jobs)
        return {build.release for job in trials if (build := draft_among(job, progress).lock.build)}

    def within(specifier: str) -> list[Job]:
        return [_bounded(job, specifier) for job in jobs]

    if not any(job.settings.same_torch for job in jobs) or len(releases_of(jobs)) < 2:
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
    """Bound torch and let go of its pin, which would keep a profile below a release that fits them all."""
    constraints = (*job.inputs.constraints, Demand(TORCH, specifier, Place("--same-torch")))
    settings = job.settings._replace(upgrade_package=(*job.settings.upgrade_package, TORCH))
    return job._replace(settings=settings, inputs=job.inputs._replace(constraints=constraints))
