"""HTTP requests that are retried, and redirected without leaking credentials.

httpx is slow to import, so it is imported only once a request is made.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, TypeVar

from accelres import __version__
from accelres.index import limits
from accelres.index.addresses import Addresses, Login, is_remote, origin_of
from accelres.index.cache import Once, lazy
from accelres.index.configuration import IndexConfig
from accelres.index.http.access import Access
from accelres.index.http.keyrings import keyring_login
from accelres.index.http.replies import DamagedReplyError, Reply
from accelres.model.errors import InputError, NetworkError, UnreachableError
from accelres.support.memory import require_reserve
from accelres.support.untrusted import one_line, without_credentials

if TYPE_CHECKING:
    import httpx

    from accelres.index.http.clients import Clients

T = TypeVar("T")

_PASSING_TROUBLE = (408, 425, 429, 500, 502, 503, 504, *range(520, 525))
_FIRST_PAUSE_SECONDS = 0.1
_CONNECT_SECONDS = 10.0
_OPTIONAL_CONNECT_SECONDS = 4.0
_OPTIONAL_ANSWER_SECONDS = 10.0


class Network:
    def __init__(self, addresses: Addresses, config: IndexConfig) -> None:
        self.addresses = addresses
        self.offline = config.offline
        self._config = config
        self._keyring: Once[None] = Once()
        self._answered: set[str] = set()
        self._unreachable: dict[str, str] = {}
        """Why each origin that never answered was given up. It is not tried again in this run."""

    def close(self) -> None:
        if "_clients" in vars(self):
            self._clients.close()

    def request(
        self,
        url: str,
        consume: Callable[[Reply], T],
        headers: Mapping[str, str] | None = None,
        *,
        method: str = "GET",
        body: bytes | None = None,
        optional: bool = False,
        final: Collection[int] = (),
    ) -> T:
        """Make a request and return what `consume` makes of the reply. `consume` runs again on each retry.

        An `optional` host is given up quickly. A status that is `final` goes to `consume`, and is not tried again.
        """
        if self.offline:
            raise UnreachableError(f"{url} is not in the cache", "run once without --offline")
        require_reserve()
        import logging

        import httpx

        logging.getLogger(__name__).debug("%s %s", method, url.partition("?")[0])
        origin, retries, attempt = origin_of(url), self._number("ACCELRES_HTTP_RETRIES", 3, "retries"), 0
        while origin not in self._unreachable:
            try:
                return self._follow(url, consume, headers or {}, method, body, optional, final)
            except (httpx.TransportError, DamagedReplyError) as error:
                require_reserve()
                timed_out = isinstance(error, httpx.TimeoutException)
                reason = "timed out" if timed_out else one_line(str(error))[:200] or "connection lost"
                is_silent = timed_out or isinstance(error, httpx.ConnectError | httpx.ProxyError)
                is_hopeless = "CERTIFICATE" in reason or (optional and is_silent and origin not in self._answered)
                pause = error.pause if isinstance(error, DamagedReplyError) else 0
            if attempt < int(retries) and not is_hopeless and not self._clients.closed:
                if pause > limits.RETRY_AFTER_SECONDS:
                    raise NetworkError(f"{url} is busy ({reason}) for {pause:.0f} s more", "try again then")
                time.sleep(max(pause, _FIRST_PAUSE_SECONDS * 3 ** min(attempt, 4)))
                attempt += 1
            elif origin in self._answered:
                hint = "try again, or raise ACCELRES_HTTP_TIMEOUT or ACCELRES_HTTP_RETRIES"
                raise NetworkError(f"cannot fetch {url}: {reason}", hint)
            else:
                self._unreachable[origin] = reason
        hint = "check the URL, the network and HTTPS_PROXY, or use --offline"
        if "CERTIFICATE" in self._unreachable[origin]:
            hint = "set SSL_CERT_FILE or pip's `cert` to your organisation's certificates, or pass --trusted-host"
        if "CERTIFICATE_REQUIRED" in self._unreachable[origin]:
            hint = "the server wants a client certificate: name it in pip's `client-cert` or SSL_CLIENT_CERT"
        raise UnreachableError(f"cannot reach {url}: {self._unreachable[origin]}", hint)

    @lazy
    def _clients(self) -> Clients:
        from accelres.index.http.clients import Clients

        return Clients(self.access)

    @lazy
    def access(self) -> Access:
        return Access(self._config.installers, self._config.trusted_hosts)

    @property
    def timeout(self) -> float:
        return self._number("ACCELRES_HTTP_TIMEOUT", 30, "timeout") or float("inf")

    def _number(self, variable: str, default: float, key: str) -> float:
        """Read a numeric setting. Our own variable decides, and the installers' settings can only raise the default."""
        if text := os.environ.get(variable):
            if not _is_number(text):
                raise InputError(f"{variable} is {text!r}", f"set it to a number, such as {default}")
            return float(text)
        return max([default, *(float(node.value) for node in self.access.own.nodes(key) if _is_number(node.value))])

    def _login(self, url: str) -> Login | None:
        """Return the login to send. An index that must have one is not asked without, since it may answer 404."""
        policy, login = self.access.authentication(url), self.addresses.login(url)
        if policy == "always" and not (login and login[1]) and not self._has_new_login(url, login):
            index = self.addresses.conceal(self.addresses.index_of(url))
            hint = "set UV_INDEX_<NAME>_USERNAME and _PASSWORD, or keep the login in ~/.netrc or the keyring"
            raise NetworkError(f"{index} must always be sent a login, and there is no login for it", hint)
        return None if policy == "never" else self.addresses.login(url)

    def _has_new_login(self, url: str, refused: Login | None) -> bool:
        """Look for another login after a 401, and return whether there is one.

        The keyring is asked once for each index.
        """
        index = self.addresses.index_of(url)

        def ask() -> None:
            services = (index.rstrip("/") + "/", index, origin_of(url).partition("://")[2])
            if login := keyring_login(tuple(dict.fromkeys(services)), refused[0] if refused else None):
                self.addresses.add_login(index, login)

        if self.access.uses_keyring:
            self._keyring.get(index, ask)
        return self.addresses.login(url) != refused

    def _follow(
        self,
        url: str,
        consume: Callable[[Reply], T],
        headers: Mapping[str, str],
        method: str,
        body: bytes | None,
        optional: bool,
        final: Collection[int],
    ) -> T:
        """Follow redirects one at a time, so that each origin gets its own credentials, proxy and certificates."""
        real = self.addresses.reveal(url)
        timeout = self.timeout
        for _ in range(limits.REDIRECTS + 1):
            origin, shown = origin_of(real), self.addresses.conceal(real)
            is_doubtful = optional and origin not in self._answered
            login = self._login(real)
            with self._clients.borrow(origin) as client:
                response = self._send(client, method, real, headers, body, login, _timeouts(timeout, is_doubtful))
                if response is None:
                    raise NetworkError(f"{one_line(url)} is not a valid URL, or redirects to none", "check it")
                try:
                    self._answered.add(origin)
                    # A redirect's query is usually a signature.
                    reply = Reply(response, shown if shown == url else shown.partition("?")[0], 2 * timeout)
                    if reply.status in _PASSING_TROUBLE and reply.status not in final:
                        raise DamagedReplyError(f"status {reply.status}", reply.retry_after)
                    may_log_in = reply.status == 401 and self.access.authentication(real) != "never"
                    if may_log_in and self._has_new_login(real, login):
                        continue
                    if response.next_request is None:
                        return consume(reply)
                    reply.discard()
                finally:
                    response.close()
            real = without_credentials(str(response.next_request.url))
            if origin_of(real) != origin:
                headers = {name: value for name, value in headers.items() if name != "Authorization"}
            # httpx percent-encodes what cannot be in a host's name.
            is_valid = is_remote(real) and "%" not in origin_of(real)
            if not is_valid or (origin.startswith("https:") and not real.startswith("https:")):
                raise NetworkError(f"{url} redirects to an invalid or less secure address", "tell the index's owner")
        raise NetworkError(f"{url} redirects more than {limits.REDIRECTS} times", "check the URL and the credentials")

    def _send(
        self,
        client: httpx.Client,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        login: Login | None,
        timeout: httpx.Timeout,
    ) -> httpx.Response | None:
        """Send one request. Return None if the URL, or the one that it redirects to, is not valid."""
        import httpx

        sent = {"User-Agent": f"accelres/{__version__}", "Accept-Encoding": "identity", **headers}
        try:
            # A request that is built without the client carries none of its cookies.
            request = httpx.Request(method, url, headers=sent, content=body, extensions={"timeout": timeout.as_dict()})
            return client.send(request, auth=login, stream=True)
        except (httpx.InvalidURL, ValueError, OverflowError):
            return None
        except httpx.RemoteProtocolError as error:
            if isinstance(error.__context__, httpx.InvalidURL):
                return None
            raise


def _timeouts(seconds: float, is_doubtful: bool) -> httpx.Timeout:
    import httpx

    if is_doubtful:
        return httpx.Timeout(min(_OPTIONAL_ANSWER_SECONDS, seconds), connect=min(_OPTIONAL_CONNECT_SECONDS, seconds))
    return httpx.Timeout(None if seconds == float("inf") else seconds, connect=min(_CONNECT_SECONDS, seconds))


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal() and len(text) <= 8
