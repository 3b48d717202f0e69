"""Which packages of a lock an export takes, and the name under which it offers the lock."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from accelres.lockfile.parts import chosen, locked_extras, locked_groups
from accelres.model.errors import InputError
from accelres.model.lock import Lock
from accelres.model.settings import Settings
from accelres.project.lock_file import LockFile
from accelres.project.parts import NO_PARTS, PartNames, as_asked
from accelres.support.names import names, suggestion


def require_parts(file: LockFile) -> None:
    """Raise InputError if the options name a group or an extra that the lock lacks."""
    lock, settings = file.lock, file.settings
    for kind, asked, held in (("group", settings.group, locked_groups), ("extra", settings.extra, locked_extras)):
        if lacking := [name for name in names(asked) if name not in held(lock)]:
            hint = suggestion(lacking[0], held(lock), f"lock it first: accelres lock --{kind} {lacking[0]}")
            raise InputError(f"{file.path} does not have the {kind} `{lacking[0]}`", hint)


def taken(lock: Lock, settings: Settings, further: PartNames = NO_PARTS) -> Lock:
    """Return the lock with the packages that `sync` would install under these settings and with the further parts."""
    lock = chosen(lock, as_asked(settings, [lock], further))
    if not settings.no_emit_local:
        return lock
    return lock._replace(packages=tuple(each for each in lock.packages if not (each.direct and each.direct.is_local)))


def extra_for(path: Path, profile: str | None, lock: Lock) -> str:
    """Name the extra that stands for a lock among others: after its profile, its file or its backend."""
    _, _, label = path.stem.partition(".")
    backend = str(lock.build.backend) if lock.build else "default"
    return canonicalize_name(re.sub(r"[^A-Za-z0-9]+", "-", profile or label).strip("-") or backend)
