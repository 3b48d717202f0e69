"""Paths inside the site-packages that the lock would make. Packages find their own libraries with these."""

from __future__ import annotations

import fnmatch
import posixpath
from pathlib import PurePosixPath

from accelres.verify.site import ROOT, Site
from accelres.verify.values import UNKNOWN, Value


def inside_site(path: Value) -> str | None:
    text = posixpath.normpath(path) if isinstance(path, str | PurePosixPath) else ""
    return text.removeprefix(ROOT) if text.startswith(ROOT) else None


def exists(site: Site, path: Value) -> Value:
    """Only libraries are listed in full, so only of those can it be said that they are not there."""
    relative = inside_site(path)
    if relative is None:
        return UNKNOWN
    if site.holder(relative):
        return True
    owners = site.owners(relative.partition("/")[0])
    is_built = bool(owners) and not any(owner.is_source for owner in owners)
    return False if is_built and relative.endswith((".so", ".pyd")) else UNKNOWN


def path_method(site: Site, path: PurePosixPath, name: str, arguments: list[Value]) -> Value:
    relative = inside_site(path)
    if relative is None:
        return UNKNOWN
    if name in ("resolve", "absolute"):
        return PurePosixPath(ROOT + relative)
    if name in ("exists", "is_file"):
        return exists(site, path)
    pattern = arguments[0] if name == "glob" and arguments and isinstance(arguments[0], str) else ""
    if "/" in pattern or not pattern.endswith((".so", ".pyd")):
        return UNKNOWN
    files = (file for owner in site.owners(relative.partition("/")[0]) for file in owner.paths)
    beside = (posixpath.basename(file) for file in files if posixpath.dirname(file) == relative)
    return [path / file for file in sorted(beside) if fnmatch.fnmatchcase(file, pattern)] or UNKNOWN
