"""Read packages that are on disk: those installed in an environment, and a project's own source."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from accelres.environment.dist_info import read_rows
from accelres.index.cache import Cache
from accelres.model.release import Installed
from accelres.verify.files.distribution import Distribution

_CHUNK_BYTES = 2**20
_NOT_SOURCE = {"__pycache__", "build", "dist", "node_modules", "site-packages"}


class Folder:
    """The files under a root. A file that cannot be read counts as code of which nothing is known."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._root = root
        self._names = names

    def names(self) -> list[str]:
        return [name for name in self._names if os.path.isfile(self._root / name)]  # noqa: PTH113 (never raises)

    def size(self, member: str) -> int:
        return (self._root / member).stat().st_size

    def read_many(self, members: list[str]) -> Mapping[str, bytes]:
        return {member: b"".join(self.stream(member)) for member in members}

    def stream(self, member: str) -> Iterator[bytes]:
        try:
            with (self._root / member).open("rb") as file:
                yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
        except OSError:
            yield b"\0"


def installed_distribution(package: Installed, store: Cache | None = None) -> Distribution:
    """Read an installed package through its RECORD. An editable install lists no code there, so it stays unread."""
    site, rows = Path(package.path).parent, read_rows(Path(package.path))
    names = [row.path for row in rows if not row.path.startswith(("..", "/")) and not row.path.endswith(".pyc")]
    if not names or (package.direct and package.direct.editable):
        return Distribution(package.name, package.version)
    folder = Folder(site, names)
    # People patch installed files, so a summary is good only while none has been touched.
    stamp = f"{package.path} {_last_change(site, names)} {rows}"
    return Distribution(package.name, package.version, lambda: folder, store=store, key=stamp)


def source_distribution(name: str, version: str, project: Path) -> Distribution:
    project = project.resolve()
    names = []
    for folder, folders, files in os.walk(project):
        folders[:] = [each for each in folders if each.isidentifier() and each not in _NOT_SOURCE]
        relative = Path(folder).relative_to(project.parent).as_posix()
        names += [f"{relative}/{file}" for file in files if file.endswith(".py")]
    return Distribution(name, version, lambda: Folder(project.parent, names), needs_build=True)


def _last_change(root: Path, names: list[str]) -> tuple[int, int]:
    times = []
    for name in names:
        if name.endswith(".py") or ".so" in name:
            try:
                times.append(os.stat(f"{root}/{name}").st_mtime_ns)  # noqa: PTH116 (Path is slower)
            except OSError:
                continue
    return len(times), max(times, default=0)
