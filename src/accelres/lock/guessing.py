"""Tell a CPU build of torch that somebody chose from one that was only guessed."""

from accelres.lock.job import Job
from accelres.model.lock import Lock


def is_guess(job: Job, lock: Lock) -> bool:
    """Tell whether the lock has a CPU build of torch that no option, profile or requirement asked for."""
    build, old, inputs = lock.build, job.previous, job.inputs
    if build is None or build.family != "cpu" or lock.target.gpus or build.origin in ("direct", "environment"):
        return False
    is_pinned = any("+cpu" in demand.specifier for demand in (*inputs.requirements, *inputs.constraints))
    if is_pinned or inputs.backend_hints or job.settings.torch_backend != "auto" or job.profile or confirms_cpu(job):
        return False
    if job.chosen.detected:
        return True
    # ACCELRES_GPU speaks for one machine, so it does not settle what another machine guessed.
    return old is not None and (old.is_guess or (old.build is None and not job.settings.gpu))


def confirms_cpu(job: Job) -> bool:
    """Tell whether a flag or the project's settings say that the lock is for no GPU."""
    is_stated = bool(job.settings.gpu) and not job.settings.is_from_variable("gpu")
    return is_stated and not job.chosen.detected and not job.chosen.target.gpus
