"""The few fields of core metadata that resolving needs."""

import re
from typing import NamedTuple

from accelres.support.names import normalise
from accelres.support.versions import version_or_none

_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_FIELD = re.compile(
    r"(?im)^(metadata-version|name|version|requires-dist|provides-extra|requires-python|dynamic):(.*(?:\n[ \t].*)*)"
)


class CoreMetadata(NamedTuple):
    name: str
    version: str
    requires_dist: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    requires_python: str = ""
    is_static: bool = True
    """Whether an sdist promises that its wheels will have these same requirements."""


def parse_core_metadata(data: bytes) -> CoreMetadata:
    """ValueError if it is not metadata. The `email` parser would spend most of its time on the description."""
    end = _END_OF_HEADERS.search(data)
    fields: dict[str, list[str]] = {}
    for key, value in _FIELD.findall(data[: end.start() if end else None].decode("utf-8-sig", errors="replace")):
        fields.setdefault(key.lower(), []).append(" ".join(value.split()))
    if "name" not in fields or "version" not in fields:
        raise ValueError("its metadata has no Name or no Version")
    standard = version_or_none(fields.get("metadata-version", ["1.0"])[0])
    if standard is None or standard.major > 2:
        raise ValueError("its Metadata-Version is not one that accelres knows")
    dynamic = {field.lower() for field in fields.get("dynamic", ())}
    requires_python = fields.get("requires-python", [""])[0]
    return CoreMetadata(
        normalise(fields["name"][0]),
        fields["version"][0],
        tuple(filter(None, fields.get("requires-dist", ()))),
        tuple(filter(None, fields.get("provides-extra", ()))),
        "" if requires_python == "UNKNOWN" else requires_python,
        standard.release >= (2, 2) and "requires-dist" not in dynamic,
    )


def check_identity(found: CoreMetadata, name: str, version: str) -> CoreMetadata:
    """Local labels are not compared: publishers add them to a file's name alone."""
    stated, expected = (version_or_none(text.partition("+")[0]) for text in (found.version, version))
    if found.name != name or stated is None or stated != expected:
        raise ValueError(f"its metadata is that of {found.name[:80]} {found.version[:80]}, not {name} {version}")
    return found
