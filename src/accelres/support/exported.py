"""The lines that `accelres export uv` wrote into pyproject.toml. They are a result, and never an input."""

from __future__ import annotations

import re

MARK = "accelres export"

_LINE = rf"[ \t]*[^#\s].*# {MARK}(?:: .*)?[ \t]*\r?$"


def blank_exported(text: str) -> str:
    """For reading: the other lines keep their numbers."""
    return re.sub(rf"(?m)^{_LINE}", "", text) if MARK in text else text


def remove_exported(text: str) -> str:
    """For writing anew. A table takes the empty line above it along."""
    return re.sub(rf"(?m)^(?:\r?\n(?=\[\[))?{_LINE}\n?", "", text)
