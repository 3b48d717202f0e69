"""Date the releases on a mirror that gives no upload times, or only the times at which it copied the files."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from accelres.index.addresses import is_remote
from accelres.index.cache import FRESH_SECONDS, Cache
from accelres.model.errors import NetworkError
from accelres.model.release import Listing
from accelres.support.versions import version_or_none

if TYPE_CHECKING:
    from accelres.index.pages.store import Page, Pages

_FEWEST_COPIED = 3
_COPYING_DAYS = 2
_SIMPLE = re.compile(r"/simple/?$")


class UploadTimes:
    """`bundled` maps a package's name to the days of its releases, as far as the knowledge has them."""

    def __init__(self, pages: Callable[[], "Pages"], cache: Cache, bundled: Callable[[str], Mapping[str, str]]) -> None:
        self._pages, self._cache, self._bundled = pages, cache, bundled
        self._failed: set[str] = set()

    def completed(self, name: str, listing: Listing) -> Listing:
        """Return the listing without the dates that cannot be true, and with those that other sources have."""
        dates = _trusted(listing.dates)
        if all(dates):
            return listing
        known = self._from_api(name, listing.location) or self._bundled(name)
        completed, floor = [], ""
        for version, day in reversed(list(zip(listing.versions, dates, strict=True))):
            # A release that the source lacks is no older than those before it, or it would belong to every period.
            floor = max(floor, known.get(version, ""))
            completed.append(day or known.get(version, floor))
        return listing._replace(dates=completed[::-1])

    def _from_api(self, name: str, location: str) -> dict[str, str]:
        """Ask the JSON API that PyPI and many mirrors have beside `simple/`. Nothing depends on an answer."""
        base, mark, query = location.partition("?")
        if not (is_remote(base) and _SIMPLE.search(base)):
            return {}
        url = f"{_SIMPLE.sub('', base)}/pypi/{name}/json{mark}{query}"
        stored: Any = self._cache.get("upload-times", url)
        if stored and self._cache.is_fresh(stored[0], FRESH_SECONDS):
            return dict(stored[1])
        if location not in self._failed:
            with suppress(NetworkError):
                fetched, days = self._pages().read(url, _days_on, optional=True, parse=_parse_api)
                self._cache.put("upload-times", url, (fetched, days))
                return days
        self._failed.add(location)
        return {}


def _trusted(dates: Sequence[str]) -> Sequence[str]:
    """Blank the earliest dates if most releases share them, since that is when a mirror copied what existed."""
    known = sorted(filter(None, dates))
    if len(known) < _FEWEST_COPIED:
        return dates
    with suppress(ValueError, OverflowError):
        end = (date.fromisoformat(known[0]) + timedelta(days=_COPYING_DAYS)).isoformat()
        if known[max(_FEWEST_COPIED - 1, len(known) // 2)] <= end:
            return ["" if day <= end else day for day in dates]
    return dates


def _parse_api(body: bytes) -> list[dict[str, Any]]:
    """Return each release's version and first day. A page of another shape has none."""
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return [
            {"version": version, "day": date.fromisoformat(min(file["upload_time"] for file in files)[:10]).isoformat()}
            for text, files in json.loads(body)["releases"].items()
            if files and (version := version_or_none(text))
        ]
    return []


def _days_on(page: "Page") -> tuple[float, dict[str, str]]:
    days = _trusted([row["day"] for row in page.links])
    return page.fetched, {str(row["version"]): day for row, day in zip(page.links, days, strict=True) if day}
