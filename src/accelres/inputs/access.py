"""Find the logins and trusted hosts that a lock's sources give, since no lock holds them."""

from contextlib import suppress

from accelres.inputs.reading import read_sources
from accelres.model.demand import Inputs
from accelres.model.errors import InputError
from accelres.model.settings import Settings
from accelres.support.untrusted import without_credentials


def sources_of(settings: Settings) -> Inputs | None:
    """Read the sources that the settings name, or return None, since an image may hold a lock without them."""
    has_stdin = "-" in settings.sources and "sources" not in settings.typed
    with suppress(InputError):
        return read_sources([source for source in settings.sources if not (has_stdin and source == "-")], settings)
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
