"""Index pages from the cache, the network or the disk."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, NamedTuple

from accelres.index import limits
from accelres.index.addresses import is_remote, local_path
from accelres.index.cache import Cache
from accelres.index.links import Link, NotAnIndexError, list_folder, parse_page
from accelres.index.network import DamagedReplyError, Network
from accelres.model.errors import NetworkError, UnreachableError
from accelres.support.untrusted import without_credentials

if TYPE_CHECKING:
    from accelres.index.transport import Reply

FRESH_SECONDS = 600
FOUND, FORBIDDEN, ABSENT = 200, 403, 404

_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1",
    "Accept-Encoding": "gzip",
}
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class Page(NamedTuple):
    url: str
    """What its links are relative to."""
    status: int
    fetched: float
    links: list[Link]


class _Stored(NamedTuple):
    url: str
    status: int
    fetched: float
    conditions: dict[str, str]
    body: bytes


class Pages:
    def __init__(self, network: Network, cache: Cache, *, refresh: bool) -> None:
        self._network = network
        self._cache = cache
        self._oldest = time.time() if refresh else 0.0

    def is_fresh(self, fetched: float, lifetime: float = FRESH_SECONDS) -> bool:
        return self._network.offline or (fetched >= self._oldest and 0 <= time.time() - fetched < lifetime)

    def get(self, url: str, *, optional: bool = False, lifetime: float = FRESH_SECONDS) -> Page:
        """For an `optional` index, 403 is an answer rather than an error."""
        if not is_remote(url):
            return _read_local(url)
        key = self._network.addresses.reveal(url)
        entry: Any = self._cache.get("pages", key)
        stored = _Stored(*entry) if entry else None
        # An absence is kept only for --offline: the project may just have been published, or a proxy mended.
        if stored and self.is_fresh(stored.fetched, lifetime if stored.status == FOUND else 0):
            if stored.status == FORBIDDEN and not optional:
                raise UnreachableError(f"{url} answered 403 Forbidden when last asked", "run once without --offline")
            return Page(stored.url, stored.status, stored.fetched, parse_page(stored.body) if stored.body else [])
        headers = _HEADERS | (stored.conditions if stored else {})
        new, links = self._network.request(
            url, lambda reply: _receive(reply, stored, optional), headers, optional=optional
        )
        if not (new.status == FORBIDDEN and stored and stored.status == FOUND):
            self._cache.put("pages", key, tuple(new))
        return Page(new.url, new.status, new.fetched, links)


def _receive(reply: Reply, stored: _Stored | None, optional: bool) -> tuple[_Stored, list[Link]]:
    now = time.time()
    if reply.status == 304 and stored and stored.body:
        reply.discard()
        return stored._replace(fetched=now), parse_page(stored.body)
    if reply.status in (404, 410) or (reply.status == FORBIDDEN and optional):
        reply.discard()
        return _Stored(reply.url, FORBIDDEN if reply.status == FORBIDDEN else ABSENT, now, {}, b""), []
    if reply.status != FOUND:
        raise reply.refusal()
    body = reply.read(limits.PAGE_BYTES, inflate=True)
    if b"@" in body:
        body = without_credentials(body.decode("latin-1")).encode("latin-1")
    ends_by_closing = reply.length is None and "transfer-encoding" not in reply.headers
    if ends_by_closing and b"<html" in body[:1024].lower() and b"</html" not in body[-1024:].lower():
        raise DamagedReplyError("the page is cut short")
    try:
        links = parse_page(body)
    except NotAnIndexError as error:
        hint = "check the URL, and whether a proxy or a sign-in stands in the way"
        raise UnreachableError(f"{reply.url} is not a package index: {error}", hint) from None
    except ValueError:
        raise DamagedReplyError("the page is malformed") from None
    conditions = {asked: reply.headers[given] for given, asked in _VALIDATORS.items() if given in reply.headers}
    return _Stored(reply.url, FOUND, now, conditions, body), links


def _read_local(url: str) -> Page:
    path = local_path(url)
    try:
        if path.is_dir():
            url = url.rstrip("/") + "/"
            if not (path / "index.html").is_file():
                return Page(url, FOUND, time.time(), list_folder(path))
            path /= "index.html"
        if path.stat().st_size > limits.PAGE_BYTES:
            raise ValueError(f"it is larger than {limits.PAGE_BYTES // limits.MIB} MiB")
        return Page(url, FOUND, time.time(), parse_page(path.read_bytes()))
    except FileNotFoundError:
        return Page(url, ABSENT, time.time(), [])
    except (OSError, ValueError) as error:
        raise NetworkError(f"cannot read {path}: {getattr(error, 'strerror', error)}", "check the path") from None
