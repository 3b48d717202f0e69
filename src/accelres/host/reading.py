"""Hold what a tool's output says about a machine."""

from __future__ import annotations

import re
from typing import NamedTuple

from accelres.knowledge.gpus import intel_card, product
from accelres.knowledge.tables import numbers
from accelres.model.target import Gpu, Vendor

VERSION = r"\d+(?:\.\d+)+"


class Reading(NamedTuple):
    """The facts in a text, with None or nothing for those it omits. Tuples have one entry for each GPU shown."""

    vendor: Vendor | None = None
    names: tuple[str, ...] = ()
    compute_caps: tuple[str, ...] = ()
    """An empty entry is a GPU whose capability was not available."""
    gfx: tuple[str, ...] = ()
    pci_ids: tuple[str, ...] = ()
    is_gpu: bool | None = None
    driver: str | None = None
    """This is the kernel driver's version, for any vendor."""
    driver_cuda: str | None = None
    """This is the newest CUDA that the driver runs, and says nothing of a toolkit."""
    error: str | None = None
    jetson: bool | None = None
    jetpack: str | None = None
    toolkit_cuda: str | None = None
    toolkit_rocm: str | None = None
    torch: str | None = None
    torch_cuda: str | None = None
    torch_hip: str | None = None
    torch_rocm: str | None = None
    torch_xpu: str | None = None
    os: str | None = None
    os_version: str | None = None
    arch: str | None = None
    python: str | None = None
    glibc: str | None = None

    def completed_by(self, other: Reading) -> Reading:
        if self.vendor and other.vendor and self.vendor != other.vendor:
            return self
        return Reading._make(theirs if mine in (None, ()) else mine for mine, theirs in zip(self, other, strict=True))

    def gpus(self) -> tuple[Gpu, ...]:
        """List the distinct GPUs. An NVIDIA or AMD one has no `arch` if neither the text nor its name gives one."""
        if self.vendor is None:
            cards = (intel_card(pci_id[5:]) for pci_id in self.pci_ids if pci_id.startswith("8086:"))
            has_nvidia = any(pci_id.startswith("10de:") for pci_id in self.pci_ids)
            return (Gpu("nvidia"),) if has_nvidia else tuple(dict.fromkeys(filter(None, cards)))
        archs = self.gfx or tuple(cap and f"sm_{cap.replace('.', '')}" for cap in self.compute_caps)
        names = self.names if len(self.names) == len(archs) or not archs else ("",) * len(archs)
        gpus = []
        for name, arch in zip(names, archs or ("",) * len(names), strict=True):
            listed = None if arch else product(name)
            known_arch = listed.arch if listed and listed.vendor == self.vendor else None
            gpus.append(Gpu(self.vendor, arch or known_arch, name or None))
        return tuple(dict.fromkeys(gpus))


def first(pattern: str, text: str) -> str | None:
    """Return the first group of the first match; `^` and `$` match at each line."""
    match = re.search(pattern, text, re.MULTILINE)
    return match[1].strip() if match else None


def every(pattern: str, text: str) -> tuple[str, ...]:
    return tuple(found.strip() for found in re.findall(pattern, text, re.MULTILINE))


def oldest(versions: tuple[str, ...]) -> str | None:
    """Return the oldest version. Output from several nodes may show several drivers, and a lock must run on all."""
    return min(versions, key=numbers, default=None)
