"""The Listing for one page, cached in the form that a solve reads."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from accelres.index.addresses import Addresses, is_remote
from accelres.index.cache import Cache
from accelres.index.config import Cutoff
from accelres.index.links import Link, absolute_url, normalize, valid_sha256
from accelres.index.once import Once
from accelres.index.pages import ABSENT, FORBIDDEN, FOUND, FRESH_SECONDS, Page, Pages
from accelres.model.errors import NetworkError
from accelres.model.release import HAS_WHEEL, NEAR_WHEEL, YANKED, DistFile, Listing
from accelres.model.target import Target

if TYPE_CHECKING:
    from accelres.index.selection import Selector, Wanted

SETTLED_SECONDS = 24 * 3600
"""The life of a page fetched after the cut-off date: only a yank can still change what it offers."""


class Query(NamedTuple):
    location: str
    """The index or find-links page."""
    url: str
    name: str
    cutoff: Cutoff | None = None
    wheels: bool = True
    sdists: bool = True
    backend: str = ""
    """Set for a page of the PyTorch index."""


class Answer(NamedTuple):
    listing: Listing
    status: int
    undated: bool


class Listings:
    def __init__(self, pages: Pages, cache: Cache, addresses: Addresses, target: Target) -> None:
        self.sidecars: dict[str, str | bool] = {}
        """By file URL, where the page speaks of a `.metadata` file: its hash, or whether there is one."""
        self._pages = pages
        self._cache = cache
        self._addresses = addresses
        self._target = target
        self._target_key = f"{target.python} {target.platform}"
        self._selectors: Once[Selector] = Once()
        self._flat: Once[tuple[Page, dict[str, list[Link]]]] = Once()
        self._answers: Once[Answer] = Once()

    def of_project(self, query: Query) -> Answer:
        return self._answers.get(query, lambda: self._stored(query) or self._fetch(query))

    def is_at_hand(self, query: Query) -> Answer | None:
        """The answer, if it takes no request."""
        if not is_remote(query.url):
            return self.of_project(query)
        answer = self._answers.done.get(query) or self._stored(query)
        return answer and self._answers.done.setdefault(query, answer)

    def of_flat_page(self, query: Query) -> Answer | None:
        page, by_first_word = self._flat.get(query.url, lambda: self._read_flat(query.url))
        links = by_first_word.get(query.name.partition("-")[0])
        if not links:
            return None
        page = page._replace(links=links)
        answer = self._answer(query, self._select(query, page), lambda: page)
        return answer if answer.listing.versions or answer.listing.unusable() else None

    def merge(self, listings: Sequence[Listing]) -> Listing:
        """One listing from several. Of two files with one name, that of the earlier listing is kept."""
        from packaging.version import Version

        places: dict[Version, list[tuple[Listing, int]]] = {}
        for listing in listings:
            for position, text in enumerate(listing.versions):
                places.setdefault(Version(text), []).append((listing, position))
        versions = sorted(places, reverse=True)
        rows = [[at for at in places[v] if not at[0].flags[at[1]] & YANKED] or places[v] for v in versions]

        def flags(row: list[tuple[Listing, int]]) -> int:
            union = 0
            for listing, position in row:
                union |= listing.flags[position]
            return union & ~NEAR_WHEEL if union & HAS_WHEEL else union

        def files(position: int) -> tuple[DistFile, ...]:
            found = _distinct([file for listing, at in rows[position] for file in listing.files(at)])
            return tuple(sorted(found, key=lambda file: self._selector.rank(file.filename)))

        def unusable() -> dict[str, str]:
            reasons = {version: why for listing in listings for version, why in listing.unusable().items()}
            return {version: why for version, why in reasons.items() if Version(version) not in places}

        dates = [max(listing.dates[at] for listing, at in row) for row in rows]
        return Listing(list(map(str, versions)), list(map(flags, rows)), dates, files, unusable, listings[-1].location)

    def file_of(self, page_url: str, row: Sequence[Any]) -> DistFile:
        filename, reference, sha256, size, sidecar = row
        url = absolute_url(self._addresses.reveal(page_url), reference) if isinstance(reference, str) else None
        if url is None:
            raise NetworkError(f"{page_url} has an unusable link for {filename}", "tell the index's owner")
        url = self._addresses.conceal(url)
        if sidecar is not None:
            self.sidecars[url] = (
                (valid_sha256(sidecar.get("sha256")) or True) if type(sidecar) is dict else bool(sidecar)
            )
        return DistFile(filename, url, valid_sha256(sha256), size if type(size) is int and size > 0 else None)

    @property
    def _selector(self) -> Selector:
        from accelres.index.selection import Selector

        return self._selectors.get("", lambda: Selector(self._target))

    def _key(self, query: Query) -> str:
        return f"{self._addresses.reveal(query.url)} {self._target_key} {query[3:]}"

    def _stored(self, query: Query) -> Answer | None:
        entry: Any = self._cache.get("listings", self._key(query)) if is_remote(query.url) else None
        if not entry:
            return None
        _, status, fetched, *_, undated = entry
        settled = query.cutoff and fetched > query.cutoff.timestamp and status == FOUND and not undated
        if not self._pages.is_fresh(fetched, SETTLED_SECONDS if settled else FRESH_SECONDS):
            return None
        return self._answer(query, entry, lambda: self._page(query, float("inf")))

    def _fetch(self, query: Query) -> Answer:
        page = self._page(query, FRESH_SECONDS)
        entry = self._select(query, page)
        if is_remote(query.url) and page.status != FORBIDDEN:
            self._cache.put("listings", self._key(query), entry)
        # The page is read again if it is needed again: kept, pages would be most of a run's memory.
        return self._answer(query, entry, lambda: self._page(query, float("inf")))

    def forget_absence(self, query: Query) -> None:
        """Have the next run ask again."""
        self._cache.put("listings", self._key(query), None)

    def _page(self, query: Query, lifetime: float) -> Page:
        page = self._pages.get(query.url, optional=bool(query.backend), lifetime=lifetime)
        if not query.backend:
            return page
        from accelres.index.torch_pages import files_of_backend

        with malformed_links(query.url):
            return page._replace(links=files_of_backend(page, query.name, query.backend))

    def _select(self, query: Query, page: Page) -> tuple[Any, ...]:
        with malformed_links(query.url):
            return page.url, page.status, page.fetched, *self._selector.select(page.links, _wanted(query))

    def _answer(self, query: Query, entry: tuple[Any, ...], page: Callable[[], Page]) -> Answer:
        page_url, status, _, versions, flags, dates, packed, undated = entry
        decoded: dict[int, tuple[DistFile, ...]] = {}
        reasons: Once[dict[str, str]] = Once()

        def files(position: int) -> tuple[DistFile, ...]:
            if position not in decoded:
                decoded[position] = _distinct([self.file_of(page_url, row) for row in marshal.loads(packed[position])])
            return decoded[position]

        def explain() -> dict[str, str]:
            with malformed_links(query.url):
                return self._selector.reasons(page().links, _wanted(query))

        listing = Listing(versions, flags, dates, files, lambda: reasons.get("", explain), query.location)
        return Answer(listing, status, undated)

    def _read_flat(self, url: str) -> tuple[Page, dict[str, list[Link]]]:
        page = self._pages.get(url)
        if page.status == ABSENT:
            raise NetworkError(f"the find-links location {url} does not exist", "correct it or remove it")
        by_first_word: dict[str, list[Link]] = {}
        with malformed_links(url):
            for link in page.links:
                by_first_word.setdefault(normalize(link["filename"]).partition("-")[0], []).append(link)
        return page, by_first_word


@contextmanager
def malformed_links(url: str) -> Iterator[None]:
    """Checking the type of every value on a page would cost more than reading it."""
    try:
        yield
    except (TypeError, KeyError, AttributeError, IndexError, ValueError):
        raise NetworkError(f"{url} has a malformed entry in its list of files", "tell the index's owner") from None


def _wanted(query: Query) -> Wanted:
    from accelres.index.selection import Wanted

    return Wanted(query.name, query.cutoff.text if query.cutoff else "", query.wheels, query.sdists)


def _distinct(files: list[DistFile]) -> tuple[DistFile, ...]:
    named: dict[str, DistFile] = {}
    for file in files:
        named.setdefault(file.filename, file)
    return tuple(named.values())
