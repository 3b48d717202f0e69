"""Open the indexes that the options, the inputs and the settings of uv and pip name."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from accelres.index.addresses import host_of, is_remote, local_path
from accelres.index.client import IndexConfig, PackageIndex
from accelres.index.configuration import default_index
from accelres.inputs.installers.terms import Terms
from accelres.inputs.reading import uv_tables_of
from accelres.inputs.settings import cache_dir, load_knowledge
from accelres.inputs.torch_hints import torch_index
from accelres.knowledge.database import Knowledge
from accelres.model.cutoff import fixed, limit_text, strictest
from accelres.model.demand import Inputs
from accelres.model.errors import InputError
from accelres.model.options import Trait
from accelres.model.progress import Progress
from accelres.model.settings import Settings, options_with
from accelres.model.target import Target
from accelres.support.names import names, normalise
from accelres.support.untrusted import without_credentials


class _Places(NamedTuple):
    default: str | None
    extra: tuple[str, ...]
    links: tuple[str, ...]
    inherited: frozenset[str]
    """The places that only the settings of uv or pip name."""


def open_index(
    settings: Settings,
    target: Target,
    progress: Progress,
    inputs: Inputs | None = None,
    ambient: bool = False,
    knowledge: Knowledge | None = None,
    *,
    sources: Inputs | None = None,
) -> PackageIndex:
    """Open the indexes. `ambient` is for the wrappers. If `inputs` are a lock's, its `sources` give the access."""
    inputs = inputs or Inputs()
    sources = sources or inputs
    terms = Terms.read(settings.root, uv_tables_of(sources))
    terms.require_honoured()
    places, offline = _places(settings, inputs, terms), settings.offline or terms.is_on("offline")
    of_pip = places.inherited.difference(index.url for index in terms.only(tool="uv").indexes)
    written, limit = _written_urls(sources), _time_limit(settings, terms)
    config = IndexConfig(
        places.default,
        places.extra,
        places.links,
        inputs.package_indexes,
        settings.torch_index_url,
        settings.torch_channel,
        limit and fixed(limit),
        offline,
        refresh=(settings.refresh or settings.upgrade or bool(settings.upgrade_package)) and not offline,
        cache_dir=cache_dir(settings),
        build=names(settings.build),
        is_build_asked=settings.is_from_user("build"),
        only_binary=(*names(settings.only_binary), *inputs.only_binary, *terms.only_binary),
        no_binary=(*inputs.no_binary, *terms.no_binary),
        declared_metadata=(knowledge or load_knowledge(settings)).declared_metadata,
        replaced_metadata=inputs.declared_metadata,
        ambient=places.inherited if ambient else of_pip | places.inherited.intersection(places.links),
        of_pip=of_pip,
        dispensable=of_pip if ambient else frozenset(),
        trusted_hosts=(*settings.trusted_host, *sources.trusted_hosts),
        logins=tuple(url for url in (*terms.logins, *written) if url != without_credentials(url)),
        own_hosts=_own_hosts(settings, terms, written if ambient else ()),
        exclude_newer_package=_package_limits(settings, terms),
        exclude_newer_index={each.url: fixed(each.exclude_newer) for each in terms.indexes if each.exclude_newer},
        is_limit_rolling=limit is not None and fixed(limit) != limit,
        spares_undated=limit is not None and fixed(limit) == settings.exclude_newer,
        terms=terms,
    )
    if settings.prebuilt_mirror:
        config = _with_prebuilt_mirror(config, settings.prebuilt_mirror, knowledge or load_knowledge(settings))
    index = PackageIndex(config, target, progress)
    if places.default is None and not inputs.no_index:
        index.gaps.append("your installer's settings say no-index; pass --index-url to use an index all the same")
    return index


def _places(settings: Settings, inputs: Inputs, terms: Terms) -> _Places:
    """Put the places in order: the options', those of uv's variables, the inputs', and the installers' others."""
    named = settings.index_url or inputs.index_url
    is_closed = not named and terms.no_index
    default = None if inputs.no_index or is_closed else named or default_index(terms, cache_dir(settings))
    own_extra, own_links = (
        (*settings.extra_index_url, *inputs.extra_index_urls),
        (*settings.find_links, *inputs.find_links),
    )
    known = set(map(_identity, (*own_extra, *own_links, default or "")))
    others = [
        index
        for index in terms.indexes
        if not (index.explicit or index.kind == "default" or _identity(index.url) in known or torch_index(index.url))
        and (index.entry.tool == "uv" or is_remote(index.url) or os.path.lexists(local_path(index.url)))
    ]
    first, last = (
        [index.url for index in others if index.kind == "extra" and index.entry.is_uv_variable == is_first]
        for is_first in (True, False)
    )
    links = [index.url for index in others if index.kind == "flat"]
    extra = own_extra if is_closed else (*settings.extra_index_url, *first, *inputs.extra_index_urls, *last)
    return _Places(
        default,
        () if inputs.no_index else tuple(dict.fromkeys(extra)),
        tuple(dict.fromkeys((*own_links, *links))),
        # Where there is no index, the installer's find-links must supply torch too.
        frozenset() if is_closed else frozenset((*first, *last, *links)),
    )


def _identity(url: str) -> str:
    return without_credentials(url).rstrip("/") if "://" in url or not url else str(Path(url).resolve())


def _time_limit(settings: Settings, terms: Terms) -> str | None:
    """Choose the limit. An option that came with the project outranks its uv settings, but not the user's."""
    own = settings.exclude_newer
    if settings.is_from_user("exclude_newer"):
        return strictest(own)
    return strictest(own, (terms.of_user if own else terms).exclude_newer)


def _package_limits(settings: Settings, terms: Terms) -> dict[str, str]:
    pairs = (text.partition("=") for text in settings.exclude_newer_package)
    limits = terms.exclude_newer_package | {normalise(name.strip()): limit_text(limit) for name, _, limit in pairs}
    return {name: fixed(limit) for name, limit in limits.items()}


def _written_urls(inputs: Inputs) -> list[str]:
    demands = (*inputs.requirements, *inputs.constraints, *inputs.overrides)
    directs = (demand.direct.location for demand in demands if demand.direct)
    mirrors = (hint.mirror for hint in inputs.backend_hints if hint.mirror)
    return [*directs, *mirrors, *inputs.find_links, *inputs.indexes]


def _own_hosts(settings: Settings, terms: Terms, typed: Iterable[str]) -> frozenset[str]:
    """Return the hosts that the user has named, as opposed to the project."""
    urls = [*typed, *(index.url for index in terms.of_user.indexes)]
    for name in filter(settings.is_from_user, set(options_with(Trait.ADDRESS)) - {"trusted_host"}):
        value = getattr(settings, name)
        urls += [value] if isinstance(value, str) else value or ()
    listed = os.environ.get("ACCELRES_VARIABLE_HOSTS", "").lower().replace(",", " ").split()
    return frozenset((*listed, *(host_of(os.path.expandvars(url)) for url in urls)))


def _with_prebuilt_mirror(config: IndexConfig, mirror: str, knowledge: Knowledge) -> IndexConfig:
    from accelres.knowledge.sources import all_sources

    if not (is_remote(mirror) or mirror.startswith("${")):
        raise InputError(
            f"--prebuilt-mirror {mirror} is not an http or https URL", "serve the folder, and name its URL"
        )
    prefixes = tuple(prefix for source in all_sources(knowledge) for prefix in source.prefixes)
    return config._replace(prebuilt_mirror=mirror, prebuilt_prefixes=prefixes)
