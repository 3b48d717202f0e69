"""Read and write a lock in one step."""

from pathlib import Path

from accelres.lockfile.files import parse_lock, render_lock
from accelres.support.files import write_atomically
from accelres.support.text import read_text


def read_lock(path):
    return parse_lock(read_text(path), str(path))


def write_lock(lock, path):
    write_atomically(Path(path), render_lock(lock, path).encode())
