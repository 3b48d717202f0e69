"""`accelres why`: who needs a locked package, what holds it, and what would lift that."""

from accelres.lock.drafting import start_of
from accelres.lock.job import Job, jobs_of
from accelres.lock.reasons import Reasons, reasons_for
from accelres.lock.session import session
from accelres.model.errors import InputError
from accelres.model.progress import SILENT, Progress
from accelres.project.project import Project
from accelres.support.names import normalise, suggestion


def why(project: Project, package: str, progress: Progress = SILENT) -> list[Reasons]:
    """Explain the package's version in each lock that has it."""
    name, jobs = normalise(package), jobs_of(project)
    locks = [job.previous for job in jobs if job.previous]
    if not locks:
        # There is no lock if the requirements conflict, and then that is what needs explaining.
        for job in jobs:
            with session(job.inputs, job.chosen.target, job.settings, progress, start_of(job, None)) as opened:
                opened.solve(thorough=True)
        raise InputError(f"there is no lock at {jobs[0].path}", "run `accelres lock` first, or name one with --lock")
    found = [_reasons(name, job, progress) for job in jobs if job.previous and name in job.previous.pins]
    if not found:
        for job in jobs:
            if any(demand.name == name for demand in job.inputs.requirements):
                _reasons(name, job, progress)
        hint = suggestion(name, locks[0].pins, "add it to the requirements and run `accelres lock`")
        raise InputError(f"{package} is not in {jobs[0].path}", hint)
    return found


def _reasons(name: str, job: Job, progress: Progress) -> Reasons:
    lock = job.previous
    assert lock is not None
    with session(job.inputs, job.chosen.target, job.settings, progress, start_of(job, lock)) as opened:
        return reasons_for(name, opened, lock, job.path)
