"""The files under `index_data`, and the dotted numbers that fill them.

What every lock needs is JSON, even if written by hand: importing a TOML parser takes as long as starting Python.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from functools import cache
from pathlib import Path
from typing import Any

from accelres.model.errors import HostError
from accelres.support.files import data_dir
from accelres.support.text import parse_toml

FORMAT = 1

Numbers = tuple[int, ...]


class Tables:
    """Each file is read when it is first needed, and once."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root or data_dir()
        self._loaded: dict[str, dict[str, Any]] = {}

    def load(self, name: str) -> dict[str, Any]:
        """A file in `builds/`."""
        if name not in self._loaded:
            path = self.root / "builds" / name
            try:
                text = path.read_text(encoding="utf-8")
                data: dict[str, Any] = json.loads(text) if name.endswith(".json") else parse_toml(text, str(path))
            except (OSError, ValueError) as error:
                raise HostError(f"cannot read {path}: {error}", "reinstall accelres") from None
            if data.get("format") != FORMAT:
                raise HostError(f"{path} is not in format {FORMAT}", "reinstall accelres")
            self._loaded[name] = data
        return self._loaded[name]

    def checksums(self) -> dict[str, int]:
        """Of every file, whatever its kind, so that a new table cannot be forgotten."""
        paths = (Path(folder, name) for folder, _, names in os.walk(self.root) for name in names)
        return {path.relative_to(self.root).as_posix(): zlib.crc32(path.read_bytes()) for path in paths}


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
