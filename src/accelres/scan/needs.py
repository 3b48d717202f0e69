"""Turn a use of a name into the range of releases that it needs."""

from __future__ import annotations

from functools import cache

from accelres.knowledge.api_history import api_history


@cache
def needed_range(dotted: str) -> tuple[str, str]:
    """The specifier, empty for any release, and the shortest start of the name that accounts for it."""
    owner = dotted.rpartition(".")[0]
    if not owner:
        return "", dotted
    specifier = api_history(dotted.partition(".")[0]).specifier(dotted)
    of_owner = needed_range(owner)
    return of_owner if specifier in (None, of_owner[0]) else (specifier or "", dotted)


@cache
def keyword_ranges(dotted: str) -> dict[str, str]:
    """The keywords of a function or class that need more than it does itself."""
    history = api_history(dotted.partition(".")[0])
    own = history.specifier(dotted)
    ranges = {keyword: history.specifier(dotted, keyword) for keyword in history.keywords(dotted)}
    return {keyword: specifier for keyword, specifier in ranges.items() if specifier and specifier != own}


def with_keyword(dotted: str, keyword: str) -> str:
    return f"{dotted.removesuffix('.__init__')}({keyword}=)"
