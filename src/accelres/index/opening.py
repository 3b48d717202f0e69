"""Open the indexes that the settings and the inputs name."""

from __future__ import annotations

from functools import cache

from accelres.index.client import IndexConfig, PackageIndex
from accelres.index.configuration import ambient_indexes
from accelres.inputs.settings import cache_dir, load_knowledge
from accelres.inputs.torch_hints import torch_index
from accelres.knowledge.database import Knowledge
from accelres.model.demand import Inputs
from accelres.model.finding import Finding
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.support.names import names


def open_index(
    settings: Settings,
    target: Target,
    progress: Progress,
    inputs: Inputs | None = None,
    ambient: bool = False,
    knowledge: Knowledge | None = None,
) -> PackageIndex:
    """With `ambient`, the installer's extra indexes and find-links count too, as they would for pip."""
    inputs = inputs or Inputs()
    installer = cache(lambda: ambient_indexes(cache_dir(settings)))
    extra = (*settings.extra_index_url, *inputs.extra_index_urls)
    links = (*settings.find_links, *inputs.find_links)
    named = settings.index_url or inputs.index_url
    ignored = () if named or inputs.no_index else tuple(set(installer().extra_index_urls) - set(extra))
    own = {*extra, *links, named or inputs.no_index or installer().index_url}
    if ambient:
        extra += installer().extra_index_urls
        links += installer().find_links
        extra, links = (tuple(url for url in urls if url in own or not torch_index(url)) for urls in (extra, links))
    config = IndexConfig(
        None if inputs.no_index else named or installer().index_url,
        () if inputs.no_index else tuple(dict.fromkeys(extra)),
        tuple(dict.fromkeys(links)),
        inputs.package_indexes,
        settings.torch_index_url,
        settings.torch_channel,
        settings.exclude_newer or inputs.exclude_newer,
        settings.offline,
        refresh=(settings.upgrade or bool(settings.upgrade_package)) and not settings.offline,
        cache_dir=cache_dir(settings),
        build=names(settings.build),
        only_binary=(*names(settings.only_binary), *inputs.only_binary),
        no_binary=inputs.no_binary,
        declared_metadata=(knowledge or load_knowledge(settings)).declared_metadata,
        replaced_metadata=inputs.declared_metadata,
        ambient=frozenset({*extra, *links} - own),
    )
    index = PackageIndex(config, target, progress)
    if ignored and not ambient:
        count = "an extra index" if len(ignored) == 1 else f"{len(ignored)} extra indexes"
        cause = f"ignoring {count} in your installer's settings; pass --extra-index-url for private packages"
        index.warnings.append(Finding("ambient-index", "warning", cause))
    return index
