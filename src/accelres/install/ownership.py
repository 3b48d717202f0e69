"""Tell what a sync put into an environment from what its user did. Only the former may go without consent."""

import mmap
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelres.environment import dist_info
from accelres.environment.state import FOLDER
from accelres.install.environment import Environment
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.model.release import Installed

_NATIVE_FILE = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib)$")
_TORCH_LIBRARIES = (b"libc10.", b"libtorch", b"c10.dll", b"torch_cpu.dll")
# What venv, virtualenv, uv and accelres write when they make or guard an environment.
_FIXTURES = re.compile(
    r"pyvenv\.cfg|CACHEDIR\.TAG|\.gitignore|(\.accelres)?\.lock|(.*/)?\.DS_Store"
    r"|(bin|Scripts)/((de)?activate(_this)?(\.\w+)?|pydoc\.bat|(python|pypy)[\d.]*[tw]*(\.exe)?)"
    r"|.*/site-packages/(_virtualenv\.(py|pth)|accelres-guard\.pth|[^/]+\.virtualenv|[^/]+\.dist-info/.*)",
    re.IGNORECASE,
)
_GUARD_SETTING = re.compile(rf"\s*(\[install\]|(build-)?constraint\s*=\s*|.*/{FOLDER}/pip-constraints\.txt)?\s*")


class Ownership(NamedTuple):
    """What `sync`, `run`, `add` and `remove` may take out of an environment."""

    stamps: Mapping[str, int | None]
    """The stamp of each package as a sync left it. None stands for any copy, as when the user names it to `remove`."""
    may_remove_torch: bool = False
    may_remake: bool = False
    """Whether a `.venv` that cannot be used may be replaced by a new one."""

    def covers(self, package: Installed) -> bool:
        return package.name in self.stamps and self.stamps[package.name] in (None, stamp_of(package))


def stamp_of(package: Installed) -> int:
    """Sum up a package's list of files and hashes, which changes when anyone installs another build of it."""
    with suppress(OSError):
        return zlib.crc32(Path(package.path, "RECORD").read_bytes())
    return 0


def was_compiled(package: Installed, knowledge: Knowledge) -> bool:
    """Tell whether the rules or an earlier install say that the package was compiled against torch."""
    return bool(knowledge.compiled(package.name) or dist_info.read_note(package, dist_info.BUILT_FOR))


def is_bound_to_torch(package: Installed, knowledge: Knowledge) -> bool:
    """Tell whether the package was built for one torch, so that it may take hours to get back, or be lost for good."""
    if in_family(package.name) or was_compiled(package, knowledge):
        return package.name != TORCH
    folder = Path(package.path)
    files = dist_info.paths_of(folder) or list(_files_of_egg(folder))
    native = [file for file in files if _NATIVE_FILE.search(file.name)]
    needs_torch = any(re.match(r"torch(?![\w.-])", line) and "extra" not in line for line in package.requires_dist)
    return bool(native) and (needs_torch or any(map(_links_torch, native)))


def foreign_files(environment: Environment) -> list[str]:
    """List the files in a venv that belong neither to a package nor to the venv itself."""
    prefix, found = environment.prefix, []
    records = (folder for site in environment.interpreter.site_packages for folder in site.glob("*.dist-info"))
    recorded = {os.path.normpath(path) for folder in records for path in dist_info.paths_of(folder)}
    for parent, folders, names in os.walk(prefix):
        folders[:] = sorted({*folders} - {"__pycache__", FOLDER})
        for path in (Path(parent, name) for name in sorted(names)):
            if str(path) not in recorded and not path.is_symlink():
                name = path.relative_to(prefix).as_posix()
                if not (_FIXTURES.fullmatch(name) or (name in ("pip.conf", "pip.ini") and _is_only_guard(path))):
                    found.append(name)
    return found


def _files_of_egg(folder: Path) -> Iterator[Path]:
    """Find the files of a package that `setup.py install` left without a RECORD."""
    with suppress(OSError):
        for module in (folder / "top_level.txt").read_text("utf-8", errors="replace").split():
            if module.isidentifier():
                yield from (*folder.parent.glob(f"{module}.*"), *folder.parent.glob(f"{module}/**/*"))


def _links_torch(file: Path) -> bool:
    with (
        suppress(OSError, ValueError),
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return any(data.find(library) >= 0 for library in _TORCH_LIBRARIES)
    return False


def _is_only_guard(settings: Path) -> bool:
    return all(map(_GUARD_SETTING.fullmatch, settings.read_text("utf-8", errors="replace").splitlines()))
