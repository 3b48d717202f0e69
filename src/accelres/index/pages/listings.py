"""The Listing for one page, cached in the form that a solve reads."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from accelres.index.cache import Cache
from accelres.index.config import Cutoff
from accelres.index.http.addresses import Addresses, is_remote
from accelres.index.once import Once
from accelres.index.pages.links import Link, absolute_url, is_safe_filename, row_of, valid_sha256, version_in
from accelres.index.pages.store import ABSENT, FORBIDDEN, FOUND, FRESH_SECONDS, Page, Pages, checked
from accelres.model.errors import InputError, NetworkError
from accelres.model.release import HAS_WHEEL, HIDDEN, NEAR_WHEEL, YANKED, DistFile, Listing
from accelres.model.target import Target
from accelres.support.names import normalise

if TYPE_CHECKING:
    from accelres.index.pages.selection import Selector, Wanted

_SETTLED_SECONDS = 24 * 3600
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


class IndexFile(NamedTuple):
    file: DistFile
    version: str
    upload_time: str
    yanked: bool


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
        page, by_first_word = self._flat.get(query.url, lambda: self._pages.read(query.url, _by_first_word))
        if page.status == ABSENT:
            error = NetworkError if is_remote(query.url) else InputError
            raise error(f"the find-links location {query.url} does not exist", "correct it or remove it")
        own = page._replace(links=by_first_word.get(query.name.partition("-")[0], []))
        if not own.links:
            return None
        entry = checked(partial(self._select, query), own)
        answer = self._answer(query, entry, lambda: checked(partial(self._reasons, query), own))
        return answer if answer.listing.versions or answer.listing.unusable() else None

    def every_file(self, name: str, page: Page) -> list[IndexFile]:
        from accelres.support.versions import version_or_none

        found = []
        for link in page.links:
            version = version_or_none(version_in(link["filename"], name) or "")
            if version and is_safe_filename(link["filename"]):
                file = self._file_of(page.url, row_of(link))
                found.append(IndexFile(file, str(version), link.get("upload-time") or "", bool(link.get("yanked"))))
        return found

    def forget_absence(self, query: Query) -> None:
        """Have the next run ask again."""
        if is_remote(query.url):
            self._cache.put("listings", self._key(query), None)

    def merge(self, listings: Sequence[Listing]) -> Listing:
        """One listing from several. Of two files with one name, that of the earlier listing is kept."""
        from packaging.version import Version

        places: dict[Version, list[tuple[Listing, int]]] = {}
        for listing in listings:
            for position, text in enumerate(listing.versions):
                places.setdefault(Version(text), []).append((listing, position))
        versions = sorted(places, reverse=True)
        for version, found in places.items():
            places[version] = [at for at in found if not at[0].flags[at[1]] & HIDDEN] or found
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

    def _file_of(self, page_url: str, row: Sequence[Any]) -> DistFile:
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
        from accelres.index.pages.selection import Selector

        return self._selectors.get("", lambda: Selector(self._target))

    def _key(self, query: Query) -> str:
        return f"{self._addresses.reveal(query.url)} {self._target_key} {query[3:]}"

    def _stored(self, query: Query) -> Answer | None:
        entry: Any = self._cache.get("listings", self._key(query)) if is_remote(query.url) else None
        if not entry:
            return None
        _, status, fetched, *_, undated = entry
        settled = query.cutoff and fetched > query.cutoff.timestamp and status == FOUND and not undated
        if not self._pages.is_fresh(fetched, _SETTLED_SECONDS if settled else FRESH_SECONDS):
            return None
        return self._answer(query, entry, partial(self._explain, query))

    def _fetch(self, query: Query) -> Answer:
        entry = self._pages.read(query.url, partial(self._select, query), optional=bool(query.backend))
        answer = self._answer(query, entry, partial(self._explain, query))
        if is_remote(query.url) and answer.status != FORBIDDEN:
            self._cache.put("listings", self._key(query), entry)
        return answer

    def _explain(self, query: Query) -> dict[str, str]:
        """Reads the page again: kept, pages would be most of a run's memory."""
        reasons = partial(self._reasons, query)
        return self._pages.read(query.url, reasons, optional=bool(query.backend), lifetime=float("inf"))

    def _select(self, query: Query, page: Page) -> tuple[Any, ...]:
        return page.url, page.status, page.fetched, *self._selector.select(_links(query, page), _wanted(query))

    def _reasons(self, query: Query, page: Page) -> dict[str, str]:
        return self._selector.reasons(_links(query, page), _wanted(query))

    def _answer(self, query: Query, entry: tuple[Any, ...], explain: Callable[[], dict[str, str]]) -> Answer:
        page_url, status, _, versions, flags, dates, packed, undated = entry
        decoded: dict[int, tuple[DistFile, ...]] = {}
        reasons: Once[dict[str, str]] = Once()

        def files(position: int) -> tuple[DistFile, ...]:
            if position not in decoded:
                decoded[position] = _distinct([self._file_of(page_url, row) for row in marshal.loads(packed[position])])
            return decoded[position]

        listing = Listing(versions, flags, dates, files, lambda: reasons.get("", explain), query.location)
        return Answer(listing, status, undated)


def _by_first_word(page: Page) -> tuple[Page, dict[str, list[Link]]]:
    groups: dict[str, list[Link]] = {}
    for link in page.links:
        groups.setdefault(normalise(link["filename"].partition("-")[0]).partition("-")[0], []).append(link)
    return page, groups


def _links(query: Query, page: Page) -> list[Link]:
    from accelres.index.pages.torch_pages import files_of_backend

    return files_of_backend(page, query.name, query.backend) if query.backend else page.links


def _wanted(query: Query) -> Wanted:
    from accelres.index.pages.selection import Wanted

    return Wanted(query.name, query.cutoff.text if query.cutoff else "", query.wheels, query.sdists)


def _distinct(files: list[DistFile]) -> tuple[DistFile, ...]:
    named: dict[str, DistFile] = {}
    for file in files:
        named.setdefault(file.filename, file)
    return tuple(named.values())
