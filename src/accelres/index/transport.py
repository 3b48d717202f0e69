"""HTTP requests that are retried, redirected without leaking credentials, and bounded in size and time."""

from __future__ import annotations

import base64
import os
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import urljoin

import httpx

from accelres import __version__
from accelres.index import limits
from accelres.index.addresses import Addresses, is_remote, origin_of
from accelres.index.connections import Connections
from accelres.index.network import DamagedReplyError
from accelres.model.errors import InputError, NetworkError, UnreachableError
from accelres.support.untrusted import one_line, without_credentials

T = TypeVar("T")

_REDIRECTS = (301, 302, 303, 307, 308)
_PASSING_TROUBLE = (408, 425, 429, 500, 502, 503, 504, *range(520, 525))
_CANNOT_CONNECT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
_FIRST_PAUSE_SECONDS = 0.1
_CONNECT_SECONDS = 10.0
_OPTIONAL_CONNECT_SECONDS = 4.0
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

    def chunks(self, limit: int, *, inflate: bool = False) -> Iterator[bytes]:
        """The body. Archives are never inflated: some servers call a `.tar.gz` an encoding."""
        if (self.length or 0) > limit:
            raise self._too_large(limit)
        source = self._arriving()
        if inflate and self.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip"):
            source = _inflated(source)
        total = 0
        for chunk in source:
            total += len(chunk)
            if total > limit:
                raise self._too_large(limit)
            yield chunk

    def read(self, limit: int, *, inflate: bool = False) -> bytes:
        return b"".join(self.chunks(limit, inflate=inflate))

    def discard(self) -> None:
        """Read a short body to its end, which keeps the connection usable."""
        if self.length is not None and self.length < 2**16:
            self._response.read()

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


class _BusyError(DamagedReplyError):
    def __init__(self, reply: Reply) -> None:
        super().__init__(f"status {reply.status}")
        self.pause = _seconds_until(reply.headers.get("retry-after", ""))


class Transport:
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._connections = Connections()
        self._timeout = _number("ACCELRES_HTTP_TIMEOUT", 30) or None
        self._retries = int(_number("ACCELRES_HTTP_RETRIES", 3))
        self._answered: set[str] = set()
        self._unreachable: dict[str, str] = {}

    def close(self) -> None:
        self._connections.close()

    def request(
        self, url: str, consume: Callable[[Reply], T], headers: Mapping[str, str], method: str, optional: bool
    ) -> T:
        origin = origin_of(url)
        attempt = 0
        while origin not in self._unreachable:
            pause = _FIRST_PAUSE_SECONDS * 3 ** min(attempt, 4)
            last = attempt >= self._retries or self._connections.closed
            try:
                return self._follow(url, consume, headers, method, optional)
            except _CANNOT_CONNECT as error:
                hopeless = "CERTIFICATE" in str(error) or (optional and origin not in self._answered)
                if last or hopeless:
                    if origin in self._answered:
                        raise _unreachable(url, _describe(error)) from None
                    self._unreachable[origin] = _describe(error)
                    break
            except (httpx.TransportError, DamagedReplyError) as error:
                if isinstance(error, _BusyError):
                    pause = max(pause, error.pause)
                if pause > limits.RETRY_AFTER_SECONDS:
                    raise NetworkError(f"{url} is busy ({error}) for {pause:.0f} s more", "try again then") from None
                if last:
                    kind = NetworkError if origin in self._answered else UnreachableError
                    message = f"cannot fetch {url}: {_describe(error)} (attempts: {attempt + 1})"
                    raise kind(message, "try again, or raise ACCELRES_HTTP_TIMEOUT or ACCELRES_HTTP_RETRIES") from None
            except (httpx.InvalidURL, UnicodeError):
                raise NetworkError(f"{one_line(url)} is not a valid URL, or redirects to none", "check it") from None
            time.sleep(pause)
            attempt += 1
        raise _unreachable(url, self._unreachable[origin])

    def _follow(
        self, url: str, consume: Callable[[Reply], T], headers: Mapping[str, str], method: str, optional: bool
    ) -> T:
        real = self._addresses.reveal(url)
        for _ in range(limits.REDIRECTS + 1):
            origin = origin_of(real)
            with self._connections.borrow(origin) as connection:
                response = connection.handle_request(self._prepare(real, headers, method, optional))
                try:
                    self._answered.add(origin)
                    # A redirect's query is usually a signature.
                    shown = self._addresses.conceal(real)
                    patience = 2 * self._timeout if self._timeout else float("inf")
                    reply = Reply(response, shown if shown == url else shown.partition("?")[0], patience)
                    if reply.status in _PASSING_TROUBLE:
                        raise _BusyError(reply)
                    if reply.status not in _REDIRECTS or "location" not in reply.headers:
                        return consume(reply)
                    reply.discard()
                finally:
                    response.close()
            real = _redirected(url, real, reply.headers["location"])
        raise NetworkError(f"{url} redirects more than {limits.REDIRECTS} times", "check the URL and the credentials")

    def _prepare(self, url: str, headers: Mapping[str, str], method: str, optional: bool) -> httpx.Request:
        sent = {"User-Agent": f"accelres/{__version__}", "Accept-Encoding": "identity", **headers}
        if login := self._addresses.login(url):
            sent["Authorization"] = "Basic " + base64.b64encode(":".join(login).encode()).decode()
        connect = _OPTIONAL_CONNECT_SECONDS if optional else _CONNECT_SECONDS
        timeout = httpx.Timeout(self._timeout, connect=min(connect, self._timeout or connect))
        return httpx.Request(method, url, headers=sent, extensions={"timeout": timeout.as_dict()})


def _redirected(asked: str, current: str, location: str) -> str:
    try:
        following = without_credentials(urljoin(current, location))
    except ValueError:
        following = ""
    if not is_remote(following) or (current.startswith("https:") and not following.lower().startswith("https:")):
        raise NetworkError(f"{asked} redirects to an invalid or less secure address", "tell the index's owner")
    return following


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


def _seconds_until(retry_after: str) -> float:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def _describe(error: Exception) -> str:
    return "timed out" if isinstance(error, httpx.TimeoutException) else one_line(str(error))[:200] or "connection lost"


def _unreachable(url: str, reason: str) -> UnreachableError:
    if "CERTIFICATE" in reason:
        return UnreachableError(
            f"cannot reach {url}: {reason}", "set SSL_CERT_FILE to your organisation's certificates"
        )
    return UnreachableError(
        f"cannot reach {url}: {reason}", "check the URL, the network and HTTPS_PROXY, or use --offline"
    )


def _number(variable: str, default: float) -> float:
    text = os.environ.get(variable)
    if not text:
        return default
    if not text.replace(".", "", 1).isdecimal() or len(text) > 8:
        raise InputError(f"{variable} is {text!r}", f"set it to a number, such as {default}")
    return float(text)
