"""A backend, and a torch version together with the backend that it was compiled for."""

import re
from functools import cache
from typing import Literal, NamedTuple

Family = Literal["cpu", "cuda", "rocm", "xpu"]
Origin = Literal["pypi", "index", "direct", "environment"]

FAMILY_NAMES = {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU"}


class Backend(NamedTuple):
    """A vendor's runtime and its version. `cu126` is CUDA (12, 6), and `cu12` is any CUDA 12."""

    family: Family
    version: tuple[int, ...] = ()

    @classmethod
    def parse(cls, name: str) -> "Backend":
        """Return the backend of this name, or raise ValueError. `backend_named` returns None instead."""
        backend = backend_named(name)
        if backend is None:
            raise ValueError(f"unknown backend {name!r}")
        return backend

    @property
    def major(self) -> int:
        return self.version[0]

    @property
    def is_major_only(self) -> bool:
        return len(self.version) == 1

    def without_minor(self) -> "Backend":
        return self._replace(version=self.version[:1])

    def covers(self, other: "Backend") -> bool:
        """Whether asking for this backend admits the other."""
        return self == other or (self.is_major_only and self == other.without_minor())

    def __str__(self) -> str:
        if self.family == "cuda":
            return "cu" + "".join(map(str, self.version))
        return self.family + ".".join(map(str, self.version))


CPU = Backend("cpu")
XPU = Backend("xpu")


@cache
def backend_named(name: str) -> Backend | None:
    if cuda := re.fullmatch(r"cu(1\d)|cu([1-9]\d?)(\d)", name):
        return Backend("cuda", tuple(int(part) for part in cuda.groups() if part))
    if rocm := re.fullmatch(r"rocm(\d+(?:\.\d+){1,2})", name):
        return Backend("rocm", tuple(map(int, rocm[1].split("."))))
    return {"cpu": CPU, "xpu": XPU}.get(name)


def backend_of_label(version: str) -> Backend | None:
    """Return the backend that the label of a version such as `2.5.1+cu121` names."""
    return backend_named(version.partition("+")[2])


class Build(NamedTuple):
    """One torch build on one platform."""

    version: str
    """As installed: `2.5.1` from PyPI, `2.5.1+cu121` from the PyTorch index, `2.1.2+git98a6632` from a vendor."""
    backend: Backend
    origin: Origin
    """`index` is the PyTorch index; `direct` a URL or path that the user named; `environment` an installed torch."""
    archs: tuple[str, ...] = ()
    """Compiled kernels (`8.6`, `12.0+PTX`, `gfx90a`); empty when unknown or not applicable."""
    cxx11_abi: bool | None = None
    glibc: str | None = None
    assumed_from: str | None = None
    """The known build whose facts stand in, when this one is not in the catalogue."""
    is_read: bool = False
    """Whether its own wheel was read. Then only its kernels can be assumed."""

    @property
    def has_assumed_backend(self) -> bool:
        """Whether its backend and ABI are guessed from another release, so that they prove nothing."""
        return self.origin == "pypi" and bool(self.assumed_from) and not self.is_read

    @property
    def release(self) -> str:
        return self.version.partition("+")[0]

    @property
    def family(self) -> Family:
        return self.backend.family

    @property
    def is_labelled(self) -> bool:
        return backend_of_label(self.version) == self.backend

    def to_json(self) -> dict[str, str]:
        return {"version": self.version, "backend": str(self.backend), "origin": self.origin}

    def __str__(self) -> str:
        return self.version if self.is_labelled else f"{self.version} ({self.backend})"


def torch_change(old: Build, new: Build) -> str | None:
    """Describe the change from `old` to `new` if it needs `--allow-torch-change`. A plain upgrade does not."""
    from packaging.version import Version

    before, after = Version(old.release), Version(new.release)
    if after < before:
        return f"lower torch from {old} to {new}"
    if new.family != old.family:
        return f"move torch to another kind of accelerator, from {old} to {new}"
    if after == before and new.backend != old.backend:
        return f"switch torch's backend from {old} to {new}"
    return None
