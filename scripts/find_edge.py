"""Find the releases of a package in which a file, or a pattern in a file, comes and goes.

    python scripts/find_edge.py "triton>=2" triton/ops/__init__.py
    python scripts/find_edge.py "diffusers>=0.20" diffusers/utils/dynamic_modules_utils.py cached_download

If the pattern has a group, releases are told apart by what it captures. Evenly spaced releases are read, and
each difference between two of them is bisected, so a change that is undone between two samples needs --every.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import cache
from itertools import groupby, pairwise

from packaging.requirements import Requirement
from packaging.version import Version

from accelres.index.client import PackageIndex
from accelres.index.configuration import IndexConfig
from accelres.model.errors import AccelresError
from accelres.model.release import DistFile
from accelres.model.target import Platform, Target

SAMPLES = 8


def releases(index: PackageIndex, wanted: Requirement) -> list[tuple[str, DistFile]]:
    """Final releases, oldest first, each with its Linux wheel if it has one."""

    def preference(file: DistFile) -> tuple[bool, bool]:
        return file.is_wheel, "linux" in file.filename and "x86_64" in file.filename

    files = sorted(index.all_files(wanted.name), key=lambda found: (Version(found.version), preference(found.file)))
    final = [found for found in files if not found.yanked and not Version(found.version).is_prerelease]
    return list({found.version: found.file for found in final if found.version in wanted.specifier}.items())


def probe(index: PackageIndex, file: DistFile, member: str, pattern: re.Pattern[str] | None) -> str:
    archive = index.open_archive(file)
    members = [name for name in archive.names() if fnmatch(name if file.is_wheel else name.partition("/")[2], member)]
    if not members:
        return "no such file"
    if pattern is None:
        return "present"
    for data in archive.read_many(members).values():
        if match := pattern.search(data.decode(errors="replace")):
            return f"found {match[1]!r}" if pattern.groups else "found"
    return "not found"


def runs(count: int, answer: Callable[[int], str], stride: int) -> Iterator[tuple[int, int, str]]:
    """The first and last position of each run of equal answers."""

    def bisect(low: int, high: int) -> list[int]:
        if high - low < 2 or answer(low) == answer(high):
            return [high]
        middle = (low + high) // 2
        return bisect(low, middle) + bisect(middle, high)

    samples = sorted({*range(0, count, stride), count - 1})
    read = [0, *(position for low, high in pairwise(samples) for position in bisect(low, high))]
    for found, group in groupby(read, answer):
        positions = list(group)
        yield positions[0], positions[-1], found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("requirement", help="the package, and the releases to look at")
    parser.add_argument("member", help="a path inside the archive; * is allowed")
    parser.add_argument("pattern", nargs="?", help="a regular expression")
    parser.add_argument("--every", action="store_true", help="read every release")
    parser.add_argument("--cache-dir")
    arguments = parser.parse_args()
    try:
        wanted = Requirement(arguments.requirement)
        pattern = re.compile(arguments.pattern) if arguments.pattern else None
    except (ValueError, re.error) as error:
        parser.error(str(error))
    with PackageIndex(IndexConfig.default(arguments.cache_dir), Target("3.11", Platform.parse("linux"))) as index:
        found = releases(index, wanted)
        if not found:
            parser.error(f"no release matches {wanted}")
        answer = cache(lambda position: probe(index, found[position][1], arguments.member, pattern))
        for first, last, result in runs(len(found), answer, 1 if arguments.every else -(-len(found) // SAMPLES)):
            print(f"{found[first][0]} to {found[last][0]}: {result}")


if __name__ == "__main__":
    try:
        main()
    except AccelresError as error:
        sys.exit(f"error: {error}")
