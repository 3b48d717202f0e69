"""Count an install's downloads in packages and bytes, whether uv or accelres makes them."""

import threading

from accelres.model.progress import Progress
from accelres.support.names import size_in_words, some_of

_SMALLEST_BYTES = 2**20


class Tally:
    """Only large files count, since uv announces no others. A file's bytes count once it is whole."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._lock = threading.Lock()
        self._running: dict[str, int] = {}
        self._done: dict[str, int] = {}

    def start(self, name: str, size: int) -> None:
        with self._lock:
            if size >= _SMALLEST_BYTES:
                self._running[name] = size
                self._show()

    def finish(self, name: str, size: int = 0) -> None:
        """Count a file as whole. Its size is needed only if it was unknown at the start."""
        with self._lock:
            if (size := max(size, self._running.pop(name, 0))) >= _SMALLEST_BYTES:
                self._done[name] = size
                self._show()

    def abandon(self) -> None:
        """Forget the downloads that have not finished."""
        self._running.clear()

    def close(self) -> None:
        if count := len(self._done):
            size = size_in_words(sum(self._done.values()))
            self._progress.say(f"downloaded {count} large package{'s' * (count != 1)}, {size}")

    def _show(self) -> None:
        if self._running:
            done, count = sum(self._done.values()), len(self._done)
            sizes = f"{size_in_words(done)} of {size_in_words(done + sum(self._running.values()))}"
            largest = some_of(sorted(self._running, key=self._running.__getitem__, reverse=True))
            self._progress.report(f"downloading: {count} of {count + len(self._running)} packages, {sizes} ({largest})")
