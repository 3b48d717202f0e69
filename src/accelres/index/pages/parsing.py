"""The links on a page of either form of the simple API, or in a folder."""

import json
import re
from html import unescape
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin

from accelres.support.text import decode

Link = dict[str, Any]
"""One file, with the keys of the JSON API. Its values are unchecked, since most links are never looked at."""

SDIST_ENDINGS = (".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar")

# html.parser takes about twice as long (benchmarks/index_readers.py). Every repeat is bounded, so that the time that a
# hostile page takes grows only with its length.
_BARE, _QUOTED = r"""[^<>"']{0,4096}""", r"""(?:"[^"]{0,8192}"|'[^']{0,8192}')"""
_TAG = re.compile(rf"(?is)<!--.*?(?:-->|\Z)|<(a|base|meta)\s({_BARE}(?:{_QUOTED}{_BARE}){{0,24}})>")
_ATTRIBUTE = re.compile(r"""([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+)))?""")
_ANY_DISTRIBUTION = (".whl", ".egg", ".exe", ".msi", ".rpm", *SDIST_ENDINGS)


class NotAnIndexError(ValueError):
    """A whole page, but of something else: a login form, say."""


class QuarantinedError(Exception):
    """The index has quarantined the project (PEP 792). The argument is the reason that it gives."""


def parse_page(body: bytes) -> list[Link]:
    """Read a page's links, or raise ValueError. The body decides the form, since proxies and mirrors mislabel it."""
    if body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return _parse_json(body)
    return _parse_html(decode(body))


def parse_folders(body: bytes) -> list[Link]:
    """Return the subfolders that an HTML page links to, each as a `filename`."""
    targets = [
        a or b or c
        for _, inside in _TAG.findall(decode(body))
        for key, a, b, c in _ATTRIBUTE.findall(inside)
        if key.lower() == "href"
    ]
    names = [unquote(target).rstrip("/").rpartition("/")[2] for target in targets]
    if not (found := [{"filename": name} for name in names if re.fullmatch(r"\w[\w.-]*", name)]):
        raise NotAnIndexError("it links to no folders, and may be a login page")
    return found


def list_folder(folder: Path) -> list[Link]:
    files = sorted(path for path in folder.iterdir() if path.name.endswith(_ANY_DISTRIBUTION) and path.is_file())
    return [{"filename": path.name, "url": path.as_uri(), "size": path.stat().st_size} for path in files]


def _parse_json(body: bytes) -> list[Link]:
    try:
        page = json.loads(body)
    except RecursionError:
        raise NotAnIndexError("its JSON is nested too deeply") from None
    if isinstance(status := page.get("project-status"), dict):
        _check_status(status.get("status") or status.get("state"), status.get("reason"))
    links, meta = page.get("files"), page.get("meta")
    if not isinstance(links, list):
        raise NotAnIndexError("its JSON has no list of files")
    _check_api_version(meta.get("api-version") if isinstance(meta, dict) else None)
    return links


def _parse_html(text: str) -> list[Link]:
    links, base, announced = [], "", False
    status: dict[str, str] = {}
    for tag, inside in _TAG.findall(text):
        attributes = {key.lower(): a or b or c for key, a, b, c in _ATTRIBUTE.findall(inside)}
        if "&" in inside:
            attributes = {key: unescape(value) for key, value in attributes.items()}
        href = attributes.get("href")
        if attributes.get("name") == "pypi:repository-version":
            _check_api_version(attributes.get("content"))
            announced = True
        elif attributes.get("name", "").startswith("pypi:project-status"):
            status[attributes["name"]] = attributes.get("content", "")
        elif href and tag.lower() == "base":
            base = base or href
        elif href:
            link = _link(urljoin(base, href) if base else href, attributes)
            if link["filename"].endswith(_ANY_DISTRIBUTION):
                links.append(link)
    _check_status(status.get("pypi:project-status"), status.get("pypi:project-status-reason"))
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
        "yanked": attributes.get("data-yanked") or "data-yanked" in attributes,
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


def _check_status(status: object, reason: object) -> None:
    if status == "quarantined":
        raise QuarantinedError(reason if isinstance(reason, str) else "")


def _check_api_version(version: object) -> None:
    if version and str(version).partition(".")[0] != "1":
        raise NotAnIndexError("it uses a newer version of the simple API than 1.x")
