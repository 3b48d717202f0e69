"""The PyTorch index lists more on a backend's page than that backend's files."""

from __future__ import annotations

import re
from urllib.parse import urljoin

from accelres.index.pages.links import Link, version_in
from accelres.index.pages.store import Page

_BACKEND = re.compile(r"cpu|xpu|cu\d|rocm")
_SHARED_FOLDERS = ("whl", "test", "nightly")


def files_of_backend(page: Page, name: str, backend: str) -> list[Link]:
    if "triton" in name or name.startswith("rocm"):
        return page.links
    above_backend = page.url.partition(f"/{backend}/")[0].rpartition("/")[2]
    return [link for link in page.links if _belongs(link, page.url, name, backend, above_backend)]


def _belongs(link: Link, page_url: str, name: str, backend: str, above_backend: str) -> bool:
    label = (version_in(link["filename"], name) or "").partition("+")[2]
    if _BACKEND.match(label):
        return label == backend
    # Without a label only the folder tells, and a mirror may have its own layout: so drop what is surely foreign.
    folder = urljoin(page_url, link["url"]).partition("?")[0].split("/")[-2]
    return folder == backend or not (folder in (*_SHARED_FOLDERS, above_backend) or _BACKEND.match(folder))
