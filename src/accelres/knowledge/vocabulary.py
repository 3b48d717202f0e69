"""Which names belong to torch's family, and which CUDA backends have a name.

Like the names of GPUs, these are the words of input files and locks. Those must read the same whatever rules are
loaded, so this module is not part of a `Knowledge`. It judges no version.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from accelres.knowledge.tables import bundled_tables
from accelres.model.build import Backend

TORCH = "torch"
TRITON = "triton"


@cache
def in_family(name: str) -> bool:
    """Whether the PyTorch index builds the package for each backend. torch itself is a member."""
    return name in _family()["members"] or is_index_only(name)


@cache
def is_index_only(name: str) -> bool:
    return name in _family()["tritons"] or re.fullmatch(_family()["index_only"], name) is not None


def placeholder_of(name: str) -> str | None:
    """Return the version of the empty release on PyPI, for a package that only the PyTorch index really has."""
    version: str | None = _family()["placeholders"].get(name)
    return version


def is_also_labelled(name: str) -> bool:
    """Whether the PyTorch index has labelled wheels of it, though it is not of the family."""
    return name in _family()["also_labelled"]


def is_triton(name: str) -> bool:
    return name == TRITON or name in _family()["tritons"]


def triton_names() -> tuple[str, ...]:
    return (TRITON, *_family()["tritons"])


def is_accelerator_requirement(name: str) -> bool:
    """Whether torch requires it on account of its backend, as it does every triton."""
    return is_index_only(name) or re.fullmatch(_family()["accelerator_libraries"], name) is not None


def cuda_in_name(name: str) -> int | None:
    """Return the CUDA major in a name such as `cudf-cu12`, `cupy-cuda12x`, `spconv-cu118` or `jax-cuda12-plugin`."""
    found = re.search(r"-cu(?:da)?(1\d)[\dx]?(-|$)", name) if "-cu" in name else None
    return int(found[1]) if found else None


def is_gpu_package(name: str) -> bool:
    """Whether it is outside torch's family and uses CUDA. NVIDIA's libraries are CUDA, and do not count."""
    is_named = cuda_in_name(name) is not None and not name.endswith("-pjrt")
    return name in gpu_packages() or (is_named and not re.fullmatch(r"nvidia-.*-cu\d+", name))


def gpu_packages() -> list[str]:
    """Return the GPU packages whose names do not state their CUDA."""
    names: list[str] = _family()["gpu_packages"]
    return names


def is_decided_after_torch(name: str) -> bool:
    """Whether the solve chooses the package after torch.

    If it were chosen first, its newest release could push torch back to a release that does not pin the same CUDA
    libraries.
    """
    return is_gpu_package(name) and (cuda_in_name(name) is not None or name in _family()["after_torch"])


def rules_moot_on(indexes: Iterable[str | None]) -> set[str]:
    """Return the rules about PyPI's wheels that do not apply, because one of these indexes has other builds."""
    urls = " ".join(filter(None, indexes))
    return {rule for part, rule in _family()["other_builds"].items() if part in urls}


def releases_built_for(backend: Backend) -> list[str]:
    """Return the releases of torch that are known to have been built for the backend."""
    return _releases_by_backend().get(str(backend), [])


@cache
def _family() -> dict[str, Any]:
    return bundled_tables().load("family.json")


@cache
def _releases_by_backend() -> dict[str, list[str]]:
    found = {backend: releases.split() for backend, releases in _family()["early_builds"].items()}
    for record in bundled_tables().load("index.json")["records"]:
        found.setdefault(record["backend"], []).append(record["version"])
    return found


def comes_with_torch(name: str) -> bool:
    """Tell whether this is torch itself, its triton or one of its GPU libraries."""
    return name == TORCH or is_accelerator_requirement(name)
