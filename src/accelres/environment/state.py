"""Read and write the versioned records that accelres keeps in a folder inside an environment."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from accelres.model.errors import InputError
from accelres.support.text import read_text

FOLDER = ".accelres"
FORMAT_VERSION = 1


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
    """Delete files, and any folders below the prefix that this leaves empty."""
    for path in paths:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for folder in path.parents:
                if prefix not in folder.parents:
                    break
                folder.rmdir()


def is_guard_file(location: str) -> bool:
    """Tell whether a path or URL among an installer's constraints is the guard's own."""
    return location.replace("\\", "/").split("/")[-2:-1] == [FOLDER]
