"""The names, hashes and URLs of the files that a page lists."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote, urljoin

from accelres.index.http.addresses import is_remote
from accelres.support.names import normalise
from accelres.support.patterns import deferred
from accelres.support.untrusted import without_credentials

Link = dict[str, Any]
"""One file, with the keys of the JSON API. Its values are unchecked, since most links are never looked at."""

SDIST_ENDINGS = (".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar")

_SAFE_FILENAME = deferred(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,250}")
_SHA256 = deferred(r"[0-9a-fA-F]{64}")
_PLAIN_URL = deferred(r"https?://[\w.:/%+~=-]+", re.ASCII)


def is_safe_filename(filename: str) -> bool:
    return _SAFE_FILENAME.fullmatch(filename) is not None


def valid_sha256(digest: object) -> str | None:
    return digest.lower() if isinstance(digest, str) and _SHA256.fullmatch(digest) else None


def absolute_url(page: str, reference: str) -> str | None:
    """The link with nothing in it that could end a line or a word. None if it leads from the web to this disk."""
    if _PLAIN_URL.fullmatch(reference):
        return reference
    try:
        escaped = quote(reference.partition("#")[0].strip(), safe="/:?=&%+~@!,*[]", errors="replace")
        url = without_credentials(urljoin(page, escaped))
    except ValueError:
        return None
    return url if is_remote(url) or (url.startswith("file:") and page.startswith("file:")) else None


def version_in(filename: str, name: str) -> str | None:
    """The version as the file's name spells it, if this is a wheel or an sdist of the project."""
    if filename.endswith(".whl"):
        parts = filename.split("-")
        if len(parts) == 5 or (len(parts) == 6 and parts[2][:1].isdigit()):
            # Old tools wrote the dash of `1.0-1` as an underscore.
            return parts[1].replace("_", "-") if normalise(parts[0]) == name else None
        return None
    for ending in SDIST_ENDINGS:
        if filename.endswith(ending):
            # Old sdists have dashes in both name and version.
            dash = filename.find("-", len(name))
            return filename[dash + 1 : -len(ending)] if dash > 0 and normalise(filename[:dash]) == name else None
    return None


def row_of(link: Link) -> tuple[Any, ...]:
    """Filename, link, SHA-256, size and sidecar: what is kept of a usable file."""
    sidecar = link.get("core-metadata", link.get("dist-info-metadata"))
    return link["filename"], link["url"], (link.get("hashes") or {}).get("sha256"), link.get("size"), sidecar
