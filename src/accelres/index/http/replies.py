"""The body of an HTTP response, read within limits of size and time."""

from __future__ import annotations

import time
import zlib
from collections.abc import Iterator

import httpx

from accelres.index import limits
from accelres.index.http.network import DamagedReplyError
from accelres.model.errors import NetworkError, UnreachableError

_INFLATE_STEP = 2**20


class Reply:
    """A response whose body has not been read yet."""

    def __init__(self, response: httpx.Response, url: str, patience: float) -> None:
        self.status = response.status_code
        self.headers = response.headers
        self.url = url
        """After redirects, and safe to show."""
        self._response = response
        self._patience = patience

    @property
    def length(self) -> int | None:
        text = self.headers.get("content-length", "")
        return int(text) if text.isdecimal() and len(text) < 20 else None

    @property
    def is_delimited(self) -> bool:
        """If not, a lost connection looks like the end of the body."""
        return self.length is not None or "transfer-encoding" in self.headers

    def chunks(self, limit: int, *, as_file: bool = True) -> Iterator[bytes]:
        """The body. A file is never inflated, since some servers call a `.tar.gz` an encoding."""
        if (self.length or 0) > limit:
            raise self._too_large(limit)
        source = self._arriving()
        if not as_file and self.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip"):
            source = _inflated(source)
        total = 0
        for chunk in source:
            if as_file and not total and self.status == 200 and chunk.lstrip()[:5].lower() in (b"<!doc", b"<html"):
                raise NetworkError(f"{self.url} sent a web page instead of the file", "check the URL and credentials")
            total += len(chunk)
            if total > limit:
                raise self._too_large(limit)
            yield chunk

    def read(self, limit: int, *, as_file: bool = True) -> bytes:
        return b"".join(self.chunks(limit, as_file=as_file))

    def discard(self) -> None:
        """Read a short body to its end, which keeps the connection usable."""
        if self.length is not None and self.length < 2**16:
            for _ in self._arriving():
                pass

    def refusal(self) -> NetworkError:
        """The error for a status that the caller cannot use."""
        message = f"{self.url} answered {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        if self.status == 401:
            return NetworkError(
                message, "give valid credentials in the URL (https://USER:${TOKEN}@HOST) or in ~/.netrc"
            )
        if self.status in (403, 407):
            return UnreachableError(message, "check the credentials, and whether a proxy blocks this host")
        return NetworkError(message, "check the URL, or try again later")

    def _arriving(self) -> Iterator[bytes]:
        deadline = time.monotonic() + self._patience
        for chunk in self._response.iter_raw():
            deadline += len(chunk) / limits.SLOWEST_BYTES_PER_SECOND
            if time.monotonic() > deadline:
                raise DamagedReplyError("the answer arrives too slowly")
            yield chunk

    def _too_large(self, limit: int) -> NetworkError:
        size = f"{limit // limits.MIB} MiB" if limit >= limits.MIB else f"{limit} bytes"
        return NetworkError(f"{self.url} sent more than the limit of {size}", "check that it is the right URL")


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        for chunk in chunks:
            while chunk and not inflater.eof:
                yield inflater.decompress(chunk, _INFLATE_STEP)
                chunk = inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error:
        raise DamagedReplyError("the compressed answer is damaged") from None
    if not inflater.eof:
        raise DamagedReplyError("the compressed answer is cut short")
