"""Regenerate index_data/builds/pypi.json from torch's wheels on the default index.

    python scripts/refresh_torch_builds.py [--cache-dir DIR] [--check]

One Linux wheel is read per release and processor, by range. Builds on the PyTorch index are kept in index.json.
"""

from __future__ import annotations

import re
import sys
from typing import Any

from build_mining.common import by_platform, first_upload, parser_for, refresh, releases, remembered
from packaging.requirements import Requirement
from packaging.version import Version

from accelres.accelerators.torch.wheel_facts import glibc_of, read_metadata, read_torch_build
from accelres.index.client import IndexFile, PackageIndex
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import dotted, numbers, render
from accelres.knowledge.vocabulary import is_accelerator_requirement
from accelres.model.target import Platform

Record = dict[str, Any]

# The first for Python 3.8, the oldest that can be a target.
OLDEST = Version("1.4")
# Wheels tagged manylinux1 were built on CentOS 7 and need its glibc.
BUILD_IMAGE_GLIBC = "2.17"
KNOWLEDGE = Knowledge()


def read_wheel(index: PackageIndex, wheel: IndexFile) -> Record:
    def read() -> Record:
        archive = index.open_archive(wheel.file)
        build, metadata = read_torch_build(archive, wheel.version, "pypi"), read_metadata(archive)
        return build._asdict() | {"backend": str(build.backend)} | metadata._asdict()

    facts: Record = remembered(index, wheel, "", read)
    return facts


def accelerator_requirements(lines: list[str]) -> list[str]:
    """They are all for Linux, so only conditions on Python are kept."""
    kept = []
    for requirement in map(Requirement, lines):
        if is_accelerator_requirement(requirement.name):
            conditions = re.findall(r'python_version \S+ "[\d.]+"', str(requirement.marker))
            requirement.marker = None
            kept.append("; ".join(filter(None, (str(requirement), " and ".join(conditions).replace('"', "'")))))
    return kept


def wheel_record(index: PackageIndex, platform: Platform, wheels: list[IndexFile]) -> Record:
    names = [wheel.file.filename for wheel in wheels]
    pythons = {
        f"3.{minor}{threads}" for minor, threads in re.findall(r"-cp3(\d+)-(?:cp\d+(t?)m?|none)-", " ".join(names))
    }
    record: Record = {"backend": "cpu", "python": " ".join(sorted(pythons, key=lambda name: (numbers(name), name)))}
    if platform.system == "macos":
        floors = re.findall(r"macosx_(\d+)_(\d+)", " ".join(names))
        return record | {"macos": dotted(min((int(major), int(minor)) for major, minor in floors))}
    if platform.system == "windows":
        return record
    facts, glibc = read_wheel(index, wheels[0]), min((glibc_of(name) or "0" for name in names), key=numbers)
    record["backend"] = facts["backend"]
    record |= {"archs": " ".join(facts["archs"])} if facts["archs"] else {}
    record |= {"glibc": max(glibc, BUILD_IMAGE_GLIBC, key=numbers), "cxx11_abi": facts["cxx11_abi"]}
    return record if record["glibc"] == glibc else record | {"inferred": ["glibc"]}


def release_record(index: PackageIndex, wheels: list[IndexFile]) -> Record:
    platforms = by_platform(wheels)
    facts = read_wheel(index, platforms[Platform("linux", "x86_64")][0])
    records = {platform.key: wheel_record(index, platform, own) for platform, own in platforms.items()}
    return {
        "version": wheels[0].version,
        "date": first_upload(wheels),
        "requires_python": facts["requires_python"],
        "requires": accelerator_requirements(facts["requires_dist"]),
        "wheels": dict(sorted(records.items())),
    }


def mine(index: PackageIndex) -> bytes:
    found = releases(index, "torch").items()
    final = [wheels for version, wheels in found if Version(version) >= OLDEST and not Version(version).is_prerelease]
    about = "torch's wheels on PyPI, as read by scripts/refresh_torch_builds.py"
    return render(
        {"about": about, "indexed_since": KNOWLEDGE.tables.load("index.json")["records"][0]["version"]},
        [release_record(index, wheels) for wheels in final],
    )


if __name__ == "__main__":
    sys.exit(refresh(parser_for(__doc__).parse_args(), {KNOWLEDGE.tables.root / "builds" / "pypi.json": mine}))
