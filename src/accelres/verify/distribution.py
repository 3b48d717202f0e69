"""One release's files, read as they are needed and summarised under the file's hash."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar, cast

from accelres.model.progress import Progress
from accelres.verify import layout
from accelres.verify.memo import lazy
from accelres.verify.outline import Outline

S = TypeVar("S")
T = TypeVar("T")

READERS = 12
SUMMARY_KIND = "verify-summary-3"
BATCH_BYTES = 3 * 2**20
"""Source fetched along with a module that is needed: one request for its neighbours is cheaper than one each."""


class Files(Protocol):
    """A wheel, an sdist, or what one left in an environment."""

    def names(self) -> Iterable[str]: ...
    def size(self, member: str) -> int: ...
    def read_many(self, members: list[str]) -> Mapping[str, bytes]: ...
    def stream(self, member: str) -> Iterator[bytes]: ...


class Store(Protocol):
    def get(self, kind: str, key: str) -> object | None: ...
    def put(self, kind: str, key: str, value: Any) -> None: ...


class Distribution:
    """Without `open_files`, a package that is present but cannot be read: nothing is concluded about its names."""

    def __init__(
        self,
        name: str,
        version: str,
        open_files: Callable[[], Files] | None = None,
        *,
        is_source: bool = False,
        store: Store | None = None,
        key: str | None = None,
    ) -> None:
        self.name = name
        self.version = version
        self.is_source = is_source
        self._open_files = open_files
        self._store = store
        self.key = key
        """Names the contents: a file's hash. Without one, nothing is cached."""
        self._fetched: dict[str, bytes] = {}
        self._outlines: dict[str, Outline] = {}
        self._changed = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @lazy
    def paths(self) -> dict[str, tuple[str, int]]:
        """Installed path to member and size."""
        return self.remember("paths", self._list) if self._open_files else {}

    @lazy
    def path_files(self) -> list[str]:
        """The lines of its .pth files, which Python reads at start-up."""
        files = [path for path in self.paths if path.endswith(".pth") and "/" not in path]
        return self.remember("pth", lambda: [line.strip() for path in files for line in self._text(path).splitlines()])

    @lazy
    def modules(self) -> dict[str, str]:
        roots = [f"{posixpath.normpath(line)}/" for line in self.path_files if re.fullmatch(r"[\w./-]+", line)]
        return layout.module_files(self.paths, roots)

    @lazy
    def entries(self) -> list[str]:
        return layout.entry_modules(self.modules, self.name)

    @lazy
    def requirements(self) -> list[str]:
        files = [path for path in self.paths if path.endswith("/METADATA") and path.count("/") == 1]
        pattern = re.compile(r"(?m)^Requires-Dist: *(.*\S)")
        return self.remember("requires", lambda: [line for path in files for line in pattern.findall(self._text(path))])

    def prepare(self) -> None:
        """Fetch what is sure to be needed. Distributions do this side by side, ahead of the analysis."""
        for entry in self.entries:
            path = self.modules[entry]
            if path.endswith(".py") and f"outline {path}" not in self._summary and path not in self._fetched:
                self._fetch_around(path)
        _ = self.requirements

    def outline(self, path: str) -> Outline:
        if path not in self._outlines:
            self._outlines[path] = Outline(self.remember(f"outline {path}", lambda: self._summarise(path).packed))
        return self._outlines[path]

    def read(self, paths: list[str]) -> dict[str, bytes]:
        contents = self._files.read_many([self.paths[path][0] for path in paths])
        return {path: contents[self.paths[path][0]] for path in paths}

    def stream(self, path: str) -> Iterator[bytes]:
        return self._files.stream(self.paths[path][0])

    def remember(self, key: str, work_out: Callable[[], T]) -> T:
        """Plain data that depends on this file alone, worked out once."""
        if key not in self._summary:
            self._summary[key] = work_out()
            self._changed = True
        return cast("T", self._summary[key])

    def save(self) -> None:
        if self._changed and self._store and self.key:
            self._store.put(SUMMARY_KIND, self.key, self._summary)
        self._changed = False
        self._fetched.clear()

    @lazy
    def _summary(self) -> dict[str, object]:
        saved = self._store.get(SUMMARY_KIND, self.key) if self._store and self.key else None
        return saved if isinstance(saved, dict) else {}

    @lazy
    def _files(self) -> Files:
        assert self._open_files is not None
        return self._open_files()

    def _list(self) -> dict[str, tuple[str, int]]:
        members = self._files.names()
        paths = layout.sdist_paths(members, self.name) if self.is_source else layout.wheel_paths(members)
        return {path: (member, self._files.size(member)) for path, member in paths.items()}

    def _text(self, path: str) -> str:
        return self.read([path])[path].decode("utf-8", "replace")

    def _summarise(self, path: str) -> Outline:
        if path not in self._fetched:
            self._fetch_around(path)
        return Outline.of(self._fetched.pop(path))

    def _fetch_around(self, path: str) -> None:
        """Fetch the widest folder around `path` that fits in a batch, or else the files beside it."""
        unread = {
            other: size
            for other, (_, size) in self.paths.items()
            if other.endswith(".py")
            and "/tests/" not in other
            and other not in self._fetched
            and f"outline {other}" not in self._summary
        }
        parts = path.split("/")
        for depth in range(len(parts)):
            folder = "".join(f"{part}/" for part in parts[:depth])
            batch = [other for other in unread if other.startswith(folder)]
            if sum(unread[other] for other in batch) <= BATCH_BYTES:
                break
        else:
            batch = [other for other in batch if other.count("/") == len(parts) - 1]
        self._fetched |= self.read(list({path, *batch}))


def in_parallel(work: Callable[[S], T], items: Sequence[S], label: str, progress: Progress) -> list[T]:
    from concurrent.futures import ThreadPoolExecutor

    pool, results = ThreadPoolExecutor(READERS), []
    try:
        with progress.task(label, len(items)) as advance:
            for result in pool.map(work, items):
                results.append(result)
                advance(1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return results
