"""Core metadata by the cheapest route: a sidecar, the end of the wheel, the start of the sdist, or a build."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from accelres.index import limits
from accelres.index.archives.archive import open_zip, reading
from accelres.index.archives.downloads import Downloads
from accelres.index.config import IndexConfig
from accelres.index.http.addresses import is_remote, origin_of
from accelres.index.http.network import Network
from accelres.index.metadata.core import CoreMetadata, check_identity, parse_core_metadata
from accelres.model.errors import NetworkError
from accelres.model.release import DistFile
from accelres.model.target import Target

if TYPE_CHECKING:
    from accelres.index.http.replies import Reply

_MISSES_TOLERATED = 2


class MetadataSources:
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
        self, name: str, version: str, file: DistFile, config: IndexConfig, target: Target
    ) -> CoreMetadata | None:
        """None if it takes a build that was not allowed."""
        from accelres.index.metadata.sdists import read_sdist

        found = read_sdist(name, file, self._network, self._downloads)
        with reading(file.url):
            if config.may_build(name) and not (found and found.is_static):
                from accelres.index.metadata.building import build_metadata

                found = parse_core_metadata(build_metadata(self._downloads.path(file), config, python=target.python))
            return found and check_identity(found, name, version)

    def _of_sidecar(self, name: str, version: str, file: DistFile, announced: str | bool | None) -> CoreMetadata | None:
        """None on any trouble, since the wheel itself can still answer."""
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
        return reply.read(limits.METADATA_BYTES, as_file=False)
    reply.discard()
    return b""
