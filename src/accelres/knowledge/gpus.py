"""Find a GPU's vendor and architecture from the name that people and drivers give it."""

import difflib
import re
from functools import cache
from typing import Any

from accelres.knowledge.tables import bundled_tables
from accelres.model.errors import InputError
from accelres.model.target import Gpu, Vendor

GFX = r"gfx[1-9]\d?[0-9a-f]{2}"
_CAPABILITY = re.compile(r"(?:sm|compute|cc)[_ -]?([3-9]|1\d)\.?(\d)[af]?|([3-9]|1\d)\.(\d)")
_GLUED_SUFFIX = re.compile(r"(?<=\d)(?=(?:ti|super|tisuper|xtx|xt|gre|sxm\d?|pcie|nvl|blackwell)\b)")
# People leave the brand out: `4090`, `A6000`, `Orin`.
_BRAND = re.compile(r"^(?:(?:RTX|GTX|RX|Radeon) (?=[A\d])|Quadro (?=[KMP]|RTX 8)|Jetson (?!Nano))")
_LONGEST_NAME_IN_WORDS = 4
_HOW_TO_NAME = "name a product (h100, 'RTX 5090', mi250), an architecture (sm_90, gfx90a), xpu, apple, none or auto"


def gpu_named(name: str) -> Gpu:
    """Return the GPU that a user means by a product, an architecture or a vendor."""
    text = name.strip().lower()
    if match := _CAPABILITY.fullmatch(text):
        return Gpu("nvidia", "sm_" + "".join(filter(None, match.groups())))
    if match := re.fullmatch(rf"({GFX})(?::\w+[+-])*", text):
        return Gpu("amd", match[1])
    if re.fullmatch(r"mps|metal|apple(silicon)?|(apple)?m\d(pro|max|ultra)?", "".join(_words(text))):
        return Gpu("apple")
    if re.match(r"xpu$|intel\b|arc(\b|[ab]\d)", text):
        return Gpu("intel")
    gpu = product(name)
    if gpu is None:
        raise InputError(f"unknown GPU {name!r}", _suggestion(text) + _HOW_TO_NAME)
    return gpu


def product(name: str) -> Gpu | None:
    """Find the listed product within a name such as `NVIDIA A100-SXM4-80GB`. Return None unless it is certain."""
    words, known = _words(name), _products()
    found, start = [], 0
    while start < len(words):
        ends = range(min(len(words), start + _LONGEST_NAME_IN_WORDS), start, -1)
        end = next((end for end in ends if "".join(words[start:end]) in known), None)
        if end:
            found.append(known["".join(words[start:end])])
        start = end or start + 1
    if not found and name.endswith("..."):
        # nvidia-smi cuts long names. What is left may still admit only one architecture.
        stem = "".join(word for word in words if word not in ("nvidia", "geforce", "tesla"))
        found = [gpu._replace(name=name) for key, gpu in known.items() if key.startswith(stem)]
    return found[0] if len({gpu.arch for gpu in found}) == 1 else None


def is_jetson(gpu: Gpu) -> bool:
    return any(_products()["".join(_words(name))].arch == gpu.arch for name in _table()["jetson"]["chips"].values())


def needs_arm(gpu: Gpu) -> bool:
    listed = product(gpu.name) if gpu.name else None
    return is_jetson(gpu) or (listed is not None and listed.name in _table()["nvidia"]["arm"])


def jetson_with_chip(chip: str) -> Gpu | None:
    name = _table()["jetson"]["chips"].get(chip)
    return product(name) if name else None


def jetpack_of(l4t: str) -> str | None:
    releases: dict[str, str] = _table()["jetson"]["jetpack"]
    return releases.get(l4t) or releases.get(l4t.partition(".")[0])


def is_integrated(gpu: Gpu) -> bool:
    return is_small_integrated(gpu) or gpu.arch in _table()["amd"]["large-integrated"]


def is_small_integrated(gpu: Gpu) -> bool:
    return gpu.arch in _table()["amd"]["small-integrated"]


def intel_card(device_id: str) -> Gpu | None:
    """Return the discrete Intel GPU with this PCI device id (four hex digits)."""
    cards = _table()["intel"]["cards"].items()
    return next((Gpu("intel", name=name) for name, prefixes in cards if device_id.startswith(tuple(prefixes))), None)


def is_intel_integrated_arc(device_id: str) -> bool:
    return device_id.startswith(tuple(_table()["intel"]["integrated"]))


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", _GLUED_SUFFIX.sub(" ", name.lower()))


def _suggestion(text: str) -> str:
    known, key = _products(), "".join(_words(text))
    close = [other for other in known if len(key) > 2 and key in other] or difflib.get_close_matches(key, known)
    names = list(dict.fromkeys(str(known[other]) for other in close))[:3]
    return f"did you mean {' or '.join(names)}?\n" if names else ""


def _table() -> dict[str, Any]:
    return bundled_tables().load("gpus.json", folder=".")


@cache
def _products() -> dict[str, Gpu]:
    vendors: tuple[Vendor, ...] = ("nvidia", "amd")
    return {
        "".join(filter(str.isalnum, spelling.lower())): Gpu(vendor, arch, name)
        for vendor in vendors
        for arch, names in _table()[vendor]["products"].items()
        for name in names
        for spelling in (name, _BRAND.sub("", name))
    }
