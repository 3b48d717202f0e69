"""Everything that accelres asks of package indexes, behind one thread-safe object.

The parts that fetch are imported and made on first use, since a warm lock needs none of them.
"""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from accelres.index.addresses import Addresses, Login, is_remote, is_safe_filename, local_path
from accelres.index.cache import Cache, Once, lazy
from accelres.index.configuration import IndexConfig, Query
from accelres.index.listings import Answer, IndexFile, Listings
from accelres.index.metadata_store import MetadataStore
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.model.build import Backend
from accelres.model.cutoff import Cutoff
from accelres.model.errors import AccelresError, InputError, NetworkError, RefusalError, UnreachableError
from accelres.model.finding import Finding
from accelres.model.progress import SILENT, Progress
from accelres.model.release import HIDDEN, NO_RELEASES, YANKED, Dependency, DistFile, Listing, Metadata
from accelres.model.settings import PYTORCH_INDEX
from accelres.model.target import Target
from accelres.support.files import default_cache_dir
from accelres.support.names import normalise
from accelres.support.untrusted import one_line

if TYPE_CHECKING:
    from accelres.index.archives.archive import Archive
    from accelres.index.archives.downloads import Downloads
    from accelres.index.hosts import Hosts
    from accelres.index.http.network import Network
    from accelres.index.metadata.core import CoreMetadata
    from accelres.index.metadata.routes import Routes
    from accelres.index.pages.store import Pages
    from accelres.index.prefetch import Prefetcher
    from accelres.index.upload_times import UploadTimes

__all__ = ["IndexConfig", "IndexFile", "PackageIndex"]


class PackageIndex:
    def __init__(self, config: IndexConfig, target: Target, progress: Progress = SILENT) -> None:
        self.config = config
        self.target = target
        self.cache = Cache(config.cache_dir or default_cache_dir(), offline=config.offline, refresh=config.refresh)
        self.warnings: list[Finding] = []
        self.gaps: list[str] = []
        """Why a package may be missing: sentences about the indexes that were not asked."""
        self.progress = progress
        self._addresses = Addresses(config.logins, config.own_hosts)
        self._prebuilt_mirror = (
            self._addresses.admit(config.prebuilt_mirror).rstrip("/") if config.prebuilt_mirror else ""
        )
        self._listings = Listings(lambda: self._pages, self.cache, self._addresses, target)
        self._indexes = [self.admit(url) for url in (*config.extra_index_urls, config.index_url) if url]
        self._bound = {name: [self.admit(url)] for name, url in config.package_indexes.items()}
        self._find_links = [self.admit(url) for url in config.find_links]
        self._ambient = set(map(self.admit, config.ambient))
        self._of_pip = set(map(self.admit, config.of_pip))
        self._index_limits = {self.admit(url).rstrip("/"): limit for url, limit in config.exclude_newer_index.items()}
        explicit = (index.url for index in (config.terms.indexes if config.terms else ()) if index.explicit)
        self._explicit = set(map(self.admit, explicit)) if config.find_links else set()
        self._dispensable = set(map(self.admit, config.dispensable))
        self._confirming = allocate_lock()
        self._dead: set[str] = set()
        self._flat_backends: set[Backend] = set()
        self._projects: Once[Listing] = Once()
        self._metadata = MetadataStore(config, target, self.cache, self._addresses, self._fetch_metadata)
        self._upload_times: UploadTimes | None = None
        self._postponed: list[tuple[list[Dependency], str | None]] = []

    def __enter__(self) -> PackageIndex:
        return self

    def __exit__(self, *exception: object) -> None:
        for part in ("_prefetcher", "network", "_downloads"):
            if part in vars(self):
                vars(self)[part].close()

    def admit(self, written: str) -> str:
        """Return the URL to use and show for one that the user wrote, and keep its secrets for requests to its host."""
        return self._addresses.admit(written)

    def locate(self, written: str) -> str:
        """Admit a file's address. A file on a host of prebuilt wheels is taken from their mirror, if there is one."""
        url = self.admit(written)
        return self.hosts.mirrored(url) if url.startswith(self.config.prebuilt_prefixes) else url

    def listing(self, name: str) -> Listing:
        """Return a project's releases, from the first index that has it and from every find-links location."""
        return self._projects.done.get(name) or self._projects.get(name, lambda: self._find(name))

    def complete_dates(self, bundled: Callable[[str], Mapping[str, str]]) -> None:
        """From now on, look elsewhere for the dates that a listing lacks. Only a period is worth those requests."""
        from accelres.index.upload_times import UploadTimes

        self._upload_times = UploadTimes(lambda: self._pages, self.cache, bundled)
        self._projects = Once()

    def ask_again(self, names: Iterable[str]) -> bool:
        """Fetch these projects' cached pages again, before a miss counts. Return whether any has changed."""
        with self._confirming:
            changed = [] if self.config.offline else list(filter(self._listings.ask_again, names))
            if changed:
                self._projects = Once()
        return bool(changed)

    def yank_warning(self, name: str, version: str) -> Finding | None:
        listing = self.listing(name)
        if version not in listing.versions or not listing.flags[position := listing.versions.index(version)] & YANKED:
            return None
        filename = listing.files(position)[0].filename
        reasons = (
            self._listings.yank_reason(q, filename) for q in self._queries(name) if q.location == listing.location
        )
        reason = one_line(next(reasons, ""))[:200]
        cause = f"{name} {version} was yanked from its index{f': {reason}' if reason else ''}"
        fix = f"accelres lock --upgrade-package {name}, after loosening any exact pin on it"
        return Finding("yanked", "warning", cause, fix)

    def torch_page(self, name: str, backend: Backend) -> str:
        folder = self._torch_folder(backend)
        return folder if backend in self._flat_backends else f"{folder}{name}/"

    def _torch_folder(self, backend: Backend) -> str:
        root, channel = self.config.torch_index_url.rstrip("/"), self.config.torch_channel
        if "{backend}" not in root:
            named = channel == "stable" or root.endswith((f"/{channel}", "/{channel}"))
            root += "/{backend}" if named else "/{channel}/{backend}"
        elif channel != "stable" and "{channel}" not in root and f"/{channel}/" not in root:
            root = root.replace("/{backend}", "/{channel}/{backend}")
        if channel == "stable":
            root = root.replace("/{channel}/", "/")
        root = root.replace("{channel}", channel)
        return f"{self.admit(root.replace('{backend}', str(backend)))}/"

    def torch_listing(self, name: str, backend: Backend) -> Listing:
        """Return a project's releases for one backend of the PyTorch index. No cut-off date applies."""
        answer = self._torch_answer(name, backend)
        return answer.listing if answer.exists else NO_RELEASES

    def torch_versions(self) -> tuple[str, ...]:
        """Return the versions on the page that merges every backend's torch, or none if a mirror has no such page."""
        root = self.config.torch_index_url.rstrip("/")
        if "{" not in root and self.config.torch_channel == "stable":
            url = f"{self.admit(root)}/{TORCH}/"
            with suppress(NetworkError):
                return tuple(self._listings.of_project(Query(url, url, TORCH, dispensable=True)).listing.versions)
        return ()

    def torch_page_exists(self, backend: Backend) -> bool:
        return self._torch_answer(TORCH, backend).exists

    def all_files(self, name: str) -> list[IndexFile]:
        """Return every wheel and sdist on the first index that has the project, for any platform and of any date."""
        for query in self._queries(normalise(name)):
            if files := self._pages.read(query.url, partial(self._listings.every_file, query.name)):
                return files
        return []

    def metadata(self, name: str, version: str, file: DistFile) -> Metadata:
        return self._metadata.get(name, version, file)

    def sha256(self, file: DistFile) -> str:
        return file.sha256 or self._downloads.sha256(file)

    def path(self, file: DistFile) -> Path:
        """Return a local copy of the file, with its hash checked. It is the cache's own, so do not change it."""
        return self._downloads.path(file)

    def needs_download(self, file: DistFile) -> bool:
        return is_remote(file.url) and not self._downloads.place(file, file.sha256).is_file()

    def login(self, url: str) -> Login | None:
        """Return the login that a request for this URL would carry."""
        return self._addresses.login(url)

    @property
    def timeout(self) -> float:
        """The seconds for which a server may be silent."""
        return self.network.timeout

    def size(self, file: DistFile) -> int | None:
        """Return the file's size in bytes, or None if it cannot be learnt."""
        if file.size or not file.url:
            return file.size
        try:
            if not is_remote(file.url):
                return local_path(file.url).stat().st_size
            key = self._addresses.cache_key(file)
            size = self.cache.get("sizes", key)
            if size is None:
                from accelres.index.archives.ranges import length_of

                size = self.network.request(file.url, length_of, method="HEAD", optional=True)
                self.cache.put("sizes", key, size)
        except (NetworkError, OSError):
            return None
        return size if isinstance(size, int) else None

    def open_archive(self, file: DistFile, most_whole: int | None = None) -> Archive:
        """Open a file. One of more than `most_whole` bytes is refused if it would have to be downloaded whole."""
        from accelres.index.archives.archive import open_archive

        return open_archive(file, self.network, self._downloads, most_whole if self.needs_download(file) else None)

    def prefetch(self, dependencies: Iterable[Dependency], until: str | None = None) -> None:
        """Start fetching in the background. It never blocks or raises, and starts threads only on a cache miss."""
        if self.config.offline:
            return
        wanted = [dependency for dependency in dependencies if not dependency.direct]
        self._postponed.append((wanted, until))
        if "_prefetcher" in vars(self) or not all(self._is_at_hand(dependency.name) for dependency in wanted):
            self._start_prefetching()

    def prefetch_metadata(self, name: str, version: str, file: DistFile) -> None:
        if not self.config.offline and not self._metadata.is_at_hand(name, file):
            self._start_prefetching()
            self._prefetcher.read(name, version, file)

    def _start_prefetching(self) -> None:
        postponed, self._postponed = self._postponed, []
        for dependencies, until in postponed:
            self._prefetcher.follow(dependencies, until)

    def _queries(self, name: str) -> Iterator[Query]:
        for location in self._bound.get(name) or self._eligible(name, self._indexes):
            if name in self._bound and location in self._find_links:
                continue
            base, mark, query = location.partition("?")
            url = f"{base.rstrip('/')}/{name}/{mark}{query}"
            yield self._query(location, url, name)

    def _query(self, location: str, url: str, name: str) -> Query:
        wheels, sdists = self.config.formats(name)
        limit = self.config.time_limit(name, self._index_limits.get(location.rstrip("/")))
        query = Query(location, url, name, Cutoff.parse(limit) if limit else None, wheels, sdists)
        return query._replace(
            dispensable=location in self._dispensable, prereleases=self.config.takes_prereleases(name)
        )

    def _ask(self, read: Callable[[Query], Answer | None], query: Query) -> Answer | None:
        if query.location in self._dead:
            return None
        try:
            return read(query)
        except (NetworkError, InputError) as error:
            if not query.dispensable:
                raise
            if query.location not in self._dead:
                self._dead.add(query.location)
                cause = f"passing over {query.location}, which pip's settings name: {error.message}"
                self.gaps.append(cause)
                self.warnings.append(Finding("dead-index", "warning", cause, "remove it; see `pip config debug`"))
            return None

    def _of_project(self, query: Query) -> Answer:
        answer = self._listings.of_project(query)
        if not (answer.exists or is_remote(query.location) or local_path(query.location).is_dir()):
            raise UnreachableError(f"the index {query.location} does not exist", "check the path")
        return answer

    def _eligible(self, name: str, locations: list[str]) -> list[str]:
        return [place for place in locations if place not in self._ambient or not in_family(name)]

    def _is_at_hand(self, name: str) -> bool:
        try:
            for query in () if name in self._projects.done else self._queries(name):
                if query.location in self._of_pip and not is_remote(query.url):
                    continue
                answer = self._listings.at_hand(query)
                if answer is None or answer.exists:
                    return answer is not None
        except AccelresError:
            pass  # `listing` will raise it again.
        return True

    def _find(self, name: str) -> Listing:
        if not is_safe_filename(name):
            return NO_RELEASES
        name = normalise(name)
        shared = [url for url in self._eligible(name, self._find_links) if url not in self._explicit]
        flat = [url for url in self._bound[name] if url in self._find_links] if name in self._bound else shared
        found = (self._ask(self._listings.of_flat_page, self._query(url, url, name)) for url in flat)
        answers = list(filter(None, found))
        is_hidden = False
        for query in self._queries(name):
            answer = self._ask(self._of_project, query)
            if answer and answer.exists:
                is_copy = query.location in self._of_pip and self._is_copy(query)
                if is_copy and (query.cutoff or not query.dispensable):
                    continue  # The original has dates and every release. A wrapper prefers the copy, which is nearer.
                flags = [flag | HIDDEN for flag in answer.listing.flags] if is_hidden else answer.listing.flags
                answers.append(answer._replace(listing=answer.listing._replace(flags=flags)))
                if not is_copy:
                    break
                is_hidden = True
        if not answers:
            self._note_hidden_logins(name)
            return NO_RELEASES
        for answer in answers:
            location = answer.listing.location
            if answer.undated and is_remote(location) and self._query(location, location, name).cutoff:
                self._report_undated(location, name)
        listing = answers[0].listing if len(answers) == 1 else self._listings.merge([each.listing for each in answers])
        return self._upload_times.completed(name, listing) if self._upload_times else listing

    def _is_copy(self, query: Query) -> bool:
        """Tell whether one of pip's extra indexes only copies a project, which is otherwise taken from it alone."""
        from accelres.index.mirrors import is_copy

        def files(page: Query) -> list[IndexFile]:
            return self._pages.read(page.url, partial(self._listings.every_file, page.name))

        others = (each for each in self._queries(query.name) if each.location not in self._of_pip)
        if is_copy(files(query), lambda: next(filter(None, map(files, others)), []), self.sha256, self.cache):
            return True
        self.gaps.append(f"{query.name} is taken only from {query.location}, an extra index in pip's settings")
        return False

    def _note_hidden_logins(self, name: str) -> None:
        """Note that a login may be missing, since CodeArtifact and GitLab hide a project with 404 and not 401."""
        for query in self._queries(name):
            gap = f"{query.location} also says that it lacks a project if your login is missing or has expired"
            if gap not in self.gaps and any(mark in query.location for mark in (".codeartifact.", "/packages/pypi/")):
                self.gaps.append(gap)

    def _report_undated(self, location: str, name: str) -> None:
        if not (self.config.spares_undated or location in self._find_links):
            message = f"{location} gives no upload times, so the limit on new uploads cannot be kept for {name}"
            hint = f"pass --exclude-newer-package {name}=false, or set `exclude-newer = false` in its [[index]] table"
            raise RefusalError(message, hint)
        cause = f"{location} gives no upload times, so --exclude-newer does not apply to its files"
        warning = Finding("no-upload-times", "warning", cause, "pin the versions that come from it")
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _torch_answer(self, name: str, backend: Backend) -> Answer:
        def ask(url: str) -> Answer:
            return self._listings.of_project(Query(url, url, name, backend=str(backend)))

        if name != TORCH:
            self._torch_answer(TORCH, backend)
        answer = ask(self.torch_page(name, backend))
        if name == TORCH and not answer.exists and self.config.torch_index_url != PYTORCH_INDEX:
            # Some mirrors keep each backend's wheels in one flat folder.
            with suppress(UnreachableError):
                if (flat := ask(self._torch_folder(backend))).listing.versions:
                    self._flat_backends.add(backend)
                    return flat
        return answer

    def _fetch_metadata(self, name: str, version: str, file: DistFile) -> CoreMetadata | None:
        if self._postponed and is_remote(file.url):
            self._start_prefetching()
        if file.is_wheel:
            return self._routes.of_wheel(name, version, file)
        return self._routes.of_sdist(name, version, file, self.config, self.target, self.progress)

    @lazy
    def network(self) -> Network:
        from accelres.index.http.network import Network

        return Network(self._addresses, self.config)

    @lazy
    def _pages(self) -> Pages:
        from accelres.index.pages.store import Pages

        return Pages(self.network, self.cache)

    @lazy
    def hosts(self) -> Hosts:
        from accelres.index.hosts import Hosts

        return Hosts(self.network, self._pages, self.cache, self._addresses, self._prebuilt_mirror)

    @lazy
    def _downloads(self) -> Downloads:
        from accelres.index.archives.downloads import Downloads

        return Downloads(self.network, self.cache, self.progress)

    @lazy
    def _routes(self) -> Routes:
        from accelres.index.metadata.routes import Routes

        return Routes(self.network, self._downloads, self._listings.sidecars)

    @lazy
    def _prefetcher(self) -> Prefetcher:
        from accelres.index.prefetch import Prefetcher

        return Prefetcher(self.config, self.listing, self.metadata)
