"""Reads PEP 751 files, ours and other tools'."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from packaging.pylock import Package, PackageArchive, PackageSdist, PackageWheel, Pylock, PylockValidationError

from accelres.lock.formats.header import RELOCK, strings
from accelres.lock.formats.safety import check_package, filename_of, loaded_location
from accelres.model.errors import BadMetadataError, InputError
from accelres.model.finding import Place
from accelres.model.lock import LockedPackage
from accelres.model.release import Direct, DistFile
from accelres.model.target import Target
from accelres.support.text import parse_toml


def parse_pylock_packages(text: str, file: str, target: Target | None = None) -> tuple[LockedPackage, ...]:
    """With a target, entries whose marker does not hold there are left out. So are source trees of no known version."""
    try:
        document = Pylock.from_dict(parse_toml(text, file))
    except PylockValidationError as error:
        raise InputError(f"not a valid pylock file: {error}", RELOCK, Place(file)) from None
    groups = {"extras": frozenset[str](), "dependency_groups": frozenset(document.default_groups or ())}
    packages: dict[str, LockedPackage] = {}
    for entry in document.packages:
        try:
            if target and entry.marker and not entry.marker.evaluate({**target.markers(), **groups}, "lock_file"):
                continue
            package = _package(entry, Path(file).parent)
            if package.version:
                check_package(package)
                packages.setdefault(package.name, package)
        except (BadMetadataError, TypeError, ValueError, KeyError, AttributeError):
            raise InputError(f"the entry for {entry.name} is damaged", RELOCK, _place(text, file, entry.name)) from None
    return tuple(packages[name] for name in sorted(packages))


def _place(text: str, file: str, name: str) -> Place:
    position = text.find(f'name = "{name}"')
    return Place(file, text.count("\n", 0, position) + 1 if position >= 0 else None)


def _package(entry: Package, folder: Path) -> LockedPackage:
    ours: dict[str, Any] = (entry.tool or {}).get("accelres", {})
    direct = None
    listed = [*(entry.wheels or ()), entry.sdist, entry.archive]
    files = tuple(_file(file, folder) for file in listed if file)
    if entry.vcs:
        location = entry.vcs.url or (folder / (entry.vcs.path or "")).resolve().as_uri()
        direct = Direct("git", location, revision=entry.vcs.commit_id, subdirectory=entry.vcs.subdirectory)
    elif entry.directory:
        location = loaded_location(entry.directory.path, folder)
        direct = Direct("directory", location, bool(entry.directory.editable), None, entry.directory.subdirectory)
    elif entry.archive and not ours.get("from-index"):
        location = entry.archive.url or loaded_location(entry.archive.path or "", folder)
        direct = Direct("archive", location, subdirectory=entry.archive.subdirectory)
    return LockedPackage(
        entry.name,
        str(entry.version or ours.get("version", "")),
        files,
        strings(ours.get("via", [])),
        strings(ours.get("extras", [])),
        direct,
        loaded_location(ours["find-links"], folder) if "find-links" in ours else None,
        compiled=bool(ours.get("compiled")),
    )


def _file(file: PackageWheel | PackageSdist | PackageArchive, folder: Path) -> DistFile:
    url = file.url or (folder / (file.path or "")).resolve().as_uri()
    filename = filename_of(url) if isinstance(file, PackageArchive) else file.filename
    return DistFile(filename, url, file.hashes.get("sha256", "").lower() or None, file.size)
