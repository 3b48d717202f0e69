"""Ranges with alternatives, as Poetry's `^1.2 || ^3` and conda's `1.2|3.0`, which no standard range can express.

Such a requirement gets the narrowest standard range around them. A constraint that holds the `||` cuts out the gaps.
"""

import re
from collections.abc import Sequence

from packaging.version import Version

from accelres.support.versions import matches

_PYTHON_MINORS = 30


def enclosing_range(alternatives: Sequence[str]) -> str:
    """Return the narrowest standard range that covers all the alternatives, each a valid specifier."""
    floors, ceilings = [], []
    for alternative in alternatives:
        clauses = re.findall(r"([<>=~]=*)([^,+*]+?)(\.\*)?(?:\+[^,]*)?(?:,|$)", re.sub(r"!=[^,]*", "", alternative))
        floors.append(max((Version(version) for operator, version, _ in clauses if operator[0] != "<"), default=None))
        ceilings.append(min(filter(None, (_ceiling(*clause) for clause in clauses)), default=None))
    ends = []
    if all(floors):
        ends.append(f">={min(filter(None, floors))}")
    if all(ceilings):
        highest, is_included = max(filter(None, ceilings))
        ends.append(f"{'<=' if is_included else '<'}{highest}")
    return ",".join(ends)


def python_range(alternatives: Sequence[str]) -> str:
    """Join ranges of Python exactly. It has so few minor versions that those in the gaps can be excluded by name."""
    around = enclosing_range(alternatives)

    def admits(specifier: str, minor: str) -> bool:
        return any(matches(specifier, f"{minor}.{patch}") for patch in range(_PYTHON_MINORS))

    minors = (f"3.{number}" for number in range(_PYTHON_MINORS))
    gaps = (minor for minor in minors if admits(around, minor) and not admits(" || ".join(alternatives), minor))
    return ",".join(filter(None, (around, *(f"!={minor}.*" for minor in gaps))))


def _ceiling(operator: str, version: str, wildcard: str) -> tuple[Version, bool] | None:
    """Return the upper end of one clause, and whether that version is included."""
    if operator[0] == ">":
        return None
    parsed = Version(version)
    if not wildcard and operator != "~=":
        return parsed, operator != "<"
    *head, last = parsed.release[: None if wildcard else -1]
    return Version(".".join(map(str, (*head, last + 1)))), False
