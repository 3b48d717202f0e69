"""Parts of a file, from the disk or by HTTP range requests."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from accelres.index.archives.downloads import check_digest
from accelres.index.archives.zips import END_SEARCH_BYTES
from accelres.index.http.network import Network
from accelres.index.http.replies import DamagedReplyError, Reply
from accelres.model.errors import NetworkError
from accelres.model.release import DistFile

_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(\d{1,18})")
_LONGEST_TAIL = 2**18


class NoRangesError(Exception):
    """The server sends whole files only."""

    def __init__(self, size: int | None) -> None:
        self.size = size


class LocalBytes:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = path.stat().st_size

    def read(self, start: int, end: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(min(start, self.size))
            return file.read(max(0, end - start))


class HeldBytes:
    """One stretch of a larger file, already in memory."""

    def __init__(self, source: LocalBytes | RemoteBytes, start: int, end: int) -> None:
        self.size = source.size
        self._source, self._start, self._data = source, start, source.read(start, end)

    def read(self, start: int, end: int) -> bytes:
        if self._start <= start and end <= self._start + len(self._data):
            return self._data[start - self._start : end - self._start]
        return self._source.read(start, end)


class RemoteBytes:
    """A remote file read by ranges. Its end is kept, since a wheel has its directory and usually its METADATA there."""

    def __init__(self, network: Network, file: DistFile) -> None:
        self._network = network
        self._file = file
        self.size, self._tail = self._first_request()
        if len(self._tail) == self.size:
            check_digest(file, hashlib.sha256(self._tail).hexdigest())

    def read(self, start: int, end: int) -> bytes:
        held = self.size - len(self._tail)
        if start >= min(end, held):
            return self._tail[max(0, start - held) : max(0, end - held)]
        stop = min(end, held)
        headers = {"Range": f"bytes={start}-{stop - 1}"}
        fetched = self._network.request(self._file.url, lambda reply: self._part(reply, start, stop), headers)
        return fetched + self._tail[: max(0, end - held)]

    def _first_request(self) -> tuple[int, bytes]:
        url, size = self._file.url, self._file.size
        # The directory and RECORD, which follow METADATA, grow with the wheel.
        length = min(2 * END_SEARCH_BYTES + (size or 2**21) // 16, _LONGEST_TAIL)
        found = self._network.request(url, lambda reply: _tail(reply, length), {"Range": f"bytes=-{length}"})
        if found:
            return found
        # Some servers take only ranges with both ends.
        size = size or self._network.request(url, length_of, method="HEAD")
        if size:
            headers = {"Range": f"bytes={max(0, size - length)}-{size - 1}"}
            found = self._network.request(url, lambda reply: _tail(reply, length), headers)
        if not found:
            raise NoRangesError(size)
        return found

    def _part(self, reply: Reply, start: int, end: int) -> bytes:
        if reply.status == 200:
            raise DamagedReplyError("the server stopped honouring range requests")
        if reply.status != 206:
            raise reply.refusal()
        first, size, data = _ranged(reply, end - start)
        if size != self.size:
            raise NetworkError(f"{self._file.url} changed while it was being read", "try again")
        if (first, len(data)) != (start, end - start):
            raise DamagedReplyError("the server sent another range than was asked for")
        return data


def length_of(reply: Reply) -> int | None:
    reply.discard()
    return reply.length if reply.status == 200 else None


def _tail(reply: Reply, length: int) -> tuple[int, bytes] | None:
    if reply.status == 206:
        first, size, data = _ranged(reply, length + 1)
        return (size, data) if first + len(data) == size else None
    if reply.status == 200 and reply.length is not None and reply.length <= length:
        return reply.length, b"".join(reply.chunks(length))
    if reply.status in (200, 400, 405, 416, 501):
        return None
    raise reply.refusal()


def _ranged(reply: Reply, limit: int) -> tuple[int, int, bytes]:
    """Return where a partial reply starts, the size of the whole file, and the reply's bytes."""
    match = _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", ""))
    if not match:
        raise DamagedReplyError("a partial answer does not say which part it is")
    data = b"".join(reply.chunks(limit))
    if len(data) != int(match[2]) - int(match[1]) + 1:
        raise DamagedReplyError("the answer is cut short")
    return int(match[1]), int(match[3]), data
