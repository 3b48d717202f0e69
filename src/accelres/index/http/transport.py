"""HTTP requests, retried, and redirected without leaking credentials."""

from __future__ import annotations

import base64
import os
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import urljoin

import httpx

from accelres import __version__
from accelres.index import limits
from accelres.index.http.addresses import Addresses, is_remote, origin_of
from accelres.index.http.connections import Connections
from accelres.index.http.network import DamagedReplyError
from accelres.index.http.replies import Reply
from accelres.model.errors import InputError, NetworkError, UnreachableError
from accelres.support.untrusted import one_line, without_credentials

T = TypeVar("T")

_REDIRECTS = (301, 302, 303, 307, 308)
_PASSING_TROUBLE = (408, 425, 429, 500, 502, 503, 504, *range(520, 525))
_CANNOT_CONNECT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
_FIRST_PAUSE_SECONDS = 0.1
_CONNECT_SECONDS = 10.0
_OPTIONAL_CONNECT_SECONDS = 4.0
_OPTIONAL_ANSWER_SECONDS = 10.0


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
            try:
                return self._follow(url, consume, headers, method, optional)
            except (httpx.InvalidURL, UnicodeError, OverflowError):
                raise NetworkError(f"{one_line(url)} is not a valid URL, or redirects to none", "check it") from None
            except (httpx.TransportError, DamagedReplyError) as error:
                if attempt >= self._retries or self._is_hopeless(origin, error, optional):
                    raise self._give_up(url, error) from None
                asked = error.pause if isinstance(error, _BusyError) else 0
                if asked > limits.RETRY_AFTER_SECONDS:
                    raise NetworkError(f"{url} is busy ({error}) for {asked:.0f} s more", "try again then") from None
            time.sleep(max(asked, _FIRST_PAUSE_SECONDS * 3 ** min(attempt, 4)))
            attempt += 1
        raise _unreachable(url, self._unreachable[origin])

    def _is_hopeless(self, origin: str, error: Exception, optional: bool) -> bool:
        silent = origin not in self._answered and isinstance(error, (*_CANNOT_CONNECT, httpx.TimeoutException))
        return (optional and silent) or "CERTIFICATE" in str(error) or self._connections.closed

    def _give_up(self, url: str, error: Exception) -> NetworkError:
        """A host that never answered is not tried again in this run."""
        origin = origin_of(url)
        if origin not in self._answered:
            self._unreachable[origin] = _describe(error)
            return _unreachable(url, _describe(error))
        hint = "try again, or raise ACCELRES_HTTP_TIMEOUT or ACCELRES_HTTP_RETRIES"
        return NetworkError(f"cannot fetch {url}: {_describe(error)}", hint)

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
        longest = self._timeout or float("inf")
        timeout = httpx.Timeout(self._timeout, connect=min(_CONNECT_SECONDS, longest))
        if optional and origin_of(url) not in self._answered:
            timeout = httpx.Timeout(
                min(_OPTIONAL_ANSWER_SECONDS, longest), connect=min(_OPTIONAL_CONNECT_SECONDS, longest)
            )
        return httpx.Request(method, url, headers=sent, extensions={"timeout": timeout.as_dict()})


def _redirected(asked: str, current: str, location: str) -> str:
    try:
        following = without_credentials(urljoin(current, location))
    except ValueError:
        following = ""
    if not is_remote(following) or (current.startswith("https:") and not following.lower().startswith("https:")):
        raise NetworkError(f"{asked} redirects to an invalid or less secure address", "tell the index's owner")
    return following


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
