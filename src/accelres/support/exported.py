"""The lines that `accelres export uv` wrote into pyproject.toml. They are a result, and never an input."""

from __future__ import annotations

import re

MARK = "accelres export"

_LINE = rf"[ \t]*[^#\s].*# {MARK}(?:: .*)?[ \t]*\r?$"


def blank_exported(text: str) -> str:
    """For reading: the other lines keep their numbers."""
    return re.sub(rf"(?m)^{_LINE}", "", text) if MARK in text else text


def remove_exported(text: str) -> str:
    """For writing anew. An array that holds nothing else goes too, and so does the empty line above a table."""
    text = re.sub(rf"(?m)^[^#\s\[].* = \[\n(?:{_LINE}\n)+\]\n", "", text)
    return re.sub(rf"(?m)^(?:\r?\n(?=\[\[))?{_LINE}\n?", "", text)


def exported_pins(text: str, name: str) -> list[str]:
    return re.findall(rf'"{re.escape(name)}==([^"]+)",\s*# {MARK}', text)
