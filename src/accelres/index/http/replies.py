"""The body of an HTTP response, read within limits of size and time."""

from __future__ import annotations

import gzip
import io
import time
import zlib
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

from accelres.index import limits
from accelres.model.errors import NetworkError, UnreachableError

if TYPE_CHECKING:
    import httpx


class DamagedReplyError(Exception):
    """Raised while a reply is consumed, to have the request made again after at least `pause` seconds."""

    def __init__(self, reason: str, pause: float = 0) -> None:
        super().__init__(reason)
        self.pause = pause


class Reply:
    """A response whose body has not been read yet."""

    def __init__(self, response: httpx.Response, url: str, patience: float) -> None:
        self.status = response.status_code
        self.headers = response.headers
        self.url = url
        """The URL after redirects, which is safe to show."""
        self._response = response
        self._patience = patience

    @property
    def length(self) -> int | None:
        text = self.headers.get("content-length", "")
        return int(text) if text.isdecimal() and len(text) < 20 else None

    @property
    def is_delimited(self) -> bool:
        """Whether the reply marks the end of its body. If not, a lost connection looks like the end."""
        return self.length is not None or "transfer-encoding" in self.headers

    @property
    def retry_after(self) -> float:
        text = self.headers.get("retry-after", "")
        try:
            return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0.0

    def chunks(self, limit: int) -> Iterator[bytes]:
        """Yield the body of a file. It is never inflated, since some servers call a `.tar.gz` an encoding."""
        for count, chunk in enumerate(self._arriving(limit)):
            if not count and self.status == 200 and chunk.lstrip()[:5].lower() in (b"<!doc", b"<html"):
                raise NetworkError(f"{self.url} sent a web page instead of the file", "check the URL and credentials")
            yield chunk

    def document(self, limit: int) -> bytes:
        """Return the body of a page or metadata. httpx would inflate it without limit, and accept it if cut short."""
        body = b"".join(self._arriving(limit))
        if self.headers.get("content-encoding", "").lower() not in ("gzip", "x-gzip"):
            return body
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        except (OSError, EOFError, zlib.error):
            raise DamagedReplyError("the compressed answer is damaged or cut short") from None
        self._check_size(len(body), limit)
        return body

    def discard(self) -> None:
        """Read a short body to its end, which keeps the connection usable."""
        if self.length is not None and self.length < 2**16:
            b"".join(self._arriving(self.length))

    def refusal(self) -> NetworkError:
        """Return the error for a status that the caller cannot use."""
        from httpx import codes

        message = f"{self.url} answered {self.status} {codes.get_reason_phrase(self.status)}".strip()
        if self.status == 401:
            hint = "give valid credentials in the URL (https://USER:${TOKEN}@HOST), in ~/.netrc or in your keyring"
            return NetworkError(message, hint)
        if self.status in (403, 407):
            return UnreachableError(message, "check the credentials, and whether a proxy blocks this host")
        return NetworkError(message, "check the URL, or try again later")

    def _arriving(self, limit: int) -> Iterator[bytes]:
        self._check_size(self.length or 0, limit)
        start, total = time.monotonic(), 0
        for chunk in self._response.iter_raw():
            total += len(chunk)
            self._check_size(total, limit)
            if time.monotonic() - start > self._patience + total / limits.SLOWEST_BYTES_PER_SECOND:
                raise DamagedReplyError("the answer arrives too slowly")
            yield chunk

    def _check_size(self, size: int, limit: int) -> None:
        if size > limit:
            shown = f"{limit // limits.MIB} MiB" if limit >= limits.MIB else f"{limit} bytes"
            raise NetworkError(f"{self.url} sent more than the limit of {shown}", "check that it is the right URL")
