"""Evaluated metadata as plain data, with each extra decoded only if it is asked for."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from accelres.index.cache import pack
from accelres.model.release import Dependency, Direct, Metadata


class _PackedExtras(Mapping[str, tuple[Dependency, ...]]):
    def __init__(self, packed: dict[str, bytes]) -> None:
        self._packed = packed

    def __getitem__(self, extra: str) -> tuple[Dependency, ...]:
        return _dependencies(marshal.loads(self._packed[extra]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


def to_plain(metadata: Metadata) -> tuple[Any, ...]:
    extras = {extra: pack(_rows(added)) for extra, added in metadata.extras.items()}
    return metadata.name, metadata.version, _rows(metadata.dependencies), extras, metadata.requires_python


def from_plain(plain: tuple[Any, ...]) -> Metadata:
    name, version, rows, extras, requires_python = plain
    return Metadata(name, version, _dependencies(rows), _PackedExtras(extras), requires_python)


def _rows(dependencies: Iterable[Dependency]) -> list[tuple[Any, ...]]:
    return [(name, specifier, extras, direct and tuple(direct)) for name, specifier, extras, direct in dependencies]


def _dependencies(rows: Iterable[tuple[Any, ...]]) -> tuple[Dependency, ...]:
    return tuple([Dependency(name, spec, extras, direct and Direct(*direct)) for name, spec, extras, direct in rows])
