"""One lock of a project: what its file holds, what it is made from, and whether it is current."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from accelres.environment.choosing import pinned_python
from accelres.environment.interpreter import python_series
from accelres.inputs.digest import inputs_digest, parts_digest
from accelres.inputs.settings import PYPROJECT, load_knowledge
from accelres.knowledge.database import Knowledge
from accelres.lockfile.files import in_other_format, is_lock, parse_lock, was_edited
from accelres.lockfile.merging import has_conflict, merged_lock
from accelres.lockfile.parts import locked_extras, locked_groups, locked_members
from accelres.model.demand import Inputs
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.lock import FOLLOWS_PROJECT, MEMBERS, OVERRULED_PYTHON, PARTS_DIGEST, Lock
from accelres.model.settings import Settings
from accelres.project.code import Code
from accelres.project.departed import without_departed_parts
from accelres.project.layers import HARDWARE, Layers
from accelres.project.parts import for_every_machine, groups_to_lock
from accelres.project.recording import PROJECT_DIGEST, options_to_record, recorded_options, recorded_profile
from accelres.project.sources import Sources
from accelres.support.names import names
from accelres.support.text import read_text

_FROM_IMPORTS = "from-imports"
"""The lock option which says that the project had no requirements, so that its imports were locked."""
_ONLY_PYTHON = "python"
"""The value of `FOLLOWS_PROJECT` in a lock that was made with `--no-default-groups`."""


class Status(NamedTuple):
    """Whether a lock still answers the project's files. It is the same for everyone who has them."""

    state: Literal["current", "missing", "foreign", "stale"]
    reason: str = ""
    """For a stale lock, what has changed."""


class LockFile:
    """A lock file that exists or is to be made. Each fact about it is read when it is first needed."""

    def __init__(self, layers: Layers, sources: Sources, path: Path, profile: str | None = None) -> None:
        self._layers, self._sources, self._named_profile = layers, sources, profile
        self.path = path

    @cached_property
    def text(self) -> str | None:
        return read_text(self.path) if self.path.exists() else None

    @property
    def is_ours(self) -> bool:
        """Whether the file exists and accelres wrote it."""
        return self.text is not None and is_lock(self.text)

    @cached_property
    def header(self) -> Lock | None:
        """The lock without its packages, or None if the file is not ours."""
        if self.merged:
            return self.merged._replace(packages=())
        return parse_lock(self.text or "", str(self.path), header_only=True) if self.is_ours else None

    @cached_property
    def lock(self) -> Lock:
        """The whole lock. This raises InputError if the file is missing, not ours or in conflict."""
        self.reject_conflict()
        return parse_lock(read_text(self.path) if self.text is None else self.text, str(self.path))

    def reject_conflict(self) -> None:
        if self.merged:
            hint = "run `accelres lock`, which keeps the pins of both sides"
            line = (self.text or "").partition("<<<<<<<")[0].count("\n") + 1
            raise InputError("an unresolved merge conflict", hint, Place(str(self.path), line))

    @cached_property
    def merged(self) -> Lock | None:
        """Both sides of the lock joined, if the file holds a merge conflict."""
        text = self.text or ""
        return merged_lock(text, str(self.path)) if has_conflict(text) and self.is_ours else None

    @cached_property
    def former(self) -> "LockFile | None":
        """The same lock in the other format, from which one that is yet to be made takes its pins and options."""
        path = None if self.path.exists() else in_other_format(self.path)
        other = LockFile(self._layers, self._sources, path) if path and path.is_file() else None
        if other is None or not other.is_ours:
            return None
        locked, named = other.recorded.get("sources", ()), self._layers.flags.get("sources")
        return other if not named or list(map(Path, named)) == list(map(Path, locked)) else None

    @property
    def was_edited(self) -> bool:
        return self.is_ours and was_edited(self.text or "")

    @cached_property
    def profile(self) -> str | None:
        """The declared profile that the lock is for, or the file that describes its machine."""
        # A GPU that is named on the command line takes the place of the recorded profile.
        return self._named_profile or (None if "gpu" in self._layers.flags else self.recorded_profile)

    @property
    def declared_profile(self) -> str | None:
        return self.profile if self.profile in self._layers.profiles else None

    @property
    def recorded_profile(self) -> str | None:
        """The profile that the lock was made for, if the project still declares it."""
        if self.former:
            return self.former.recorded_profile
        profile = recorded_profile(self.header) if self.header else None
        return profile if profile in self._layers.profiles else None

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """The options in the lock's header, with paths relative to the working directory."""
        if self.former:
            return self.former.recorded
        return recorded_options(self.header, self.path) if self.header else {}

    @cached_property
    def settings(self) -> Settings:
        # A profile says which hardware it is for, so `ACCELRES_GPU` can only be about this machine.
        layers = self._layers.without(variables=HARDWARE) if self.declared_profile else self._layers
        settings = layers.merged(self.recorded, self.declared_profile)
        settings = without_departed_parts(settings._replace(sources=settings.sources or self._sources.default))
        lacking = [name for name in self._default_groups(settings.sources) if name not in names(settings.group)]
        return settings._replace(group=(*settings.group, *lacking))

    @cached_property
    def follows_project(self) -> bool:
        """Whether the lock follows the default groups and `.python-version`. One from before that rule does not."""
        if self.former:
            return self.former.follows_project
        if self.header:
            return FOLLOWS_PROJECT in self.header.options
        root = self._layers.root
        return (root / PYPROJECT).is_file() or pinned_python(root) is not None

    @property
    def new_python(self) -> str | None:
        """The version in `.python-version`, if the lock is yet to follow it."""
        pin = pinned_python(self._layers.root) if self.follows_project else None
        header = self.former.header if self.former else self.header
        if pin is None or header is None:
            return pin
        is_settled = header.options.get(OVERRULED_PYTHON) == pin
        return None if is_settled or python_series(pin) == python_series(header.target.python) else pin

    @property
    def _has_default_groups(self) -> bool:
        if "no_default_groups" in self._layers.flags or not self.follows_project:
            return False
        return self.recorded.get(FOLLOWS_PROJECT) != _ONLY_PYTHON

    def _default_groups(self, sources: tuple[str, ...]) -> tuple[str, ...]:
        return for_every_machine(groups_to_lock(sources), self._layers.profiles) if self._has_default_groups else ()

    @property
    def knowledge(self) -> Knowledge:
        return load_knowledge(self.settings)

    @property
    def inputs(self) -> Inputs:
        return self._sources.inputs(self.settings)

    @cached_property
    def code(self) -> Code:
        """The user's code. An image may hold a lock without its sources, and then only `--scan` names any."""
        try:
            inputs = Inputs() if "-" in self.settings.sources else self.inputs
        except InputError:
            inputs = Inputs()
        return self._sources.code(self.settings, inputs)

    @property
    def exclusions(self) -> tuple[str, ...] | None:
        """The packages that the settings and the sources leave out, or None if the sources cannot tell."""
        sources = self.recorded.get("sources", ())
        if not sources or "-" in sources:
            return None
        try:
            return (*names(self.settings.exclude), *self.inputs.exclusions)
        except InputError:
            return None

    @property
    def has_sources(self) -> bool:
        """Whether the files that the lock was made from are here. An image build often lacks them."""
        return all(Path(source.partition("[")[0]).exists() for source in self.recorded.get("sources", ()))

    def is_made_from(self, file: str | Path) -> bool:
        """Tell whether the file is one of the lock's sources, or one that they include."""
        files: list[str | Path] = []
        with suppress(InputError):  # A source that cannot be read is still a source.
            named = [name for key in ("sources", "constraint", "override") for name in self.recorded.get(key, ())]
            files += [*named, *(Path(name, PYPROJECT) for name in named)]
            files += () if "-" in named else self.inputs.files
        return os.path.realpath(file) in map(os.path.realpath, files)

    def depends_on(self, file: str | Path) -> bool:
        """Tell whether a change to the file can call for a relock: a source, the settings, rules or the lock itself."""
        others = (self.path, self._layers.root / PYPROJECT, *map(Path, self.settings.rules))
        return self.is_made_from(file) or os.path.realpath(file) in map(os.path.realpath, others)

    def options_for(self, settings: Settings, inputs: Inputs) -> dict[str, Any]:
        """Return the options that the file would record if it were locked from these."""
        options = options_to_record(settings, self.path, self.declared_profile)
        if self._is_in_root and (digest := self._layers.digest(self.declared_profile)):
            options[PROJECT_DIGEST] = digest
        if inputs.imported is not None:
            options[_FROM_IMPORTS] = True
        if self.follows_project:
            options[FOLLOWS_PROJECT] = self._has_default_groups or _ONLY_PYTHON
        if inputs.members:
            options[MEMBERS] = list(inputs.members)
        if settings.group or settings.extra or inputs.members:
            options[PARTS_DIGEST] = parts_digest(inputs)
        return options

    @cached_property
    def status(self) -> Status:
        if self.header is None:
            return Status("missing" if self.text is None else "foreign")
        reason = "it holds a merge conflict" if self.merged else self._change_since(self.header)
        return Status("stale", reason) if reason else Status("current")

    def _change_since(self, lock: Lock) -> str | None:
        sources = tuple(self.recorded.get("sources", ()))
        if "-" in sources or not (sources or _FROM_IMPORTS in lock.options):
            return None  # Standard input cannot be read again.
        settings = self._layers.committed.merged(self.recorded, self.recorded_profile)
        settings = settings._replace(group=locked_groups(lock), extra=locked_extras(lock))
        try:
            # A lock from before workspaces were read whole stays current for its root.
            is_whole = MEMBERS in lock.options or self.follows_project
            inputs = self._sources.inputs(settings._replace(sources=sources), with_members=is_whole)
        except InputError as error:
            return f"its inputs cannot be read: {error}"
        has_moved = PARTS_DIGEST in lock.options and parts_digest(inputs) != lock.options[PARTS_DIGEST]
        has_moved |= inputs.members != locked_members(lock)
        has_moved |= not set(self._default_groups(sources)) <= set(locked_groups(lock))
        if inputs_digest(inputs) != lock.inputs_digest or has_moved:
            return (
                f"{', '.join(sources or self._sources.default) or 'what the code imports'} changed since it was locked"
            )
        if self._is_in_root and self._layers.digest(self.recorded_profile) != lock.options.get(PROJECT_DIGEST):
            return "[tool.accelres] in pyproject.toml changed since it was locked"
        if self.new_python and not (settings.python_version or settings.python or settings.keep_torch):
            is_open = not (inputs.python_version or settings.auto_python)
            return ".python-version changed since it was locked" if is_open else None
        return None

    @property
    def _is_in_root(self) -> bool:
        """Only for a lock in the root is it certain which pyproject.toml it was written under."""
        return self.path.resolve().parent == self._layers.root.resolve()
