"""A simple index on disk whose lock has a chosen number of packages."""

from __future__ import annotations

import hashlib
import random
import zipfile
from pathlib import Path

VERSIONS = 5


def write_index(root: Path, size: int) -> Path:
    """A tree with cross links, in which one package in ten is capped below its newest release by a later one."""
    draw = random.Random(size)
    for number in range(size):
        children = [f"p{child}>=2" for child in range(3 * number + 1, min(3 * number + 4, size))]
        links = [f"p{draw.randrange(number + 1, size)}" for _ in range(2) if number + 1 < size]
        caps = [f"p{draw.randrange(1, number)}<{VERSIONS}"] if number > 1 and number % 10 == 0 else []
        folder = root / f"p{number}"
        folder.mkdir(parents=True)
        anchors = [_write_wheel(folder, version, children + links + caps) for version in range(1, VERSIONS + 1)]
        (folder / "index.html").write_text(f"<html><body>{''.join(anchors)}</body></html>")
    return root


def _write_wheel(folder: Path, version: int, requires: list[str]) -> str:
    path = folder / f"{folder.name}-{version}-py3-none-any.whl"
    lines = ["Metadata-Version: 2.1", f"Name: {folder.name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {line}" for line in requires]
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{folder.name}-{version}.dist-info/METADATA", "\n".join(lines) + "\n")
    return f'<a href="{path.name}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}">{path.name}</a>'
