"""Read one release's files as they are needed, and cache summaries of them under the archive's hash."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Protocol, TypeVar, cast

from accelres.index.cache import Cache
from accelres.model.progress import Progress
from accelres.support.parallel import in_threads
from accelres.verify.files import layout
from accelres.verify.files.outline import Outline

S = TypeVar("S")
T = TypeVar("T")

_REQUIREMENT = re.compile(r"(?m)^Requires-Dist: *(.*\S)")
READERS = 12
SUMMARY_KIND = "verify-summary-5"
BATCH_BYTES = 3 * 2**20
"""This much source is fetched with a needed module, since one request is cheaper than one for each file."""


class Files(Protocol):
    """The files of a wheel, an sdist or an installed package."""

    def names(self) -> Iterable[str]: ...
    def size(self, member: str) -> int: ...
    def read_many(self, members: list[str]) -> Mapping[str, bytes]: ...
    def stream(self, member: str) -> Iterator[bytes]: ...


class Distribution:
    """One release of a package. Without files it counts as present but unread, so none of its names is missing."""

    def __init__(
        self,
        name: str,
        version: str,
        open_files: Callable[[], Files] | None = None,
        *,
        needs_build: bool = False,
        store: Cache | None = None,
        key: str | None = None,
    ) -> None:
        self.name = name
        self.version = version
        self.needs_build = needs_build
        self._open_files = cache(open_files) if open_files else None
        self._store = store
        self.key = key
        """Identifies the contents, usually by the file's hash. Without a key, nothing is cached."""
        self._fetched: dict[str, bytes] = {}
        self._outlines: dict[str, Outline] = {}
        self._changed = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    # Properties that may download avoid `cached_property`, whose lock makes all threads queue before Python 3.12.
    @property
    def paths(self) -> dict[str, int]:
        """The size of each file, by its path in site-packages."""
        return self.remember("sizes", lambda: {path: self._files().size(name) for path, name in self._members.items()})

    @property
    def path_files(self) -> list[str]:
        """The lines of its .pth files, which Python reads at start-up."""
        return self.remember("pth", lambda: [line.strip() for line in self._text(r"[^/]*\.pth").splitlines()])

    @property
    def requirements(self) -> list[str]:
        return self.remember("requires", lambda: _REQUIREMENT.findall(self._text(r"[^/]*/METADATA")))

    @property
    def commands(self) -> list[str]:
        """The modules that its console scripts import."""
        text = self.remember("entry points", lambda: self._text(r"[^/]*/entry_points\.txt"))
        scripts = text.partition("[console_scripts]")[2].partition("\n[")[0]
        # A script that ends in `[extra]` is an optional one.
        return list(dict.fromkeys(re.findall(r"(?m)= *([\w.]+)[\w.: ]*\r?$", scripts)))

    @cached_property
    def modules(self) -> dict[str, str]:
        roots = [f"{posixpath.normpath(line)}/" for line in self.path_files if re.fullmatch(r"[\w./-]+", line)]
        return layout.module_files(self.paths, roots)

    @cached_property
    def entries(self) -> list[str]:
        return layout.entry_modules(self.modules, self.name)

    def prepare(self) -> None:
        """Fetch what is sure to be needed. This runs for all distributions in parallel, before the analysis."""
        _ = self.path_files, self.requirements
        for entry in self.entries:
            path = self.modules[entry]
            if path.endswith(".py") and f"outline {path}" not in self._summary and path not in self._fetched:
                self._fetch_around(path)

    def outline(self, path: str) -> Outline:
        if path not in self._outlines:
            self._outlines[path] = Outline(self.remember(f"outline {path}", lambda: self._summarise(path).packed))
        return self._outlines[path]

    def read(self, paths: list[str]) -> dict[str, bytes]:
        contents = self._files().read_many([self._members[path] for path in paths])
        return {path: contents[self._members[path]] for path in paths}

    def text_around(self, path: str) -> str:
        """Return the joined source of the files near this one."""
        return b"\n".join(self.read(_batch_around(path, self._sources)).values()).decode("utf-8", "replace")

    def stream(self, path: str) -> Iterator[bytes]:
        return self._files().stream(self._members[path])

    def remember(self, key: str, work_out: Callable[[], T]) -> T:
        """Return the cached result of `work_out`, which must be plain data that depends on this release alone."""
        if key not in self._summary:
            self._summary[key] = work_out()
            self._changed = True
        return cast("T", self._summary[key])

    def save(self) -> None:
        if self._changed and self._store and self.key:
            self._store.put(SUMMARY_KIND, self.key, self._summary)
        self._changed = False
        self._fetched.clear()

    @cached_property
    def _summary(self) -> dict[str, object]:
        saved = self._store.get(SUMMARY_KIND, self.key) if self._store and self.key else None
        return saved if isinstance(saved, dict) else {}

    def _files(self) -> Files:
        assert self._open_files is not None
        return self._open_files()

    @property
    def _members(self) -> dict[str, str]:
        """The archive's name for each installed path."""
        place = partial(layout.sdist_paths, project=self.name) if self.needs_build else layout.wheel_paths
        return self.remember("members", lambda: place(self._files().names()) if self._open_files else {})

    @property
    def _sources(self) -> dict[str, int]:
        return {path: size for path, size in self.paths.items() if path.endswith(".py") and "/tests/" not in path}

    def _text(self, pattern: str) -> str:
        """Return the joined text of the files whose paths match."""
        paths = list(filter(re.compile(pattern).fullmatch, self.paths))
        return b"\n".join(self.read(paths).values()).decode("utf-8", "replace") if paths else ""

    def _summarise(self, path: str) -> Outline:
        if path not in self._fetched:
            self._fetch_around(path)
        return Outline.of(self._fetched.pop(path))

    def _fetch_around(self, path: str) -> None:
        unread = {
            other: size
            for other, size in self._sources.items()
            if other not in self._fetched and f"outline {other}" not in self._summary
        }
        self._fetched |= self.read(_batch_around(path, unread))


def _batch_around(path: str, sizes: Mapping[str, int]) -> list[str]:
    """Return the files of the widest folder around `path` that fits in a batch, or else the files beside it."""
    parts = path.split("/")
    for depth in range(len(parts)):
        folder = "".join(f"{part}/" for part in parts[:depth])
        batch = [other for other in sizes if other.startswith(folder)]
        if sum(sizes[other] for other in batch) <= BATCH_BYTES:
            break
    else:
        batch = [other for other in batch if other.count("/") == len(parts) - 1]
    return list({path, *batch})


def in_parallel(work: Callable[[S], T], items: Sequence[S], label: str, progress: Progress) -> list[T]:
    with progress.task(label, len(items)) as advance:
        return in_threads(work, items, READERS, advance)
