"""Remember the last sync, so that `run` can tell cheaply that there is nothing to do."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from accelres.support.files import default_cache_dir, write_atomically
from accelres.sync.surroundings import hardware_checksum, python_path

FORMAT_VERSION = 1


def state_folder(root: Path) -> Path:
    """Locate the record: in the project, where all nodes see it, or else in the cache."""
    own = root / ".accelres"
    # A clone could bring links there, through which our writes would land anywhere.
    if os.access(root, os.W_OK) and not any(path.is_symlink() for path in (own, *own.glob("*"))):
        return own
    import hashlib

    return default_cache_dir() / "projects" / hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]


def file_states(paths: Iterable[str | Path]) -> dict[str, list[int] | None]:
    """Return each file's time and size, or None if it is missing. A folder's state is what it holds."""
    states: dict[str, list[int] | None] = {}
    for path in map(Path, map(os.path.abspath, paths)):
        try:
            if path.is_dir():
                listed = sorted(filter(_may_matter, os.listdir(path)))  # noqa: PTH208
                states[str(path)] = [zlib.crc32(os.fsencode("/".join(listed)))]
            else:
                state = path.stat()
                states[str(path)] = [state.st_mtime_ns, state.st_size]
        except OSError:
            states[str(path)] = None
    return states


def _may_matter(name: str) -> bool:
    """Tell whether a folder's entry may be a package, a record, code or another folder, unlike a log or weights."""
    return name.endswith(("-info", ".json", ".py", ".ipynb")) or not ("." in name or name == "__pycache__")


class Launch(NamedTuple):
    """What a command needs to run in an environment."""

    prefix: str
    is_venv: bool
    paths: Mapping[str, list[str]]
    """Folders to put first in each variable, such as PATH."""
    constraints: Mapping[str, str]
    """The guard's file to add to each variable."""


class LastSync(NamedTuple):
    request: str
    """A checksum of the options that the sync was given."""
    files: Mapping[str, list[int] | None]
    """While these keep their states, the same request has nothing to do."""
    launch: Launch
    lock: str
    """The lock that was installed, relative to the project's root."""
    installed: list[str]
    """What syncs have put in this environment, as opposed to its image or its user."""
    stamps: Mapping[str, int] = MappingProxyType({})
    """The stamp of each package that a sync installed, which tells it from a later copy of the user's."""
    machines: Sequence[str] = ()
    """The checksums of the hardware on which this environment was found to fit."""
    borrowed: list[str] | None = None
    """The folders on PYTHONPATH, if they supplied a locked package."""

    @classmethod
    def load(cls, root: Path) -> LastSync | None:
        """Read the record. One that is damaged or of another version is ignored, which costs only a full check."""
        try:
            record = json.loads((state_folder(root) / "sync.json").read_bytes())
            if record.pop("version") != FORMAT_VERSION or record.pop("root") != str(root.resolve()):
                return None
            tables = {"files": dict(record["files"]), "stamps": dict(record.get("stamps", {}))}
            return cls(**record | tables | {"launch": Launch(**record["launch"])})
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return None

    def save(self, root: Path) -> None:
        record = {
            "version": FORMAT_VERSION,
            "root": str(root.resolve()),
            **self._asdict(),
            "stamps": dict(self.stamps),
            "launch": self.launch._asdict(),
        }
        write_atomically(state_folder(root) / "sync.json", json.dumps(record, indent=1).encode(), durable=False)

    @property
    def is_intact(self) -> bool:
        """Whether the files that the sync depended on are unchanged."""
        return file_states(self.files) == self.files

    @property
    def fits_here(self) -> bool:
        """Whether this hardware was checked, and PYTHONPATH still supplies what it did."""
        return hardware_checksum() in self.machines and self.borrowed in (None, python_path())
