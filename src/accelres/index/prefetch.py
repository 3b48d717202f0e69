"""Fetch in the background what a solve is likely to ask for next."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from queue import SimpleQueue

from packaging.specifiers import SpecifierSet

from accelres.index.configuration import IndexConfig
from accelres.knowledge.vocabulary import TORCH
from accelres.model.release import HAS_WHEEL, PRERELEASE, YANKED, Dependency, DistFile, Listing, Metadata
from accelres.support.memory import affordable_workers

WORKERS = 24
_LARGEST_SDIST_BYTES = 2**22


class Prefetcher:
    """A queue of guesses.

    A blocking call never waits in it: it does the work itself, or joins the worker that began it.
    """

    def __init__(
        self, config: IndexConfig, listing: Callable[[str], Listing], metadata: Callable[[str, str, DistFile], Metadata]
    ) -> None:
        self._config, self._listing, self._metadata = config, listing, metadata
        self._queue: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._seen: set[Hashable] = set()
        self._lock = threading.Lock()
        self._most_workers = affordable_workers(WORKERS)
        self._workers = 0
        self._unfinished = 0
        self._closed = False

    def close(self) -> None:
        """Stop without waiting. The workers are daemons, and drop what is queued."""
        with self._lock:
            self._closed = True
            for _ in range(self._workers):
                self._queue.put(None)

    def follow(self, dependencies: Iterable[Dependency], until: str | None = None) -> None:
        for dependency in dependencies:
            if not dependency.direct:
                self._submit((dependency, until), partial(self._walk, dependency, until))

    def read(self, name: str, version: str, file: DistFile) -> None:
        if self._is_cheap(name, file):
            self._submit(file, partial(self._metadata, name, version, file))

    def _submit(self, key: Hashable, work: Callable[[], object]) -> None:
        with self._lock:
            if self._closed or key in self._seen:
                return
            self._seen.add(key)
            self._unfinished += 1
            self._queue.put(work)
            needs_worker = self._workers < min(self._unfinished, self._most_workers)
            self._workers += needs_worker
        if needs_worker:
            # Where no more threads can be had, blocking calls still do the work.
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._serve, name="accelres-prefetch", daemon=True).start()

    def _serve(self) -> None:
        while (work := self._queue.get()) and not self._closed:
            # A failure that matters is raised again by the blocking call that needs the answer.
            with contextlib.suppress(Exception):
                work()
            with self._lock:
                self._unfinished -= 1

    def _walk(self, dependency: Dependency, until: str | None) -> None:
        listing = self._listing(dependency.name)
        position = _best_match(listing, dependency.specifier, until)
        # What lies below torch depends on the build, which only the solver can choose.
        if position is None or dependency.name == TORCH:
            return
        file = listing.files(position)[0]
        if self._is_cheap(dependency.name, file) and not self._closed:
            metadata = self._metadata(dependency.name, listing.versions[position], file)
            self.follow(metadata.dependencies, until)
            for extra in dependency.extras:
                self.follow(metadata.extras.get(extra, ()), until)

    def _is_cheap(self, name: str, file: DistFile) -> bool:
        """Whether a file is worth reading on a guess, which must never start a build or a long download."""
        return file.is_wheel or (not self._config.may_build(name) and (file.size or 0) < _LARGEST_SDIST_BYTES)


def _best_match(listing: Listing, specifier: str, until: str | None) -> int | None:
    """Guess the position of the release to be chosen. With `until`, it is that day's newest, or the first after."""
    allowed = SpecifierSet(specifier)
    fallback = None
    for position, (version, flags) in enumerate(zip(listing.versions, listing.flags, strict=True)):
        if flags & YANKED or (specifier and not allowed.contains(version, prereleases=True)):
            continue
        if not flags & PRERELEASE or allowed.prereleases:
            if until is None or listing.dates[position] <= until:
                return position
            fallback = position
        elif fallback is None and flags & HAS_WHEEL:
            fallback = position
    return fallback
