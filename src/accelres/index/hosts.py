"""The files on hosts that are not package indexes: publishers' pages, and the releases of a GitHub repository."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from accelres.index import limits
from accelres.index.addresses import Addresses, absolute_url, is_safe_filename
from accelres.index.cache import FRESH_SECONDS, Cache
from accelres.index.http.network import Network
from accelres.index.http.replies import Reply
from accelres.index.pages.parsing import Link, parse_folders
from accelres.index.pages.store import ABSENT, FORBIDDEN, Page, Pages
from accelres.model.errors import NetworkError, UnreachableError
from accelres.model.release import DistFile

T = TypeVar("T")

GITHUB_API = "https://api.github.com"
_TOO_MANY_REQUESTS = 429
_RELEASES_PER_PAGE = 100
_MOST_RELEASE_PAGES = 20
_RELEASES_SECONDS = 3600
"""Releases are cached for an hour, since GitHub limits the requests of each hour."""


class HostedFile(NamedTuple):
    file: DistFile
    uploaded: str = ""
    requires_python: str = ""


class Hosts:
    """Lists the files on hosts, by their own addresses. A mirror serves `https://HOST/PATH` as `MIRROR/HOST/PATH`."""

    def __init__(self, network: Network, pages: Pages, cache: Cache, addresses: Addresses, mirror: str) -> None:
        self._network, self._pages, self._cache, self._addresses = network, pages, cache, addresses
        self._mirror = mirror
        self._answered: set[str] = set()
        self._missing: dict[str, list[tuple[int, str]]] = {}
        """For each host, the status and the address of the pages that it lacks."""

    def mirrored(self, url: str) -> str:
        if not self._mirror or url.startswith(f"{self._mirror}/") or not url.startswith("https://"):
            return url
        return f"{self._mirror}/{url.removeprefix('https://')}"

    def files(self, url: str, *, refresh: bool = False) -> list[HostedFile]:
        """Return the wheels that a page links to, or none if the page does not exist."""
        return self._read(url, self._wheels_on, lifetime=0 if refresh else FRESH_SECONDS)

    def folders(self, url: str) -> list[str]:
        return self._read(url, lambda page: [link["filename"] for link in page.links], parse=parse_folders)

    def unanswered(self, homes: Iterable[str]) -> list[str]:
        """Return one missing page of each host that has shown no page at all, not even one of `homes`, which exist.

        A bucket answers 403 for a page that it lacks. From a host that has shown no page, that is a refusal.
        """
        for home in homes:
            if _host(home) in self._missing.keys() - self._answered:
                self._read(home, lambda page: None, parse=lambda body: [])
        silent = sorted(min(self._missing[host]) for host in self._missing.keys() - self._answered)
        for status, url in silent:
            if status == FORBIDDEN:
                hint = "check whether a proxy blocks this host, or name a mirror with --prebuilt-mirror"
                raise UnreachableError(f"{url} answered 403 Forbidden, as did every page of that host", hint)
        return [url for _, url in silent]

    def release_assets(self, repository: str, *, refresh: bool = False) -> list[HostedFile]:
        """Return the wheels of every release, newest first. Tags need not be named after versions."""
        url = self.mirrored(f"{GITHUB_API}/repos/{repository}/releases")
        entry: Any = self._cache.get("releases", url)
        if not entry or not self._cache.is_fresh(entry[0], 0 if refresh else _RELEASES_SECONDS):
            entry = (time.time(), list(self._fetch_assets(url)))
            self._cache.put("releases", url, entry)
        if not entry[1]:
            self._missing[repository] = [(ABSENT, url)]
        return [
            HostedFile(DistFile(name, self.mirrored(address), digest, size), uploaded)
            for name, address, digest, size, uploaded in entry[1]
        ]

    def _read(self, url: str, use: Callable[[Page], T], **options: Any) -> T:
        def noted(page: Page) -> T:
            if page.exists:
                self._answered.add(_host(url))
            else:
                self._missing.setdefault(_host(url), []).append((page.status, page.url))
            return use(page)

        return self._pages.read(self._addresses.admit(self.mirrored(url)), noted, optional=True, **options)

    def _wheels_on(self, page: Page) -> list[HostedFile]:
        found: dict[str, HostedFile] = {}
        for link in filter(_is_offered, page.links):
            address = self._address(page.url, link["url"])
            if address is None:
                raise ValueError(link["url"])
            url, digest = (
                self._addresses.conceal(self.mirrored(address)),
                _digest((link.get("hashes") or {}).get("sha256")),
            )
            if url in found and found[url].file.sha256 != digest:
                digest = None  # The file was replaced and the page lists both hashes, so it is hashed by download.
            size = link.get("size") if type(link.get("size")) is int else None
            file = DistFile(link["filename"], url, digest, size)
            found[url] = HostedFile(file, str(link.get("upload-time") or ""), str(link.get("requires-python") or ""))
        return list(found.values())

    def _address(self, page: str, link: str) -> str | None:
        """Resolve a link. On a mirror, it means what it meant on its own host, unless the mirror has rewritten it."""
        address = absolute_url(self._addresses.reveal(page), link)
        if not (self._mirror and page.startswith(f"{self._mirror}/")):
            return address
        original = page.removeprefix(f"{self._mirror}/")
        host = original.partition("/")[0]
        is_rewritten = address and self._addresses.conceal(address).startswith(f"{self._mirror}/{host}/")
        return address if is_rewritten else absolute_url(f"https://{original}", link)

    def _fetch_assets(self, url: str) -> Iterator[tuple[object, ...]]:
        headers = {"Accept": "application/vnd.github+json", "Accept-Encoding": "gzip"}
        if url.startswith(f"{GITHUB_API}/") and (token := os.environ.get("GITHUB_TOKEN", "").strip()):
            headers["Authorization"] = f"Bearer {token}"

        def read(reply: Reply) -> tuple[list[tuple[object, ...]], bool]:
            # A mirror may hold only the repositories that its owners need.
            return ([], False) if reply.status == ABSENT and self._mirror else _page_of_releases(reply)

        for number in range(1, _MOST_RELEASE_PAGES + 1):
            page = f"{url}?per_page={_RELEASES_PER_PAGE}&page={number}"
            assets, has_next = self._network.request(page, read, headers, final=[_TOO_MANY_REQUESTS])
            yield from assets
            if not has_next:
                return


def _host(url: str) -> str:
    return url.split("/")[2]


def _page_of_releases(reply: Reply) -> tuple[list[tuple[object, ...]], bool]:
    """Return the wheels of one page of releases, and whether another page follows."""
    if reply.status == ABSENT:
        raise NetworkError(f"{reply.url} does not exist", "check the source's `repository`, which must be public")
    is_used_up = reply.status == FORBIDDEN and reply.headers.get("x-ratelimit-remaining") == "0"
    if is_used_up or reply.status == _TOO_MANY_REQUESTS:
        hint = "set GITHUB_TOKEN, which raises the limit of 60 requests an hour, or try again later"
        raise NetworkError(f"{reply.url} answered that GitHub's rate limit is used up", hint)
    if reply.status == 401:
        raise NetworkError(f"{reply.url} answered 401 Unauthorized", "renew GITHUB_TOKEN, or unset it")
    if reply.status != 200:
        raise reply.refusal()
    try:
        releases = json.loads(reply.document(limits.PAGE_BYTES))
        if not isinstance(releases, list):
            raise TypeError
        assets = [asset for each in releases if not each.get("draft") for asset in _assets(each["assets"])]
        return assets, 'rel="next"' in reply.headers.get("link", "")
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        hint = "check --prebuilt-mirror, and whether a proxy or a sign-in stands in the way"
        raise NetworkError(f"{reply.url} is not a list of GitHub releases", hint) from None


def _assets(assets: list[dict[str, Any]]) -> Iterator[tuple[object, ...]]:
    for asset in assets:
        if asset["state"] == "uploaded" and _is_offered({"filename": asset["name"]}):
            # This address stays. The one that it redirects to is signed, and expires.
            address = absolute_url(GITHUB_API, asset["browser_download_url"])
            if address is None:
                raise ValueError(asset["name"])
            digest = _digest((asset.get("digest") or "").removeprefix("sha256:"))
            yield asset["name"], address, digest, int(asset["size"]), str(asset.get("created_at") or "")


def _is_offered(link: Link) -> bool:
    return link["filename"].endswith(".whl") and is_safe_filename(link["filename"]) and not link.get("yanked")


def _digest(text: str | None) -> str | None:
    return text.lower() if text and re.fullmatch(r"[0-9a-fA-F]{64}", text) else None
