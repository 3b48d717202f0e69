"""Core metadata by the cheapest route: a sidecar, the end of the wheel, the start of the sdist, or a build."""

import hashlib
import io
from collections import Counter
from collections.abc import Mapping

from accelres.index import limits
from accelres.index.addresses import is_remote, origin_of
from accelres.index.archives import tars
from accelres.index.archives.archive import open_archive, open_zip, reading
from accelres.index.archives.downloads import Downloads
from accelres.index.configuration import IndexConfig
from accelres.index.http.network import Network
from accelres.index.http.replies import Reply
from accelres.index.metadata.core import CoreMetadata, check_identity, parse_core_metadata
from accelres.index.metadata.sdists import search_sdist
from accelres.model.errors import NetworkError, RefusalError
from accelres.model.progress import Progress
from accelres.model.release import DistFile
from accelres.model.target import Target

_STREAM_FROM_BYTES = 2**18
_MISSES_TOLERATED = 2


class Routes:
    def __init__(self, network: Network, downloads: Downloads, sidecars: Mapping[str, str | bool]) -> None:
        self._network = network
        self._downloads = downloads
        self._sidecars = sidecars
        self._guesses_lost: Counter[str] = Counter()

    def of_wheel(self, name: str, version: str, file: DistFile) -> CoreMetadata:
        announced = self._sidecars.get(file.url)
        origin = origin_of(file.url)
        guessing = announced is None and self._guesses_lost[origin] < _MISSES_TOLERATED
        if is_remote(file.url) and (announced or guessing):
            # A guess counts as lost until it is won, so that a burst of first requests does not all guess.
            self._guesses_lost[origin] += guessing
            if found := self._of_sidecar(name, version, file, announced):
                self._guesses_lost[origin] -= 2 * guessing
                return found
        data = open_zip(file, self._network, self._downloads).wheel_metadata(name)
        with reading(file.url):
            return check_identity(parse_core_metadata(data), name, version)

    def of_sdist(
        self, name: str, version: str, file: DistFile, config: IndexConfig, target: Target, progress: Progress
    ) -> CoreMetadata | None:
        """Return an sdist's metadata, or None if that takes a build that was not allowed."""
        with reading(file.url):
            found = self._stated_in_sdist(name, file)
            if config.may_build(name) and not (found and found.is_static):
                if not config.is_build_asked:
                    message = f"the project's files ask to build {name} {version}, which would run its code"
                    raise RefusalError(message, f"to allow that, pass --build {name}")
                from accelres.index.metadata.building import build_metadata

                path = self._downloads.path(file)
                found = parse_core_metadata(
                    build_metadata(path, config, progress, python=target.python, label=path.name, name=name)
                )
            return found and check_identity(found, name, version)

    def _stated_in_sdist(self, name: str, file: DistFile) -> CoreMetadata | None:
        """Return what an sdist states without a build. A large tar file is streamed only as far as the answer."""

        def streamed(reply: Reply) -> CoreMetadata | None:
            if reply.status != 200:
                raise reply.refusal()
            return search_sdist(
                name, tars.entries(io.BufferedReader(tars.ChunkReader(reply.chunks(limits.DOWNLOAD_BYTES))))
            )

        is_large_tar = not file.filename.endswith(".zip") and (not file.size or file.size >= _STREAM_FROM_BYTES)
        if is_large_tar and is_remote(file.url) and file.sha256 and not self._network.offline:
            return self._network.request(file.url, streamed)
        return search_sdist(name, open_archive(file, self._network, self._downloads).entries())

    def _of_sidecar(self, name: str, version: str, file: DistFile, announced: str | bool | None) -> CoreMetadata | None:
        """Read a wheel's `.metadata` file. Return None on any trouble, since the wheel itself can still answer."""
        path, mark, query = file.url.partition("?")
        try:
            data = self._network.request(f"{path}.metadata{mark}{query}", _whole_body, {"Accept-Encoding": "gzip"})
            if isinstance(announced, str) and hashlib.sha256(data).hexdigest() != announced:
                return None
            return check_identity(parse_core_metadata(data), name, version)
        except (NetworkError, ValueError):
            return None


def _whole_body(reply: Reply) -> bytes:
    if reply.status == 200 and reply.is_delimited:
        return reply.document(limits.METADATA_BYTES)
    reply.discard()
    return b""
