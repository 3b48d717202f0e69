"""Unpack a source archive so that nothing lands outside its folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from accelres.index import limits
from accelres.index.archives import tars
from accelres.index.archives.archive import open_local, reading


def unpack(archive: Path, folder: Path) -> Path:
    """The project's folder: `folder`, or the only folder inside it. Links and devices are left out."""
    folder.mkdir(parents=True, exist_ok=True)
    with reading(archive.name):
        for name, pieces in _members(archive):
            _write(name, pieces, folder.resolve())
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def _members(path: Path) -> Iterator[tuple[str, Iterable[bytes]]]:
    if not path.name.endswith(".zip"):
        with path.open("rb") as file:
            yield from ((name, tars.pieces(opener)) for name, _, opener in tars.entries(file))
        return
    archive = open_local(path)
    if sum(map(archive.size, archive.names())) > limits.SDIST_BYTES:
        raise ValueError(f"it unpacks to more than {limits.SDIST_BYTES >> 30} GiB")
    yield from ((name, archive.stream(name)) for name in archive.names())


def _write(name: str, pieces: Iterable[bytes], folder: Path) -> None:
    path = (folder / name.replace("\\", "/")).resolve()
    if folder not in path.parents:
        raise ValueError(f"its member {name!r} lies outside it")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as file:
        file.writelines(pieces)
        file.seek(0)
        is_script = file.read(2) == b"#!"
    if is_script:
        path.chmod(0o755)
