"""Index pages from the cache, the network or the disk."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

from accelres.index import limits
from accelres.index.addresses import is_remote, local_path
from accelres.index.cache import FRESH_SECONDS, Cache
from accelres.index.http.network import Network
from accelres.index.http.replies import DamagedReplyError, Reply
from accelres.index.pages.parsing import Link, NotAnIndexError, QuarantinedError, list_folder, parse_page
from accelres.model.errors import NetworkError, RefusalError, UnreachableError
from accelres.support.untrusted import one_line

T = TypeVar("T")
Parser = Callable[[bytes], list[Link]]

FOUND, FORBIDDEN, ABSENT = 200, 403, 404

_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1",
    "Accept-Encoding": "gzip",
}
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class Page(NamedTuple):
    url: str
    """The URL that its links are relative to."""
    status: int
    fetched: float
    links: list[Link]

    @property
    def exists(self) -> bool:
        return self.status == FOUND

    def read(self, use: Callable[[Page], T]) -> T:
        """Return `use(self)`, and report a malformed entry. Checking every value beforehand would cost more."""
        try:
            return use(self)
        except (TypeError, KeyError, AttributeError, IndexError, ValueError):
            message = f"{self.url} has a malformed entry in its list of files"
            raise NetworkError(message, "tell the index's owner") from None


class _Stored(NamedTuple):
    url: str
    status: int
    fetched: float
    conditions: dict[str, str]
    body: bytes


class _NotForInstallersError(Exception):
    """The page must be asked for at devpi's `+simple` address, since its short one serves only known clients."""


class Pages:
    def __init__(self, network: Network, cache: Cache) -> None:
        self._network = network
        self._cache = cache
        # Parsed, a page is several times its size, and parsing holds the GIL anyway: so large ones take turns.
        self._parsing = threading.Lock()

    def read(
        self,
        url: str,
        use: Callable[[Page], T],
        *,
        optional: bool = False,
        lifetime: float = FRESH_SECONDS,
        parse: Parser = parse_page,
    ) -> T:
        """Return what `use` makes of the page. For an `optional` index, 403 is an answer and not an error."""
        if not is_remote(url):
            return _read_local(url).read(use)
        key = self._network.addresses.reveal(url)
        entry: Any = self._cache.get("pages", key)
        old = _Stored(*entry) if entry else None
        # An absence is kept only for --offline: the project may just have been published, or a proxy mended.
        if old and self._cache.is_fresh(old.fetched, lifetime if old.status == FOUND else 0):
            if old.status == FORBIDDEN and not optional:
                raise UnreachableError(f"{url} answered 403 Forbidden when last asked", "run once without --offline")
            return self._parse(old, parse, use)

        def consume(reply: Reply) -> T:
            if "x-devpi-server-version" in reply.headers and "/+" not in reply.url + asked:
                raise _NotForInstallersError
            if reply.status >= 400 and self._network.access.means_absent(url, reply.status):
                reply.status = FORBIDDEN if optional and reply.status == FORBIDDEN else ABSENT
            new = _receive(reply, old, optional)
            try:
                result = self._parse(new, parse, use)
            except RefusalError:
                self._cache.put("pages", key, tuple(new))  # Or the page from before a quarantine would serve again.
                raise
            if not (new.status == FORBIDDEN and old and old.status == FOUND):
                self._cache.put("pages", key, tuple(new))
            return result

        asked, headers = url, _HEADERS | (old.conditions if old else {})
        try:
            return self._network.request(asked, consume, headers, optional=optional)
        except _NotForInstallersError:
            index, _, project = url.rstrip("/").rpartition("/")
            asked = f"{index}/+simple/{project}/"
            return self._network.request(asked, consume, headers, optional=optional)

    def _parse(self, stored: _Stored, parse: Parser, use: Callable[[Page], T]) -> T:
        with self._parsing if len(stored.body) > limits.MIB else nullcontext():
            return Page(stored.url, stored.status, stored.fetched, _links(stored, parse)).read(use)


def _links(stored: _Stored, parse: Parser) -> list[Link]:
    try:
        return parse(stored.body) if stored.status == FOUND else []
    except QuarantinedError as error:
        name, reason = stored.url.rstrip("/").rpartition("/")[2], one_line(str(error))[:200]
        message = f"the index has quarantined {name}{f' ({reason})' if reason else ''}: {stored.url}"
        raise RefusalError(message, "it is not safe to use: drop it, and check any machine that installed it") from None
    except NotAnIndexError as error:
        hint = "check the URL, and whether a proxy or a sign-in stands in the way"
        raise UnreachableError(f"{stored.url} is not a package index: {error}", hint) from None
    except ValueError:
        raise DamagedReplyError("the page is malformed") from None


def _receive(reply: Reply, old: _Stored | None, optional: bool) -> _Stored:
    now = time.time()
    if reply.status == 304 and old and old.body:
        reply.discard()
        return old._replace(fetched=now)
    if reply.status in (404, 410) or (reply.status == FORBIDDEN and optional):
        reply.discard()
        return _Stored(reply.url, FORBIDDEN if reply.status == FORBIDDEN else ABSENT, now, {}, b"")
    if reply.status == FORBIDDEN:
        hint = "if this index answers so for a project that it lacks, set `ignore-error-codes = [403]` for it"
        refusal = reply.refusal()
        raise UnreachableError(refusal.message, f"{refusal.hint}\n{hint} in a [[tool.uv.index]] table")
    if reply.status != FOUND:
        raise reply.refusal()
    body = reply.document(limits.PAGE_BYTES)
    if b"@" in body:
        body = re.sub(rb"""://[^/\s"'<>]{0,4096}@""", b"://", body)
    if _is_cut_short(body):
        raise DamagedReplyError("the page is cut short")
    conditions = {asked: reply.headers[given] for given, asked in _VALIDATORS.items() if given in reply.headers}
    return _Stored(reply.url, FOUND, now, conditions, body)


def _is_cut_short(body: bytes) -> bool:
    """Whether the HTML stops early. The stated length cannot tell, since a proxy may have kept half a page."""
    if re.search(rb"(?i)<html[\s>]", body[:1024]):
        return not re.search(rb"(?i)</(?:html|body)\s*>", body[-(2**16) :])
    return body.lstrip().startswith(b"<") and body.rfind(b"<") > body.rfind(b">")


def _read_local(url: str) -> Page:
    path = local_path(url)
    try:
        loose = []
        if path.is_dir():
            url, loose, path = url.rstrip("/") + "/", list_folder(path), path / "index.html"
            if not path.is_file():
                return Page(url, FOUND, time.time(), loose)
        if path.stat().st_size > limits.PAGE_BYTES:
            raise ValueError(f"it is larger than {limits.PAGE_BYTES // limits.MIB} MiB")
        links = parse_page(path.read_bytes())
        listed = {link["filename"] for link in links} if loose else ()
        return Page(url, FOUND, time.time(), links + [link for link in loose if link["filename"] not in listed])
    except QuarantinedError:
        raise RefusalError(
            f"the index has quarantined the project at {url}", "it is not safe to use: drop it"
        ) from None
    except FileNotFoundError:
        return Page(url, ABSENT, time.time(), [])
    except (OSError, ValueError) as error:
        raise NetworkError(f"cannot read {path}: {getattr(error, 'strerror', error)}", "check the path") from None
