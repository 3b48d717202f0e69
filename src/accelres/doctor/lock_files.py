"""Read the packages in a lock that is written in TOML: uv's, Poetry's or a pylock file."""

import re

from accelres.doctor.listing import Listed, Mention, PastedPackages
from accelres.lockfile.files import is_tool_lock
from accelres.lockfile.other_tools import allowed_python, parse_tool_pins
from accelres.lockfile.pylock import parse_pylock_packages
from accelres.model.lock import LockedPackage
from accelres.model.settings import Settings
from accelres.model.target import Platform, Target
from accelres.support.versions import matches

_PYTHONS = ("3.12", "3.11", "3.10", "3.13", "3.14", "3.9")
"""Such a lock covers many Pythons, and it is judged for the first of these that it allows."""


def is_toml_lock(text: str) -> bool:
    return is_tool_lock(text) or ("[[packages]]" in text and re.search(r"(?m)^lock-version = ", text) is not None)


def read_toml_lock(text: str, file: str, settings: Settings) -> tuple[PastedPackages, Target]:
    """Return what the lock installs on the Python and the platform that the options name, by default on Linux."""
    allowed = allowed_python(text, file)
    python = settings.python_version or next((each for each in _PYTHONS if matches(allowed, f"{each}.99")), _PYTHONS[0])
    target = Target(python, Platform.parse(settings.python_platform or "linux"))
    parse = parse_tool_pins if is_tool_lock(text) else parse_pylock_packages
    lines = {line: number for number, line in enumerate(text.splitlines(), 1)}
    packages = {each.name: _listed(each, lines) for each in parse(text, file, target) if each.version}
    return PastedPackages(packages, ambiguous={}), target


def _listed(package: LockedPackage, lines: dict[str, int]) -> Listed:
    source = package.direct.location if package.direct else ""
    line = lines.get(f'name = "{package.name}"', 1)
    return Listed(package.name, package.version, line=line, mention=Mention.LISTED, build=source)
