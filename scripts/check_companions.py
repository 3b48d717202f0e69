"""Check each companion's torch range at both ends against the symbols that its Linux wheel needs.

    python scripts/check_companions.py [--cache-dir DIR] [PACKAGE...]

Only ranges that span several torch minors are read; the others are what the wheel was compiled with. Exits 1 if a
range admits a torch that lacks a symbol, and names the releases that have them all.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import cache

from accelres.index.client import IndexConfig, PackageIndex
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import numbers
from accelres.model.errors import AccelresError
from accelres.model.progress import SILENT
from accelres.model.target import Platform, Target
from accelres.support.versions import matches
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.locked import LockedFiles
from accelres.verify.native.symbols import SHARED_LIBRARY, TorchExports, library_of

KNOWLEDGE = Knowledge()
PYTHON = "3.11"
"""The one for which every torch from 1.13 on has a Linux wheel."""
LINKED = [
    name
    for name, entry in KNOWLEDGE.tables.load("curated.toml").items()
    if name != "format" and entry["binding"] in ("tied", "cuda", "abi")
]


def wide_ranges(name: str) -> Iterator[tuple[str, list[str]]]:
    table = KNOWLEDGE.companions
    for version in table.versions(name):
        companion = table.lookup(name, version, None)
        if companion and not (table.is_pure_python(name, version) or table.is_yanked(name, version)):
            admitted = [release for release in KNOWLEDGE.catalogue.releases if matches(companion.torch, release)]
            if len({numbers(release)[:2] for release in admitted}) > 1:
                yield version, admitted


def wanted_symbols(companion: Distribution) -> frozenset[str]:
    found = (library_of(companion, path, SILENT) for path in companion.paths if SHARED_LIBRARY.search(path))
    libraries = list(filter(None, found))
    companion.save()
    wanted = frozenset(symbol for library in libraries for symbol in library.imports)
    return wanted.difference(*(library.exports for library in libraries))


def check(names: list[str], files: LockedFiles) -> bool:
    @cache
    def missing(release: str, wanted: frozenset[str]) -> set[str]:
        torch = files.release("torch", release)
        with closing(TorchExports(torch, SILENT)) as exports:
            symbols = exports.look_up(set(wanted))
        torch.save()
        return symbols

    sound = True
    for name in names:
        for version, admitted in wide_ranges(name):
            wanted = wanted_symbols(files.release(name, version))
            lacking = [end for end in (admitted[0], admitted[-1]) if missing(end, wanted)]
            print(f"{name} {version}: {len(wanted)} symbols, torch {admitted[0]} to {admitted[-1]}", flush=True)
            for end in lacking:
                print(f"  torch {end} lacks {len(missing(end, wanted))}, such as {min(missing(end, wanted))}")
            if lacking:
                print(f"  complete: {' '.join(each for each in admitted if not missing(each, wanted)) or 'none'}")
                sound = False
    return sound


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", default=LINKED, help=", ".join(LINKED))
    parser.add_argument("--cache-dir")
    arguments = parser.parse_args()
    if unknown := set(arguments.packages) - set(LINKED):
        parser.error(f"not a companion that links torch: {', '.join(sorted(unknown))}")
    target = Target(PYTHON, Platform.parse("x86_64-manylinux_2_39"))
    with PackageIndex(IndexConfig.default(arguments.cache_dir), target) as index:
        return 0 if check(arguments.packages, LockedFiles(index, None)) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except AccelresError as error:
        sys.exit(f"error: {error}")
