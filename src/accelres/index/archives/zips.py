"""Zip files read in pieces.

`zipfile` builds an object for every member before it yields one, and cannot say which bytes it will need next.
Finding METADATA among the 12,000 members of a torch wheel needs neither (benchmarks/index_readers.py).
Damage, or a size beyond a limit, is a ValueError.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from accelres.index import limits

_END = struct.Struct("<4s8xII2x")
_END64 = struct.Struct("<4s36xQQ")
_LOCATOR_BYTES = 20
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH8xI")
_LOCAL = struct.Struct("<4s22xHH")
_ENTRY_MARK = b"PK\x01\x02"
_IN_ZIP64 = 0xFFFFFFFF
_STORED, _DEFLATED = 0, 8
_EXTRA_ALLOWANCE = 256
_STEP = 2**20

END_SEARCH_BYTES = 2**16 + 128


class ByteRanges(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, start: int, end: int) -> bytes: ...


class ArchiveMember(NamedTuple):
    name: str
    start: int
    packed: int
    size: int
    method: int
    crc: int

    @property
    def end(self) -> int:
        """An offset past the member's end.

        It is a generous guess, since only its own header gives the extra field's size.
        """
        return self.start + _LOCAL.size + len(self.name.encode()) + _EXTRA_ALLOWANCE + self.packed


def locate_directory(source: ByteRanges) -> tuple[int, int]:
    """Return where the list of members starts and ends."""
    tail_start = max(0, source.size - END_SEARCH_BYTES)
    tail = source.read(tail_start, source.size)
    at = tail.rfind(b"PK\x05\x06", 0, max(0, len(tail) - _END.size + 4))
    if at < 0:
        raise ValueError("it is not a zip file")
    _, length, start = _END.unpack_from(tail, at)
    at64 = at - _LOCATOR_BYTES - _END64.size
    if at64 >= 0 and tail.startswith(b"PK\x06\x06", at64):
        _, length, start = _END64.unpack_from(tail, at64)
    if length > limits.DIRECTORY_BYTES:
        raise ValueError(f"its list of members is larger than {limits.DIRECTORY_BYTES // limits.MIB} MiB")
    if start + length > source.size:
        raise ValueError("its list of members is cut short")
    return start, start + length


def members(directory: bytes) -> dict[str, ArchiveMember]:
    found = {}
    position = 0
    while position < len(directory):
        member, position = _entry(directory, position)
        found[member.name] = member
        if len(found) > limits.MEMBERS:
            raise ValueError(f"it has more than {limits.MEMBERS} members")
    return found


def members_ending(directory: bytes, ending: str) -> Iterator[ArchiveMember]:
    """Yield the members whose names have this ending, last first, without parsing the other entries."""
    before = len(directory)
    while (at := directory.rfind(ending.encode(), 0, before)) >= 0:
        before = directory.rfind(_ENTRY_MARK, 0, max(0, at - _ENTRY.size + len(_ENTRY_MARK)))
        if before < 0:
            return
        member, _ = _entry(directory, before)
        if member.name.endswith(ending):
            yield member


def contents(source: ByteRanges, member: ArchiveMember, limit: int) -> Iterator[bytes]:
    """Yield a member's contents. Later pieces are fetched only as they are consumed, in steps that grow."""
    if member.size > limit or member.packed > limit:
        raise ValueError(f"{member.name} is larger than {limit // limits.MIB} MiB")
    if member.method not in (_STORED, _DEFLATED):
        raise ValueError(f"{member.name} is encrypted, or compressed by another method than deflate")
    pieces = _packed_pieces(source, member)
    size = crc = 0
    for piece in _inflate(pieces, member.name) if member.method == _DEFLATED else pieces:
        size, crc = size + len(piece), zlib.crc32(piece, crc)
        if size > member.size:
            raise ValueError(f"{member.name} is larger than it claims")
        yield piece
    if (size, crc) != (member.size, member.crc):
        raise ValueError(f"{member.name} fails its checksum")


def _packed_pieces(source: ByteRanges, member: ArchiveMember) -> Iterator[bytes]:
    first = source.read(member.start, min(member.end, member.start + _STEP, source.size))
    if len(first) < _LOCAL.size or not first.startswith(b"PK\x03\x04"):
        raise ValueError(f"{member.name} is not where its entry says")
    header = _LOCAL.size + sum(_LOCAL.unpack_from(first)[1:])
    yield first[header : header + member.packed]
    position = member.start + max(header, len(first))
    end = min(member.start + header + member.packed, source.size)
    step = _STEP
    while position < end:
        step = min(2 * step, 16 * _STEP)
        yield source.read(position, min(position + step, end))
        position += step


def _inflate(pieces: Iterable[bytes], name: str) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        for piece in pieces:
            while piece and not inflater.eof:
                yield inflater.decompress(piece, 4 * _STEP)
                piece = inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error:
        raise ValueError(f"{name} is damaged") from None


def _entry(directory: bytes, position: int) -> tuple[ArchiveMember, int]:
    """Return the member at a position in the directory, and where the next entry starts."""
    try:
        mark, flags, method, crc, packed, size, name_length, extra_length, comment_length, start = _ENTRY.unpack_from(
            directory, position
        )
        extra = position + _ENTRY.size + name_length
        if _IN_ZIP64 in (size, packed, start):
            size, packed, start = _widen([size, packed, start], directory[extra : extra + extra_length])
    except struct.error:
        mark = b""
    if mark != _ENTRY_MARK:
        raise ValueError("its list of members is damaged")
    name = directory[position + _ENTRY.size : extra].decode(errors="replace").replace("\\", "/")
    encrypted = flags & 1
    return ArchiveMember(
        name, start, packed, size, method=-1 if encrypted else method, crc=crc
    ), extra + extra_length + comment_length


def _widen(values: list[int], extra: bytes) -> list[int]:
    position = 0
    while (field := struct.unpack_from("<HH", extra, position))[0] != 1:
        position += 4 + field[1]
    wide = iter(struct.unpack_from(f"<{values.count(_IN_ZIP64)}Q", extra, position + 4))
    return [next(wide) if value == _IN_ZIP64 else value for value in values]
