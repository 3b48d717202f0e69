"""The project that a command works on. It is read once, and passed down to everything that needs it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from accelres.inputs.settings import load_knowledge
from accelres.knowledge.database import Knowledge
from accelres.lockfile.files import DEFAULT_LOCK, find_locks, lock_path
from accelres.model.errors import InputError
from accelres.model.settings import Settings, shaping_options
from accelres.project.layers import Layers
from accelres.project.lock_file import LockFile
from accelres.project.root import find_root
from accelres.project.sources import Sources
from accelres.support.names import suggestion


class Project:
    """A project's root, settings, knowledge, requirements, code and locks.

    Every path is relative to the working directory, which may lie below the root.
    """

    def __init__(self, layers: Layers) -> None:
        self.layers = layers
        self.root = layers.root
        self.settings = layers.merged()
        self.sources = Sources(self.root)
        self._files: dict[tuple[Path, str | None], LockFile] = {}

    @classmethod
    def load(cls, flags: Mapping[str, Any], *, root: Path | None = None, variables: bool = True) -> Project:
        """Read the project around the working directory. Sources that are named are locked where the user is."""
        return cls(Layers.read(root or (Path() if "sources" in flags else find_root()), flags, variables=variables))

    def reread(self) -> Project:
        """Return the project as it is after its requirements or its locks were written."""
        return Project(self.layers)

    def with_settings_reread(self) -> Project:
        """Return the project as it is after `[tool.accelres]` was edited."""
        return Project(self.layers._replace(table=Layers.read(self.root, {}, variables=False).table))

    @property
    def knowledge(self) -> Knowledge:
        return load_knowledge(self.settings)

    def without(self, *, flags: Collection[str] = (), variables: Collection[str] = ()) -> Project:
        """Return the project as it is when these options are not given."""
        return Project(self.layers.without(flags=flags, variables=variables))

    def settings_for(self, profile: str | None) -> Settings:
        """Return the settings of a declared profile, apart from what any lock recorded."""
        return self.layers.merged(profile=profile) if profile else self.settings

    def one_profile(self) -> tuple[Settings, str | None]:
        """Return the settings for the one profile that is named, and that profile's file if it is one."""
        if len(self.settings.profile) > 1:
            raise InputError("this command takes one profile at a time", "name one with --profile")
        profile = next(iter(self.settings.profile), None)
        if profile in self.layers.profiles:
            return self.settings_for(profile), None
        if profile:
            self.require_profile(profile)
        return self.settings, profile

    def require_profile(self, profile: str) -> None:
        declared = self.layers.profiles
        if profile not in declared and profile != "-" and not Path(profile).exists():
            usual = "declare [tool.accelres.profiles.NAME] in pyproject.toml, or name a file"
            message = f"--profile {profile} is neither a declared profile nor a file"
            raise InputError(message, suggestion(profile, declared, usual))

    def lock_file(self, path: str | Path, profile: str | None = None) -> LockFile:
        key = Path(path), profile
        if key not in self._files:
            self._files[key] = LockFile(self.layers, self.sources, *key)
        return self._files[key]

    @cached_property
    def locks(self) -> list[LockFile]:
        """All of the project's locks: those that exist, and those that its profiles still lack."""
        declared, existing = self.layers.profiles, self._existing
        is_plain_only = [file.path for file in existing] == [self._path(None)]
        # The user chose a single lock by naming its file, or by locking one profile alone.
        is_single = is_plain_only and ("output_file" in self.settings.typed or existing[0].recorded_profile)
        saved = [profile for profile in self.settings.profile if profile not in declared]
        wanted = dict.fromkeys((*(self.settings.profile if is_single else declared), *saved))
        is_alone = len(wanted) == 1 and bool(saved)
        files = {file.path: file for file in existing}
        files |= {file.path: file for file in (self._lock_of(each, is_alone=is_alone) for each in wanted)}
        return list(files.values()) or [self.lock_file(self._path(None))]

    @cached_property
    def chosen_locks(self) -> list[LockFile]:
        """The locks that the options point to. Without such options, these are all of the project's."""
        settings, plain = self.settings, self.lock_file(self._path(None))
        if profiles := tuple(dict.fromkeys(settings.profile)):
            files = [self._lock_of(profile, is_alone=len(profiles) == 1) for profile in profiles]
            if len({file.path for file in files}) < len(files):
                raise InputError("two profiles have the same name, so their locks would too", "rename one of the files")
            return files
        is_new_output = "output_file" in settings.typed and (plain.text is not None or not self._existing)
        if is_new_output and plain.text is None and not plain.former:
            # The profiles' locks change their format together.
            is_new_output = not any(self.lock_file(self._path(name), name).former for name in self.layers.profiles)
        if "gpu" in settings.typed or is_new_output:
            return [plain]
        if plain.is_ours and settings.typed & shaping_options():
            # A lock under another name was made from other sources or options, which these must not replace.
            return [file for file in self.locks if file.path == plain.path or file.profile]
        return self.locks

    def written_locks(self) -> list[LockFile]:
        """Return the locks to read from: those of the named profiles, or else all that exist."""
        files = self.chosen_locks if "profile" in self.settings.typed else self.locks
        if written := [file for file in files if file.text is not None]:
            return written
        if self.settings.typed & {"profile", "output_file"}:
            return files[:1]  # Reading it says that it is missing.
        if (other := self.lock_file(self.root / "pylock.toml")).text is not None:
            return [other]
        message = f"there is no {self._path(None)} or pylock.toml here"
        raise InputError(message, "run `accelres lock` first, or name the lock")

    @cached_property
    def lock_paths(self) -> list[Path]:
        """The paths of the locks that exist. Their headers are not read, so a damaged one is listed too."""
        if not self.settings.output_file:
            return find_locks(self.root)
        return [path for path in map(self._path, (None, *self.layers.profiles)) if self.lock_file(path).is_ours]

    @property
    def _existing(self) -> list[LockFile]:
        return list(map(self.lock_file, self.lock_paths))

    def _lock_of(self, profile: str, *, is_alone: bool) -> LockFile:
        """Find a profile's lock. A profile that is locked alone takes the plain name, unless others have their own."""
        own, plain = self._path(profile), self._path(None)
        if is_alone and "output_file" in self.settings.typed and not own.exists():
            return self.lock_file(plain, profile)
        recording = (file.path for file in self._existing if file.recorded_profile == profile)
        has_set = any(file.path != plain and file.recorded_profile for file in self._existing)
        path = own if own.exists() else next(recording, plain if is_alone and not has_set else own)
        return self.lock_file(path, profile)

    def _path(self, profile: str | None) -> Path:
        label = profile if profile is None or profile in self.layers.profiles else Path(profile).stem
        return lock_path(self.settings.output_file or str(self.root / DEFAULT_LOCK), label)
