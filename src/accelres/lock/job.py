"""The question that one lock answers: its requirements, its target and the options that shape it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from accelres.host.profile import checked_version
from accelres.inputs.digest import inputs_digest
from accelres.inputs.reading import read_inputs
from accelres.inputs.settings import load_knowledge
from accelres.knowledge.database import Knowledge
from accelres.lock.dating import date_of
from accelres.lock.python_pin import overruled_pin, with_pinned_python
from accelres.lock.toolkits import without_gpu_builds
from accelres.lockfile.files import DEFAULT_LOCK
from accelres.lockfile.header import RELOCK
from accelres.model.demand import Inputs
from accelres.model.errors import InputError
from accelres.model.lock import CODE_READ, REVISIONS, Lock
from accelres.model.options import Trait
from accelres.model.progress import SILENT, Progress
from accelres.model.settings import Settings, shaping_options
from accelres.project.code import Code
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.project.recording import options_to_record
from accelres.project.targeting import ChosenTarget, choose_target
from accelres.project.trust import check_inputs, check_lock_path


class Job(NamedTuple):
    """One lock file, and everything that it is made from."""

    path: Path
    settings: Settings
    knowledge: Knowledge
    chosen: ChosenTarget
    inputs: Inputs
    code: Code
    digest: str
    options: dict[str, Any]
    """The options that the lock is to record."""
    profile: str | None = None
    text: str | None = None
    """What the file holds now."""
    previous: Lock | None = None
    """The lock in the file, if accelres wrote it."""
    kept: Lock | None = None
    """The lock whose pins are kept. It is `previous`, unless the pins come from another tool or an earlier solve."""
    before_reading: Callable[[Lock], None] | None = None
    """This is given the first solution, if the wheels' code is then read."""

    @property
    def is_answered(self) -> bool:
        """Whether the lock in the file was made for exactly this question, and no option asks for a new solve."""
        old = self.previous
        if old is None or self.settings.has_any(Trait.RELOCKS):
            return False
        options = {key: list(value) if isinstance(value, tuple) else value for key, value in old.options.items()}
        options.pop(REVISIONS, None)
        options.pop(CODE_READ, None)
        return (old.inputs_digest, old.target, options) == (self.digest, self.chosen.target, self.options)

    @property
    def predates_code(self) -> bool:
        """Whether the lock is current and was made without reading the code, which then must not change it."""
        return self.previous is not None and self.is_answered and CODE_READ not in self.previous.options

    def keeping(self, lock: Lock) -> Job:
        """Return the job of solving again from these pins. The caller answers for any change of torch."""
        settings = self.settings._replace(upgrade=False, upgrade_package=(), allow_torch_change=True)
        return self._replace(settings=settings, kept=lock)


def jobs_of(project: Project, progress: Progress = SILENT) -> list[Job]:
    """Return a job for each lock that the options point to."""
    return [job_of(project, file, progress=progress) for file in project.chosen_locks]


def job_of(project: Project, file: LockFile, settings: Settings | None = None, progress: Progress = SILENT) -> Job:
    """Work out the job of a lock file, under its own settings or under the given ones."""
    previous, settings = _previous(file), settings or file.settings
    kept = _previous(file.former) if file.former else previous
    if kept and file.former and settings.typed & shaping_options():
        kept = kept._replace(build=None)  # The new file may be meant for another torch, and replaces none.
    if file.profile:
        project.require_profile(file.profile)
    if file.recorded.get("sources") == ["-"] == list(settings.sources) and "sources" not in settings.typed:
        hint = "pipe the requirements to `accelres lock -` again"
        raise InputError(f"{file.path} was locked from standard input", hint)
    inputs = project.sources.inputs(settings)
    check_inputs(inputs.files, settings)
    check_lock_path(file.path, settings)
    if any(file.path.resolve() == Path(name).resolve() for name in inputs.files):
        raise InputError(f"{file.path} is an input, and the lock would overwrite it", "name another file with -o")
    if inputs.python_version and not (settings.python_version or settings.python):
        stated = checked_version("python", inputs.python_version, f"the python of {', '.join(settings.sources)}")
        settings = settings._replace(python_version=stated)
    settings = with_pinned_python(file, settings)
    saved = None if file.declared_profile else file.profile
    settings = settings._replace(as_of=date_of(project, file, settings, inputs))
    job = Job(
        path=file.path,
        settings=settings,
        knowledge=load_knowledge(settings),
        chosen=choose_target(settings, profile=saved, recorded=kept and kept.target),
        inputs=inputs,
        code=project.sources.code(settings, inputs),
        digest=inputs_digest(inputs),
        options=file.options_for(settings, inputs),
        profile=Path(saved).stem if saved else file.declared_profile,
        text=file.text,
        previous=previous,
        kept=kept,
    )
    if file.declared_profile and not settings.keep_torch:
        job = job._replace(inputs=without_gpu_builds(inputs, job.chosen.target, job.knowledge, previous))
    job = _with_python(job, progress)
    return job._replace(options=job.options | overruled_pin(file, job.chosen.target.python))


def job_of_text(project: Project, requirements: str) -> Job:
    """Work out the job for requirements that a program hands over. No lock file is read."""
    settings, profile = project.one_profile()
    settings, path = settings._replace(sources=()), Path(DEFAULT_LOCK)
    inputs = read_inputs((), constraints=settings.constraint, overrides=settings.override, text=requirements)
    job = Job(
        path=path,
        settings=settings,
        knowledge=load_knowledge(settings),
        chosen=choose_target(settings, profile=profile),
        inputs=inputs,
        code=project.sources.code(settings, inputs),
        digest=inputs_digest(inputs),
        options=options_to_record(settings, path, None),
    )
    return _with_python(job, SILENT)


def _with_python(job: Job, progress: Progress) -> Job:
    """Choose the Python, if that is left to the lock. One that exists keeps its own, unless the command asks anew."""
    settings = job.settings
    is_open = job.previous is None or settings.upgrade or "python_version" in settings.typed
    if not (settings.auto_python and is_open) or settings.python or settings.python_version or settings.keep_torch:
        return job
    from accelres.lock.problem import Start  # A lock with nothing to change does not load the solver.
    from accelres.lock.python_choice import choose_python

    start = Start(job.knowledge, job.previous, learned=job.previous.learned if job.previous else (), code=job.code)
    python = choose_python(job.inputs, job.chosen.target, settings, progress, start)
    return job._replace(chosen=job.chosen._replace(target=job.chosen.target._replace(python=python)))


def _previous(file: LockFile) -> Lock | None:
    try:
        return file.merged or (file.lock if file.is_ours else None)
    except InputError as error:
        afresh = f"delete {file.path} to lock afresh"
        hint = error.hint if error.hint == RELOCK else f"{error.hint}\nor {afresh}" if error.hint else afresh
        raise InputError(error.message, hint, error.place) from None
