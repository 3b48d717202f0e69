"""Carry out the part of an install that changes the environment, and undo all of it if any step fails."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from accelres.environment import dist_info
from accelres.install.artifacts import Artifact
from accelres.install.environment import Environment
from accelres.install.installer import Installer
from accelres.install.journal import Journal
from accelres.install.state import Unfinished
from accelres.install.wheels import WheelContents, read_wheel
from accelres.model.errors import AccelresError, HostError


class Swap:
    def __init__(self, environment: Environment, installer: Installer) -> None:
        interpreter = installer.interpreter
        self.installer = installer
        self._environment = environment
        self._journal = Journal(interpreter.prefix, interpreter.site_packages)
        self._unfinished = environment.unfinished
        self._wheels: dict[str, WheelContents] = {}
        self.staged: Collection[str] = ()
        """These packages are unpacked already, and arrive as soon as there is room for them."""
        # What does the installing, or would undo it after a kill, must stay in place.
        self._in_use = {"pip"} if installer.tool == "pip" else set()
        if interpreter.prefix.resolve() == Path(sys.prefix).resolve():
            self._in_use |= environment.closure(["accelres"])

    def __enter__(self) -> Swap:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self._journal.close()
            return
        has_begun = bool(self._journal.names)
        self._journal.undo()
        if isinstance(error, OSError):
            error = HostError(f"cannot install: {error}", "check free space and permissions")
        if isinstance(error, AccelresError):
            if has_begun and self._unfinished == self._environment.unfinished:
                error.hint = f"the environment is as it was; {error.hint}"
            raise error from None

    def expect(self, files: Mapping[str, Artifact], staged: Collection[str]) -> None:
        """Note the wheels to come, and check that there is space for those that are still packed."""
        interpreter = self.installer.interpreter
        self._wheels = {name: read_wheel(each.path, interpreter) for name, each in files.items()}
        self.staged = staged
        if self._wheels and os.access(interpreter.site_packages[0], os.W_OK):
            _check_space(interpreter.site_packages[0], sum(wheel.size for wheel in self._wheels.values()))

    def make_room(self, arriving: Collection[str], leaving: Collection[str] = ()) -> None:
        """Set packages aside before the installer runs. Any that cannot be is left to it, and noted as unfinished."""
        fixed = frozenset(name for name in (*arriving, *leaving) if not self.can_set_aside(name))
        if fixed:
            install, remove = self._unfinished.install, self._unfinished.remove
            self._unfinished = Unfinished(install | fixed.intersection(arriving), remove | fixed.intersection(leaving))
            self._unfinished.save(self._environment.prefix)
            dist_info.clear_remains(self.installer.interpreter.site_packages[0], fixed)
        packed = {name: wheel.files for name, wheel in self._wheels.items() if name not in self.staged}
        files = {name: packed.get(name, ()) for name in arriving if name not in fixed}
        with_staged = any(name in self.staged for name in arriving)
        self._journal.make_room(files, [name for name in leaving if name not in fixed], with_staged=with_staged)
        self.installer.uninstall(sorted(fixed.intersection(leaving)))
        if with_staged:
            self._journal.bring_in()

    def keep(self, names: Iterable[str]) -> None:
        """Restore the files of these installed packages, if another package overwrote or removed them."""
        folders = (Path(self._environment.packages[name].path) for name in names)
        self._journal.keep(path for folder in folders for path in dist_info.paths_of(folder))

    def can_set_aside(self, name: str) -> bool:
        interpreter, present = self.installer.interpreter, self._environment.packages.get(name)
        is_writable = (
            os.access(interpreter.prefix, os.W_OK) and interpreter.prefix in interpreter.site_packages[0].parents
        )
        if not is_writable or name in self._in_use:
            return False
        is_here = present is not None and Path(present.path).parent in interpreter.site_packages[:2]
        return not (present and is_here) or Path(present.path, "RECORD").is_file() or dist_info.is_incomplete(present)


def _check_space(site: Path, needed: int) -> None:
    disk = shutil.disk_usage(site)
    # Some network file systems report no size at all.
    if disk.total and disk.free < needed:
        message = f"the packages need {needed / 1e6:,.0f} MB in {site}, and {disk.free / 1e6:,.0f} MB are free"
        raise HostError(
            message, "nothing was changed; free some space, since the old packages stay until the new are in"
        )
