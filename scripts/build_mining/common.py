"""Choosing one wheel per platform, remembering what it said, and writing a table."""

from __future__ import annotations

import argparse
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from packaging.version import Version

from accelres.accelerators.torch import binaries, wheel_facts
from accelres.index.client import IndexConfig, IndexFile, PackageIndex
from accelres.model.errors import AccelresError
from accelres.model.target import Platform, Target
from accelres.support.files import write_atomically

PLATFORMS = {
    r"linux.*x86_64": Platform("linux", "x86_64"),
    r"linux.*aarch64": Platform("linux", "aarch64"),
    r"macosx.*arm64": Platform("macos", "aarch64"),
    r"macosx.*x86_64": Platform("macos", "x86_64"),
    r"win_amd64": Platform("windows", "x86_64"),
    r"win_arm64": Platform("windows", "aarch64"),
}
_READERS = hashlib.sha256(b"".join(Path(str(m.__file__)).read_bytes() for m in (binaries, wheel_facts))).hexdigest()


def releases(index: PackageIndex, name: str) -> dict[str, list[IndexFile]]:
    """The wheels of each release, oldest release first."""
    found: dict[str, list[IndexFile]] = {}
    for entry in sorted(index.all_files(name), key=lambda entry: (Version(entry.version), entry.file.filename)):
        if entry.file.is_wheel and "+" not in entry.version:
            found.setdefault(entry.version, []).append(entry)
    if not found:
        sys.exit(f"the index has no wheels of {name}")
    return found


def by_platform(wheels: list[IndexFile]) -> dict[Platform, list[IndexFile]]:
    found = {
        platform: [wheel for wheel in wheels if re.search(pattern, wheel.file.filename.rpartition("-")[2])]
        for pattern, platform in PLATFORMS.items()
    }
    return {platform: own for platform, own in found.items() if own}


def first_upload(wheels: list[IndexFile]) -> str:
    return min(wheel.upload_time for wheel in wheels)[:10]


def remembered(index: PackageIndex, wheel: IndexFile, salt: object, read: Callable[[], Any]) -> Any:
    """`read()`, cached until the wheel, the readers' code or `salt` changes."""
    key = f"{wheel.file.filename} {wheel.file.sha256} {_READERS} {salt}"
    facts = index.cache.get("mined-builds", key)
    if facts is None:
        print(wheel.file.filename, flush=True)
        facts = read()
        index.cache.put("mined-builds", key, facts)
    return facts


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache-dir")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if a table would change")
    return parser


def refresh(arguments: argparse.Namespace, tables: dict[Path, Callable[[PackageIndex], bytes]]) -> int:
    stale = False
    try:
        with PackageIndex(IndexConfig.default(arguments.cache_dir), Target("3.12", Platform.parse("linux"))) as index:
            for path, mine in tables.items():
                data = mine(index)
                changed = not path.exists() or path.read_bytes() != data
                print(f"{path.name}: {'changed' if changed else 'unchanged'}", flush=True)
                stale |= changed
                if changed and not arguments.check:
                    write_atomically(path, data)
    except AccelresError as error:
        sys.exit(f"error: {error}")
    return int(stale and arguments.check)
