"""Tar files, read front to back and within limits."""

import bz2
import gzip
import io
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from accelres.index import limits

_DAMAGE = (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError, RecursionError)


class Entry(NamedTuple):
    """A regular file in an archive."""

    name: str
    size: int
    pieces: Iterator[bytes]
    """Its contents. Read them before the next entry is taken."""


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
    """A header of limited size. tarfile would read a long name or a pax record into memory, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > limits.MIB:
            raise ValueError("a member's header is larger than 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def entries(stream: io.BufferedReader) -> Iterator[Entry]:
    """Yield the regular files, skipping links and devices. Raise ValueError on damage or beyond a limit."""
    total = 0
    try:
        with tarfile.open(fileobj=_unpacked(stream), mode="r|", bufsize=2**16, tarinfo=_BoundedHeader) as archive:
            for count, member in enumerate(archive):
                total += abs(member.size)
                if count >= limits.MEMBERS or total > limits.SDIST_BYTES:
                    raise ValueError(f"it has over {limits.MEMBERS} members or {limits.SDIST_BYTES >> 20} MiB")
                if member.isreg():
                    yield Entry(member.name.removeprefix("./"), member.size, _pieces(archive, member))
    except _DAMAGE as error:
        raise ValueError(f"it is not a whole tar file ({error})") from None


def _unpacked(stream: io.BufferedReader) -> io.BufferedIOBase:
    """Open the decompressed stream. Unlike tarfile's own, it never inflates more than is asked for."""
    start = stream.peek(6)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=stream)
    if start.startswith(b"BZh"):
        return bz2.BZ2File(stream)
    return lzma.LZMAFile(stream) if start.startswith(b"\xfd7zXZ") else stream


def _pieces(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    try:
        file = archive.fileobject(archive, member)
        while piece := file.read(limits.MIB):
            yield piece
    except _DAMAGE as error:
        raise ValueError(f"it is not a whole tar file ({error})") from None
