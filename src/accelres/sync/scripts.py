"""Lock a PEP 723 script for this machine, and install it into an environment of its own."""

import shutil

from accelres.environment.choosing import named_python, python_in
from accelres.environment.interpreter import Interpreter, is_version, python_series
from accelres.environment.venv import base_python, create_venv, finish_venv
from accelres.install.command import install_fitting
from accelres.install.environment import Environment
from accelres.lockfile.files import DEFAULT_LOCK
from accelres.project.project import Project
from accelres.support.versions import matches
from accelres.sync.command import Synced, SyncRequest, launch_in
from accelres.sync.locks import ProjectLocks
from accelres.sync.record import Launch
from accelres.sync.side import SideEnvironment


def sync_script(script: str, around: Project, side: SideEnvironment, request: SyncRequest) -> tuple[Synced, Launch]:
    """Bring the script's lock and environment up to date. `around` is the project in which it is run."""
    if not python_in(side.venv):
        (side.folder / DEFAULT_LOCK).unlink(missing_ok=True)  # It may be for a Python that could not be had.
    project = _project_of(script, around, side)
    locks = ProjectLocks(project, None)
    results = locks.relock(request.progress)
    (file,) = locks.files
    interpreter = _venv(side, file.lock.target.python, project, request)
    settings = project.settings._replace(python=str(interpreter.executable))
    options = request.install._replace(exact=True, project=False)
    path, report = install_fitting([file], interpreter, options, settings, request.progress)
    launch = launch_in(Environment.read(interpreter, project.knowledge), project.knowledge)
    if not report.exit_code:
        side.remember(launch, [interpreter.executable, *interpreter.site_packages])
    return Synced(results, path, report), launch


def _project_of(script: str, around: Project, side: SideEnvironment) -> Project:
    """Make the script the only source. Of the project's settings, only those on where packages come from apply."""
    layers = around.layers.without(flags=("locked", "frozen"), variables=("locked", "frozen")).about_indexes
    # Nobody has worked in this environment, so there is no torch to protect.
    flags = {"sources": (script,), "output_file": str(side.folder / DEFAULT_LOCK), "allow_torch_change": True}
    project = Project(layers._replace(flags={**layers.flags, **flags}))
    requires = project.sources.inputs(project.settings).requires_python
    usual = ProjectLocks(project, None).first_python(requires)
    if (
        usual
        and not matches(requires, usual.rstrip("t"))
        and not (project.settings.python or project.settings.python_version)
    ):
        # The project's `.python-version` does not speak for a script that needs another Python.
        return Project(project.layers._replace(flags={**project.layers.flags, "python_version": "auto"}))
    return project


def _venv(side: SideEnvironment, python: str, project: Project, request: SyncRequest) -> Interpreter:
    if python_in(side.venv):
        finish_venv(side.venv)
        if python_series((existing := named_python(side.venv)).python) == python_series(python):
            return existing
    shutil.rmtree(side.venv, ignore_errors=True)
    settings = project.settings
    named = named_python(settings.python).executable if settings.python and not is_version(settings.python) else None
    base = named or base_python(python, project.root, request.progress, may_download=not settings.offline)
    return create_venv(base, side.venv)
