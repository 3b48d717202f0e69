"""Read the files under `index_data`, the one root of all bundled knowledge, and the dotted numbers that fill them.

The tables that every lock needs are JSON, even those written by hand, because JSON loads much faster than TOML.
"""

import json
import os
import re
import zlib
from functools import cache
from pathlib import Path
from typing import Any

from accelres.model.errors import HostError
from accelres.support.text import parse_toml

FORMAT = 1

Numbers = tuple[int, ...]


class Tables:
    """The files under one data root. Each table is read once, when it is first needed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._loaded: dict[str, dict[str, Any]] = {}

    def read(self, name: str) -> bytes:
        """Return the bytes of a file, given its path from the root."""
        try:
            return (self.root / name).read_bytes()
        except OSError as error:
            raise HostError(f"cannot read {self.root / name}: {error}", "reinstall accelres") from None

    def load(self, name: str, folder: str = "builds") -> dict[str, Any]:
        """Return a JSON or TOML table. Every caller gets the same object, so none may change it."""
        if name not in self._loaded:
            path = self.root / folder / name
            try:
                text = self.read(f"{folder}/{name}").decode()
                data: dict[str, Any] = json.loads(text) if name.endswith(".json") else parse_toml(text, str(path))
            except ValueError as error:
                raise HostError(f"cannot read {path}: {error}", "reinstall accelres") from None
            if data.get("format") != FORMAT:
                raise HostError(f"{path} is not in format {FORMAT}", "reinstall accelres")
            self._loaded[name] = data
        return self._loaded[name]

    @property
    def date(self) -> str:
        """The day of the last refresh, as `YYYY-MM-DD`. No later release has been seen."""
        return str(self.load("date.json")["date"])

    def checksums(self) -> dict[str, int]:
        """Return a checksum of every file under the root, so that a new kind of table cannot be forgotten."""
        paths = (Path(folder, name) for folder, _, names in os.walk(self.root) for name in names)
        return {path.relative_to(self.root).as_posix(): zlib.crc32(path.read_bytes()) for path in paths}


@cache
def bundled_tables() -> Tables:
    """Return the tables of `index_data`, which is inside the package in a wheel and beside `src` in a checkout."""
    package = Path(__file__).parent.parent
    checkout = package.parent.parent / "index_data"
    return Tables(checkout if package.parent.name == "src" and checkout.is_dir() else package / "index_data")


def render(head: dict[str, Any], records: list[dict[str, Any]]) -> bytes:
    """Write a table with one record a line, so that a refresh makes a readable diff."""
    opening = json.dumps({"format": FORMAT, **head}, indent=1).removesuffix("\n}")
    lines = ",\n".join(json.dumps(record, separators=(",", ":")) for record in records)
    return f'{opening},\n "records": [\n{lines}\n]}}\n'.encode()


@cache
def numbers(version: str) -> Numbers:
    """Return the leading numbers of a version: (2, 4, 0) of `2.4.0a0+git`."""
    leading = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, leading[0].split("."))) if leading else ()


def dotted(parts: Numbers) -> str:
    return ".".join(map(str, parts))
