"""A torch version together with the backend that it was compiled for."""

import re
from functools import cache
from typing import Literal, NamedTuple

from packaging.version import Version

Family = Literal["cpu", "cuda", "rocm", "xpu"]
Origin = Literal["pypi", "index", "direct", "environment"]

_BACKEND = re.compile(r"cpu|xpu|cu\d{2,3}|rocm\d+(\.\d+){1,2}")


def is_backend(text: str) -> bool:
    return _BACKEND.fullmatch(text) is not None


@cache
def family_of(backend: str) -> Family:
    if backend.startswith("cu"):
        return "cuda"
    if backend.startswith("rocm"):
        return "rocm"
    return "xpu" if backend == "xpu" else "cpu"


@cache
def runtime_of(backend: str) -> tuple[int, ...]:
    """The CUDA or ROCm version in a backend's name: `cu126` is (12, 6); `cpu` has none."""
    if backend.startswith("cu"):
        return int(backend[2:-1]), int(backend[-1])
    return tuple(int(part) for part in re.findall(r"\d+", backend))


class Build(NamedTuple):
    """One torch build on one platform."""

    version: str
    """As installed: `2.5.1` from PyPI, `2.5.1+cu121` from the PyTorch index, `2.1.2+git98a6632` from a vendor."""
    backend: str
    origin: Origin
    """`index` is the PyTorch index; `direct` a URL or path that the user named; `environment` an installed torch."""
    archs: tuple[str, ...] = ()
    """Compiled kernels (`8.6`, `12.0+PTX`, `gfx90a`); empty when unknown or not applicable."""
    cxx11_abi: bool | None = None
    glibc: str | None = None
    assumed_from: str | None = None
    """The known build whose facts stand in, when this one is not in the catalogue."""

    @property
    def release(self) -> str:
        return self.version.partition("+")[0]

    @property
    def family(self) -> Family:
        return family_of(self.backend)

    def __str__(self) -> str:
        return self.version if self.version.endswith(f"+{self.backend}") else f"{self.version} ({self.backend})"


def torch_change(old: Build, new: Build) -> str | None:
    """What going from `old` to `new` would do, if that needs `--allow-torch-change`. A rise does not."""
    before, after = Version(old.release), Version(new.release)
    if after < before:
        return f"lower torch from {old} to {new}"
    if new.family != old.family:
        return f"move torch to another kind of accelerator, from {old} to {new}"
    if after == before and new.backend != old.backend:
        return f"switch torch's backend from {old} to {new}"
    return None
