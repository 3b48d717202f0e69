"""Bring all of a project's locks up to date, and solve only when one is missing or stale."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from accelres.environment.choosing import named_python, own_venv, python_for_first_lock
from accelres.environment.interpreter import Interpreter, is_version
from accelres.inputs.reading import conflicting_choices
from accelres.inputs.settings import PYPROJECT
from accelres.inputs.workspace import members_in
from accelres.install.environment import Environment
from accelres.lock.command import Locked, LockRequest, lock
from accelres.lock.job import Job, job_of
from accelres.lockfile.parts import locked_extras, locked_groups, locked_members, narrows, records_parts
from accelres.model.errors import InputError, RefusalError
from accelres.model.lock import Lock
from accelres.model.options import Trait
from accelres.model.progress import Progress
from accelres.model.settings import Settings, shaping_options
from accelres.model.trial import Trial
from accelres.project.layers import HARDWARE
from accelres.project.lock_file import LockFile
from accelres.project.parts import NO_PARTS, is_bare_workspace
from accelres.project.project import Project
from accelres.support.names import names
from accelres.sync.record import file_states


class ProjectLocks:
    """The locks of a project, as `sync`, `run`, `add` and `remove` keep them."""

    def __init__(self, project: Project, environment: Interpreter | None) -> None:
        self._settings, self._named = project.settings, environment
        self.wanted = NO_PARTS
        """The groups and extras to add to those that each lock has."""
        self.before_reading: Callable[[Lock], None] | None = None
        self.states_read: dict[str, list[int] | None] = {}
        """The states of the inputs when they were last read, so that an edit made since then is not taken as locked."""
        first = project.locks[0]
        self._has_profiles = len(project.locks) > 1 or bool(first.declared_profile or first.recorded_profile)
        # To these commands, `--group`, `--extra` and `--python` say what to install and where. With profiles, each
        # lock says which hardware it is for, and the hardware options only describe this machine.
        hardware = HARDWARE if self._has_profiles else ()
        flags = ("group", "extra", "no_default_groups", "python", *hardware)
        self._project = project.without(flags=flags, variables=hardware)

    @property
    def files(self) -> list[LockFile]:
        return self._project.locks

    @property
    def candidates(self) -> list[LockFile]:
        """The locks of the named profiles, or else all of them."""
        return [file for file in self.files if file.profile in self._settings.profile] or self.files

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(source for file in self.files for source in file.settings.sources))

    def input_files(self) -> Iterator[str]:
        """List the files on which the locks depend, and the folders in which a new module or member would join them."""
        root = self._project.root
        yield str(root / ".python-version")
        with suppress(InputError):
            yield from {str(folder.parent) for folder in members_in(root).values()}
        for file in self.files:
            with suppress(InputError):
                yield from file.inputs.files
                if file.inputs.imported is not None:
                    yield from {str(root), *(str(Path(each).parent) for each in file.inputs.files)}

    def first_python(self, requires_python: str) -> str | None:
        """Choose the Python of a new lock, or return None if nothing names one."""
        python = self._settings.python
        if self._named:
            return self._named.python
        if python:
            return python if is_version(python) else named_python(python).python
        return python_for_first_lock(requires_python, self._project.root)

    def refresh(self, progress: Progress, trial: Trial | None = None) -> list[Locked]:
        """Relock if a lock is missing or stale, or if an option asks for it. Otherwise return nothing."""
        settings = self._settings
        if settings.locked and settings.frozen:
            raise InputError("--locked contradicts --frozen", "keep one of them")
        self._reject_foreign_files()
        if settings.locked or settings.frozen:
            for file in self.files:
                file.reject_conflict()
        self.states_read = file_states(self.input_files())
        # An image's layer holds only the lock that it installs.
        needed = self.candidates if settings.frozen else self.files
        reasons = [reason for file in needed if (reason := self._lack(file))]
        if not settings.frozen:
            stale = (file for file in self.files if file.status.state == "stale")
            reasons += (f"{file.path} is stale: {file.status.reason}" for file in stale)
            # A merge may have dropped a package, which installing the lock as it stands would uninstall.
            reasons += (f"{file.path} was edited after it was written" for file in self.files if file.was_edited)
        if reasons and (settings.locked or settings.frozen or settings.no_index):
            option = "--locked" if settings.locked else "--frozen" if settings.frozen else "--no-index"
            raise RefusalError("\n".join(reasons), f"run `accelres lock`, or this command without {option}")
        is_shaped = self._project.settings.typed & shaping_options() or self._typed_version
        is_asked = is_shaped or trial or settings.has_any(Trait.RELOCKS)
        if settings.frozen or settings.no_index or not (reasons or is_asked):
            return []
        return self.relock(progress, trial)

    def relock(self, progress: Progress, trial: Trial | None = None, *, keep_pins: bool = False) -> list[Locked]:
        """Lock the requirements as they are now. With `keep_pins`, the options that move pins are not applied."""
        settings, self._project = self._settings, self._project.reread()
        self._reject_foreign_files()
        self.states_read = file_states(self.input_files())
        jobs = [self._job(file, progress, keep_pins=keep_pins) for file in self.files]
        request = LockRequest(check=settings.dry_run or settings.locked, progress=progress, jobs=jobs)
        if trial:
            from accelres.trial.command import lock_with_test  # Only a test loads the reader of wheels.

            results = lock_with_test(self._project, request, trial)
        else:
            results = lock(self._project, request)
        self._project = self._project.reread()
        if error := next(filter(None, (result.solved.error for result in results)), None):
            raise RefusalError(error.cause, error.fix, error.place)
        if settings.locked and (changed := [str(result.path) for result in results if result.changed]):
            hint = "run `accelres lock`, or this command without --locked"
            raise RefusalError(f"{', '.join(changed)} would change", hint)
        return results

    @property
    def _typed_version(self) -> str | None:
        """The value of `--python`, if it is a version and so says what to lock for."""
        python = self._settings.python
        return python if python and "python" in self._settings.typed and is_version(python) else None

    def _reject_foreign_files(self) -> None:
        """Refuse to write over another tool's file, such as Rye's requirements.lock."""
        for file in self.files:
            if (file.text or "").strip() and not file.is_ours:
                hint = "`accelres lock` takes it over and keeps its pins; to keep the file, lock with -o pylock.toml"
                raise RefusalError(f"{file.path} was not written by accelres, and is left as it is", hint)

    def _lack(self, file: LockFile) -> str | None:
        """Say what is missing from a lock, if anything."""
        header = file.header
        if header is None:
            return f"there is no {file.path}"
        absent = [f"the group {name}" for name in self.wanted.groups if name not in locked_groups(header)]
        absent += [f"the extra {name}" for name in self.wanted.extras if name not in locked_extras(header)]
        absent += [f"the member {name}" for name in self._lacking_members(file)]
        if absent:
            return f"{file.path} does not have {' or '.join(absent)}"
        if (narrows(self._settings) or any(self.wanted)) and not records_parts(header):
            return f"{file.path} does not say which packages each group and extra needs"
        return None

    def _lacking_members(self, file: LockFile) -> list[str]:
        """List the wanted members that a lock lacks, if it was made from the root of the workspace alone."""
        settings, root = self._settings, self._project.root
        if file.header is None or file.follows_project or locked_members(file.header) or file.merged:
            return []
        if not any(Path(source) in (root, root / PYPROJECT) for source in file.settings.sources):
            return []
        is_all = settings.all_packages or (is_bare_workspace(root) and not settings.package)
        wanted = [name for name in members_in(root) if is_all or name in names(settings.package)]
        return [name for name in wanted if name not in file.lock.pins]

    def _job(self, file: LockFile, progress: Progress, *, keep_pins: bool) -> Job:
        settings = self._with_python(file, self._with_parts(file))
        if keep_pins:
            settings = settings._replace(upgrade=False, upgrade_package=(), verify=False)
        return job_of(self._project, file, settings, progress)._replace(before_reading=self.before_reading)

    def _with_parts(self, file: LockFile) -> Settings:
        """Add the wanted groups and extras. Those that `tool.uv.conflicts` sets against them make way."""
        settings, (groups, extras) = file.settings, self.wanted
        rivals = {each for source in settings.sources for each in conflicting_choices(source, extras, groups)}
        kept_groups = (name for name in names(settings.group) if ("group", name) not in rivals)
        kept_extras = (name for name in names(settings.extra) if ("extra", name) not in rivals)
        return settings._replace(
            group=tuple(dict.fromkeys((*kept_groups, *groups))), extra=tuple(dict.fromkeys((*kept_extras, *extras)))
        )

    def _with_python(self, file: LockFile, settings: Settings) -> Settings:
        """Settle which environment's torch the lock keeps, or which Python a first lock is for."""
        if self._typed_version and "python_version" not in settings.typed:
            settings = settings._replace(python_version=self._typed_version)
        keeper, is_kept = self._named or own_venv(self._project.root), settings.keep_torch
        if keeper and not (file.is_ours or self._has_profiles or settings.allow_torch_change):
            # No index could put a vendor's torch back, so a first lock is made around it.
            is_kept = is_kept or Environment.read(keeper, file.knowledge).is_vendor_torch
        if is_kept:
            python = str(keeper.executable) if keeper else self._settings.python
            return settings._replace(keep_torch=True, python=python)
        if file.is_ours or settings.python_version or file.profile != file.declared_profile:
            return settings
        inputs = self._project.sources.inputs(settings)
        is_asked = settings.auto_python and not (self._named or self._settings.python)
        first = None if inputs.python_version or is_asked else self.first_python(inputs.requires_python)
        return settings._replace(python_version=first, auto_python=settings.auto_python or "default")
