"""`accelres sync`: bring the locks up to date, then make the environment hold the one that is for it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from accelres.environment.choosing import VENV_NAME, named_environment, named_python, usual_environment
from accelres.environment.interpreter import Interpreter, is_version, python_series
from accelres.environment.venv import base_python, replacing_venv
from accelres.inputs.locations import PROJECT_FILES
from accelres.inputs.project import read_project
from accelres.inputs.settings import load_knowledge, load_settings
from accelres.install.command import install_lock
from accelres.install.editable import is_package
from accelres.install.environment import Environment
from accelres.install.guard.record import Guard, record_path
from accelres.install.guard.status import unfinished_install
from accelres.install.guard.switch import guard_variables
from accelres.install.installer import InstallOptions
from accelres.install.transaction import InstallReport
from accelres.knowledge.vocabulary import TORCH, is_gpu_package
from accelres.lock.command import Locked
from accelres.lockfile.files import read_lock
from accelres.lockfile.parts import locked_extras, locked_groups
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.support.file_lock import exclusively
from accelres.support.names import names
from accelres.sync.folder import LastSync, Launch, file_states, request_of, state_folder
from accelres.sync.locks import NO_PARTS, PartNames, ProjectLocks, declared_parts, default_groups


class SyncOptions(NamedTuple):
    install: InstallOptions = InstallOptions()
    active: bool = False
    """Whether the active environment is meant, rather than `.venv`."""
    all_groups: bool = False
    all_extras: bool = False
    switches: tuple[str, ...] = ()
    """The names of those above that are set, by which `run` knows the same request again."""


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
def one_at_a_time(progress: Progress) -> Iterator[None]:
    """Several ranks may start at once. The first does the work, and the others then find none left."""
    folder = state_folder(Path.cwd())
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n", encoding="ascii")
    with exclusively(folder / "sync.lock", progress):
        yield


class Workspace:
    """The project in the working directory. `added` are groups and extras that its locks are to gain."""

    def __init__(
        self, flags: Mapping[str, Any], options: SyncOptions, progress: Progress, added: PartNames = NO_PARTS
    ) -> None:
        self._flags, self._options, self._progress = flags, options, progress
        self.settings = settings = load_settings(flags)
        self._named = named_environment(settings.python, system=options.install.system, active=options.active)
        self._last = LastSync.load(Path.cwd())
        self.locks = ProjectLocks(flags, self._named)
        self._asked = PartNames(names(flags.get("group", ())), names(flags.get("extra", ())))
        groups, extras = (
            (*self._asked.groups, *names(settings.only_group), *added.groups),
            self._asked.extras + added.extras,
        )
        if options.all_groups or options.all_extras:
            declared = declared_parts(self.locks.sources())
            groups += declared.groups if options.all_groups else ()
            extras += declared.extras if options.all_extras else ()
        self.locks.wanted = PartNames(groups, extras)

    def sync(self) -> Synced:
        is_dry = self._options.install.dry_run
        self._reject_unknown_parts()
        results = self.locks.refresh(self._progress, check=is_dry, no_index=self._options.install.no_index)
        if self.settings.no_sync or (is_dry and any(result.changed for result in results)):
            return Synced(results)
        return self.install()._replace(locks=results)

    def install(self, *, may_remove_torch: bool = False) -> Synced:
        locks = self._candidates()
        existing = self._named or usual_environment(list(locks.values()), self.settings.python, Path())
        locks = self._remembered(locks, existing)
        watched = file_states(self._watched(locks))
        existing = self._with_right_python(existing, locks)
        options = self._install_options(existing)
        if may_remove_torch or any(TORCH in lock.pins for lock in locks.values()):
            options = options._replace(may_remove_torch=True)
        flags = {**self._flags, **self._left_out(locks), "python": self._python(existing, locks)}
        named = str(next(iter(locks))) if len(locks) == 1 else None
        is_new = existing is None and not options.dry_run
        with replacing_venv(Path(VENV_NAME)) if is_new else nullcontext():
            path, report = install_lock(named, flags, options, self._progress)
        if not (options.dry_run or report.exit_code):
            self._remember(existing or named_python(report.prefix), path, report, watched)
        return Synced((), path, report, tuple(self._remarks(report)))

    def launch(self) -> Launch:
        """For the environment as it is."""
        return self._launch(self._existing())

    def unfinished(self) -> tuple[Finding, ...]:
        """A warning if an install into the environment was interrupted."""
        findings = unfinished_install(Environment.read(self._existing(), load_knowledge(self.settings)))
        return tuple(finding._replace(severity="warning", fix="run: accelres sync") for finding in findings)

    def _existing(self) -> Interpreter:
        locks = [read_lock(path) for path in self._paths() if path.is_file()]
        existing = self._named or usual_environment(locks, self.settings.python, Path())
        if existing is None:
            raise InputError(f"there is no {VENV_NAME} to run in", "run `accelres sync` first, or drop --no-sync")
        return existing

    def _reject_unknown_parts(self) -> None:
        """A misspelt name would leave out nothing."""
        settings = self.settings
        if (settings.no_group or settings.no_extra) and not settings.frozen:
            declared_parts(self.locks.sources()).require(PartNames(names(settings.no_group), names(settings.no_extra)))

    def _paths(self) -> list[Path]:
        chosen = [file.path for file in self.locks.files if file.is_for(self.settings.profile)]
        return chosen or [file.path for file in self.locks.files]

    def _candidates(self) -> dict[Path, Lock]:
        return {path: read_lock(path) for path in self._paths()}

    def _remembered(self, locks: dict[Path, Lock], existing: Interpreter | None) -> dict[Path, Lock]:
        """An environment keeps to its profile, or a login node and a compute node would take turns to change it."""
        last = self._last_of(existing)
        if last is None or Path(last.lock) not in locks or "gpu" in self._flags:
            return locks
        return {Path(last.lock): locks[Path(last.lock)]}

    def _last_of(self, existing: Interpreter | None) -> LastSync | None:
        return self._last if existing and self._last and self._last.launch.prefix == str(existing.prefix) else None

    def _with_right_python(self, existing: Interpreter | None, locks: Mapping[Path, Lock]) -> Interpreter | None:
        """None if `.venv` must be made anew."""
        needed = {python_series(lock.target.python) for lock in locks.values()}
        if (
            existing is None
            or self._named
            or existing.prefix != Path(VENV_NAME).absolute()
            or python_series(existing.python) in needed
        ):
            return existing
        if self._options.install.exact and not self._is_image(existing):
            return None
        message = f"{VENV_NAME} has Python {existing.python}, and the lock needs {' or '.join(sorted(needed))}"
        raise RefusalError(message, f"`accelres sync` makes a new {VENV_NAME}, which will hold only what is locked")

    def _python(self, existing: Interpreter | None, locks: Mapping[Path, Lock]) -> str | None:
        """The environment, or the Python to make it from. Of locks for several Pythons, `install` chooses."""
        if existing:
            return str(existing.executable)
        if self.settings.python and not is_version(self.settings.python):
            return self.settings.python
        needed = {python_series(lock.target.python) for lock in locks.values()}
        may_download = not (self.settings.offline or self._options.install.dry_run or self._options.install.no_index)
        if len(needed) != 1:
            return None
        return str(base_python(needed.pop(), Path(), self._progress, may_download=may_download))

    def _install_options(self, existing: Interpreter | None) -> InstallOptions:
        """From an image or a shared Python, only what a sync put there is removed."""
        options = self._options.install._replace(new_venv=existing is None)
        options = options._replace(project=options.project and not self.settings.only_group)
        if options.exact and existing and (existing.kind != "venv" or self._is_image(existing)):
            last = self._last_of(existing)
            return options._replace(exact=False, remove=last.installed if last else ())
        return options

    def _is_image(self, existing: Interpreter) -> bool:
        provides = any(package.provided for lock in self._candidates().values() for package in lock.packages)
        return provides or Environment.read(existing, load_knowledge(self.settings)).is_vendor_torch

    def _left_out(self, locks: Mapping[Path, Lock]) -> dict[str, tuple[str, ...]]:
        """As in uv, naming a group or an extra leaves out the others, except those that the project always has."""
        asked, options, settings = self._asked, self._options, self.settings
        always = [load_settings({}, None, file.declared_profile) for file in self.locks.files if file.path in locks]
        left_out = {}
        if asked.groups and not options.all_groups:
            groups = {group for lock in locks.values() for group in locked_groups(lock)}
            kept = {*asked.groups, *default_groups(groups), *(name for each in always for name in names(each.group))}
            left_out["no_group"] = (*settings.no_group, *sorted(groups - kept))
        if asked.extras and not options.all_extras:
            extras = {extra for lock in locks.values() for extra in locked_extras(lock)}
            kept = {*asked.extras, *(name for each in always for name in names(each.extra))}
            left_out["no_extra"] = (*settings.no_extra, *sorted(extras - kept))
        return left_out

    def _watched(self, locks: Mapping[Path, Lock]) -> Iterator[str | Path]:
        directs = [package.direct for lock in locks.values() for package in lock.packages if package.direct]
        folders = [Path(each.location, each.subdirectory or "") for each in directs if each.kind == "directory"]
        yield from (folder / name for folder in (Path(), *folders) for name in PROJECT_FILES)
        yield from (file.path for file in self.locks.files)
        yield from self.locks.inputs()

    def _remember(
        self, interpreter: Interpreter, path: Path, report: InstallReport, watched: Mapping[str, Any]
    ) -> None:
        plan, last = report.plan, None if report.created else self._last_of(interpreter)
        added = {change.package.name for change in plan.install if change.replaces is None}
        installed = sorted({*added, *(last.installed if last else ())} & plan.pins.keys())
        state = record_path(interpreter.prefix)
        files = {**watched, **file_states([*interpreter.site_packages, interpreter.executable, state, state.parent])}
        launch = self._launch(interpreter)
        LastSync(request_of(self._flags, self._options.switches), files, launch, str(path), installed).save(Path.cwd())

    def _launch(self, interpreter: Interpreter) -> Launch:
        knowledge = load_knowledge(self.settings)
        environment = Environment.read(interpreter, knowledge)
        paths = {"PATH": list(dict.fromkeys(map(str, (interpreter.scripts, interpreter.executable.parent))))}
        if any(map(is_gpu_package, environment.packages)):
            from accelres.accelerators.cuda.loader import loader_paths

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
        if self._options.install.project and is_package(Path()) and not read_project(Path()).name:
            cause = "the project is not installed, since its files do not state its name"
            yield Finding("project-unnamed", "warning", cause, "give pyproject.toml a [project] table with a name")
