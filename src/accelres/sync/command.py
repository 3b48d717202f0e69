"""`accelres sync`: bring the locks up to date, then make the environment hold the one that is for it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from accelres.accelerators.cuda.loader import loader_paths
from accelres.environment.choosing import VENV_NAME, named_environment, named_python, usual_environment
from accelres.environment.interpreter import Interpreter, is_version, python_series
from accelres.environment.venv import base_python, replacing_venv
from accelres.inputs.locations import PROJECT_FILES
from accelres.inputs.project import read_project
from accelres.install.command import install_fitting
from accelres.install.editable import is_package
from accelres.install.environment import Environment
from accelres.install.guard.record import Guard, record_path
from accelres.install.guard.status import unfinished_install
from accelres.install.guard.switch import guard_variables
from accelres.install.installer import InstallOptions
from accelres.install.transaction import InstallReport
from accelres.knowledge.vocabulary import TORCH, is_gpu_package
from accelres.lock.command import Locked
from accelres.lockfile.parts import locked_extras, locked_groups
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.trial import Trial
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.project.recording import rebased
from accelres.support.file_lock import exclusively
from accelres.support.names import names
from accelres.sync.locks import ProjectLocks
from accelres.sync.parts import NO_PARTS, PartNames, declared_parts, default_groups
from accelres.sync.record import LastSync, Launch, file_states, state_folder


class SyncRequest(NamedTuple):
    install: InstallOptions
    checksum: str
    """Stands for all the options that were given, so that `run` knows the same request again."""
    progress: Progress
    trial: Trial | None = None


class Synced(NamedTuple):
    locks: Sequence[Locked] = ()
    """Empty if nothing had to be solved."""
    path: Path | None = None
    report: InstallReport | None = None
    """None if the environment was left alone."""
    findings: tuple[Finding, ...] = ()

    @property
    def exit_code(self) -> int:
        return self.report.exit_code if self.report else 0


@contextmanager
def one_at_a_time(root: Path, progress: Progress) -> Iterator[None]:
    """Hold the project's lock file. Of several ranks that start at once, the first works and the others wait."""
    folder = state_folder(root)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n", encoding="ascii")
    with exclusively(folder / "sync.lock", progress):
        yield


class Syncer:
    """Locks and installs one project. `added` are groups and extras that its locks are to gain."""

    def __init__(self, project: Project, request: SyncRequest, added: PartNames = NO_PARTS) -> None:
        self.project, self.request = project, request
        self.settings = settings = project.settings
        self._root, self._venv = project.root, project.root.resolve() / VENV_NAME
        self._named = named_environment(settings.python, system=settings.system, active=settings.active)
        self._last = LastSync.load(project.root)
        self._asked = PartNames(
            groups=names(settings.group) if "group" in settings.typed else (),
            extras=names(settings.extra) if "extra" in settings.typed else (),
        )
        self.locks = ProjectLocks(project, self._named)
        declared = declared_parts(self.locks.sources) if settings.all_groups or settings.all_extras else NO_PARTS
        groups = (*self._asked.groups, *names(settings.only_group), *added.groups)
        self.locks.wanted = PartNames(
            groups=(*groups, *(declared.groups if settings.all_groups else ())),
            extras=(*self._asked.extras, *added.extras, *(declared.extras if settings.all_extras else ())),
        )

    def sync(self) -> Synced:
        """Relock if that is needed, and then install."""
        self._reject_unknown_parts()
        results = self.locks.refresh(self.request.progress, self.request.trial)
        if self.settings.no_sync or (self.settings.dry_run and any(result.changed for result in results)):
            return Synced(results)
        return self.install()._replace(locks=results)

    def install(self, *, may_remove_torch: bool = False) -> Synced:
        """Install the lock that is for this machine, as it stands."""
        files = self._candidates
        existing = self._named or usual_environment([file.lock for file in files], self.settings.python, self._root)
        files = self._remembered(files, existing)
        locks = [file.lock for file in files]
        watched = file_states(self._watched(locks))
        existing = self._with_right_python(existing, locks)
        may_remove_torch = may_remove_torch or any(TORCH in lock.pins for lock in locks)
        options = self._install_options(existing)._replace(may_remove_torch=may_remove_torch)
        settings = self._leaving_out_parts(files)._replace(python=self._python(existing, locks))
        with replacing_venv(self._venv) if existing is None and not options.dry_run else nullcontext():
            path, report = install_fitting(files, existing, options, settings, self.request.progress)
        if not (options.dry_run or report.exit_code):
            self._remember(existing or named_python(report.prefix), path, report, watched)
        return Synced(path=path, report=report, findings=tuple(self._remarks(report)))

    def launch(self) -> Launch:
        """Return what a command needs to run in the environment as it is."""
        return self._launch(self._existing())

    def unfinished(self) -> tuple[Finding, ...]:
        """Return a warning if an install into the environment was interrupted."""
        findings = unfinished_install(Environment.read(self._existing(), self.project.knowledge))
        return tuple(finding._replace(severity="warning", fix="run: accelres sync") for finding in findings)

    def _existing(self) -> Interpreter:
        locks = [file.lock for file in self._candidates if file.text is not None]
        existing = self._named or usual_environment(locks, self.settings.python, self._root)
        if existing is None:
            raise InputError(f"there is no {VENV_NAME} to run in", "run `accelres sync` first, or drop --no-sync")
        return existing

    def _reject_unknown_parts(self) -> None:
        """Refuse a misspelt group or extra, which would leave out nothing."""
        settings = self.settings
        if (settings.no_group or settings.no_extra) and not settings.frozen:
            declared_parts(self.locks.sources).require(PartNames(names(settings.no_group), names(settings.no_extra)))

    @property
    def _candidates(self) -> list[LockFile]:
        """The locks of the named profiles, or else all of them."""
        return [file for file in self.locks.files if file.profile in self.settings.profile] or self.locks.files

    def _remembered(self, files: list[LockFile], existing: Interpreter | None) -> list[LockFile]:
        """Keep an environment to its profile, or a login node and a compute node would take turns to change it."""
        last = self._last_of(existing)
        if last is None or "gpu" in self.settings.typed:
            return files
        return [file for file in files if file.path.resolve() == (self._root / last.lock).resolve()] or files

    def _last_of(self, existing: Interpreter | None) -> LastSync | None:
        return self._last if existing and self._last and self._last.launch.prefix == str(existing.prefix) else None

    def _with_right_python(self, existing: Interpreter | None, locks: Sequence[Lock]) -> Interpreter | None:
        """Return the environment if its Python suits a lock, or None if `.venv` must be made anew."""
        needed = {python_series(lock.target.python) for lock in locks}
        if existing is None or self._named or existing.prefix != self._venv or python_series(existing.python) in needed:
            return existing
        if self.request.install.exact and not self._is_image(existing):
            return None
        message = f"{VENV_NAME} has Python {existing.python}, and the lock needs {' or '.join(sorted(needed))}"
        raise RefusalError(message, f"`accelres sync` makes a new {VENV_NAME}, which will hold only what is locked")

    def _python(self, existing: Interpreter | None, locks: Sequence[Lock]) -> str | None:
        """Name the environment, or the Python to make it from. Among locks for several Pythons, `install` chooses."""
        if existing:
            return str(existing.executable)
        if self.settings.python and not is_version(self.settings.python):
            return self.settings.python
        needed = {python_series(lock.target.python) for lock in locks}
        may_download = not (self.settings.offline or self.settings.dry_run or self.settings.no_index)
        if len(needed) != 1:
            return None
        return str(base_python(needed.pop(), self._root, self.request.progress, may_download=may_download))

    def _install_options(self, existing: Interpreter | None) -> InstallOptions:
        """Return the install's options. From an image or a shared Python, only what a sync put there is removed."""
        options = self.request.install
        options = options._replace(project=options.project and not self.settings.only_group)
        if options.exact and existing and (existing.kind != "venv" or self._is_image(existing)):
            last = self._last_of(existing)
            return options._replace(exact=False, remove=last.installed if last else ())
        return options

    def _is_image(self, existing: Interpreter) -> bool:
        provides = any(package.provided for file in self._candidates for package in file.lock.packages)
        return provides or Environment.read(existing, self.project.knowledge).is_vendor_torch

    def _leaving_out_parts(self, files: Sequence[LockFile]) -> Settings:
        """Leave out the groups and extras that were not named, as uv does, except those that the project always has."""
        asked, settings = self._asked, self.settings
        if not any(asked):
            return settings
        unasked = self.project.without(flags=("group", "extra"))
        always = [unasked.settings_for(file.declared_profile) for file in files]
        if asked.groups and not settings.all_groups:
            groups = {group for file in files for group in locked_groups(file.lock)}
            kept = {*asked.groups, *default_groups(groups, self._root)}.union(*(names(each.group) for each in always))
            settings = settings._replace(no_group=(*settings.no_group, *sorted(groups - kept)))
        if asked.extras and not settings.all_extras:
            extras = {extra for file in files for extra in locked_extras(file.lock)}
            kept = set(asked.extras).union(*(names(each.extra) for each in always))
            settings = settings._replace(no_extra=(*settings.no_extra, *sorted(extras - kept)))
        return settings

    def _watched(self, locks: Sequence[Lock]) -> Iterator[str | Path]:
        directs = [package.direct for lock in locks for package in lock.packages if package.direct]
        folders = [Path(each.location, each.subdirectory or "") for each in directs if each.kind == "directory"]
        yield from (folder / name for folder in (self._root, *folders) for name in PROJECT_FILES)
        yield from (file.path for file in self.locks.files)
        yield from self.locks.input_files()

    def _remember(
        self, interpreter: Interpreter, path: Path, report: InstallReport, watched: Mapping[str, Any]
    ) -> None:
        plan, last = report.plan, None if report.created else self._last_of(interpreter)
        added = {change.package.name for change in plan.install if change.replaces is None}
        installed = sorted({*added, *(last.installed if last else ())} & plan.pins.keys())
        state = record_path(interpreter.prefix)
        files = {**watched, **file_states([*interpreter.site_packages, interpreter.executable, state, state.parent])}
        launch = self._launch(interpreter)
        lock = rebased(str(path), Path(), self._root)
        LastSync(self.request.checksum, files, launch, lock=lock, installed=installed).save(self._root)

    def _launch(self, interpreter: Interpreter) -> Launch:
        knowledge = self.project.knowledge
        environment = Environment.read(interpreter, knowledge)
        paths = {"PATH": list(dict.fromkeys(map(str, (interpreter.scripts, interpreter.executable.parent))))}
        if any(map(is_gpu_package, environment.packages)):
            pins = {name: package.version for name, package in environment.packages.items()}
            for variable, folders in loader_paths(knowledge, pins, interpreter).items():
                paths[variable] = [*paths.get(variable, ()), *folders]
        guard = Guard.load(interpreter.prefix)
        constraints = guard_variables(environment, guard.held) if guard else {}
        return Launch(str(interpreter.prefix), interpreter.kind == "venv", paths, constraints)

    def _remarks(self, report: InstallReport) -> Iterator[Finding]:
        active = os.environ.get("VIRTUAL_ENV")
        if active and not self._named and Path(active).resolve() != report.prefix.resolve():
            cause = f"the project's environment is {report.prefix}, and not the active {active}"
            yield Finding("other-environment", "note", cause, "to use the active one, pass --active")
        if self.request.install.project and is_package(self._root) and not read_project(self._root).name:
            cause = "the project is not installed, since its files do not state its name"
            yield Finding("project-unnamed", "warning", cause, "give pyproject.toml a [project] table with a name")
