"""Facts read from wheels that are newer than the knowledge, cached so that each is read once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from accelres.index.client import PackageIndex
from accelres.knowledge.companion_table import Companion
from accelres.model.build import Build, Origin
from accelres.model.errors import BadMetadataError, NetworkError
from accelres.model.release import DistFile


class CachedWheelReader:
    def __init__(self, index: PackageIndex) -> None:
        self._index = index

    def torch_build(self, file: DistFile, version: str, origin: Origin) -> Build | None:
        def read() -> Build:
            from accelres.accelerators.torch.wheel_facts import read_torch_build

            return read_torch_build(self._index.open_archive(file), version, origin)

        fields = self._cached("torch-builds", file, read)
        return Build(*fields)._replace(origin=origin) if fields else None

    def companion(self, name: str, file: DistFile) -> Companion | None:
        def read() -> Companion:
            from accelres.accelerators.torch.wheel_facts import read_companion

            return read_companion(name, self._index.open_archive(file), self._index.target.platform)

        fields = self._cached("companions", file, read)
        return Companion(*fields) if fields else None

    def _cached(self, kind: str, file: DistFile, read: Callable[[], tuple[Any, ...]]) -> tuple[Any, ...]:
        key = file.sha256 or file.url
        fields = self._index.cache.get(kind, key)
        if not isinstance(fields, tuple):
            if self._index.config.offline and not file.url.startswith("file:"):
                return ()
            try:
                fields = tuple(read())
            except BadMetadataError:
                fields = ()
            except NetworkError:
                return ()  # The nearest known build is assumed, and the summary says so.
            self._index.cache.put(kind, key, fields)
        return fields
