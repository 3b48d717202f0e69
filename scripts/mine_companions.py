"""Regenerate index_data/builds/companions/ from the wheels on the default index.

    python scripts/mine_companions.py [--cache-dir DIR] [--check] [PACKAGE...]

One wheel is read per release and platform, by range. index_data/builds/curated.toml names the packages and adds
what no binary says.
"""

from __future__ import annotations

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from build_mining.common import by_platform, first_upload, parser_for, refresh, releases, remembered
from packaging.version import Version

from accelres.accelerators.torch.wheel_facts import curated_range, declared, is_binary, read_companion, read_metadata
from accelres.index.client import IndexFile, PackageIndex
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import numbers, render
from accelres.model.target import Platform

Record = dict[str, Any]

KNOWLEDGE = Knowledge()
CURATED = {name: entry for name, entry in KNOWLEDGE.tables.load("curated.toml").items() if name != "format"}
LINUX = Platform("linux", "x86_64")
THREADS = 4


def read_wheel(index: PackageIndex, name: str, wheel: IndexFile, platform: Platform) -> Record:
    pinned = [other for other, entry in CURATED.items() if entry.get("pinned_by") == name]

    def read() -> Record:
        archive = index.open_archive(wheel.file)
        companion, metadata = read_companion(KNOWLEDGE, name, archive, platform), read_metadata(archive)
        return {
            "pin": companion.pin,
            "pure": not any(map(is_binary, archive.names())),
            "wheel": companion.wheel_record(),
            # Before 0.5.3, sglang kept its server's requirements in an extra.
            "server": {other: declared(metadata, other, extra="srt") for other in ("torch", *pinned) if pinned},
        }

    facts: Record = remembered(index, wheel, [item for item in CURATED[name].items() if item[0] != "ranges"], read)
    return facts


def read_release(index: PackageIndex, name: str, wheels: list[IndexFile]) -> dict[str, Record]:
    """By platform, Linux x86_64 first. A wheel for `any` counts as that: some of them hold its binaries."""
    chosen = {LINUX: wheels[0]} if wheels[0].file.filename.endswith("-any.whl") else {}
    chosen |= {platform: own[0] for platform, own in by_platform(wheels).items()}
    if CURATED[name]["binding"] == "none":
        chosen = dict([next(iter(chosen.items()), (LINUX, wheels[0]))])
    return {platform.key: read_wheel(index, name, wheel, platform) for platform, wheel in chosen.items()}


def release_record(name: str, wheels: list[IndexFile], facts: dict[str, Record]) -> Record:
    version, first = wheels[0].version, next(iter(facts.values()))
    override = curated_range(CURATED[name], version, first["pin"]) or {}
    record = {
        "version": version,
        "date": first_upload(wheels),
        "yanked": all(wheel.yanked for wheel in wheels) or None,
        "pure": all(found["pure"] for found in facts.values()) or None,
        "pin": first["pin"],
        "torch": override.get("torch"),
        "inferred": override.get("inferred"),
        "wheels": {platform: found["wheel"] for platform, found in facts.items() if found["wheel"]},
    }
    return {key: value for key, value in record.items() if value is not None}


def torch_minors_of_pinner(index: PackageIndex, name: str) -> dict[Version, set[tuple[int, ...]]]:
    """For each release of `name` that its pinner names, the torch minors that it is pinned beside."""
    pinner = CURATED[name]["pinned_by"]
    minors: dict[Version, set[tuple[int, ...]]] = {}
    for wheels in releases(index, pinner).values():
        server = next(iter(read_release(index, pinner, wheels).values()))["server"]
        if all((server[package] or "").startswith("==") for package in (name, "torch")):
            minors.setdefault(Version(server[name][2:]), set()).add(numbers(server["torch"][2:])[:2])
    return minors


def range_by_pinner(version: Version, minors: dict[Version, set[tuple[int, ...]]]) -> str:
    """A release that nobody pins lies between its neighbours."""
    before = max((other for other in minors if other <= version), default=min(minors))
    after = min((other for other in minors if other >= version), default=max(minors))
    low, high = min(minors[before] | minors[after]), max(minors[before] | minors[after])
    return f"=={low[0]}.{low[1]}.*" if low == high else f">={low[0]}.{low[1]},<{high[0]}.{high[1] + 1}"


def mine(name: str, index: PackageIndex) -> bytes:
    curated, found = CURATED[name], list(releases(index, name).values())
    with ThreadPoolExecutor(THREADS) as pool:
        read = list(pool.map(partial(read_release, index, name), found))
    records = [release_record(name, wheels, facts) for wheels, facts in zip(found, read, strict=True) if facts]
    if "pinned_by" in curated:
        minors = torch_minors_of_pinner(index, name)
        for record in records:
            if not (record.get("pin") or record.get("torch")):
                record |= {"torch": range_by_pinner(Version(record["version"]), minors), "inferred": True}
    return render({key: curated[key] for key in ("cuda_only", "older") if key in curated}, records)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", default=list(CURATED), help=", ".join(CURATED))
    arguments = parser.parse_args()
    if unknown := set(arguments.packages) - set(CURATED):
        parser.error(f"curated.toml has no table for {', '.join(sorted(unknown))}")
    folder = KNOWLEDGE.tables.root / "builds" / "companions"
    return refresh(arguments, {folder / f"{name}.json": partial(mine, name) for name in arguments.packages})


if __name__ == "__main__":
    sys.exit(main())
