"""Where packages come from and on what terms."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from accelres.index.cache import Cache
from accelres.inputs.installers.terms import Terms
from accelres.model.cutoff import NO_LIMIT, Cutoff
from accelres.model.demand import DeclaredMetadata
from accelres.model.errors import HostError
from accelres.model.settings import PYTORCH_INDEX
from accelres.support.files import default_cache_dir, uv_binary
from accelres.support.memory import address_limit
from accelres.support.process import run_child
from accelres.support.untrusted import without_credentials


class IndexConfig(NamedTuple):
    """The indexes to use and their terms. URLs are as the user wrote them, credentials and `${VAR}` included."""

    index_url: str | None
    """The default index, or None for `--no-index`."""
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    package_indexes: Mapping[str, str] = MappingProxyType({})
    torch_index_url: str = PYTORCH_INDEX
    torch_channel: str = "stable"
    exclude_newer: str | None = None
    """The hard limit on the time of upload, as a date or a time, whichever of accelres, uv and pip it was set for."""
    offline: bool = False
    refresh: bool = False
    cache_dir: Path | None = None
    """The cache folder, or None for the user's default."""
    build: tuple[str, ...] = ()
    is_build_asked: bool = True
    """False if only the project's files name `build`. Then what was built before is used, and nothing is built."""
    only_binary: tuple[str, ...] = ()
    no_binary: tuple[str, ...] = ()
    declared_metadata: tuple[DeclaredMetadata, ...] = ()
    """Metadata that stands in for that of sdists. The first entry that matches wins."""
    replaced_metadata: tuple[DeclaredMetadata, ...] = ()
    """Metadata that stands in for that of wheels too, as uv's `dependency-metadata` does."""
    ambient: frozenset[str] = frozenset()
    """The locations that never supply torch's family, since only the installer's settings name them."""
    of_pip: frozenset[str] = frozenset()
    """The locations that only pip's settings name. Such an index may be a partial mirror of the default one."""
    dispensable: frozenset[str] = frozenset()
    """The locations that are passed over if they fail, as pip would."""
    prebuilt_mirror: str | None = None
    prebuilt_prefixes: tuple[str, ...] = ()
    """The prefixes of the addresses that the mirror serves."""
    trusted_hosts: tuple[str, ...] = ()
    logins: tuple[str, ...] = ()
    """URLs that hold logins, for the addresses that a lock or a setting gives without them."""
    own_hosts: frozenset[str] | None = None
    """The hosts that the user named. Only they are sent a variable or netrc's default login. None admits all."""
    exclude_newer_package: Mapping[str, str] = MappingProxyType({})
    exclude_newer_index: Mapping[str, str] = MappingProxyType({})
    """A package's limit outranks an index's, which outranks `exclude_newer`. Either may be `false`."""
    is_limit_rolling: bool = False
    """Whether `exclude_newer` was given as a duration."""
    spares_undated: bool = True
    """Whether an index without upload times is used all the same, since the limit only fixes a lock's day."""
    terms: Terms | None = None
    """The settings of uv and pip, or None for those of the working directory."""

    @classmethod
    def default(cls, cache_dir: Path | str | None = None) -> "IndexConfig":
        """Return a configuration with only the index that the user's installer would use."""
        folder = Path(cache_dir) if cache_dir else None
        return cls(default_index(Terms.read(), folder), cache_dir=folder)

    @property
    def installers(self) -> Terms:
        return self.terms or Terms.read()

    def time_limit(self, name: str, of_index: str | None = None) -> str | None:
        """Return the hard limit for a package, on an index that may have a limit of its own."""
        limit = self.exclude_newer_package.get(name) or of_index or self.exclude_newer
        return None if limit == NO_LIMIT else limit

    def restricts(self, name: str) -> bool:
        """Tell whether a limit may rule out some of a package's files."""
        is_dated = self.time_limit(name) or any(limit != NO_LIMIT for limit in self.exclude_newer_index.values())
        return bool(is_dated) or not (all(self.formats(name)) and self.takes_prereleases(name))

    def takes_prereleases(self, name: str) -> bool:
        return self.terms is None or self.terms.takes_prereleases(name)

    def with_login(self, url: str) -> str:
        """Return a URL with the login that the user's files give it."""
        return next((known for known in self.logins if without_credentials(known) == url), url)

    def may_build(self, name: str) -> bool:
        return name in self.build or ":all:" in self.build

    def formats(self, name: str) -> tuple[bool, bool]:
        """Whether wheels, and whether sdists, may be used. A package's own name outranks `:all:`."""
        for key in (name, ":all:"):
            if key in self.only_binary or key in self.no_binary:
                return key in self.only_binary, key not in self.only_binary
        return True, True


class Query(NamedTuple):
    """One page, and the terms on which a project's files are chosen from it."""

    location: str
    """The index or find-links page."""
    url: str
    name: str
    cutoff: Cutoff | None = None
    wheels: bool = True
    sdists: bool = True
    backend: str = ""
    """The backend, if this is a page of the PyTorch index."""
    dispensable: bool = False
    prereleases: bool = True

    @property
    def is_optional(self) -> bool:
        """Whether 403 means "not here", and a silent host is given up quickly."""
        return self.dispensable or bool(self.backend)


def default_index(terms: Terms, cache_dir: Path | None = None) -> str:
    """Return the default index of uv's and pip's settings, or else uv's own."""
    if index := terms.default_index:
        return index.url
    return uv_default_index(Cache(cache_dir or os.environ.get("ACCELRES_CACHE_DIR") or default_cache_dir()))


def uv_default_index(cache: Cache) -> str:
    """Return the index that uv uses when nothing is configured. It is cached, since asking starts a process."""
    known = cache.get("uv", "default-index")
    if isinstance(known, str):
        return known

    command = [uv_binary(), "pip", "compile", "-", "--emit-index-url", "--offline", "--no-config", "--no-cache"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("UV_")}
    hint = "name the default index with --index-url"
    done = run_child([*command, "--python", sys.executable], variables=environment, time_limit=60, hint=hint)
    match = re.search(r"(?m)^--index-url (\S+)", done.stdout)
    if not match:
        if address_limit():
            raise MemoryError  # uv needs more address space than we do, and dies without a word.
        raise HostError("uv did not name its default index", "name one with --index-url")
    cache.put("uv", "default-index", match[1])
    return match[1]
