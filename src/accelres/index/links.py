"""The files that a page lists, from either form of the simple API or from a folder."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urljoin

from accelres.index.addresses import is_remote
from accelres.support.untrusted import without_credentials

Link = dict[str, Any]
"""One file, with the keys of the JSON API. Its values are unchecked, since most links are never looked at."""

SDIST_ENDINGS = (".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar")

_SAFE_FILENAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,250}")
_SEPARATORS = re.compile(r"[-_.]+")
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
_PLAIN_URL = re.compile(r"https?://[\w.:/%+~=-]+", re.ASCII)
# Possessive quantifiers need Python 3.11; these alternatives cannot overlap, so matching stays linear.
_TAG = re.compile(r"""(?is)<!--.*?(?:-->|\Z)|<(a|base|meta)\s((?:[^<>"']|"[^"]{0,4096}"|'[^']{0,4096}')*)>""")
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+)))?""")
_ANY_DISTRIBUTION = (".whl", ".egg", ".exe", ".msi", ".rpm", *SDIST_ENDINGS)


class NotAnIndexError(ValueError):
    """A whole page, but of something else: a login form, say."""


def normalize(name: str) -> str:
    return _SEPARATORS.sub("-", name).lower()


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
            return parts[1].replace("_", "-") if normalize(parts[0]) == name else None
        return None
    for ending in SDIST_ENDINGS:
        if filename.endswith(ending):
            # Old sdists have dashes in both name and version.
            dash = filename.find("-", len(name))
            return filename[dash + 1 : -len(ending)] if dash > 0 and normalize(filename[:dash]) == name else None
    return None


def row_of(link: Link) -> tuple[Any, ...]:
    """Filename, link, SHA-256, size and sidecar: what is kept of a usable file."""
    sidecar = link.get("core-metadata", link.get("dist-info-metadata"))
    return link["filename"], link["url"], (link.get("hashes") or {}).get("sha256"), link.get("size"), sidecar


def parse_page(body: bytes) -> list[Link]:
    """ValueError if it is damaged. The body decides the form, since proxies and mirrors mislabel it."""
    if body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return _parse_json(body)
    return _parse_html(body.decode("utf-8-sig", errors="replace"))


def list_folder(folder: Path) -> list[Link]:
    files = sorted(path for path in folder.iterdir() if path.name.endswith(_ANY_DISTRIBUTION) and path.is_file())
    return [{"filename": path.name, "url": path.as_uri(), "size": path.stat().st_size} for path in files]


def _parse_json(body: bytes) -> list[Link]:
    import json

    try:
        page = json.loads(body)
    except RecursionError:
        raise NotAnIndexError("its JSON is nested too deeply") from None
    links, meta = page.get("files"), page.get("meta")
    if not isinstance(links, list):
        raise NotAnIndexError("its JSON has no list of files")
    _check_api_version(meta.get("api-version") if isinstance(meta, dict) else None)
    return links


def _parse_html(text: str) -> list[Link]:
    from html import unescape

    links, base, announced = [], "", False
    for tag, inside in _TAG.findall(text):
        attributes = {key.lower(): a or b or c for key, a, b, c in _ATTRIBUTE.findall(inside)}
        if "&" in inside:
            attributes = {key: unescape(value) for key, value in attributes.items()}
        href = attributes.get("href")
        if attributes.get("name") == "pypi:repository-version":
            _check_api_version(attributes.get("content"))
            announced = True
        elif href and tag.lower() == "base":
            base = base or href
        elif href:
            link = _link(urljoin(base, href) if base else href, attributes)
            if link["filename"].endswith(_ANY_DISTRIBUTION):
                links.append(link)
    if not links and not announced and not _is_empty_listing(text):
        raise NotAnIndexError("it lists no packages, and may be a login page")
    return links


def _link(href: str, attributes: dict[str, str]) -> Link:
    url, _, fragment = href.partition("#")
    link: Link = {
        "filename": unquote(url.partition("?")[0].rpartition("/")[2]),
        "url": url,
        "hashes": _named_hash(fragment),
        "requires-python": attributes.get("data-requires-python"),
        "upload-time": attributes.get("data-upload-time"),
        "yanked": "data-yanked" in attributes,
    }
    sidecar = attributes.get("data-core-metadata", attributes.get("data-dist-info-metadata"))
    if sidecar is not None:
        link["core-metadata"] = _named_hash(sidecar) or sidecar != "false"
    return link


def _named_hash(text: str) -> dict[str, str]:
    return {"sha256": text[7:].partition("&")[0]} if text.startswith("sha256=") else {}


def _is_empty_listing(text: str) -> bool:
    head = text[:65536].lower()
    if "<form" in head or "<script" in head or 'http-equiv="refresh' in head:
        return False
    words = re.sub(r"<[^<>]*>", " ", head).strip()
    return "<" in head and (not words or bool(re.search(r"links for|index of|directory listing", words)))


def _check_api_version(version: object) -> None:
    if version and str(version).partition(".")[0] != "1":
        raise NotAnIndexError("it uses a newer version of the simple API than 1.x")
