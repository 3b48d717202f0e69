"""Write index_data/builds/modules.json, which says what modules each well-known package provides.

    python scripts/mine_modules.py

The packages are those that the rules, the tuning benchmarks and module_packages.toml name, and all that they require.
Only the file list of each one's newest Linux wheel is read, by range requests, or else that of its newest sdist.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from build_mining.common import parser_for, refresh
from packaging.requirements import Requirement

from accelres.index.client import PackageIndex
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import render
from accelres.knowledge.vocabulary import is_accelerator_requirement
from accelres.model.errors import BadMetadataError, NeedsBuildError
from accelres.model.release import HAS_WHEEL, NEAR_WHEEL
from accelres.support.names import normalise, with_parents
from accelres.support.parallel import in_threads
from accelres.support.text import parse_toml, read_text
from accelres.verify.files.layout import entry_modules, module_files, outermost_modules, sdist_paths, wheel_paths

ROOT = Path(__file__).resolve().parents[1]
NATIVE = (".c", ".cc", ".cpp", ".cu", ".pyx", ".rs", ".f", ".f90", ".so")
Record = dict[str, Any]


def toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), str(path))


def named_packages(listed: list[str]) -> Iterator[str]:
    yield from listed
    yield from toml(ROOT / "scripts" / "import_packages.toml")["packages"]
    for file in (*(ROOT / "benchmarks").glob("*_stacks.toml"), ROOT / "benchmarks" / "probed_libraries.toml"):
        stacks = toml(file)["stack"]
        for stack in stacks.values() if isinstance(stacks, dict) else stacks:
            yield from (Requirement(line).name for line in stack["requirements"])
    tuning = toml(ROOT / "benchmarks" / "tuning_libraries.toml")
    yield from (Requirement(line).name for group in tuning.values() for line in group)
    knowledge = Knowledge.load()
    yield from knowledge.companions.names
    yield from (name for bound in knowledge.bounds for name in (bound.package, *bound.when))
    yield from (name for overlap in knowledge.overlaps for name in overlap.packages)


def read_package(index: PackageIndex, name: str) -> tuple[Record | None, list[str]]:
    """Return the package's record, or None if its modules cannot be told, and the packages that it requires."""
    listing = index.listing(name)
    ordinary = [position for position, flags in enumerate(listing.flags) if flags in (0, HAS_WHEEL)]
    position = next((position for position in ordinary if listing.flags[position]), next(iter(ordinary), None))
    if position is None:
        return None, []
    version, file = listing.versions[position], listing.files(position)[0]
    try:
        required = [need.name for need in index.metadata(name, version, file).dependencies if not need.direct]
    except (BadMetadataError, NeedsBuildError):
        required = []
    members: Any = index.cache.get("mined-members", file.filename)
    if members is None:
        print(file.filename, flush=True)
        members = list(index.open_archive(file).names())
        index.cache.put("mined-members", file.filename, members)
    has_native_code = any(member.endswith(NATIVE) for member in members)
    is_pure = not (has_native_code or any(flags & NEAR_WHEEL for flags in listing.flags))
    paths = wheel_paths(members) if file.is_wheel else sdist_paths(members, name)
    if not (file.is_wheel or (is_pure and paths)):
        return None, []
    modules = module_files(paths)
    # A folder without `__init__` that is named after the package is the package, as `optimum` is.
    entries = [top for top in modules if "." not in top and normalise(top) == name] or entry_modules(modules, name)
    others = sorted(each for each in outermost_modules(modules) if not set(with_parents(each)) & set(entries))
    record = {"package": name, "version": version, "modules": entries} | ({"others": others} if others else {})
    # It matters only where some release has no wheel. A package that once compiled against torch may be pure today.
    knowledge, has_bare_sdist = Knowledge.load(), not all(listing.flags[position] for position in ordinary)
    is_marked = is_pure and has_bare_sdist and not (knowledge.compiled(name) or name in knowledge.companions.names)
    return record | ({"pure": True} if is_marked else {}), required


def mine(index: PackageIndex) -> bytes:
    settings = toml(ROOT / "scripts" / "module_packages.toml")
    records: dict[str, Record | None] = {}
    names = set(map(normalise, named_packages(settings["packages"])))
    while unread := sorted(name for name in names - records.keys() if not is_accelerator_requirement(name)):
        for name, (record, required) in zip(unread, in_threads(partial(read_package, index), unread, 4), strict=True):
            records[name] = record
            names.update(required)
    found = [record for _, record in sorted(records.items()) if record]
    for module, package in settings["usual"].items():
        record = records.get(package) or {}
        if module not in (*record.get("modules", ()), *record.get("others", ())):
            sys.exit(f"error: the wheel of {package} has no module {module}")
    return render({"usual": settings["usual"]}, found)


if __name__ == "__main__":
    sys.exit(refresh(parser_for(__doc__).parse_args(), {ROOT / "index_data" / "builds" / "modules.json": mine}))
