"""The index's own readers against the libraries that do the same jobs: `python benchmarks/index_readers.py`.

The inputs are made here, in about the size of a torch wheel's directory and of the pages that a large lock reads.
"""

from __future__ import annotations

import json
import marshal
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

from accelres.index.archives.archive import ZipArchive
from accelres.index.archives.ranges import LocalBytes
from accelres.index.cache import Cache, pack
from accelres.index.pages.parsing import parse_page

MEMBERS, LINKS, REPEATS = 12_000, 50_000, 3
PROJECTS, VERSIONS = 200, 100
METADATA = "torch-2.0.dist-info/METADATA"


def compare(job: str, ours: Callable[[], object], library: str, theirs: Callable[[], object]) -> None:
    if ours() != theirs():
        raise SystemExit(f"{job}: {library} gives another answer")
    own, other = cpu_seconds(ours), cpu_seconds(theirs)
    print(f"{job}: {own * 1000:.1f} ms, {library} {other * 1000:.1f} ms ({other / own:.1f}x)")


def cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return max(min(times), 1e-6)


def wheel_metadata(folder: Path) -> None:
    path = folder / "torch-2.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for number in range(MEMBERS):
            wheel.writestr(f"torch/include/ATen/ops/operator_{number}_native.h", "")
        wheel.writestr(METADATA, "Name: torch\nVersion: 2.0\n")
    source = LocalBytes(path)

    def with_zipfile() -> bytes:
        with zipfile.ZipFile(path) as wheel:
            return wheel.read(METADATA)

    job = f"METADATA among {MEMBERS:,} members"
    compare(job, lambda: ZipArchive(source, path.name).wheel_metadata("torch"), "zipfile", with_zipfile)


class Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[dict[str, str | None]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.links.append(dict(attrs))


def html_pages() -> None:
    anchor = '<a href="/files/{0}#sha256={1:064x}" data-requires-python="&gt;=3.9">{0}</a><br>\n'
    page = "".join(anchor.format(name, number) for number, name in enumerate(wheel_names(LINKS)))

    def with_html_parser() -> int:
        parser = Anchors()
        parser.feed(page)
        return len(parser.links)

    compare(f"{LINKS:,} HTML links", lambda: len(parse_page(page.encode())), "html.parser", with_html_parser)


def cache_entries(folder: Path) -> None:
    """A warm lock loads each project's versions, and decodes the files of only those that it tries."""
    rows = [[(name, f"/files/{name}", "0" * 64, 1)] * 2 for name in wheel_names(VERSIONS)]
    cache = Cache(folder)
    cache.put("listings", "app", list(map(pack, rows)))
    (folder / "app.json").write_text(json.dumps(rows))

    def with_marshal() -> list[str]:
        entries: Iterable[Any] = (cache.get("listings", "app") for _ in range(PROJECTS))
        return [marshal.loads(entry[0])[0][0] for entry in entries]

    def with_json() -> list[str]:
        return [json.loads((folder / "app.json").read_bytes())[0][0][0] for _ in range(PROJECTS)]

    compare(f"{PROJECTS} cached listings of {VERSIONS} versions", with_marshal, "json", with_json)


def wheel_names(count: int) -> list[str]:
    platforms = "manylinux_2_17_x86_64.manylinux2014_x86_64"
    return [f"app-1.{number}.0-cp311-cp311-{platforms}.whl" for number in range(count)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        wheel_metadata(Path(folder))
        cache_entries(Path(folder))
    html_pages()


if __name__ == "__main__":
    main()
