"""How slow work reports what it is doing. The base class says nothing; the command line draws it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    def status(self, text: str) -> None:
        """Replace the one line that says what is going on."""

    def report(self, text: str) -> None:
        """Say how far long work has come. It is the status on a terminal, and an occasional line in a pipe."""
        self.status(text)

    def say(self, text: str) -> None:
        """Print a line at once that stays on the screen, even if the output is a pipe."""

    @contextmanager
    def task(self, label: str, total: int | None, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
        """Show a progress bar during the block. Any thread may advance it by calling the yielded function."""
        yield lambda amount: None


SILENT = Progress()
