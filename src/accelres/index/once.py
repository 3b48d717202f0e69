"""Work that several threads may ask for, done once."""

from __future__ import annotations

from _thread import LockType, allocate_lock
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from accelres.model.errors import AccelresError

T = TypeVar("T")


class Once(Generic[T]):
    """The first caller for a key does the work in its own thread, and the others wait for it.

    Expected failures are remembered too: they come after retries, and must read the same to every caller.
    """

    def __init__(self) -> None:
        self.done: dict[Hashable, T] = {}
        self._failed: dict[Hashable, AccelresError] = {}
        self._locks: dict[Hashable, LockType] = {}

    def get(self, key: Hashable, work: Callable[[], T]) -> T:
        if key in self.done:
            return self.done[key]
        with self._locks.setdefault(key, allocate_lock()):
            if key in self._failed:
                raise self._failed[key]
            if key not in self.done:
                try:
                    self.done[key] = work()
                except AccelresError as error:
                    self._failed[key] = error
                    raise
            return self.done[key]
