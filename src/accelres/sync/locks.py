"""Bring all of a project's locks up to date, and solve only when one is missing or stale."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from accelres.environment.choosing import named_python, own_venv, python_for_first_lock
from accelres.environment.interpreter import Interpreter, is_version
from accelres.inputs.project import read_pyproject
from accelres.inputs.reading import NoSourcesError, declared_choices, default_sources, read_sources
from accelres.inputs.settings import declared_profiles, load_knowledge, load_settings
from accelres.install.command import HARDWARE
from accelres.install.environment import Environment
from accelres.lock.command import Locked, lock_jobs
from accelres.lock.freshness import RECORDED, recorded_options, recorded_profile, stale_reason
from accelres.lock.plan import Job, job_for
from accelres.lockfile.files import find_locks, is_lock, lock_path, read_header
from accelres.lockfile.parts import locked_extras, locked_groups, narrows, records_parts
from accelres.model.demand import DEV
from accelres.model.errors import InputError, RefusalError
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.support.names import names, suggestion
from accelres.support.text import read_text

# These say where to fetch from on this machine. They are no reason to lock again.
_ADDRESSES = ("index_url", "torch_index_url", "extra_index_url", "find_links")
_SHAPING = {*RECORDED, "python_version", "python_platform", "cuda_toolkit", *HARDWARE} - {*_ADDRESSES}
_RESOLVING = ("upgrade", "upgrade_package", "verify")


class PartNames(NamedTuple):
    groups: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()

    def require(self, wanted: PartNames) -> None:
        for kind, own, others in (("group", self.groups, wanted.groups), ("extra", self.extras, wanted.extras)):
            if name := next((name for name in others if name not in own), None):
                hint = suggestion(name, own, f"choose from {', '.join(own)}" if own else "leave out the option")
                raise InputError(f"the project has no {kind} `{name}`", hint)


NO_PARTS = PartNames()


class LockFile(NamedTuple):
    path: Path
    profile: str | None
    """A declared profile, or a file that describes a machine."""

    @property
    def declared_profile(self) -> str | None:
        return self.profile if self.profile in declared_profiles() else None

    @property
    def is_written(self) -> bool:
        return self.path.is_file() and is_lock(read_text(self.path))

    def is_for(self, profiles: Sequence[str]) -> bool:
        return self.profile in profiles

    def settings(self, flags: Mapping[str, Any]) -> Settings:
        recorded = recorded_options(read_header(self.path), self.path) if self.is_written else {}
        settings = load_settings(flags, recorded, self.declared_profile)
        return settings._replace(sources=settings.sources or default_sources())


class ProjectLocks:
    """`named` is the environment that options name, if they do."""

    def __init__(self, flags: Mapping[str, Any], named: Interpreter | None) -> None:
        self._settings, self._named = load_settings(flags), named
        self.files = _lock_files(self._settings)
        self.wanted = NO_PARTS
        """Groups and extras to add to those that each lock has."""
        self._has_profiles = len(self.files) > 1 or self.files[0].declared_profile is not None
        # With profiles, each says what it is for, and the hardware options only describe this machine.
        dropped = ("profile", "group", "extra", "python", *(HARDWARE if self._has_profiles else ()))
        self._flags = {key: value for key, value in flags.items() if key not in dropped}
        if is_version(flags.get("python", "")):
            self._flags.setdefault("python_version", flags["python"])

    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(source for file in self.files for source in file.settings(self._flags).sources))

    def has_sources(self) -> bool:
        try:
            return bool(self.sources())
        except NoSourcesError:
            return False

    def first_python(self, requires_python: str) -> str | None:
        """The Python of a new lock, if it is not simply the active one."""
        python = self._settings.python
        if self._named:
            return self._named.python
        if python:
            return python if is_version(python) else named_python(python).python
        return python_for_first_lock(requires_python, Path())

    def refresh(self, progress: Progress, *, check: bool = False, no_index: bool = False) -> list[Locked]:
        """Empty if nothing had to be solved. With `check`, nothing is written, and with `no_index` nothing solved."""
        settings = self._settings
        if settings.locked and settings.frozen:
            raise InputError("--locked contradicts --frozen", "keep one of them")
        reasons = [reason for file in self.files if (reason := self._lack(file))]
        if not settings.frozen:
            reasons += filter(None, map(self._staleness, self.files))
        if reasons and (settings.locked or settings.frozen or no_index):
            option = "--locked" if settings.locked else "--frozen" if settings.frozen else "--no-index"
            raise RefusalError("\n".join(reasons), f"run `accelres lock`, or this command without {option}")
        is_asked = not _SHAPING.isdisjoint(self._flags) or any(getattr(settings, name) for name in _RESOLVING)
        if settings.frozen or no_index or not (reasons or is_asked):
            return []
        return self.relock(progress, check=check)

    def relock(self, progress: Progress, *, check: bool = False, **flags: Any) -> list[Locked]:
        with _without_variables(HARDWARE if self._has_profiles else ()):
            jobs = [self._job(file, self._flags | flags) for file in self.files]
        results = lock_jobs(jobs, check=check or self._settings.locked, progress=progress)
        for finding in (finding for result in results for finding in result.findings):
            if finding.severity == "error":
                raise RefusalError(finding.cause, finding.fix, finding.place)
        if self._settings.locked and (changed := [str(result.path) for result in results if result.changed]):
            hint = "run `accelres lock`, or this command without --locked"
            raise RefusalError(f"{', '.join(changed)} would change", hint)
        return results

    def inputs(self) -> Iterator[str]:
        """The files on which the locks depend."""
        for file in self.files:
            with suppress(InputError):
                yield from read_sources(file.settings(self._flags)).files

    def _lack(self, file: LockFile) -> str | None:
        if not file.path.exists():
            return f"there is no {file.path}"
        if not file.is_written:
            return f"{file.path} was not written by accelres"
        lock = read_header(file.path)
        absent = [f"the group {name}" for name in self.wanted.groups if name not in locked_groups(lock)]
        absent += [f"the extra {name}" for name in self.wanted.extras if name not in locked_extras(lock)]
        if absent:
            return f"{file.path} does not have {' or '.join(absent)}"
        if (narrows(self._settings) or any(self.wanted)) and not records_parts(lock):
            return f"{file.path} does not say which packages each group and extra needs"
        return None

    def _staleness(self, file: LockFile) -> str | None:
        reason = stale_reason(read_header(file.path), file.path) if file.is_written else None
        return reason and f"{file.path} is stale: {reason}"

    def _job(self, file: LockFile, flags: dict[str, Any]) -> Job:
        settings = file.settings(flags)
        declared = declared_parts(settings.sources)
        groups = names(settings.group)
        if file.is_written:
            groups = tuple(name for name in groups if name in declared.groups)  # One may have left the project.
        else:
            groups += default_groups(declared.groups)
        flags["group"] = tuple(dict.fromkeys((*groups, *self.wanted.groups)))
        flags["extra"] = tuple(dict.fromkeys((*names(settings.extra), *self.wanted.extras)))
        keeper, is_kept = self._named or own_venv(Path()), settings.keep_torch
        if keeper and not (file.is_written or self._has_profiles or settings.allow_torch_change):
            # No index could put a vendor's torch back, so a first lock is made around it.
            is_kept = is_kept or Environment.read(keeper, load_knowledge(settings)).is_vendor_torch
        if is_kept:
            flags["keep_torch"] = True
            flags["python"] = str(keeper.executable) if keeper else self._settings.python
        elif not (file.is_written or settings.python_version or file.profile != file.declared_profile):
            inputs = read_sources(settings)
            flags["python_version"] = None if inputs.python_version else self.first_python(inputs.requires_python)
        return job_for({key: value for key, value in flags.items() if value is not None}, (), file.path, file.profile)


def _lock_files(settings: Settings) -> list[LockFile]:
    """Those that exist, and those that the declared or named profiles still lack."""
    declared, output = declared_profiles(), settings.output_file
    plain = lock_path(output, None)
    own = [plain, *(lock_path(output, profile) for profile in declared)]
    existing = [path for path in own if LockFile(path, None).is_written] if output else find_locks()
    files = {path: _declared_profile(path) for path in existing}
    # As for `lock`, a project that has the plain lock has not asked for one of each profile.
    wanted = dict.fromkeys((*(() if plain in existing else declared), *settings.profile))
    for profile in wanted:
        path = lock_path(output, profile)
        is_alone = profile not in declared and len(wanted) == 1 and not path.exists() and existing in ([], [plain])
        if profile not in files.values():
            files[plain if is_alone else path] = profile
    return [LockFile(path, profile) for path, profile in files.items()] or [LockFile(plain, None)]


def _declared_profile(path: Path) -> str | None:
    profile = recorded_profile(read_header(path))
    return profile if profile in declared_profiles() else None


def declared_parts(sources: Sequence[str]) -> PartNames:
    choices = [declared_choices(source) for source in sources]
    return PartNames(
        tuple(group for _, groups in choices for group in groups),
        tuple(extra for extras, _ in choices for extra in extras),
    )


def default_groups(groups: Collection[str]) -> tuple[str, ...]:
    """Those among them that uv installs unasked: `tool.uv.default-groups`, or else dev."""
    stated = read_pyproject(Path()).get("tool", "uv", "default-groups")
    if stated.value == "all":
        return tuple(groups)
    return tuple(name for name in (names(tuple(stated.texts())) if stated.exists else [DEV]) if name in groups)


@contextmanager
def _without_variables(fields: Sequence[str]) -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for field in fields if (name := f"ACCELRES_{field.upper()}") in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
