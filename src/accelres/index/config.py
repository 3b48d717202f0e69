"""Where packages come from, and on what terms."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from accelres.model.demand import DeclaredMetadata
from accelres.model.errors import InputError
from accelres.model.settings import PYTORCH_INDEX


class IndexConfig(NamedTuple):
    """URLs are as the user wrote them, credentials and `${VAR}` included."""

    index_url: str | None
    """None for `--no-index`."""
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    package_indexes: Mapping[str, str] = MappingProxyType({})
    torch_index_url: str = PYTORCH_INDEX
    torch_channel: str = "stable"
    exclude_newer: str | None = None
    offline: bool = False
    refresh: bool = False
    cache_dir: Path | None = None
    """None for the user's own."""
    build: tuple[str, ...] = ()
    only_binary: tuple[str, ...] = ()
    no_binary: tuple[str, ...] = ()
    declared_metadata: tuple[DeclaredMetadata, ...] = ()
    """Stands in for the metadata of sdists. The first that matches wins."""
    replaced_metadata: tuple[DeclaredMetadata, ...] = ()
    """Stands in for the metadata of wheels too, as uv's `dependency-metadata` does."""
    ambient: frozenset[str] = frozenset()
    """The locations that only the installer's settings name. They never supply torch's family, and what they
    lack is looked for on the next index, as pip would."""

    @classmethod
    def default(cls, cache_dir: Path | str | None = None) -> "IndexConfig":
        """The index that the user's installer would use, and nothing else."""
        from accelres.index.configuration import ambient_indexes

        folder = Path(cache_dir) if cache_dir else None
        return cls(ambient_indexes(folder).index_url, cache_dir=folder)

    def may_build(self, name: str) -> bool:
        return name in self.build or ":all:" in self.build

    def formats(self, name: str) -> tuple[bool, bool]:
        """Whether wheels, and whether sdists, may be used. A package's own name outranks `:all:`."""
        for key in (name, ":all:"):
            if key in self.only_binary or key in self.no_binary:
                return key in self.only_binary, key not in self.only_binary
        return True, True


class Cutoff(NamedTuple):
    """The first instant that is too new."""

    text: str
    """UTC, in a form that compares as text with an upload time."""
    timestamp: float

    @classmethod
    def parse(cls, written: str) -> "Cutoff":
        from datetime import datetime, timedelta, timezone

        try:
            moment = datetime.fromisoformat(re.sub(r"[zZ]$", "+00:00", written.strip()))
            if ":" not in written:
                moment += timedelta(days=1)
            moment = moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
        except (ValueError, OverflowError):
            hint = "write a date (2025-06-30) or a time (2025-06-30T12:00:00Z)"
            raise InputError(f"--exclude-newer cannot use {written!r}", hint) from None
        return cls(moment.replace(tzinfo=None).isoformat(), moment.timestamp())
