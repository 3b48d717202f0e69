"""Read the dynamic symbols of a 64-bit Linux library from a stream.

A member of a wheel can only be read from its start, and may unpack to a gigabyte. The tables take a few megabytes and
nearly always lie at the start or beside the dynamic section, so one pass keeps only those parts.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"
_HEAD_BYTES = 24 * 2**20
_MAX_TABLE_BYTES = 96 * 2**20
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_GNU_HASH = 1, 4, 5, 6, 10, 0x6FFFFEF5
_SYMBOL = struct.Struct("<IBxH16x")
_STB_GLOBAL = 1


class Library(NamedTuple):
    needed: list[str]
    imports: list[str]
    """The symbols that must be found for the library to load. Weak ones are left out."""
    exports: list[str]


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class _Reader:
    """Reads byte ranges of a stream: kept parts come from memory, and others by reading on or starting again."""

    def __init__(self, open_stream: Callable[[], Iterator[bytes]]) -> None:
        self._open_stream = open_stream
        self._stream = open_stream()
        self._position = 0
        self._kept: list[tuple[int, bytes]] = []
        self.worth_keeping = [range(_HEAD_BYTES)]

    def read(self, start: int, length: int) -> bytes:
        if not 0 <= length <= _MAX_TABLE_BYTES:
            raise ValueError("a table of implausible size")
        data = self._from_memory(start, length)
        if len(data) == length:
            return data
        if start + len(data) < self._position:
            self._stream, self._position, self._kept = self._open_stream(), 0, []
        self.worth_keeping.append(range(start, start + length + 2**20))
        while self._position < start + length:
            chunk = next(self._stream, None)
            if chunk is None:
                raise ValueError("the file ends early")
            end = self._position + len(chunk)
            if any(span.start < end and self._position < span.stop for span in self.worth_keeping):
                self._kept.append((self._position, chunk))
            self._position = end
        return self._from_memory(start, length)

    def _from_memory(self, start: int, length: int) -> bytes:
        pieces, end = [], start + length
        for offset, chunk in self._kept:
            if offset <= start < min(offset + len(chunk), end):
                pieces.append(chunk[start - offset : end - offset])
                start += len(pieces[-1])
        return b"".join(pieces)


def read_library(open_stream: Callable[[], Iterator[bytes]]) -> Library | None:
    """Read a library's tables, or return None unless it is a well-formed, little-endian, 64-bit shared library."""
    try:
        return _read(_Reader(open_stream))
    except (ValueError, LookupError, StopIteration, struct.error):
        return None


def _read(reader: _Reader) -> Library | None:
    header = reader.read(0, 64)
    if not header.startswith(_MAGIC):
        return None
    (table,), (count,) = struct.unpack_from("<Q", header, 32), struct.unpack_from("<H", header, 56)
    segments = [_Segment(*fields) for fields in struct.iter_unpack("<I4xQQ8xQ16x", reader.read(table, count * 56))]
    loads = [segment for segment in segments if segment.kind == _PT_LOAD]
    dynamic = next(segment for segment in segments if segment.kind == _PT_DYNAMIC)
    # patchelf, which repairs wheels, moves the tables into small segments that it appends.
    reader.worth_keeping += [range(load.offset, load.offset + load.size) for load in loads if load.size < _HEAD_BYTES]
    entries = list(struct.iter_unpack("<qQ", reader.read(dynamic.offset, dynamic.size // 16 * 16)))
    entries = entries[: next((position for position, (tag, _) in enumerate(entries) if not tag), len(entries))]
    tags = dict(entries)

    def offset_of(tag: int) -> int:
        load = next(load for load in loads if load.address <= tags[tag] < load.address + load.size)
        return int(tags[tag]) - load.address + load.offset

    if _DT_HASH in tags:
        (total,) = struct.unpack("<I", reader.read(offset_of(_DT_HASH) + 4, 4))
    else:
        total = _count_by_gnu_hash(reader, offset_of(_DT_GNU_HASH))
    symbols = reader.read(offset_of(_DT_SYMTAB), total * _SYMBOL.size)
    strings = reader.read(offset_of(_DT_STRTAB), tags[_DT_STRSZ])

    def text(start: int) -> str:
        return strings[start : strings.index(0, start)].decode("latin-1")

    library = Library([text(value) for tag, value in entries if tag == _DT_NEEDED], [], [])
    for name, info, section in _SYMBOL.iter_unpack(symbols):
        if section:
            library.exports.append(text(name))
        elif info >> 4 == _STB_GLOBAL:
            library.imports.append(text(name))
    return library


def _count_by_gnu_hash(reader: _Reader, start: int) -> int:
    """Count the symbols. The table stores no count, but the last symbol ends the chain of the highest bucket."""
    buckets, first, bloom = struct.unpack("<III", reader.read(start, 12))
    buckets_start = start + 16 + bloom * 8
    last = max(struct.unpack(f"<{buckets}I", reader.read(buckets_start, buckets * 4)))
    if last < first:
        return int(first)
    while not reader.read(buckets_start + (buckets + last - first) * 4, 4)[0] & 1:
        last += 1
    return int(last + 1)
