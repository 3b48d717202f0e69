"""The project in the working directory, as one more package of its lock."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from accelres.inputs.locations import PROJECT_FILES
from accelres.inputs.project import read_project, read_pyproject
from accelres.model.lock import Lock, LockedPackage
from accelres.model.release import Direct, Installed


def is_package(folder: Path = Path()) -> bool:
    """As in uv and Poetry: a project with a build system is installed, unless it says otherwise."""
    document = read_pyproject(folder)
    for switch in (document.get("tool", "uv", "package"), document.get("tool", "poetry", "package-mode")):
        if switch.exists:
            return switch.flag()
    return document.get("build-system").exists


def with_project(lock: Lock, installed: Mapping[str, Installed]) -> Lock:
    """Unchanged if the project is no package, if the lock has it already, or if only its build can name it."""
    project = read_project(Path()) if is_package() else None
    if project is None or not project.name or project.name in lock.pins:
        return lock
    present = installed.get(project.name)
    version = project.version or (present.version if present else "")
    package = LockedPackage(project.name, version, direct=Direct("directory", ".", editable=True))
    return lock._replace(packages=tuple(sorted((*lock.packages, package), key=lambda each: each.name)))


def metadata_changed(folder: Path, present: Installed) -> bool:
    """Whether a file that declares the project's scripts and version is newer than its install."""
    installed = Path(present.path).stat().st_mtime_ns
    return any(file.stat().st_mtime_ns > installed for name in PROJECT_FILES if (file := folder / name).is_file())
