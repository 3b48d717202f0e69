"""Read and write what installs and the guard leave in an environment's state folder."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from accelres.environment.state import FOLDER, damaged, is_guard_file, read_record, record_bytes, remove_files
from accelres.index.addresses import local_path
from accelres.support.files import write_atomically

JOURNAL = "journal.json"
_UNFINISHED = "unfinished.json"


def staging_folder(prefix: Path) -> Path:
    """Return where wheels are unpacked, laid out like the environment, before they are moved into it."""
    return prefix / FOLDER / "staged"


def names_file(locations: Iterable[str], file: Path) -> bool:
    """Tell whether one of an installer's constraints is this file of the guard's, by any path."""
    return any(is_guard_file(each) and local_path(each).resolve() == file.resolve() for each in locations)


def journaled_packages(prefix: Path) -> frozenset[str]:
    """Name the packages of an install that is running, or that was killed and is not undone yet."""
    path = prefix / FOLDER / JOURNAL
    record = read_record(path)
    try:
        return frozenset(map(str, record["packages"] if record else ()))
    except (KeyError, TypeError):
        raise damaged(path) from None


class Unfinished(NamedTuple):
    """Packages that an installer was about to touch, and that the journal could not set aside first."""

    install: frozenset[str] = frozenset()
    remove: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        return sorted(self.install | self.remove)

    @classmethod
    def load(cls, prefix: Path) -> Unfinished:
        path = prefix / FOLDER / _UNFINISHED
        record = read_record(path)
        try:
            return cls(*(frozenset(map(str, record[key])) for key in cls._fields)) if record else cls()
        except (KeyError, TypeError):
            raise damaged(path) from None

    def save(self, prefix: Path) -> None:
        """Write the record, unless the Python is a shared one whose packages go to the user's own folder."""
        path = prefix / FOLDER / _UNFINISHED
        if not os.access(prefix, os.W_OK):
            return
        if self.install or self.remove:
            write_atomically(path, record_bytes({"install": sorted(self.install), "remove": sorted(self.remove)}))
        else:
            remove_files([path], prefix)
