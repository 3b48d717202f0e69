"""Measuring and emptying the cache. Only folders that accelres made are touched, whatever else lies beside them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelres.index.cache import ABANDONED_SECONDS, FOLDER
from accelres.model.errors import HostError

UNUSED_DAYS = 30

_OWN_FOLDER = re.compile(r"v\d+-\d+\.\d+[\w.+]*")
_ENTRY = re.compile(r"[\w-]+/(\.?[0-9a-f]{32}\b.*|\.[0-9a-f.]+\.tmp)")


class Amount(NamedTuple):
    files: int
    size: int


def measure(directory: Path) -> Amount:
    sizes = [status.st_size for _, status in _files(directory)]
    return Amount(len(sizes), sum(sizes))


def clean(directory: Path) -> Amount:
    return _remove(directory, list(_files(directory)))


def prune(directory: Path) -> Amount:
    """Remove other releases' entries, interrupted writes, and what has not been read for a long time."""

    def is_dead(path: Path, status: os.stat_result) -> bool:
        if path.suffix == ".tmp":
            return time.time() - status.st_mtime > ABANDONED_SECONDS
        idle = time.time() - max(status.st_atime, status.st_mtime)
        return directory / FOLDER not in path.parents or idle > UNUSED_DAYS * 24 * 3600

    return _remove(directory, [(path, status) for path, status in _files(directory) if is_dead(path, status)])


def _files(directory: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for root in directory.glob("v*"):
        for folder, _, names in os.walk(root) if _OWN_FOLDER.fullmatch(root.name) else ():
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    if _ENTRY.fullmatch(path.relative_to(root).as_posix()):
                        yield path, path.lstat()


def _remove(directory: Path, files: list[tuple[Path, os.stat_result]]) -> Amount:
    for path, _ in files:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise HostError(f"cannot remove {path}: {error.strerror}", "check who owns the cache") from None
    folders = {folder for path, _ in files for folder in path.parents if directory in folder.parents}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # It is not empty.
            folder.rmdir()
    return Amount(len(files), sum(status.st_size for _, status in files))
