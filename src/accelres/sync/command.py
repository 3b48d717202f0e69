"""`accelres sync`: bring the locks up to date, then make the environment hold the one that is for it."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from accelres.accelerators.cuda.loader import loader_paths
from accelres.environment.choosing import (
    VENV_NAME,
    named_environment,
    named_python,
    python_in,
    usual_environment,
    venv_of,
)
from accelres.environment.interpreter import Interpreter, is_version, python_series
from accelres.environment.venv import base_python
from accelres.inputs.locations import PROJECT_FILES
from accelres.inputs.project import read_project
from accelres.inputs.reading import declared_choices
from accelres.inputs.workspace import is_package, members_in
from accelres.install.command import install_fitting, this_machine, with_sources_of
from accelres.install.early import EarlyDownload, can_download_early
from accelres.install.environment import Environment
from accelres.install.guard.record import Guard, record_path
from accelres.install.guard.status import unfinished_install
from accelres.install.guard.switch import arm, guard_variables
from accelres.install.installer import InstallOptions
from accelres.install.machine import check_machine
from accelres.install.ownership import Ownership, stamp_of
from accelres.install.remaking import check_remake, settle_replacement
from accelres.install.transaction import InstallReport
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH, is_gpu_package
from accelres.lock.command import Locked
from accelres.model.errors import HostError, InputError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.trial import Trial
from accelres.project.layers import HARDWARE
from accelres.project.lock_file import LockFile
from accelres.project.parts import NO_PARTS, PartNames, as_asked, declared_parts, for_every_machine, require_among
from accelres.project.project import Project
from accelres.project.recording import rebased
from accelres.support.file_lock import exclusively
from accelres.support.names import names
from accelres.sync.locks import ProjectLocks
from accelres.sync.record import LastSync, Launch, file_states, state_folder
from accelres.sync.surroundings import hardware_checksum, python_path


class SyncRequest(NamedTuple):
    install: InstallOptions
    checksum: str
    """Stands for all the options that were given, so that `run` knows the same request again."""
    progress: Progress
    trial: Trial | None = None
    may_remake: bool = True
    """Whether an exact sync may replace a `.venv` that cannot be used. `run` never may."""


class Synced(NamedTuple):
    locks: Sequence[Locked] = ()
    """Empty if nothing had to be solved."""
    path: Path | None = None
    report: InstallReport | None = None
    """None if the environment was left alone."""
    findings: tuple[Finding, ...] = ()
    profile: str | None = None
    """The profile whose lock was installed."""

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


def launch_in(environment: Environment, knowledge: Knowledge) -> Launch:
    """Return what a command needs to run in the environment."""
    interpreter = environment.interpreter
    paths = {"PATH": list(dict.fromkeys(map(str, (interpreter.scripts, interpreter.executable.parent))))}
    if any(map(is_gpu_package, environment.packages)):
        pins = {name: package.version for name, package in environment.packages.items()}
        for variable, folders in loader_paths(knowledge, pins, interpreter).items():
            paths[variable] = [*paths.get(variable, ()), *folders]
    guard = Guard.load(interpreter.prefix)
    constraints = guard_variables(environment, guard.held) if guard else {}
    return Launch(str(interpreter.prefix), interpreter.kind == "venv", paths, constraints)


class Syncer:
    """Locks and installs one project. `added` are groups and extras that its locks are to gain."""

    def __init__(self, project: Project, request: SyncRequest, added: PartNames = NO_PARTS) -> None:
        self.project, self.request = project, request
        self.settings = settings = project.settings
        self._root, self._venv = project.root, venv_of(project.root)
        self._may_remake = request.may_remake and request.install.exact
        if not settings.dry_run:
            settle_replacement(self._venv)
        self._named = named_environment(settings.python, system=settings.system, active=settings.active)
        self._last = LastSync.load(project.root)
        self._asked = PartNames(
            groups=names(settings.group) if "group" in settings.typed else (),
            extras=names(settings.extra) if "extra" in settings.typed else (),
        )
        self._added = added
        self.locks = ProjectLocks(project, self._named)
        declared = declared_parts(self.locks.sources) if settings.all_groups or settings.all_extras else NO_PARTS
        shared = for_every_machine(declared.groups, project.layers.profiles)
        groups = (*self._asked.groups, *names(settings.only_group), *added.groups)
        self.locks.wanted = PartNames(
            groups=(*groups, *(shared if settings.all_groups else ())),
            extras=(*self._asked.extras, *added.extras, *(declared.extras if settings.all_extras else ())),
        )

    def sync(self) -> Synced:
        """Relock if that is needed, and then install."""
        self._reject_unknown_parts()
        is_first = not any(file.is_ours for file in self.locks.files)
        is_new = is_first and not (self._named or self.settings.no_sync or python_in(self._venv))
        if is_new:
            # A first lock that is made without the environment's torch would not suit it later.
            check_remake(None, self._ownership(None), self.settings, self.project.knowledge, self.request.progress)
        results = self._refresh(is_new=is_new)
        if self.settings.no_sync or (self.settings.dry_run and any(result.changed for result in results)):
            return Synced(results)
        return self.install()._replace(locks=results)

    def _refresh(self, *, is_new: bool) -> list[Locked]:
        """Relock. A new `.venv` has no torch that needs consent to change, so its download need not wait for that."""
        request, files = self.request, self.locks.files
        if not (is_new and can_download_early(self.settings, request.install)) or files[1:] or request.trial:
            return self.locks.refresh(request.progress, request.trial)
        with EarlyDownload(with_sources_of(files[0], self.settings), request.progress) as early:
            self.locks.before_reading = early.start
            results = self.locks.refresh(request.progress)
            for result in results:
                early.finish(result.lock)
        return results

    def install(self, *, removed: Collection[str] = ()) -> Synced:
        """Install the lock that is for this machine, as it stands. `removed` are the names typed after `remove`."""
        files = self.locks.candidates
        existing = self._named or usual_environment([file.lock for file in files], self.settings.python, self._root)
        files = self._remembered(files, existing)
        is_chosen = self.settings.profile or (len(files) == 1 and self._last_of(existing))
        locks = [file.lock for file in files]
        watched = file_states(self._watched(locks)) | self.locks.states_read
        existing = self._with_right_python(existing, locks)
        may_remove_torch = bool(removed) or any(TORCH in lock.pins for lock in locks)
        ownership = self._ownership(existing, removed)._replace(may_remove_torch=may_remove_torch)
        settings = self._leaving_out_parts(files)._replace(python=self._python(existing, locks))
        options = self._install_options(existing, settings)._replace(ownership=ownership)
        path, report = install_fitting(
            files, existing, options, settings, self.request.progress, is_chosen=bool(is_chosen)
        )
        if not (options.dry_run or report.exit_code):
            interpreter = existing or named_python(report.prefix)
            report = self._with_project_guarded(interpreter, report)
            self._remember(interpreter, path, report, watched)
        profile = next(file.profile for file in files if file.path == path)
        return Synced(path=path, report=report, findings=tuple(self._remarks(report)), profile=profile)

    def launch(self) -> Launch:
        """Return what a command needs to run in the environment as it is."""
        return launch_in(Environment.read(self._existing(), self.project.knowledge), self.project.knowledge)

    def check_as_it_is(self) -> tuple[Finding, ...]:
        """Refuse hardware that the last sync's lock does not fit, and warn of an install that was interrupted."""
        existing, knowledge = self._existing(), self.project.knowledge
        findings = unfinished_install(Environment.read(existing, knowledge))
        findings = [finding._replace(severity="warning", fix="run: accelres sync") for finding in findings]
        last = self._last_of(existing)
        if last and last.is_intact and hardware_checksum() not in last.machines:
            file = self.project.lock_file(self._root / last.lock)
            if file.lock.build:
                with suppress(HostError):  # A GPU that cannot be read is for the command to report.
                    machine = existing.target(this_machine(self.settings))
                    findings += check_machine(file.lock, file.path, machine, knowledge.whole())
            last._replace(machines=self._machines(last)).save(self._root)
        return tuple(findings)

    def _machines(self, last: LastSync | None) -> list[str]:
        """Add this hardware to what was checked before, unless a flag described it and so nothing was checked."""
        is_described = self.settings.typed.intersection(HARDWARE) and self.settings.no_sync
        return sorted({*(last.machines if last else ()), *([] if is_described else [hardware_checksum()])})

    def _existing(self) -> Interpreter:
        locks = [file.lock for file in self.locks.candidates if file.text is not None]
        existing = self._named or usual_environment(locks, self.settings.python, self._root)
        if existing is None:
            check_remake(None, None, self.settings, self.project.knowledge, self.request.progress)
            raise InputError(f"there is no {VENV_NAME} to run in", "run `accelres sync` first, or drop --no-sync")
        return existing

    def _reject_unknown_parts(self) -> None:
        """Refuse a misspelt member, and a group or an extra that the chosen projects do not have."""
        settings = self.settings
        if settings.frozen or not (settings.no_group or settings.no_extra or settings.package or any(self._asked)):
            return
        declared_parts(self.locks.sources).require(PartNames(names(settings.no_group), names(settings.no_extra)))
        members, own = members_in(self._root), read_project(self._root).name
        folders = members | ({own: self._root} if own else {})
        require_among("package", sorted(folders), names(settings.package))
        taken = names(settings.package) or ((own,) if own else ())
        if members and taken and not settings.all_packages:
            choices = [declared_choices(str(folders[name])) for name in taken]
            groups = (*declared_choices(str(self._root))[1], *(name for _, groups in choices for name in groups))
            PartNames(groups, tuple(name for extras, _ in choices for name in extras)).require(self._asked)

    def _remembered(self, files: list[LockFile], existing: Interpreter | None) -> list[LockFile]:
        """Keep an environment to its profile, or a login node and a compute node would take turns to change it."""
        last = self._last_of(existing)
        if last is None or "gpu" in self.settings.typed:
            return files
        return [file for file in files if file.path.resolve() == (self._root / last.lock).resolve()] or files

    def _last_of(self, existing: Interpreter | None) -> LastSync | None:
        return self._last if existing and self._last and self._last.launch.prefix == str(existing.prefix) else None

    def _ownership(self, existing: Interpreter | None, removed: Collection[str] = ()) -> Ownership:
        prefix, last = existing.prefix if existing else self._venv, self._last
        stamps: dict[str, int | None] = {}
        if last and last.launch.prefix == str(prefix):
            stamps = {**dict.fromkeys(last.installed), **last.stamps}
        return Ownership(stamps | dict.fromkeys(removed), may_remake=self._may_remake)

    def _with_right_python(self, existing: Interpreter | None, locks: Sequence[Lock]) -> Interpreter | None:
        """Return the environment if its Python suits a lock, or None if `.venv` must be made anew."""
        needed = {python_series(lock.target.python) for lock in locks}
        if existing is None or self._named or existing.prefix != self._venv or python_series(existing.python) in needed:
            return existing
        if self._may_remake and existing.kind == "venv" and not self._is_image(existing):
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

    def _install_options(self, existing: Interpreter | None, settings: Settings) -> InstallOptions:
        """Return the install's options. From an image or a shared Python, only what a sync put there is removed."""
        options = self.request.install
        takes_root = not settings.package or read_project(self._root).name in names(settings.package)
        is_left_out = settings.only_group or settings.no_install_local or settings.no_install_workspace
        options = options._replace(project=options.project and takes_root and not is_left_out)
        if options.exact and existing and (existing.kind != "venv" or self._is_image(existing)):
            last = self._last_of(existing)
            return options._replace(exact=False, remove=last.installed if last else ())
        return options

    def _is_image(self, existing: Interpreter) -> bool:
        provides = any(package.provided for file in self.locks.candidates for package in file.lock.packages)
        return provides or Environment.read(existing, self.project.knowledge).is_vendor_torch

    def _leaving_out_parts(self, files: Sequence[LockFile]) -> Settings:
        """Leave out what was not asked for, as uv does, except the parts that the project's settings always take."""
        unasked = self.project.without(flags=("group", "extra"))
        always = [unasked.settings_for(file.declared_profile) for file in files]
        further = PartNames(
            groups=(*self._added.groups, *(name for each in always for name in names(each.group))),
            extras=(*self._added.extras, *(name for each in always for name in names(each.extra))),
        )
        return as_asked(self.settings, [file.lock for file in files], further)

    def _with_project_guarded(self, interpreter: Interpreter, report: InstallReport) -> InstallReport:
        """Move the project's guard to the new torch, or plain uv would put the old one back."""
        guard, root = report.guard, self._root.resolve()
        findings = tuple(finding for finding in report.findings if finding.rule != "guard-project")
        if guard is None or findings == report.findings or any(path.parent != root for path in guard.projects):
            return report
        environment = Environment.read(interpreter, self.project.knowledge)
        return report._replace(findings=findings, guard=arm(environment, guard.held, root))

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
        environment = Environment.read(interpreter, self.project.knowledge)
        packages, changed = environment.packages, {change.package.name for change in plan.install}
        stamps = {name: stamp for name, stamp in (last.stamps.items() if last else ()) if name in packages}
        stamps |= {name: stamp_of(packages[name]) for name in changed & packages.keys()}
        lenders = {Path(package.path).parent.absolute() for package in packages.values()} & {*map(Path, python_path())}
        state = record_path(interpreter.prefix)
        folders = (*interpreter.site_packages, *lenders, state.parent)
        files = {**watched, **file_states([*folders, interpreter.executable, state])}
        lock = rebased(str(path), Path(), self._root)
        is_same = last is not None and (last.request, last.files, last.lock) == (self.request.checksum, files, lock)
        LastSync(
            self.request.checksum,
            files,
            launch_in(environment, self.project.knowledge),
            lock=lock,
            installed=installed,
            stamps=stamps,
            machines=self._machines(last if is_same else None),
            borrowed=python_path() if lenders else None,
        ).save(self._root)

    def _remarks(self, report: InstallReport) -> Iterator[Finding]:
        active = os.environ.get("VIRTUAL_ENV")
        if active and not self._named and Path(active).resolve() != report.prefix.resolve():
            cause = f"the project's environment is {report.prefix}, and not the active {active}"
            yield Finding("other-environment", "note", cause, "to use the active one, pass --active")
        if self.request.install.project and is_package(self._root) and not read_project(self._root).name:
            cause = "the project is not installed, since its files do not state its name"
            yield Finding("project-unnamed", "warning", cause, "give pyproject.toml a [project] table with a name")
