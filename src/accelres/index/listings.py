"""The Listing for one page, cached in the form that a solve reads.

A warm lock reads no page, so the modules that fetch and parse one are imported only when the cache has no answer.
"""

from __future__ import annotations

import marshal
import re
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.version import Version

from accelres.index.addresses import Addresses, absolute_url, is_remote, is_safe_filename
from accelres.index.cache import FRESH_SECONDS, Cache, Once, lazy
from accelres.index.configuration import Query
from accelres.model.errors import InputError, NetworkError, RefusalError
from accelres.model.release import HAS_WHEEL, HIDDEN, NEAR_WHEEL, YANKED, DistFile, Listing
from accelres.model.target import Target
from accelres.support.names import normalise
from accelres.support.versions import version_or_none

if TYPE_CHECKING:
    from accelres.index.pages.selection import Selector
    from accelres.index.pages.store import Page, Pages

_SETTLED_SECONDS = 24 * 3600
"""How long a page fetched after the cut-off date stays fresh. Only a yank can still change what it offers."""
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")


class IndexFile(NamedTuple):
    file: DistFile
    version: str
    upload_time: str
    yanked: bool


class Answer(NamedTuple):
    listing: Listing
    exists: bool
    undated: bool
    fetched: float


class _Entry(NamedTuple):
    """What the cache keeps of a page: where and when it was read, and the selector's columns."""

    url: str
    exists: bool
    fetched: float
    versions: tuple[str, ...]
    flags: bytes
    dates: tuple[str, ...]
    files: tuple[bytes, ...]
    undated: bool
    too_new: dict[str, str]


class _Offer(NamedTuple):
    """One listing's release of a version."""

    flags: int
    date: str
    files: Callable[[], Sequence[DistFile]]


class Listings:
    def __init__(self, pages: Callable[[], Pages], cache: Cache, addresses: Addresses, target: Target) -> None:
        self.sidecars: dict[str, str | bool] = {}
        """Maps a file's URL to the hash of its `.metadata` file, or to whether it has one, if its page says."""
        self._pages = pages
        self._cache = cache
        self._addresses = addresses
        self._target = target
        self._target_key = f"{target.python} {target.platform}"
        self._flat: Once[dict[str, Page]] = Once()
        self._flat_fetched: dict[str, float] = {}
        self._answers: Once[Answer] = Once()
        self._started = time.time()

    def of_project(self, query: Query) -> Answer:
        return self._answers.get(query, lambda: self._stored(query) or self._fetch(query))

    def at_hand(self, query: Query) -> Answer | None:
        """Return the answer if that takes no request, and otherwise None."""
        if not is_remote(query.url):
            return self.of_project(query)
        answer = self._answers.done.get(query) or self._stored(query)
        return answer and self._answers.done.setdefault(query, answer)

    def of_flat_page(self, query: Query) -> Answer | None:
        parts = self._flat.get(query.url, lambda: self._read_flat(query.url, FRESH_SECONDS))
        page = parts.get(query.name.partition("-")[0])
        if page is None:
            return None
        entry = page.read(partial(self._select, query))
        answer = self._answer(query, entry, lambda: page.read(partial(self._selector.reasons, query=query)))
        return answer if answer.listing.versions or answer.listing.unusable() else None

    def every_file(self, name: str, page: Page) -> list[IndexFile]:
        from accelres.index.pages.selection import row_of, version_in

        found = []
        for link in page.links:
            version = version_or_none(version_in(link["filename"], name))
            if version and is_safe_filename(link["filename"]):
                file = self._file_of(page.url, row_of(link))
                found.append(IndexFile(file, str(version), link.get("upload-time") or "", bool(link.get("yanked"))))
        return found

    def ask_again(self, name: str) -> bool:
        """Fetch again the project's pages, and the flat ones, that came from the cache. Return whether any changed."""
        is_changed = False
        for query, old in self._answers.done.copy().items():
            if query.name == name and old.fetched < self._started:
                new = self._answers.done[query] = self._fetch(query, lifetime=0)
                is_changed |= (new.listing.versions, new.listing.flags) != (old.listing.versions, old.listing.flags)
        for url, parts in self._flat.done.copy().items():
            if self._flat_fetched[url] < self._started:
                self._flat.done[url] = self._read_flat(url, 0)
                is_changed |= _file_names(self._flat.done[url]) != _file_names(parts)
        return is_changed

    def yank_reason(self, query: Query, filename: str) -> str:
        def reason(page: Page) -> str:
            given = next((link.get("yanked") for link in page.links if link["filename"] == filename), None)
            return given if isinstance(given, str) else ""

        return self._pages().read(query.url, reason, optional=query.is_optional, lifetime=float("inf"))

    def merge(self, listings: Sequence[Listing]) -> Listing:
        """Merge several listings into one. Of two files with one name, that of the earlier listing is kept."""
        offers: dict[Version, list[_Offer]] = {}
        for listing in listings:
            for position, text in enumerate(listing.versions):
                offer = _Offer(listing.flags[position], listing.dates[position], partial(listing.files, position))
                offers.setdefault(Version(text), []).append(offer)
        versions = sorted(offers, reverse=True)
        rows = [_avoiding(YANKED, _avoiding(HIDDEN, offers[version])) for version in versions]
        unions = [reduce(or_, (offer.flags for offer in row)) for row in rows]
        flags = [union & ~NEAR_WHEEL if union & HAS_WHEEL else union for union in unions]
        dates = [max(offer.date for offer in row) for row in rows]

        def files(position: int) -> tuple[DistFile, ...]:
            found = _distinct(file for offer in rows[position] for file in offer.files())
            return tuple(sorted(found, key=lambda file: self._selector.rank(file.filename)))

        def unusable() -> dict[str, str]:
            reasons = {version: why for listing in listings for version, why in listing.unusable().items()}
            return {version: why for version, why in reasons.items() if Version(version) not in offers}

        with_wheels = {str(version) for version, own in zip(versions, flags, strict=True) if own & HAS_WHEEL}
        too_new = {text: need for each in listings for text, need in each.too_new.items() if text not in with_wheels}
        return Listing(list(map(str, versions)), flags, dates, files, unusable, listings[-1].location, too_new)

    def _file_of(self, page_url: str, row: Sequence[Any]) -> DistFile:
        filename, reference, sha256, size, sidecar = row
        url = absolute_url(self._addresses.reveal(page_url), reference) if isinstance(reference, str) else None
        if url is None:
            raise NetworkError(f"{page_url} has an unusable link for {filename}", "tell the index's owner")
        url = self._addresses.conceal(url)
        if sidecar is not None:
            self.sidecars[url] = (_sha256(sidecar.get("sha256")) or True) if type(sidecar) is dict else bool(sidecar)
        return DistFile(filename, url, _sha256(sha256), size if type(size) is int and size > 0 else None)

    @lazy
    def _selector(self) -> Selector:
        from accelres.index.pages.selection import Selector

        return Selector(self._target)

    def _key(self, query: Query) -> str:
        terms = f"{query.name} {query.cutoff} {query.wheels} {query.sdists} {query.prereleases} {query.backend}"
        return f"{self._addresses.reveal(query.url)} {self._target_key} {terms}"

    def _stored(self, query: Query) -> Answer | None:
        fields: Any = self._cache.get("listings", self._key(query)) if is_remote(query.url) else None
        if not fields or len(fields) != len(_Entry._fields):
            return None
        entry = _Entry(*fields)
        settled = query.cutoff and entry.fetched > query.cutoff.timestamp and entry.exists and not entry.undated
        # An old "not here" from a private index would let a public package of the same name win.
        usual = FRESH_SECONDS if entry.exists or query.backend else 0
        if not self._cache.is_fresh(entry.fetched, _SETTLED_SECONDS if settled else usual):
            return None
        return self._answer(query, entry, partial(self._explain, query, entry.fetched))

    def _read_flat(self, url: str, lifetime: float) -> dict[str, Page]:
        def split(page: Page) -> dict[str, Page]:
            self._flat_fetched[url] = page.fetched
            return _by_first_word(url, page)

        return self._pages().read(url, split, lifetime=lifetime)

    def _fetch(self, query: Query, lifetime: float = FRESH_SECONDS) -> Answer:
        from accelres.index.pages.store import FORBIDDEN

        try:
            entry, status = self._pages().read(
                query.url,
                lambda page: (self._select(query, page), page.status),
                optional=query.is_optional,
                lifetime=lifetime,
            )
        except RefusalError:
            self._cache.put("listings", self._key(query), ())  # The project is quarantined.
            raise
        if is_remote(query.url) and status != FORBIDDEN:
            self._cache.put("listings", self._key(query), tuple(entry))
        return self._answer(query, entry, partial(self._explain, query, entry.fetched))

    def _explain(self, query: Query, fetched: float) -> dict[str, str]:
        """Say why versions were left out. The page is read again, since keeping pages would take too much memory."""
        stored: Any = self._cache.get("reasons", self._key(query))
        page_fetched, reasons = stored or (None, {})
        if page_fetched != fetched:
            read = partial(self._selector.reasons, query=query)
            reasons = self._pages().read(query.url, read, optional=query.is_optional, lifetime=float("inf"))
            if is_remote(query.url):
                self._cache.put("reasons", self._key(query), (fetched, reasons))
        return dict(reasons)

    def _select(self, query: Query, page: Page) -> _Entry:
        return _Entry(page.url, page.exists, page.fetched, **self._selector.select(page, query)._asdict())

    def _answer(self, query: Query, entry: _Entry, explain: Callable[[], dict[str, str]]) -> Answer:
        decoded: dict[int, tuple[DistFile, ...]] = {}
        reasons: Once[dict[str, str]] = Once()

        def files(position: int) -> tuple[DistFile, ...]:
            if position not in decoded:
                rows = marshal.loads(entry.files[position])
                decoded[position] = _distinct(self._file_of(entry.url, row) for row in rows)
            return decoded[position]

        unusable = partial(reasons.get, "", explain)
        listing = Listing(entry.versions, entry.flags, entry.dates, files, unusable, query.location, entry.too_new)
        return Answer(listing, entry.exists, entry.undated, entry.fetched)


def _by_first_word(location: str, page: Page) -> dict[str, Page]:
    """Split a find-links page by the first word of each file's name."""
    if not page.exists:
        error = NetworkError if is_remote(location) else InputError
        raise error(f"the find-links location {location} does not exist", "correct it or remove it")
    parts: dict[str, Page] = {}
    for link in page.links:
        word = normalise(link["filename"].partition("-")[0]).partition("-")[0]
        parts.setdefault(word, page._replace(links=[])).links.append(link)
    return parts


def _file_names(parts: dict[str, Page]) -> set[str]:
    return {link["filename"] for page in parts.values() for link in page.links}


def _avoiding(flag: int, offers: list[_Offer]) -> list[_Offer]:
    """Return the offers without the flag, or all of them if each has it."""
    return [offer for offer in offers if not offer.flags & flag] or offers


def _sha256(digest: object) -> str | None:
    return digest.lower() if isinstance(digest, str) and _SHA256.fullmatch(digest) else None


def _distinct(files: Iterable[DistFile]) -> tuple[DistFile, ...]:
    named: dict[str, DistFile] = {}
    for file in files:
        named.setdefault(file.filename, file)
    return tuple(named.values())
