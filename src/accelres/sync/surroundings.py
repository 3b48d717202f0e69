"""Sum up what surrounds a project on this machine, cheaply enough for every `run`. No program is started."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_DRIVER_FILES = ("/sys/module/nvidia/version", "/sys/module/amdgpu/version", "/etc/nv_tegra_release")
_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_PCI_DRIVERS = ("nvidia", "amdgpu", "i915", "xe")
_SMI = "nvidia-smi.exe" if sys.platform == "win32" else "nvidia-smi"


def hardware_checksum() -> str:
    """Return a word that changes with the models of the GPUs and with their driver, and is the same on like nodes."""
    return f"{zlib.crc32(repr(list(_hardware_facts())).encode(errors='replace')):08x}"


def python_path() -> list[str]:
    """Return the folders on PYTHONPATH."""
    return [str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _hardware_facts() -> Iterator[object]:
    yield from map(_content, _DRIVER_FILES)
    yield from map(os.path.exists, _DEVICE_FILES)
    for folder in (f"/sys/bus/pci/drivers/{driver}" for driver in _PCI_DRIVERS):
        with suppress(OSError):
            slots = (name for name in os.listdir(folder) if ":" in name)  # noqa: PTH208
            yield sorted({_content(f"{folder}/{slot}/device") for slot in slots})
    # Windows, WSL and some sandboxes show none of those files, but every driver brings its own nvidia-smi.
    for folder in (*os.get_exec_path(), "/usr/lib/wsl/lib"):
        with suppress(OSError, ValueError):
            state = os.stat(f"{folder}/{_SMI}")  # noqa: PTH116
            yield state.st_size, state.st_mtime_ns
            break
    yield os.environ.get("HSA_OVERRIDE_GFX_VERSION"), "compat" in os.environ.get("LD_LIBRARY_PATH", "")


def _content(file: str) -> bytes:
    with suppress(OSError), open(file, "rb") as opened:  # noqa: PTH123
        return opened.read()
    return b""
