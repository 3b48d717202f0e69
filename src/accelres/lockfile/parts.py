"""The members, groups and extras that a lock holds, and the choice among them at install."""

from collections.abc import Iterator

from accelres.model.demand import DEV, MAIN, Part, extra_part, group_part
from accelres.model.errors import InputError
from accelres.model.lock import MEMBERS, PARTS_DIGEST, Lock
from accelres.model.settings import Settings
from accelres.support.names import names, suggestion


def locked_groups(lock: Lock) -> tuple[str, ...]:
    return names(tuple(lock.options.get("group", ())))


def locked_extras(lock: Lock) -> tuple[str, ...]:
    return names(tuple(lock.options.get("extra", ())))


def locked_members(lock: Lock) -> tuple[str, ...]:
    return tuple(lock.options.get(MEMBERS, ()))


def records_parts(lock: Lock) -> bool:
    """Whether the lock says which packages belong to each of its groups and extras."""
    return PARTS_DIGEST in lock.options or not (locked_groups(lock) or locked_extras(lock))


def narrows(settings: Settings) -> bool:
    """Whether the settings ask for less than the whole lock."""
    return bool(settings.no_dev or settings.no_group or settings.only_group or settings.no_extra)


def chosen(lock: Lock, settings: Settings) -> Lock:
    """Return the lock with only the packages of the parts that the settings choose."""
    if not (narrows(settings) or (settings.package and locked_members(lock))):
        return lock
    if not records_parts(lock):
        raise InputError("this lock does not say which packages each group and extra needs", "run `accelres lock`")
    parts = set(_of_members(lock, settings, list(_chosen_parts(lock, settings))))
    packages = tuple(package for package in lock.packages if package.provided or parts.intersection(package.parts))
    return lock._replace(packages=packages)


def _of_members(lock: Lock, settings: Settings, parts: list[Part]) -> Iterator[Part]:
    """Yield these parts of each chosen member. As in uv, the root lends a named group that none of them has."""
    locked = locked_members(lock)
    members = {name if name in locked else "" for name in names(settings.package)} or {"", *locked}
    yield from (part._replace(member=member) for part in parts for member in members)
    held = {part._replace(member="") for each in lock.packages for part in each.parts if part.member in members}
    named = map(group_part, names((*settings.group, *settings.only_group)))
    yield from (part for part in named if part in parts and part not in held)


def _chosen_parts(lock: Lock, settings: Settings) -> Iterator[Part]:
    groups, only = locked_groups(lock), names(settings.only_group)
    for group in only:
        if group not in groups:
            hint = suggestion(
                group, groups, f"lock it first: accelres lock --group {' --group '.join((*groups, group))}"
            )
            raise InputError(f"the lock does not have the group `{group}`", hint)
    left_out = {*names(settings.no_group), *([DEV] if settings.no_dev else [])}
    yield from (group_part(group) for group in only or groups if group not in left_out)
    if not only:
        yield MAIN
        yield from (extra_part(extra) for extra in locked_extras(lock) if extra not in names(settings.no_extra))
