"""Tar files, read front to back and within limits."""

from __future__ import annotations

import gzip
import io
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

from accelres.index import limits
from accelres.index.archives.archive import Archive, reading

_DAMAGE = (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError, RecursionError)

Entry = tuple[str, int, Callable[[], IO[bytes]]]
"""A regular file's name and size, and how to open it before the next entry is taken."""


class ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not self._left:
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._left = memoryview(chunk)
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
        return count


class _BoundedHeader(tarfile.TarInfo):
    """tarfile reads a long name or a pax record into memory, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > limits.MIB:
            raise ValueError("a member's header is larger than 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def entries(stream: io.BufferedReader) -> Iterator[Entry]:
    """Regular files only: links and devices are passed over. ValueError if damaged or beyond a limit."""
    total = 0
    try:
        with tarfile.open(fileobj=_unpacked(stream), mode="r|", bufsize=2**16, tarinfo=_BoundedHeader) as archive:
            for count, member in enumerate(archive):
                total += abs(member.size)
                if count >= limits.MEMBERS or total > limits.SDIST_BYTES:
                    raise ValueError(f"it has over {limits.MEMBERS} members or {limits.SDIST_BYTES >> 20} MiB")
                if member.isreg():
                    yield member.name.removeprefix("./"), member.size, _opener(archive, member)
    except _DAMAGE as error:
        raise ValueError(f"it is not a whole tar file ({error})") from None


def _unpacked(stream: io.BufferedReader) -> io.BufferedIOBase:
    """Unlike tarfile's own stream, these never inflate more than is asked for."""
    start = stream.peek(6)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=stream)
    if start.startswith(b"BZh"):
        import bz2

        return bz2.BZ2File(stream)
    return lzma.LZMAFile(stream) if start.startswith(b"\xfd7zXZ") else stream


def _opener(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Callable[[], IO[bytes]]:
    return lambda: archive.fileobject(archive, member)


def pieces(opener: Callable[[], IO[bytes]]) -> Iterator[bytes]:
    try:
        file = opener()
        while piece := file.read(limits.MIB):
            yield piece
    except _DAMAGE as error:
        raise ValueError(f"it is not a whole tar file ({error})") from None


class TarArchive(Archive):
    def __init__(self, path: Path, location: str) -> None:
        super().__init__(location)
        self._path = path

    def names(self) -> list[str]:
        return list(self._sizes)

    def size(self, member: str) -> int:
        return self._sizes[member]

    def stream(self, member: str) -> Iterator[bytes]:
        with reading(self.location), self._path.open("rb") as file:
            for name, _, opener in entries(file):
                if name == member:
                    yield from pieces(opener)
                    return
        raise KeyError(member)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        with reading(self.location), self._path.open("rb") as file:
            return {name: size for name, size, _ in entries(file)}

    def _read_many(self, members: list[str]) -> dict[str, bytes]:
        wanted, found = set(members), {}
        with self._path.open("rb") as file:
            for name, size, opener in entries(file):
                if name in wanted and size == self._sizes[name]:
                    found[name] = b"".join(pieces(opener))
                if len(found) == len(wanted):
                    break
        return found
