"""Treat the project itself as one more package of its lock."""

from collections.abc import Mapping
from pathlib import Path

from accelres.inputs.locations import PROJECT_FILES
from accelres.inputs.project import read_project, read_pyproject
from accelres.model.lock import Lock, LockedPackage
from accelres.model.release import Direct, Installed


def is_package(folder: Path) -> bool:
    """Tell whether the project is installed: as in uv and Poetry, one with a build system is, unless it opts out."""
    document = read_pyproject(folder)
    for switch in (document.get("tool", "uv", "package"), document.get("tool", "poetry", "package-mode")):
        if switch.exists:
            return switch.flag()
    return document.get("build-system").exists


def with_project(lock: Lock, installed: Mapping[str, Installed], folder: Path) -> Lock:
    """Add the project in `folder` as an editable package, if it is a package whose files state its name."""
    project = read_project(folder) if is_package(folder) else None
    if project is None or not project.name or project.name in lock.pins:
        return lock
    present = installed.get(project.name)
    version = project.version or (present.version if present else "")
    package = LockedPackage(project.name, version, direct=Direct("directory", str(folder), editable=True))
    return lock._replace(packages=tuple(sorted((*lock.packages, package), key=lambda each: each.name)))


def metadata_changed(folder: Path, present: Installed) -> bool:
    """Tell whether a file that declares the project's scripts and version is newer than its install."""
    installed = Path(present.path).stat().st_mtime_ns
    return any(file.stat().st_mtime_ns > installed for name in PROJECT_FILES if (file := folder / name).is_file())
