"""Versions as indexes and people write them, and whether one lies in a rule's range."""

from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

_LONGEST = 200


def release_of(version: str) -> str:
    """Return a version or a pin without its local label: `2.5.1` of `2.5.1+cu121`."""
    return version.partition("+")[0]


def series_of(version: str) -> str:
    """Return the first two numbers of a version: `2.5` of `2.5.1+cu121`."""
    return ".".join(release_of(version).split(".")[:2])


def label_of(version: str) -> str:
    """Return the local label of a version or a pin: `cu121` of `2.5.1+cu121`, and "" if it has none."""
    return version.partition("+")[2]


def has_label(version: str) -> bool:
    """Return whether a version or a specifier names a local label."""
    return "+" in version


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text) if len(text) < _LONGEST else None
    except ValueError:
        return None


parse_version = cache(version_or_none)


@cache
def matches(specifier: str, version: str) -> bool:
    """Whether a version lies in a rule's range.

    A pre-release counts as the release it leads to, unless the specifier itself names a pre-release. So a vendor's
    `2.4.0a0+git1234` meets `>=2.4`, while `!=1.4.0a0` still admits 1.4.0a1.
    """
    if not specifier:
        return True
    if "||" in specifier:
        return any(matches(alternative.strip(), version) for alternative in specifier.split("||"))
    parsed = parse_version(version)
    if parsed is None:
        return False
    allowed, names_prerelease = _parse_specifier(specifier)
    if parsed.is_prerelease and not names_prerelease:
        parsed = Version(parsed.base_version)
    return allowed.contains(parsed, prereleases=True)


@cache
def _parse_specifier(specifier: str) -> tuple[SpecifierSet, bool]:
    allowed = SpecifierSet(specifier)
    named = (parse_version(clause.version) for clause in allowed)
    return allowed, any(version is not None and version.is_prerelease for version in named)
