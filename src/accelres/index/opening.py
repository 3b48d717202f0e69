"""Open the indexes that the settings and the inputs name."""

from functools import cache

from accelres.index.addresses import is_remote
from accelres.index.client import IndexConfig, PackageIndex
from accelres.index.configuration import ambient_indexes, uv_settings
from accelres.inputs.settings import cache_dir, load_knowledge
from accelres.inputs.torch_hints import torch_index
from accelres.knowledge.database import Knowledge
from accelres.model.demand import Inputs
from accelres.model.errors import InputError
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
    """Open the indexes. With `ambient`, the installer's extra indexes and find-links count too, as for pip."""
    inputs = inputs or Inputs()
    root = settings.root
    installer = cache(lambda: ambient_indexes(cache_dir(settings), root))
    extra = (*settings.extra_index_url, *inputs.extra_index_urls)
    links = (*settings.find_links, *inputs.find_links)
    named = settings.index_url or inputs.index_url
    is_closed = not (named or inputs.no_index) and installer().no_index
    no_index = inputs.no_index or is_closed
    if is_closed:
        links += installer().find_links
    ignored = () if named or no_index else tuple(set(installer().extra_index_urls) - set(extra))
    own = {*extra, *links, named or no_index or installer().index_url}
    if ambient:
        extra += installer().extra_index_urls
        links += installer().find_links
        extra, links = (tuple(url for url in urls if url in own or not torch_index(url)) for urls in (extra, links))
    inherited = frozenset({*extra, *links} - own)
    config = IndexConfig(
        None if no_index else named or installer().index_url,
        () if inputs.no_index else tuple(url for url in dict.fromkeys(extra) if url in own or not is_closed),
        tuple(dict.fromkeys(links)),
        inputs.package_indexes,
        settings.torch_index_url,
        settings.torch_channel,
        settings.exclude_newer or inputs.exclude_newer,
        settings.offline,
        refresh=(settings.refresh or settings.upgrade or bool(settings.upgrade_package)) and not settings.offline,
        cache_dir=cache_dir(settings),
        build=names(settings.build),
        is_build_asked=settings.is_from_user("build"),
        only_binary=(*names(settings.only_binary), *inputs.only_binary),
        no_binary=inputs.no_binary,
        declared_metadata=(knowledge or load_knowledge(settings)).declared_metadata,
        replaced_metadata=inputs.declared_metadata,
        ambient=inherited,
        dispensable=inherited and inherited.difference(*(layer.locations for layer in uv_settings(root))),
        trusted_hosts=(*settings.trusted_host, *inputs.trusted_hosts),
        ignored_statuses=inputs.ignored_statuses,
        root=root,
    )
    if settings.prebuilt_mirror:
        config = _with_prebuilt_mirror(config, settings.prebuilt_mirror, knowledge or load_knowledge(settings))
    index = PackageIndex(config, target, progress)
    if is_closed:
        index.gaps.append("your installer's settings say no-index; pass --index-url to use an index all the same")
    if ignored and not ambient:
        count = "an extra index" if len(ignored) == 1 else f"{len(ignored)} extra indexes"
        cause = f"ignoring {count} in your installer's settings; pass --extra-index-url for private packages"
        index.warnings.append(Finding("ambient-index", "warning", cause))
    return index


def _with_prebuilt_mirror(config: IndexConfig, mirror: str, knowledge: Knowledge) -> IndexConfig:
    from accelres.knowledge.sources import all_sources

    if not (is_remote(mirror) or mirror.startswith("${")):
        raise InputError(
            f"--prebuilt-mirror {mirror} is not an http or https URL", "serve the folder, and name its URL"
        )
    prefixes = tuple(prefix for source in all_sources(knowledge) for prefix in source.prefixes)
    return config._replace(prebuilt_mirror=mirror, prebuilt_prefixes=prefixes)
