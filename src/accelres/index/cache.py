"""Results that are remembered: on disk between runs, and in memory between threads."""

import contextlib
import marshal
import os
import time
import zlib
from _thread import LockType, allocate_lock
from collections.abc import Callable, Hashable
from hashlib import blake2b
from pathlib import Path
from typing import Any, Generic, TypeVar

from accelres import __version__
from accelres.model.errors import AccelresError, HostError
from accelres.support.files import write_atomically

T = TypeVar("T")

FOLDER = f"v2-{__version__}"
"""Each release of accelres has its own folder, because entries hold its conclusions as well as facts."""
ENVIRONMENTS = "environments"
"""The folder of the venvs for scripts and for `run --with`."""
FRESH_SECONDS = 600
ABANDONED_SECONDS = 600
"""A temporary file that has not grown for so long has lost its writer."""
TAG = "CACHEDIR.TAG"
TAG_TEXT = b"Signature: 8a477f597d28d172789f06886806bc55\n# This folder is a cache of accelres.\n"
"""This marks a release's folder as ours to empty. Backup tools know the first line, and skip the folder."""
_MARSHAL_VERSION = 4
_CHECKSUM_BYTES = 4


def pack(value: object) -> bytes:
    """Serialise a value so that `marshal.loads` reads it on every supported Python."""
    return marshal.dumps(value, _MARSHAL_VERSION)  # type: ignore[arg-type]


class Cache:
    """Plain data on disk, in a form that loads without parsing.

    Damage is a miss, and a cache that cannot be written is no error. Keys are stored only as digests.
    """

    def __init__(self, directory: Path | str, *, offline: bool = False, refresh: bool = False) -> None:
        self._offline = offline
        self._oldest = time.time() if refresh else 0.0
        self._root = str(Path(directory).absolute() / FOLDER)
        self._is_marked = False

    def is_fresh(self, fetched: float, lifetime: float = FRESH_SECONDS) -> bool:
        return self._offline or (fetched >= self._oldest and 0 <= time.time() - fetched < lifetime)

    def get(self, kind: str, key: str) -> object | None:
        try:
            data = memoryview(Path(self.location(kind, key)).read_bytes())
            body = data[_CHECKSUM_BYTES:]
            if _checksum(body) != data[:_CHECKSUM_BYTES]:
                return None
            value: object = marshal.loads(body)
        except (OSError, ValueError, EOFError, TypeError):
            return None
        return value

    def put(self, kind: str, key: str, value: object) -> None:
        body = pack(value)
        self.mark()
        with contextlib.suppress(HostError):
            write_atomically(Path(self.location(kind, key)), _checksum(body) + body, durable=False)

    def mark(self) -> None:
        """Mark the folder as a cache of ours. This comes before anything is stored in it."""
        if not self._is_marked:
            self._is_marked = True
            with contextlib.suppress(HostError, OSError):
                if not is_marked(Path(self._root)):
                    write_atomically(Path(self._root, TAG), TAG_TEXT, durable=False)

    def location(self, kind: str, key: str) -> str:
        digest = blake2b(key.encode(errors="backslashreplace"), digest_size=16).hexdigest()
        return f"{self._root}{os.sep}{kind}{os.sep}{digest}"


def is_marked(folder: Path) -> bool:
    return (folder / TAG).is_file() and (folder / TAG).read_bytes() == TAG_TEXT


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")


class Once(Generic[T]):
    """Does the work for each key once: the first caller does it in its own thread, and the others wait.

    Expected failures are remembered too: they come after retries, and must read the same to every caller.
    """

    def __init__(self) -> None:
        self.done: dict[Any, T] = {}
        self._failed: dict[Hashable, AccelresError] = {}
        self._locks: dict[Hashable, LockType] = {}

    def get(self, key: Hashable, work: Callable[[], T]) -> T:
        if key in self.done:
            return self.done[key]
        lock = self._locks.setdefault(key, allocate_lock())
        while not lock.acquire(timeout=0.2):
            continue  # On Windows, Ctrl-C is seen only between waits.
        try:
            if key in self._failed:
                raise self._failed[key]
            if key not in self.done:
                try:
                    self.done[key] = work()
                except AccelresError as error:
                    self._failed[key] = error
                    raise
            return self.done[key]
        finally:
            lock.release()


class lazy(Generic[T]):
    """A thread-safe `functools.cached_property`, which since Python 3.12 lets two threads each make a value."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make = make
        self._lock = allocate_lock()

    def __get__(self, instance: object, owner: type) -> T:
        values: dict[str, T] = vars(instance)
        with self._lock:
            if self._make.__name__ not in values:
                values[self._make.__name__] = self._make(instance)
        return values[self._make.__name__]
