"""One writer at a time, across processes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from accelres.model.progress import Progress


@contextmanager
def exclusively(file: Path, progress: Progress) -> Iterator[None]:
    """Waits for whoever holds the lock file. A child that keeps our descriptors goes on holding it if we are killed."""
    lock = FileLock(file, poll_interval=0.2, on_acquired=lambda descriptor: os.set_inheritable(descriptor, True))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.say(f"waiting for another command to finish with {file.parent}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
