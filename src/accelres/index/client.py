"""Everything that accelres asks of package indexes, behind one thread-safe object."""

from __future__ import annotations

import marshal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from accelres.index.addresses import is_remote, local_path
from accelres.index.cache import Cache, pack
from accelres.index.config import Cutoff, IndexConfig
from accelres.index.downloads import Downloads, identity
from accelres.index.links import is_safe_filename, normalize, row_of, version_in
from accelres.index.listings import SETTLED_SECONDS, Answer, Listings, Query, malformed_links
from accelres.index.network import Network
from accelres.index.once import Once
from accelres.index.pages import FOUND, Pages
from accelres.index.stored_metadata import from_plain, to_plain
from accelres.model.errors import AccelresError, NeedsBuildError, NetworkError, UnreachableError
from accelres.model.finding import Finding
from accelres.model.progress import SILENT, Progress
from accelres.model.release import NO_RELEASES, Dependency, DistFile, Listing, Metadata
from accelres.model.target import Target
from accelres.support.locations import default_cache_dir

if TYPE_CHECKING:
    from accelres.index.archive import Archive
    from accelres.index.metadata_sources import MetadataSources
    from accelres.index.prefetch import Prefetcher

__all__ = ["IndexConfig", "IndexFile", "PackageIndex"]


class IndexFile(NamedTuple):
    file: DistFile
    version: str
    upload_time: str
    yanked: bool


class PackageIndex:
    def __init__(self, config: IndexConfig, target: Target, progress: Progress = SILENT) -> None:
        self.config = config
        self.target = target
        self.cache = Cache(config.cache_dir or default_cache_dir())
        self.warnings: list[Finding] = []
        self._network = Network(offline=config.offline)
        self._pages = Pages(self._network, self.cache, refresh=config.refresh)
        self._listings = Listings(self._pages, self.cache, self._network.addresses, target)
        self._downloads = Downloads(self._network, self.cache, self._pages, progress)
        self._cutoff = Cutoff.parse(config.exclude_newer) if config.exclude_newer else None
        self._indexes = [self.admit(url) for url in (*config.extra_index_urls, config.index_url) if url]
        self._bound = {name: [self.admit(url)] for name, url in config.package_indexes.items()}
        self._find_links = [self.admit(url) for url in config.find_links]
        self._marker_key = f"{target.python} {target.platform.key}"
        self._projects: Once[Listing] = Once()
        self._metadata: Once[Metadata] = Once()
        self._sources: Once[MetadataSources] = Once()
        self._prefetcher: Once[Prefetcher] = Once()
        self._postponed: list[Dependency] = []

    def __enter__(self) -> PackageIndex:
        return self

    def __exit__(self, *exception: object) -> None:
        for prefetcher in tuple(self._prefetcher.done.values()):
            prefetcher.close()
        self._network.close()
        self._downloads.close()

    def admit(self, written: str) -> str:
        """The URL to use and show for a URL or path that the user wrote. Its secrets go with requests to its host."""
        return self._network.addresses.admit(written)

    def listing(self, name: str) -> Listing:
        """From the first index that has the project, and from every find-links location."""
        return self._projects.done.get(name) or self._projects.get(name, lambda: self._find(name))

    def torch_page(self, name: str, backend: str) -> str:
        root, channel = self.config.torch_index_url.rstrip("/"), self.config.torch_channel
        if "{backend}" not in root:
            root += "/{backend}"
        if channel != "stable" and "{channel}" not in root and f"/{channel}/" not in root:
            root = root.replace("{backend}", "{channel}/{backend}")
        root = root.replace("{channel}/", "" if channel == "stable" else f"{channel}/")
        return f"{self.admit(root.replace('{backend}', backend))}/{name}/"

    def torch_listing(self, name: str, backend: str) -> Listing:
        """The backend's own files, not cut by date."""
        answer = self._torch_answer(name, backend)
        return answer.listing if answer.status == FOUND else NO_RELEASES

    def torch_page_exists(self, backend: str) -> bool:
        return self._torch_answer("torch", backend).status == FOUND

    def all_files(self, name: str) -> list[IndexFile]:
        """Every wheel and sdist on the first index that has the project, for any platform and of any date."""
        from accelres.index.selection import parse_version

        for query in self._queries(normalize(name)):
            page = self._pages.get(query.url)
            if page.status != FOUND:
                continue
            with malformed_links(query.url):
                return [
                    IndexFile(
                        self._listings.file_of(page.url, row_of(link)),
                        str(version),
                        link.get("upload-time") or "",
                        bool(link.get("yanked")),
                    )
                    for link in page.links
                    if is_safe_filename(link["filename"])
                    and (version := parse_version(version_in(link["filename"], query.name) or ""))
                ]
        return []

    def metadata(self, name: str, version: str, file: DistFile) -> Metadata:
        return self._metadata.get(file, lambda: self._read_metadata(name, version, file))

    def sha256(self, file: DistFile) -> str:
        return self._downloads.sha256(file)

    def download(self, file: DistFile, folder: Path) -> Path:
        return self._downloads.copy_into(file, folder)

    def size(self, file: DistFile) -> int | None:
        """None, not an error, if it cannot be learnt."""
        if file.size or not file.url:
            return file.size
        try:
            if not is_remote(file.url):
                return local_path(file.url).stat().st_size
            key = identity(file, self._network)
            size = self.cache.get("sizes", key)
            if size is None:
                from accelres.index.ranges import length_of

                size = self._network.request(file.url, length_of, method="HEAD", optional=True)
                self.cache.put("sizes", key, size)
        except (NetworkError, OSError):
            return None
        return size if isinstance(size, int) else None

    def open_archive(self, file: DistFile) -> Archive:
        from accelres.index.archive import open_archive

        return open_archive(file, self._network, self._downloads)

    def may_build(self, name: str) -> bool:
        return name in self.config.build or ":all:" in self.config.build

    def prefetch(self, dependencies: Iterable[Dependency]) -> None:
        """Never blocks or raises. Threads start only once something is missing from the cache."""
        if self.config.offline:
            return
        wanted = [dependency for dependency in dependencies if not dependency.direct]
        self._postponed += wanted
        if self._prefetcher.done or not all(self._is_at_hand(dependency.name) for dependency in wanted):
            self._start_prefetching()

    def prefetch_metadata(self, name: str, version: str, file: DistFile) -> None:
        if self.config.offline or file in self._metadata.done or not is_remote(file.url):
            return
        if not Path(self.cache.location("metadata", self._metadata_key(name, file))).exists():
            self._start_prefetching().read(name, version, file)

    def _start_prefetching(self) -> Prefetcher:
        from accelres.index.prefetch import Prefetcher

        prefetcher = self._prefetcher.get("", lambda: Prefetcher(self))
        postponed, self._postponed = self._postponed, []
        prefetcher.follow(postponed)
        return prefetcher

    def _queries(self, name: str) -> Iterator[Query]:
        for location in self._bound.get(name, self._indexes):
            base, mark, query = location.partition("?")
            url = f"{base.rstrip('/')}/{name}/{mark}{query}"
            yield Query(location, url, name, self._cutoff, *self.config.formats(name))

    def _is_at_hand(self, name: str) -> bool:
        try:
            for query in () if name in self._projects.done else self._queries(name):
                answer = self._listings.is_at_hand(query)
                if answer is None or answer.status == FOUND:
                    return answer is not None
        except AccelresError:
            pass  # `listing` will raise it again.
        return True

    def _find(self, name: str) -> Listing:
        if not is_safe_filename(name):
            return NO_RELEASES
        name = normalize(name)
        queries = list(self._queries(name))
        flat = [Query(url, url, name, self._cutoff, *self.config.formats(name)) for url in self._find_links]
        answers = [] if name in self._bound else list(filter(None, map(self._listings.of_flat_page, flat)))
        for query in queries:
            answer = self._listings.of_project(query)
            if answer.status == FOUND:
                answers.append(answer)
                break
            if not is_remote(query.location) and not local_path(query.location).is_dir():
                raise UnreachableError(f"the index {query.location} does not exist", "check the path")
        if not answers:
            for query in queries:
                self._listings.forget_absence(query)
            return NO_RELEASES
        for answer in answers:
            if self._cutoff and answer.undated and is_remote(answer.listing.location):
                self._warn_undated(answer.listing.location)
        return answers[0].listing if len(answers) == 1 else self._listings.merge([found.listing for found in answers])

    def _warn_undated(self, location: str) -> None:
        cause = f"{location} gives no upload times, so --exclude-newer does not apply to its files"
        warning = Finding("no-upload-times", "warning", cause, "pin the versions that come from it")
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _torch_answer(self, name: str, backend: str) -> Answer:
        url = self.torch_page(name, backend)
        return self._listings.of_project(Query(url, url, name, backend=backend))

    def _metadata_key(self, name: str, file: DistFile) -> str:
        return f"{identity(file, self._network)} {not file.is_wheel and self.may_build(name)}"

    def _read_metadata(self, name: str, version: str, file: DistFile) -> Metadata:
        """The cache holds the published fields, and beside them their evaluation for each target met so far."""
        if declared := self._declared(name, version, file):
            return self._evaluate(name, version, file, declared)
        key = self._metadata_key(name, file)
        entry: Any = self.cache.get("metadata", key)
        if not entry or not (file.sha256 or self._pages.is_fresh(entry[0], SETTLED_SECONDS)):
            entry = time.time(), pack(self._fetch_fields(name, version, file)), {}
        _, packed, evaluated = entry
        if self._marker_key in evaluated:
            return from_plain(evaluated[self._marker_key])
        fields = marshal.loads(packed)
        if fields is None:
            self.cache.put("metadata", key, entry)
            message = (
                f"{name} {version} has no wheel for this target, and only building {file.filename} shows what it needs"
            )
            raise NeedsBuildError(message, f"add --build {name} to run its build code in isolation")
        metadata = self._evaluate(name, version, file, fields)
        evaluated[self._marker_key] = to_plain(metadata)
        self.cache.put("metadata", key, entry)
        return metadata

    def _declared(self, name: str, version: str, file: DistFile) -> tuple[Any, ...] | None:
        for_sdists = () if file.is_wheel or self.may_build(name) else self.config.declared_metadata
        for declared in (*self.config.replaced_metadata, *for_sdists):
            if declared.name == name:
                from packaging.specifiers import SpecifierSet

                if SpecifierSet(declared.specifier).contains(version, prereleases=True):
                    return declared.requires_dist, declared.extras, declared.requires_python
        return None

    def _fetch_fields(self, name: str, version: str, file: DistFile) -> tuple[Any, ...] | None:
        from accelres.index.metadata_sources import MetadataSources

        if self._postponed:
            self._start_prefetching()
        sources = self._sources.get(
            "", lambda: MetadataSources(self._network, self._downloads, self._listings.sidecars)
        )
        if file.is_wheel:
            found = sources.of_wheel(name, version, file)
            return found.requires_dist, found.extras, found.requires_python
        stated = sources.of_sdist(name, version, file, may_build=self.may_build(name))
        return stated and (stated.requires_dist, stated.extras, stated.requires_python)

    def _evaluate(self, name: str, version: str, file: DistFile, fields: tuple[Any, ...]) -> Metadata:
        from accelres.index.archive import reading
        from accelres.inputs.evaluate import evaluate_metadata

        requires_dist, extras, requires_python = fields
        with reading(file.url):
            return evaluate_metadata(name, version, requires_dist, extras, requires_python, self.target)
