"""The files under `index_data/builds`, and the dotted numbers that fill them.

What every lock needs is JSON, even if written by hand: importing a TOML parser takes as long as starting Python.
"""

from __future__ import annotations

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from accelres.model.errors import HostError
from accelres.support.files import data_dir
from accelres.support.text import parse_toml

FORMAT = 1

Numbers = tuple[int, ...]


def builds_dir() -> Path:
    return data_dir() / "builds"


@cache
def load(name: str) -> dict[str, Any]:
    path = builds_dir() / name
    try:
        text = path.read_text(encoding="utf-8")
        data: dict[str, Any] = json.loads(text) if name.endswith(".json") else parse_toml(text, str(path))
    except (OSError, ValueError) as error:
        raise HostError(f"cannot read {path}: {error}", "reinstall accelres") from None
    if data.get("format") != FORMAT:
        raise HostError(f"{path} is not in format {FORMAT}", "reinstall accelres")
    return data


def render(head: dict[str, Any], records: list[dict[str, Any]]) -> bytes:
    """A table with one record a line, so that a refresh makes a readable diff."""
    opening = json.dumps({"format": FORMAT, **head}, indent=1).removesuffix("\n}")
    lines = ",\n".join(json.dumps(record, separators=(",", ":")) for record in records)
    return f'{opening},\n "records": [\n{lines}\n]}}\n'.encode()


@cache
def numbers(version: str) -> Numbers:
    """The leading numbers: `2.4.0a0+git` is (2, 4, 0)."""
    leading = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, leading[0].split("."))) if leading else ()


def dotted(parts: Numbers) -> str:
    return ".".join(map(str, parts))
