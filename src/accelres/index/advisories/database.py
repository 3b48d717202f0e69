"""The advisories that `--advisories` names, behind one object, whether they are on this disk or behind an API."""

import io
import json
import time
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from accelres.index import limits
from accelres.index.addresses import is_remote, local_path
from accelres.index.advisories.files import DUMP, read_path, read_zip
from accelres.index.advisories.records import ECOSYSTEM, OsvRecord, read_record
from accelres.index.cache import Once
from accelres.index.client import PackageIndex
from accelres.index.http.replies import DamagedReplyError, Reply
from accelres.knowledge.rules import Floor
from accelres.knowledge.vocabulary import in_family
from accelres.model.errors import NetworkError
from accelres.support.versions import release_of

API = "https://api.osv.dev"
_FRESH_SECONDS = 3600
_MOST_PAGES = 100
_ZIP_BYTES = 1024 * limits.MIB


class Advisories:
    """An address is that of an API like OSV's, unless it names a zip."""

    def __init__(self, location: str, index: PackageIndex, ignored: Iterable[str] = ()) -> None:
        self._index, self._ignored = index, {name.upper() for name in ignored}
        self.location = index.admit(location) if is_remote(location) else location
        self.is_api = is_remote(location) and not urlsplit(self.location).path.lower().endswith(".zip")
        self.fetched = time.time()
        """When the oldest of the answers that were used came from the network."""
        self._answers: Once[list[OsvRecord]] = Once()
        self._records: dict[str, list[OsvRecord]] = {}
        if not is_remote(location):
            self._records = read_path(local_path(location))
        elif not self.is_api:
            self._records = read_zip(io.BytesIO(self._cached(self.location, self._download)), self.location)

    def covers(self, name: str, *, is_direct: bool = False) -> bool:
        """Tell whether the package can be looked up. An API is told no name that may be a private one."""
        if not self.is_api or in_family(name):
            return True
        config = self._index.config
        if is_direct or not config.index_url or name in config.package_indexes:
            return False
        return self._index.listing(name).location == self._index.admit(config.index_url)

    def affecting(self, name: str, version: str) -> list[OsvRecord]:
        if self.is_api:
            return self._asked(name, release_of(version))
        return [record for record in self._records.get(name, ()) if record.affects(version)]

    def floors(self, name: str) -> list[Floor]:
        """Return every advisory about a package as a security floor."""
        records = self._asked(name, "") if self.is_api and self.covers(name) else self._records.get(name, ())
        return [Floor(record.id, record.ranges) for record in records if not self.is_ignored(record)]

    def is_ignored(self, record: OsvRecord) -> bool:
        return not self._ignored.isdisjoint(record.names)

    def _asked(self, name: str, version: str) -> list[OsvRecord]:
        def ask() -> list[OsvRecord]:
            documents = self._cached(f"{self.location} {name} {version}", partial(self._query, name, version))
            return [record for each in documents for record in read_record(each) if record.package == name]

        return self._answers.get((name, version), ask)

    def _cached(self, key: str, fetch: Callable[[], Any]) -> Any:
        cache = self._index.cache
        known = cache.get("advisories", key)
        if isinstance(known, tuple) and cache.is_fresh(known[0], _FRESH_SECONDS):
            self.fetched = min(self.fetched, known[0])
            return known[1]
        try:
            answer = fetch()
        except NetworkError as error:
            way_out = f"name OSV records with --advisories, such as a copy of {DUMP}"
            raise NetworkError(f"no advisories can be had: {error.message}", f"{error.hint}\n{way_out}") from None
        cache.put("advisories", key, (time.time(), answer))
        return answer

    def _download(self) -> bytes:
        def whole(reply: Reply) -> bytes:
            if reply.status != 200:
                raise reply.refusal()
            data = b"".join(reply.chunks(_ZIP_BYTES))
            if not zipfile.is_zipfile(io.BytesIO(data)):
                raise DamagedReplyError("the answer is not a whole zip")
            return data

        return self._index.network.request(self.location, whole)

    def _query(self, name: str, version: str) -> list[Any]:
        url, headers = f"{self.location.rstrip('/')}/v1/query", {"Content-Type": "application/json"}
        query: dict[str, Any] = {"package": {"name": name, "ecosystem": ECOSYSTEM}}
        query |= {"version": version} if version else {}
        documents: list[Any] = []
        for _ in range(_MOST_PAGES):
            page = self._index.network.request(url, _page, headers, method="POST", body=json.dumps(query).encode())
            documents += page.get("vulns", ())
            if not page.get("next_page_token"):
                return documents
            query["page_token"] = page["next_page_token"]
        raise NetworkError(f"{url} gives more than {_MOST_PAGES} pages about {name}", "check the URL")


def _page(reply: Reply) -> dict[str, Any]:
    if reply.status != 200:
        raise reply.refusal()
    try:
        page: dict[str, Any] = json.loads(reply.document(limits.PAGE_BYTES))
        # OSV answers `{}` if it knows of nothing. Some other service's JSON must not pass for that.
        if page and not page.keys() & {"vulns", "next_page_token"}:
            raise ValueError
        for document in page.get("vulns", ()):
            read_record(document)
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise DamagedReplyError("the answer is not that of an OSV API") from None
    return page
