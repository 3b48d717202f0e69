"""Which wheels install on a target that need not be this machine."""

import re
from itertools import chain

from packaging import tags

from accelres.model.target import Platform, Target

NEAR = -1
"""The rank of a wheel for this system and processor, but for another Python or a newer libc."""
FOREIGN = -2

_MOST_TAGS = 4096
_SYSTEM_VERSION = re.compile(r"(?:manylinux|macosx)_([0-9]{1,3})_([0-9]{1,3})")
_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class TagRanks(dict[str, int]):
    """Maps what follows a wheel's version, `cp312-abi3-win_amd64.whl`, to its rank (0 is best), NEAR or FOREIGN."""

    def __init__(self, target: Target) -> None:
        python = target.python_release[:2]
        interpreter = f"cp{python[0]}{python[1]}"
        abi = interpreter + ("t" if target.python.endswith("t") else "m" if python < (3, 8) else "")
        platforms = platform_tags(target.platform)
        supported = chain(
            tags.cpython_tags(python, [abi], platforms), tags.compatible_tags(python, interpreter, platforms)
        )
        self._ranks: dict[tags.Tag, int] = {}
        for rank, tag in enumerate(supported):
            self._ranks.setdefault(tag, rank)
        self._platform, self._best_platform = target.platform, platforms[0]
        self._needed: dict[str, tuple[int, int] | None] = {}

    def __missing__(self, ending: str) -> int:
        try:
            stated = tags.parse_tag("-".join(ending.removesuffix(".whl").split("-")[-3:]), limit=_MOST_TAGS)
        except ValueError:
            return FOREIGN
        ranks = [self._ranks[tag] for tag in stated if tag in self._ranks]
        self[ending] = min(ranks) if ranks else NEAR if any(self._is_near(tag.platform) for tag in stated) else FOREIGN
        return self[ending]

    def system_needed(self, ending: str) -> tuple[int, int] | None:
        """Return the least glibc or macOS on which a NEAR wheel would install, or None if that would not be enough."""
        if ending not in self._needed:
            interpreter, _, platforms = ending.removesuffix(".whl").rpartition("-")
            stated = [(int(major), int(minor)) for major, minor in _SYSTEM_VERSION.findall(platforms)]
            fits = stated and self[f"{interpreter}-{self._best_platform}.whl"] >= 0
            self._needed[ending] = min(stated) if fits and min(stated) > self._platform.effective_version else None
        return self._needed[ending]

    def _is_near(self, tag: str) -> bool:
        system, machine = self._platform.system, self._platform.native_machine
        if tag == "any":
            return True
        if system == "windows":
            return tag in platform_tags(self._platform)
        if system == "macos":
            return tag.startswith("macosx") and tag.endswith((machine, "universal2"))
        return tag.startswith(("linux", "musllinux" if system == "musl" else "manylinux")) and tag.endswith(machine)


def platform_tags(platform: Platform) -> list[str]:
    """Return the platform's wheel tags, best first, in pip's order."""
    machine = platform.native_machine.lower()
    if platform.system == "windows":
        return ["win32" if machine == "x86" else f"win_{machine}"]
    major, minor = (*platform.effective_version, 0)[:2]
    if platform.system == "macos":
        return list(tags.mac_platforms((major, minor), machine))
    if platform.system == "musl":
        return [*(f"musllinux_{major}_{older}_{machine}" for older in range(minor, -1, -1)), f"linux_{machine}"]
    found = []
    for older in range(minor, 4 if machine in ("x86_64", "i686") else 16, -1):
        found.append(f"manylinux_{major}_{older}_{machine}")
        if older in _LEGACY_MANYLINUX:
            found.append(f"{_LEGACY_MANYLINUX[older]}_{machine}")
    return [*found, f"linux_{machine}"]
