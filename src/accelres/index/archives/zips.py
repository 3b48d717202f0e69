"""Zip files read in pieces.

`zipfile` lists the members. Their contents are read here, since it reads in small steps and under one lock, and each
step would be a request. Damage, or a size beyond a limit, is a ValueError.
"""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Protocol
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from accelres.index import limits

_LOCAL = struct.Struct("<4s22xHH")
_ENTRY_MARK = b"PK\x01\x02"
_ENCRYPTED = 1
_EXTRA_ALLOWANCE = 256
_STEP = 2**20


class ByteRanges(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, start: int, end: int) -> bytes: ...


class _DirectoryReader(io.RawIOBase):
    """The file from which `zipfile` reads the list of members, which is refused unparsed if it is too long."""

    def __init__(self, source: ByteRanges) -> None:
        self._source, self._position = source, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._source.size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        if size > limits.DIRECTORY_BYTES:
            raise ValueError(f"its list of members is larger than {limits.DIRECTORY_BYTES // limits.MIB} MiB")
        data = self._source.read(self._position, self._source.size if size < 0 else self._position + size)
        if data.count(_ENTRY_MARK) > limits.MEMBERS:
            raise ValueError(f"it has more than {limits.MEMBERS} members")
        self._position += len(data)
        return data


def members(source: ByteRanges) -> dict[str, ZipInfo]:
    try:
        listed = ZipFile(_DirectoryReader(source)).infolist()
    except (BadZipFile, NotImplementedError, struct.error):
        raise ValueError("it is not a zip file, or its list of members is damaged") from None
    if any(member.header_offset < 0 for member in listed):
        raise ValueError("its list of members is damaged")
    return {member.filename.replace("\\", "/"): member for member in listed}


def end_of(member: ZipInfo) -> int:
    """Return an offset past the member's end. It is a generous guess, since only its own header gives its length."""
    return member.header_offset + _LOCAL.size + len(member.filename.encode()) + _EXTRA_ALLOWANCE + member.compress_size


def contents(source: ByteRanges, member: ZipInfo, limit: int) -> Iterator[bytes]:
    """Yield a member's contents. Later pieces are fetched only as they are consumed, in steps that grow."""
    if member.file_size > limit or member.compress_size > limit:
        raise ValueError(f"{member.filename} is larger than {limit // limits.MIB} MiB")
    if member.flag_bits & _ENCRYPTED or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is encrypted, or compressed by another method than deflate")
    pieces = _packed_pieces(source, member)
    size = crc = 0
    for piece in _inflate(pieces, member.filename) if member.compress_type == ZIP_DEFLATED else pieces:
        size, crc = size + len(piece), zlib.crc32(piece, crc)
        if size > member.file_size:
            raise ValueError(f"{member.filename} is larger than it claims")
        yield piece
    if (size, crc) != (member.file_size, member.CRC):
        raise ValueError(f"{member.filename} fails its checksum")


def _packed_pieces(source: ByteRanges, member: ZipInfo) -> Iterator[bytes]:
    first = source.read(member.header_offset, min(end_of(member), member.header_offset + _STEP, source.size))
    if len(first) < _LOCAL.size or not first.startswith(b"PK\x03\x04"):
        raise ValueError(f"{member.filename} is not where its entry says")
    header = _LOCAL.size + sum(_LOCAL.unpack_from(first)[1:])
    yield first[header : header + member.compress_size]
    position = member.header_offset + max(header, len(first))
    end = min(member.header_offset + header + member.compress_size, source.size)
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
