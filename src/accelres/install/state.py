"""What accelres remembers about an environment, in a folder inside it."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from accelres.index.addresses import local_path
from accelres.model.errors import InputError
from accelres.support.files import write_atomically
from accelres.support.text import read_text

FOLDER = ".accelres"
FORMAT_VERSION = 1
JOURNAL = "journal.json"
_UNFINISHED = "unfinished.json"


def is_guard_file(location: str) -> bool:
    """Whether a path or URL among an installer's constraints is the guard's own."""
    return location.replace("\\", "/").split("/")[-2:-1] == [FOLDER]


def names_file(locations: Iterable[str], file: Path) -> bool:
    """Whether one of an installer's constraints is this file of the guard's, by any path."""
    return any(is_guard_file(each) and local_path(each).resolve() == file.resolve() for each in locations)


def journaled_packages(prefix: Path) -> frozenset[str]:
    """Those of an install that is running, or that was killed and is not undone yet."""
    path = prefix / FOLDER / JOURNAL
    record = read_record(path)
    try:
        return frozenset(map(str, record["packages"] if record else ()))
    except (KeyError, TypeError):
        raise damaged(path) from None


def read_record(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    try:
        record = json.loads(read_text(path))
        is_newer = record["version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError, RecursionError):
        raise damaged(path) from None
    if is_newer:
        raise InputError(f"it has format version {record['version']}", "upgrade accelres", path)
    return dict(record)


def damaged(path: Path) -> InputError:
    return InputError("this record is damaged", "delete the file and run the command again", path)


def record_bytes(record: dict[str, Any]) -> bytes:
    return (json.dumps({"version": FORMAT_VERSION, **record}, indent=1) + "\n").encode()


def remove_files(paths: Iterable[Path], prefix: Path) -> None:
    """With any folders below the prefix that this leaves empty."""
    for path in paths:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for folder in path.parents:
                if prefix not in folder.parents:
                    break
                folder.rmdir()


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
        """Nothing is kept for a shared Python, whose packages go to the user's own folder."""
        path = prefix / FOLDER / _UNFINISHED
        if not os.access(prefix, os.W_OK):
            return
        if self.install or self.remove:
            write_atomically(path, record_bytes({"install": sorted(self.install), "remove": sorted(self.remove)}))
        else:
            remove_files([path], prefix)
