"""Check a lock against the limits that hold where it is installed, which its author may not have had."""

from collections.abc import Iterable
from contextlib import suppress

from accelres.index.client import PackageIndex
from accelres.index.direct import check_direct
from accelres.inputs.reading import read_inputs
from accelres.model.demand import Inputs
from accelres.model.errors import InputError, RefusalError
from accelres.model.lock import LockedPackage
from accelres.model.settings import Settings
from accelres.support.parallel import in_threads
from accelres.support.untrusted import without_credentials

_WORKERS = 8


def vet(packages: Iterable[LockedPackage], index: PackageIndex) -> None:
    """Stop if a package is too new, would be built against the user's word, or would send away a variable."""
    config, listed = index.config, []
    for package in packages:
        if package.direct:
            check_direct(package.direct, package.name, config)
        elif not (package.provided or package.find_links) and config.restricts(package.name):
            listed.append(package)

    def check(package: LockedPackage) -> None:
        listing = index.listing(package.name)
        if package.version not in listing.versions and (reason := listing.unusable().get(package.version)):
            hint = "run `accelres lock` here to choose another release, or lift that limit in uv's or pip's settings"
            raise RefusalError(f"the locked {package.name} {package.version} {reason}", hint)

    in_threads(check, listed, _WORKERS)


def sources_of(settings: Settings) -> Inputs | None:
    """Read a lock's sources for the logins and trusted hosts that no lock holds. An image may lack them."""
    has_stdin = "-" in settings.sources and "sources" not in settings.typed
    with suppress(InputError):
        return read_inputs(
            [source for source in settings.sources if not (has_stdin and source == "-")],
            constraints=settings.constraint,
            overrides=settings.override,
            extras=settings.extra,
            groups=settings.group,
            root=settings.root,
        )
    return None


def with_access(indexes: Inputs, sources: Inputs | None) -> Inputs:
    """Return a lock's indexes with the logins and trusted hosts that its sources give them, for a further solve."""
    if sources is None:
        return indexes
    written = {without_credentials(url): url for url in (*sources.indexes, *sources.find_links)}
    return indexes._replace(
        index_url=indexes.index_url and written.get(indexes.index_url, indexes.index_url),
        extra_index_urls=tuple(written.get(url, url) for url in indexes.extra_index_urls),
        find_links=tuple(written.get(url, url) for url in indexes.find_links),
        trusted_hosts=sources.trusted_hosts,
        projects=sources.projects,
    )
