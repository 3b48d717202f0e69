"""Regenerate index_data/builds/gpu_wheels.json from the Linux x86_64 wheels on the default index.

    python scripts/mine_gpu_wheels.py [--cache-dir DIR] [--check]

The wheels are large, so releases are bisected: those between two that were built alike are taken to be alike too.
"""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import Any

from build_mining import cuda_use
from build_mining.common import by_platform, parser_for, refresh, releases, remembered
from packaging.version import Version

from accelres.index.client import IndexFile, PackageIndex
from accelres.knowledge.tables import bundled_tables, render
from accelres.knowledge.vocabulary import cuda_in_name
from accelres.model.target import Platform

Record = dict[str, Any]

LINUX = Platform("linux", "x86_64")
READER = Path(cuda_use.__file__).read_text(encoding="utf-8")
# Package: (its first release that is read, the files that tell).
PACKAGES = {
    "onnxruntime-gpu": ("1.14", r"providers_cuda\.so"),
    "ctranslate2": ("3", r"\.libs/lib(ctranslate2|cudnn)"),
    "tensorflow": ("2.11", r"platform/build_info\.py"),
    **dict.fromkeys(("jax-cuda12-plugin", "jax-cuda13-plugin"), ("0", r"/_(prng|linalg)\.so")),
    **dict.fromkeys(("xgboost", "xgboost-cu12", "xgboost-cu13"), ("2", r"libxgboost\.so")),
    "faiss-gpu": ("1.14", r"faiss.*\.so"),
    **dict.fromkeys(("faiss-gpu-cu11", "faiss-gpu-cu12"), ("0", r"_swigfaiss\.")),
    **dict.fromkeys(("cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x"), ("12", r"cupy_backends/.*\.so|cuda/cufft.*\.so")),
    **dict.fromkeys(("transformer-engine-cu12", "transformer-engine-cu13"), ("1", r"libtransformer_engine\.so")),
    **dict.fromkeys((f"spconv-cu{cuda}" for cuda in (118, 120, 121, 124, 126)), ("2.3.6", r"core_cc.*\.so")),
}


def linux_wheels(index: PackageIndex, name: str) -> list[IndexFile]:
    """Of each final release the largest, since a small one beside it has no GPU code."""
    oldest, found = Version(PACKAGES[name][0]), []
    for version, wheels in releases(index, name).items():
        own = [wheel for wheel in by_platform(wheels).get(LINUX, ()) if not wheel.yanked]
        if own and Version(version) >= oldest and not Version(version).is_prerelease:
            found.append(max(own, key=lambda wheel: wheel.file.size or index.size(wheel.file) or 0))
    return found


def runs(index: PackageIndex, name: str) -> list[Record]:
    """One record for each run of releases that were built alike."""
    wheels, members = linux_wheels(index, name), PACKAGES[name][1]

    def facts(at: int) -> Record:
        def read() -> Record:
            return cuda_use.read_cuda_use(index.open_archive(wheels[at].file), members)

        found: Record = remembered(index, wheels[at], (members, READER), read)
        # Such a wheel may name the libraries of several majors, and loads those of its own.
        return {key: value for key, value in found.items() if key != "cuda" or not cuda_in_name(name)}

    def changes(low: int, high: int) -> list[int]:
        if facts(low) == facts(high):
            return []
        middle = (low + high) // 2
        return [high] if middle == low else changes(low, middle) + changes(middle, high)

    starts = [0, *changes(0, len(wheels) - 1)] if wheels else []
    return [
        {"package": name, "first": wheels[start].version, "last": wheels[end - 1].version, **facts(start)}
        for start, end in zip(starts, [*starts[1:], len(wheels)], strict=False)
    ]


def mine(names: list[str], index: PackageIndex) -> bytes:
    return render({}, [record for name in names for record in runs(index, name)])


def main() -> int:
    table = bundled_tables().root / "builds" / "gpu_wheels.json"
    return refresh(parser_for(__doc__).parse_args(), {table: partial(mine, list(PACKAGES))})


if __name__ == "__main__":
    sys.exit(main())
