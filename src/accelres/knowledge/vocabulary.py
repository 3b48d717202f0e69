"""Which names belong to torch's family, and which CUDA backends have a name.

Like the names of GPUs, these are the words of input files and locks. Those must read the same whatever rules are
loaded, so this module is not part of a `Knowledge`. It judges no version.
"""

import re
from functools import cache
from typing import Any

from accelres.knowledge.tables import Tables
from accelres.model.build import Backend

TORCH = "torch"
TRITON = "triton"


@cache
def in_family(name: str) -> bool:
    """Whether the PyTorch index builds it for each backend. torch is a member."""
    return name in _family()["members"] or is_index_only(name)


@cache
def is_index_only(name: str) -> bool:
    return name in _family()["tritons"] or re.fullmatch(_family()["index_only"], name) is not None


def placeholder_of(name: str) -> str | None:
    """The empty release that stands on PyPI for a member which only the PyTorch index really has."""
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
    """Whether torch requires it on account of its backend."""
    return is_index_only(name) or re.fullmatch(_family()["accelerator_libraries"], name) is not None


def releases_built_for(backend: Backend) -> list[str]:
    """The releases of torch that are known to have been built for it."""
    return _releases_by_backend().get(str(backend), [])


@cache
def _family() -> dict[str, Any]:
    return Tables().load("family.json")


@cache
def _releases_by_backend() -> dict[str, list[str]]:
    found = {backend: releases.split() for backend, releases in _family()["early_builds"].items()}
    for record in Tables().load("index.json")["records"]:
        found.setdefault(record["backend"], []).append(record["version"])
    return found
