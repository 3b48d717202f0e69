"""Metadata for the target, cached both as published and as evaluated for each target met so far."""

from __future__ import annotations

import marshal
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from packaging.specifiers import SpecifierSet

from accelres.index.addresses import Addresses, is_remote
from accelres.index.cache import Cache, Once, pack
from accelres.index.configuration import IndexConfig
from accelres.inputs.evaluate import evaluate_metadata
from accelres.model.errors import UnbuiltError
from accelres.model.release import Dependency, Direct, DistFile, Metadata
from accelres.model.target import Target

if TYPE_CHECKING:
    from accelres.index.metadata.core import CoreMetadata

_Fields = tuple[tuple[str, ...], tuple[str, ...], str]
"""Requires-Dist, Provides-Extra and Requires-Python."""

_UNHASHED_SECONDS = 24 * 3600


class MetadataStore:
    def __init__(
        self,
        config: IndexConfig,
        target: Target,
        cache: Cache,
        addresses: Addresses,
        fetch: Callable[[str, str, DistFile], CoreMetadata | None],
    ) -> None:
        self._config = config
        self._target = target
        self._cache = cache
        self._addresses = addresses
        self._fetch = fetch
        self._target_key = f"{target.python} {target.platform.key}"
        self._answers: Once[Metadata] = Once()

    def get(self, name: str, version: str, file: DistFile) -> Metadata:
        return self._answers.get(file, lambda: self._read(name, version, file))

    def is_at_hand(self, name: str, file: DistFile) -> bool:
        if file in self._answers.done or not is_remote(file.url):
            return True
        return os.access(self._cache.location("metadata", self._key(name, file)), os.R_OK)

    def _key(self, name: str, file: DistFile) -> str:
        built = not file.is_wheel and self._config.may_build(name)
        return f"{self._addresses.cache_key(file)} {self._target_key if built else ''}"

    def _read(self, name: str, version: str, file: DistFile) -> Metadata:
        if declared := self._declared(name, version, file):
            return self._evaluate(name, version, file, declared)
        key = self._key(name, file)
        entry: Any = self._cache.get("metadata", key) or (0.0, b"", {})
        fetched, published, evaluated = entry
        # Without a hash, the file may have been replaced since.
        if not published or not (file.sha256 or self._cache.is_fresh(fetched, _UNHASHED_SECONDS)):
            found = self._fetch(name, version, file)
            fetched, evaluated = time.time(), {}
            published = pack(found and (_inert(found.requires_dist), found.extras, found.requires_python))
            if found is None:
                self._cache.put("metadata", key, (fetched, published, evaluated))
        if self._target_key in evaluated:
            return _from_plain(evaluated[self._target_key])
        fields = marshal.loads(published)
        if fields is None:
            message = f"{name} {version} states its requirements only when {file.filename} is built"
            raise UnbuiltError(name, message)
        metadata = self._evaluate(name, version, file, fields)
        evaluated[self._target_key] = _to_plain(metadata)
        self._cache.put("metadata", key, (fetched, published, evaluated))
        return metadata

    def _declared(self, name: str, version: str, file: DistFile) -> _Fields | None:
        for_sdists = () if file.is_wheel or self._config.may_build(name) else self._config.declared_metadata
        for declared in (*self._config.replaced_metadata, *for_sdists):
            if declared.name == name and SpecifierSet(declared.specifier).contains(version, prereleases=True):
                return declared.requires_dist, declared.extras, declared.requires_python
        return None

    def _evaluate(self, name: str, version: str, file: DistFile, fields: _Fields) -> Metadata:
        from accelres.index.archives.archive import reading

        with reading(file.url):
            return evaluate_metadata(name, version, *fields, self._target)


def _inert(requirements: tuple[str, ...]) -> tuple[str, ...]:
    """Escape `${VAR}` in a package's requirements, since expanding it would send the environment to any host."""
    return tuple(line.replace("${", "%24{") for line in requirements)


class _PackedExtras(Mapping[str, tuple[Dependency, ...]]):
    """The extras of cached metadata, each decoded on demand because most are never asked for."""

    def __init__(self, packed: dict[str, bytes]) -> None:
        self._packed = packed

    def __getitem__(self, extra: str) -> tuple[Dependency, ...]:
        return _dependencies(marshal.loads(self._packed[extra]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


def _to_plain(metadata: Metadata) -> tuple[Any, ...]:
    extras = {extra: pack(_rows(added)) for extra, added in metadata.extras.items()}
    return metadata.name, metadata.version, _rows(metadata.dependencies), extras, metadata.requires_python


def _from_plain(plain: tuple[Any, ...]) -> Metadata:
    name, version, rows, extras, requires_python = plain
    return Metadata(name, version, _dependencies(rows), _PackedExtras(extras), requires_python)


def _rows(dependencies: Iterable[Dependency]) -> list[tuple[Any, ...]]:
    return [(name, specifier, extras, direct and tuple(direct)) for name, specifier, extras, direct in dependencies]


def _dependencies(rows: Iterable[tuple[Any, ...]]) -> tuple[Dependency, ...]:
    return tuple([Dependency(name, spec, extras, direct and Direct(*direct)) for name, spec, extras, direct in rows])
