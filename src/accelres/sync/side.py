"""Find the environments in the cache that serve a script or `run --with`. This is on `run`'s fast path."""

import hashlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelres.index.cache import ENVIRONMENTS, FOLDER
from accelres.sync.record import LastSync, Launch, file_states
from accelres.sync.surroundings import hardware_checksum


class SideEnvironment(NamedTuple):
    """A folder in the cache that holds a venv, and the record of how it was filled."""

    folder: Path
    request: str = ""
    """Stands for what may change without calling for another environment."""

    @classmethod
    def of(cls, cache: Path, identity: object, request: str = "") -> "SideEnvironment":
        """Name the environment after all that decides its contents. Unlike machines may share a cache."""
        name = hashlib.sha256(json.dumps([identity, hardware_checksum()]).encode()).hexdigest()[:16]
        return cls(cache.absolute() / FOLDER / ENVIRONMENTS / name, request)

    @property
    def venv(self) -> Path:
        return self.folder / "venv"

    def launch(self) -> Launch | None:
        """Return how to run in it, if it is ready."""
        last = LastSync.load(self.folder)
        return last.launch if last and last.request == self.request and last.is_intact else None

    def remember(self, launch: Launch, watched: list[Path]) -> None:
        LastSync(self.request, file_states(watched), launch, lock="", installed=[]).save(self.folder)

    def hold(self) -> None:
        """Mark it as used today, and keep `accelres cache` from removing it while the command runs."""
        with suppress(OSError):
            os.utime(self.folder)
            if sys.platform != "win32":
                import fcntl

                descriptor = os.open(self.folder.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o666)
                os.set_inheritable(descriptor, True)
                fcntl.flock(descriptor, fcntl.LOCK_SH)
