"""Hold and check the hardware that a person or a file describes."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from accelres.knowledge.gpus import gpu_named
from accelres.model.errors import InputError
from accelres.model.target import Gpu, Platform

VERSION_FIELDS = ("driver", "cuda_compat", "rocm", "cuda_toolkit", "jetpack", "driver_cuda")
QUERY = "nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv"
OLDEST_PYTHON = (3, 7)
_CUDA = r"(?:9|1\d)\.\d(?:\.\d+)?"
# Field: (its shape, what it is, an example).
_SHAPES = {
    "driver": (r"[1-9]\d{2,3}(?:\.\d{1,3}){0,2}", "an NVIDIA driver version", "570.86.15"),
    "cuda_compat": (_CUDA, "a CUDA version", "12.8"),
    "driver_cuda": (_CUDA, "a CUDA version", "12.8"),
    "cuda_toolkit": (_CUDA, "a CUDA version", "12.8"),
    "rocm": (r"(?:[3-9]|1\d)(?:\.\d{1,2}){1,2}", "a ROCm version", "6.4.1"),
    "jetpack": (r"\d(?:\.\d){0,2}", "a JetPack version", "6.2"),
    "python": (r"3\.\d{1,2}(?:\.\d{1,2})?t?", "a Python version", "3.12"),
}
# The vendors that each option can describe. A CUDA toolkit beside an AMD GPU matters: some builds trip over it.
OPTION_VENDORS = {
    "driver": ("nvidia",),
    "cuda_compat": ("nvidia",),
    "rocm": ("amd",),
    "cuda_toolkit": ("nvidia", "amd", "intel"),
}
VENDOR_NAMES = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel", "apple": "Apple"}


class Profile(NamedTuple):
    """A target of which any part may be unsaid."""

    gpus: tuple[Gpu, ...] | None = None
    driver: str | None = None
    cuda_compat: str | None = None
    rocm: str | None = None
    cuda_toolkit: str | None = None
    jetpack: str | None = None
    python: str | None = None
    platform: Platform | None = None
    pasted: bool = False
    driver_cuda: str | None = None


def checked_version(field: str, value: object, place: object) -> str:
    """Check that `value` is a valid version for a Target's `field`, and return it."""
    shape, meaning, example = _SHAPES[field]
    if not isinstance(value, str):
        raise InputError(f"{value!r} is not text", f'put it in quotes, as in "{example}"', place)
    text = value.strip()
    if not re.fullmatch(shape, text, re.ASCII):
        hint = f"write it like {example}"
        if field == "driver" and re.fullmatch(_CUDA, text):
            hint += f"; {text} is a CUDA version, and nvidia-smi prints the driver's to the left of it"
        raise InputError(f"{value!r} is not {meaning}", hint, place)
    if field == "python" and (3, int(text.rstrip("t").split(".")[1])) < OLDEST_PYTHON:
        raise InputError(f"Python {text} is too old to be a target", "use Python 3.7 or newer", place)
    return text


def named_gpus(names: Iterable[str], place: object = "--gpu") -> tuple[Gpu, ...] | None:
    """Parse the values of `--gpu`. The result is None for `auto` or no name, and empty for `none`."""
    words = [word.strip() for name in names for word in name.split(",")]
    distinct = {word.lower().replace("cpu", "none") for word in words}
    special = distinct & {"auto", "none"}
    if special and len(distinct) > 1:
        message = f"{min(special)!r} cannot be combined with another GPU"
        raise InputError(message, "for one lock each, repeat --profile instead", place)
    if not words or "auto" in special:
        return None
    return () if special else one_fleet(map(gpu_named, words), place)


def one_fleet(gpus: Iterable[Gpu], place: object) -> tuple[Gpu, ...]:
    """Sort GPUs and drop duplicates, so that their order does not matter. GPUs of two vendors are refused."""
    fleet = sorted(set(gpus), key=lambda gpu: (len(gpu.arch or ""), gpu.arch or "", gpu.name or ""))
    vendors = sorted({VENDOR_NAMES[gpu.vendor] for gpu in fleet})
    if len(vendors) > 1:
        message = f"no torch build runs on both {' and '.join(vendors)} GPUs"
        raise InputError(message, "make a profile for each vendor and repeat --profile, for one lock each", place)
    named = {gpu.arch for gpu in fleet if gpu.name}
    return tuple(gpu for gpu in fleet if gpu.name or gpu.arch not in named)
