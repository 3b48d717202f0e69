"""Decide which local packages are installed, and how. The project itself is one more package of its lock."""

from collections.abc import Mapping
from pathlib import Path

from accelres.inputs.locations import PROJECT_FILES
from accelres.inputs.project import read_project
from accelres.inputs.workspace import is_package
from accelres.lockfile.parts import locked_members
from accelres.model.lock import Lock, LockedPackage
from accelres.model.release import Direct, Installed
from accelres.model.settings import Settings
from accelres.support.names import names


def with_local_choices(lock: Lock, settings: Settings) -> Lock:
    """Leave out the local packages that are not to be installed, and make copies of the others if that is asked."""
    members, root = locked_members(lock), settings.root.resolve()

    def is_left_out(name: str, direct: Direct) -> bool:
        if not direct.is_local or direct.kind == "git":
            return False
        is_root = Path(direct.location).resolve() == root
        is_current = name in names(settings.package) if settings.package else is_root
        return (
            settings.no_install_local
            or (settings.no_install_workspace and (is_root or name in members))
            or (settings.no_install_project and is_current)
            or (name in members and not is_package(Path(direct.location), is_required=True))
        )

    packages = [each for each in lock.packages if not (each.direct and is_left_out(each.name, each.direct))]
    if settings.no_editable:
        packages = [each._replace(direct=each.direct and each.direct._replace(editable=False)) for each in packages]
    return lock._replace(packages=tuple(packages))


def with_project(lock: Lock, installed: Mapping[str, Installed], folder: Path, *, editable: bool = True) -> Lock:
    """Add the project in `folder` to the lock, if it is a package whose files state its name."""
    project = read_project(folder) if is_package(folder) else None
    if project is None or not project.name or project.name in lock.pins:
        return lock
    present = installed.get(project.name)
    version = project.version or (present.version if present else "")
    package = LockedPackage(project.name, version, direct=Direct("directory", str(folder), editable=editable))
    return lock._replace(packages=tuple(sorted((*lock.packages, package), key=lambda each: each.name)))


def metadata_changed(folder: Path, present: Installed) -> bool:
    """Tell whether a file that declares the project's scripts and version is newer than its install."""
    installed = Path(present.path).stat().st_mtime_ns
    return any(file.stat().st_mtime_ns > installed for name in PROJECT_FILES if (file := folder / name).is_file())
