"""The few fields of core metadata that resolving needs."""

import re
from typing import NamedTuple

from packaging.metadata import parse_email

from accelres.support.names import normalise
from accelres.support.text import decode
from accelres.support.versions import release_of, version_or_none

_END_OF_HEADERS = re.compile(rb"\n\r?\n")


class CoreMetadata(NamedTuple):
    name: str
    version: str
    requires_dist: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requires_python: str = ""
    is_static: bool = True
    """Whether an sdist promises that its wheels will have these same requirements."""


def parse_core_metadata(data: bytes) -> CoreMetadata:
    """Parse a METADATA or PKG-INFO file, or raise ValueError."""
    # The description follows the headers, and would take most of the time.
    headers = decode(_END_OF_HEADERS.split(data, maxsplit=1)[0])
    fields, repeated = parse_email(headers)

    def first(header: str, value: str | None) -> str:
        return " ".join((value or repeated.get(header, [""])[0]).split())

    name, version = first("name", fields.get("name")), first("version", fields.get("version"))
    if not name or not version:
        raise ValueError("its metadata has no Name or no Version")
    standard = version_or_none(first("metadata-version", fields.get("metadata_version")) or "1.0")
    if standard is None or standard.major > 2:
        raise ValueError("its Metadata-Version is not one that accelres knows")
    requires_python = first("requires-python", fields.get("requires_python"))
    return CoreMetadata(
        name=normalise(name),
        version=version,
        requires_dist=_unfolded(fields.get("requires_dist", [])),
        extras=_unfolded(fields.get("provides_extra", [])),
        requires_python="" if requires_python == "UNKNOWN" else requires_python,
        is_static=standard.release >= (2, 2)
        and "requires-dist" not in map(str.lower, _unfolded(fields.get("dynamic", []))),
    )


def _unfolded(values: list[str]) -> tuple[str, ...]:
    return tuple(" ".join(value.split()) for value in values if value.strip())


def check_identity(found: CoreMetadata, name: str, version: str) -> CoreMetadata:
    """Raise ValueError unless the metadata is of this release.

    Labels are ignored: publishers add them to file names.
    """
    stated, expected = (version_or_none(release_of(text)) for text in (found.version, version))
    if found.name != name or stated is None or stated != expected:
        raise ValueError(f"its metadata is that of {found.name[:80]} {found.version[:80]}, not {name} {version}")
    return found
