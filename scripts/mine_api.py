"""Regenerate index_data/api/ from the Linux wheels of torch and torchvision on the default index.

    python scripts/mine_api.py [--cache-dir DIR] [--check] [PACKAGE...]

Only the Python files and two libraries of each wheel are fetched, by range. The output depends on nothing but them.
"""

from __future__ import annotations

import argparse
import gc
import sys

from api_mining.table import Table
from api_mining.wheels import WheelReader
from packaging.version import Version

from accelres.index.client import IndexConfig, PackageIndex
from accelres.knowledge.tables import bundled_tables
from accelres.model.errors import AccelresError
from accelres.model.release import DistFile
from accelres.model.target import Platform, Target
from accelres.support.files import write_atomically

OLDEST = {"torch": Version("1.13"), "torchvision": Version("0.14")}


def wheels(index: PackageIndex, package: str) -> dict[Version, DistFile]:
    """One wheel for each final release, oldest first. All of a release's wheels hold the same Python code."""
    chosen: dict[Version, DistFile] = {}
    for entry in sorted(index.all_files(package), key=lambda entry: (Version(entry.version), entry.file.filename)):
        version, name = Version(entry.version), entry.file.filename
        is_final = not (version.is_prerelease or version.local)
        if is_final and version >= OLDEST[package] and "manylinux" in name and name.endswith("x86_64.whl"):
            chosen.setdefault(version, entry.file)
    return chosen


def mine(index: PackageIndex, package: str) -> bytes:
    reader, table = WheelReader(index.cache), Table()
    for version, file in wheels(index, package).items():
        print(file.filename, flush=True)
        table.add(str(version), reader.read(package, index.open_archive(file)))
    if not table.releases:
        sys.exit(f"the index has no wheels of {package}")
    return table.render()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", default=list(OLDEST), help=" or ".join(OLDEST))
    parser.add_argument("--cache-dir")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if a table would change")
    arguments = parser.parse_args()
    if unknown := set(arguments.packages) - set(OLDEST):
        parser.error(f"no history is kept for {', '.join(sorted(unknown))}")
    gc.disable()  # syntax trees hold no cycles, so the collector would only cost time
    stale = False
    with PackageIndex(IndexConfig.default(arguments.cache_dir), Target("3.12", Platform.parse("linux"))) as index:
        for package in arguments.packages:
            path, data = bundled_tables().root / "api" / f"{package}.jsonl", mine(index, package)
            changed = not path.exists() or path.read_bytes() != data
            print(f"{path.name}: {len(data):,} bytes, {'changed' if changed else 'unchanged'}")
            stale |= changed
            if changed and not arguments.check:
                write_atomically(path, data)
    return int(stale and arguments.check)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except AccelresError as error:
        sys.exit(f"error: {error}")
