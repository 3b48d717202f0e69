"""Versions as indexes and people write them."""

from packaging.version import Version

_LONGEST = 200


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text) if len(text) < _LONGEST else None
    except ValueError:
        return None
