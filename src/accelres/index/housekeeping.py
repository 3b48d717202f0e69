"""Measuring and emptying the cache. Only folders that accelres marked are touched, whatever else lies beside them."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from accelres.index.cache import ABANDONED_SECONDS, ENVIRONMENTS, FOLDER, TAG, Cache, is_marked
from accelres.model.errors import HostError
from accelres.support.files import default_cache_dir

UNUSED_DAYS = 30

_OWN_FOLDER = re.compile(r"v\d+-\d+\.\d+[\w.+]*")
_TRIALS = "trials"
_VENVS = _TRIALS, ENVIRONMENTS
"""These kinds hold folders, each of which is removed whole, and only while no process holds its lock."""
_ENTRY = re.compile(r"[\w-]+/(\.?[0-9a-f]{32}\b.*|\.[0-9a-f.]+\.tmp)")


class Amount(NamedTuple):
    files: int
    size: int


_File = tuple[Path, os.stat_result]


def measure(directory: Path) -> Amount:
    venvs = (folder for root in _roots(directory) for kind in _VENVS for folder in _folders(root, kind))
    return _amount([*_files(directory), *(file for folder in venvs for file in _walk(folder))])


def clean(directory: Path) -> Amount:
    return _remove(directory, lambda path, status: True)


def prune(directory: Path) -> Amount:
    """Remove other releases' entries, interrupted writes and tests, and what has not been read for a long time."""

    def is_dead(path: Path, status: os.stat_result) -> bool:
        if path.suffix == ".tmp":
            return time.time() - status.st_mtime > ABANDONED_SECONDS
        # Listing a folder, as measuring does, is no use of it.
        idle = time.time() - max(0 if path.is_dir() else status.st_atime, status.st_mtime)
        return directory / FOLDER not in path.parents or idle > UNUSED_DAYS * 24 * 3600

    return _remove(directory, is_dead)


@contextmanager
def trial_folder(directory: Path) -> Iterator[Path]:
    """Make a folder for one test, and delete it afterwards. A lock beside it shows that its process still lives."""
    Cache(directory).mark()
    root = directory.absolute() / FOLDER
    _remove_unheld(_folders(root, _TRIALS))
    folder = root / _TRIALS / os.urandom(4).hex()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _claimed(folder):
        folder.mkdir()
        yield folder


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Hold a folder, and then delete it. Raise Timeout if another process holds it."""
    lock = folder.with_suffix(".lock")
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows cannot delete an open file, and filelock does so on release.
                lock.unlink()


def _remove_unheld(folders: list[Path]) -> list[_File]:
    removed: list[_File] = []
    for folder in folders:
        with suppress(Timeout, PermissionError), _claimed(folder):
            removed += _walk(folder)
    return removed


def _folders(root: Path, kind: str) -> list[Path]:
    return [path for path in root.glob(f"{kind}/*") if path.is_dir() and not path.parent.is_symlink()]


def _roots(directory: Path) -> list[Path]:
    """Find each release's folder. The default cache is ours by its name, and any other needs the mark."""
    is_default = directory.resolve() == default_cache_dir().resolve()
    named = (root for root in directory.glob("v*") if _OWN_FOLDER.fullmatch(root.name))
    return [root for root in named if is_default or is_marked(root)]


def _files(directory: Path) -> Iterator[_File]:
    for root in _roots(directory):
        for kind in root.glob("*"):
            files = () if kind.name in _VENVS or kind.is_symlink() else _walk(kind)
            yield from (file for file in files if _ENTRY.fullmatch(file[0].relative_to(root).as_posix()))


def _walk(root: Path) -> Iterator[_File]:
    for folder, _, names in os.walk(root):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):
                yield path, path.lstat()


def _amount(files: list[_File]) -> Amount:
    return Amount(len(files), sum(status.st_size for _, status in files))


def _remove(directory: Path, is_dead: Callable[[Path, os.stat_result], bool]) -> Amount:
    """Remove the dead files and environments, the tests whose process has died, and each folder that is left empty."""
    files = [file for file in _files(directory) if is_dead(*file)]
    for path, _ in files:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise HostError(f"cannot remove {path}: {error.strerror}", "check who owns the cache") from None
    roots = _roots(directory)
    unused = [folder for root in roots for folder in _folders(root, ENVIRONMENTS) if is_dead(folder, folder.stat())]
    of_venvs = _remove_unheld([*unused, *(trial for root in roots for trial in _folders(root, _TRIALS))])
    folders = {folder for path, _ in files for folder in path.parents if directory in folder.parents}
    for folder in sorted({*folders, *roots, *(root / kind for root in roots for kind in _VENVS)}, reverse=True):
        with suppress(OSError):  # It is not empty.
            if list(folder.iterdir()) == [folder / TAG]:
                (folder / TAG).unlink()
            folder.rmdir()
    return _amount([*files, *of_venvs])
