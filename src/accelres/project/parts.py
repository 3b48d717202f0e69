"""The members, groups and extras that a project declares, and those that a command takes as uv would."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelres.inputs.project import read_project, read_pyproject
from accelres.inputs.reading import declared_choices, default_groups_of
from accelres.inputs.workspace import members_in
from accelres.lockfile.parts import locked_extras, locked_groups, locked_members, records_parts
from accelres.model.demand import DEV
from accelres.model.errors import InputError
from accelres.model.lock import Lock
from accelres.model.settings import Settings
from accelres.support.names import names, normalise, suggestion


class PartNames(NamedTuple):
    groups: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()

    def require(self, wanted: PartNames) -> None:
        """Raise InputError if any of the wanted names is not among these."""
        for kind, own, others in (("group", self.groups, wanted.groups), ("extra", self.extras, wanted.extras)):
            require_among(kind, own, others)


NO_PARTS = PartNames()
_OF_A_PROFILE = "profile-"


def require_among(kind: str, own: Collection[str], wanted: Collection[str]) -> None:
    if name := next((name for name in wanted if name not in own), None):
        hint = suggestion(name, own, f"choose from {', '.join(own)}" if own else "leave out the option")
        raise InputError(f"the project has no {kind} `{name}`", hint)


def declared_parts(sources: Sequence[str]) -> PartNames:
    """Return the groups and extras of the sources, and of the members of a workspace among them."""
    choices = [declared_choices(source, with_members=True) for source in sources]
    return PartNames(
        tuple(dict.fromkeys(group for _, groups in choices for group in groups)),
        tuple(dict.fromkeys(extra for extras, _ in choices for extra in extras)),
    )


def group_of_profile(profile: str) -> str:
    """Return the dependency group that holds what only this profile needs."""
    return normalise(_OF_A_PROFILE + profile.replace(" ", "-"))


def profile_of_group(group: str) -> str | None:
    return group.removeprefix(_OF_A_PROFILE) if group.startswith(_OF_A_PROFILE) else None


def for_every_machine(groups: Collection[str], profiles: Collection[str]) -> tuple[str, ...]:
    return tuple(group for group in groups if group not in map(group_of_profile, profiles))


def groups_to_lock(sources: Sequence[str]) -> tuple[str, ...]:
    """Return the groups that a lock holds unasked: the default ones of each project."""
    with suppress(InputError):  # Reading the inputs reports it.
        return tuple(dict.fromkeys(group for source in sources for group in default_groups_of(source)))
    return ()


def is_bare_workspace(root: Path) -> bool:
    """Tell whether the root is no project itself, so that it stands for all of its members."""
    return not read_pyproject(root).get("project").exists


def as_asked(settings: Settings, locks: Sequence[Lock], further: PartNames = NO_PARTS) -> Settings:
    """Return settings that choose what uv would from the locks: what is named, the default groups, and no more.

    `further` counts as named too. A group or an extra that only a lock records does not.
    """
    settings = _with_members(settings, {name for lock in locks for name in locked_members(lock)})
    if not all(map(records_parts, locks)):
        return settings
    groups = {group for lock in locks for group in locked_groups(lock)}
    extras = {extra for lock in locks for extra in locked_extras(lock)}

    def named(option: str) -> tuple[str, ...]:
        return () if settings.origins.get(option) == "lock" else names(getattr(settings, option))

    asked_groups = groups if settings.all_groups else {*named("group"), *further.groups, *names(settings.only_group)}
    asked_extras = extras if settings.all_extras else {*named("extra"), *further.extras}
    defaults = () if settings.no_default_groups else _default_groups(settings, groups)
    return settings._replace(
        group=tuple(sorted(asked_groups)),
        no_group=(*settings.no_group, *sorted(groups.difference(asked_groups, defaults))),
        no_extra=(*settings.no_extra, *sorted(extras - asked_extras)),
    )


def _with_members(settings: Settings, locked: Collection[str]) -> Settings:
    """Name the members to take in `package`, which stays empty for all of them."""
    if not (locked or settings.package):
        return settings
    own = read_project(settings.root).name
    require_among("package", sorted({own, *(locked or members_in(settings.root))} - {""}), names(settings.package))
    if settings.all_packages or not locked:
        return settings._replace(package=())
    return settings if settings.package or is_bare_workspace(settings.root) else settings._replace(package=(own,))


def _default_groups(settings: Settings, groups: Collection[str]) -> Collection[str]:
    """Return the groups that are installed unasked. A member that is taken alone has its own say."""
    folder = settings.root
    if len(settings.package) == 1:
        folder = members_in(folder).get(normalise(settings.package[0]), folder)
    stated = read_pyproject(folder).get("tool", "uv", "default-groups")
    return groups if stated.value == "all" else names(tuple(stated.texts())) if stated.exists else [DEV]
