"""How slow work reports what it is doing. The base class says nothing; the command line draws it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    def status(self, text: str) -> None:
        """Replace the one line that says what is going on."""

    def say(self, text: str) -> None:
        """Tell the user now, in a line that stays, and in a pipe too."""

    @contextmanager
    def task(self, label: str, total: int | None, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
        """A bar for the length of the block, advanced by calling what it yields, from any thread."""
        yield lambda amount: None


SILENT = Progress()
