"""Handle the lines that `export uv` and `guard on --project` wrote. They are never read as requirements."""

import re

MARK = "accelres export"
GUARD_MARK = "accelres guard"

_LINE = rf"[ \t]*[^#\s].*# {MARK}(?:: .*)?[ \t]*\r?$"


def blank_exported(text: str) -> str:
    """Empty the exported lines, so that the others keep their numbers."""
    return re.sub(rf"(?m)^{_LINE}", "", text) if MARK in text else text


def blank_guarded(text: str) -> str:
    """Empty the guard's entries in uv's settings. They say what one environment holds, not what the project needs."""
    entry = rf"""(?m)^[ \t]*("[^"\n]*"|'[^'\n]*'),?[ \t]*# {GUARD_MARK}[ \t]*(?=\r?$)"""
    return re.sub(entry, "", text) if GUARD_MARK in text else text


def remove_exported(text: str) -> str:
    """Delete the exported lines, any array that holds nothing else, and the empty line above their tables."""
    text = re.sub(rf"(?m)^[^#\s\[].* = \[\n(?:{_LINE}\n)+\]\n", "", text)
    return re.sub(rf"(?m)^(?:\r?\n(?=\[\[))?{_LINE}\n?", "", text)


def exported_pins(text: str, name: str) -> list[str]:
    return re.findall(rf'"{re.escape(name)}==([^"]+)",\s*# {MARK}', text)
