"""Let one process write at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from accelres.model.progress import Progress


@contextmanager
def exclusively(file: Path, progress: Progress) -> Iterator[None]:
    """Hold the lock file, waiting for it if need be. A child with our descriptors keeps it held if we are killed."""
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
