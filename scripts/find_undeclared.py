"""Find the releases of a package that import a module which they do not require.

    python scripts/find_undeclared.py "librosa>=0.8" "triton>=2"
    python scripts/find_undeclared.py "trl>=0.7" --start trl.trainer.sft_trainer

The wheel's own imports are followed from its top-level packages, or from --start. Only those that run whenever the
module is imported count: none in a function, a `try` or an `if`. Releases are sampled and bisected as in find_edge.py.
What is listed may still come through another requirement, so lock the release before writing a rule.
"""

import argparse
import ast
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import resolve_name

from find_edge import SAMPLES, releases, runs
from packaging.requirements import Requirement

from accelres.index.archives.archive import Archive
from accelres.index.client import PackageIndex
from accelres.index.configuration import IndexConfig
from accelres.index.metadata.core import parse_core_metadata
from accelres.knowledge.modules import module_table
from accelres.model.errors import AccelresError
from accelres.model.release import DistFile
from accelres.model.target import Platform, Target
from accelres.support.names import normalise, with_parents


def imported(source: bytes, package: str) -> Iterator[str]:
    """Each name may be a module or something in one."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            body = ast.parse(source).body
        except SyntaxError:
            return
    for node in body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def reached(archive: Archive, files: Mapping[str, str], start: list[str]) -> set[str]:
    names = {parent for name in start for parent in with_parents(name)}
    read: set[str] = set()
    while unread := {files[name] for name in names if name in files} - read:
        read |= unread
        for file, source in archive.read_many(sorted(unread)).items():
            for name in imported(source, file.rpartition("/")[0].replace("/", ".")):
                names.update(with_parents(name))
    return names


def undeclared(index: PackageIndex, file: DistFile, start: list[str]) -> str:
    if not file.is_wheel:
        return "no wheel"
    archive = index.open_archive(file)
    paths = list(archive.names())
    files = {path[:-3].removesuffix("/__init__").replace("/", "."): path for path in paths if path.endswith(".py")}
    tops = [name for name in files if "." not in name and name not in ("tests", "test", "examples", "benchmarks")]
    own = {path.partition("/")[0].partition(".")[0] for path in paths}
    table = module_table()
    names = (name for name in reached(archive, files, start or tops) if name.partition(".")[0] not in own)
    foreign = {table.known_part(name) or name.partition(".")[0] for name in names}
    foreign -= {name for name in sys.stdlib_module_names if not table.provider(name)}
    foreign -= {name.partition(".")[0] for name in foreign if "." in name}
    metadata = parse_core_metadata(archive.read(next(path for path in paths if path.endswith(".dist-info/METADATA"))))
    lines = (line for line in metadata.requires_dist if "extra" not in line.partition(";")[2])
    required = [normalise(re.split(r"[^\w.-]", line)[0]) for line in lines]
    missing = [name for name in foreign if set(table.packages_for(name)).isdisjoint(required)]
    return " ".join(sorted(missing)) or "nothing"


def report(index: PackageIndex, wanted: Requirement, start: list[str]) -> None:
    found = releases(index, wanted)
    if not found:
        sys.exit(f"error: no release matches {wanted}")
    answer = cache(lambda position: undeclared(index, found[position][1], start))
    for first, last, result in runs(len(found), answer, -(-len(found) // SAMPLES)):
        print(f"{wanted.name} {found[first][0]} to {found[last][0]}: {result}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("requirements", nargs="+", type=Requirement, help="packages, with the releases to look at")
    parser.add_argument("--start", action="append", default=[], metavar="MODULE")
    parser.add_argument("--cache-dir")
    arguments = parser.parse_args()
    with PackageIndex(IndexConfig.default(arguments.cache_dir), Target("3.11", Platform.parse("linux"))) as index:
        for wanted in arguments.requirements:
            report(index, wanted, arguments.start)


if __name__ == "__main__":
    try:
        main()
    except AccelresError as error:
        sys.exit(f"error: {error}")
