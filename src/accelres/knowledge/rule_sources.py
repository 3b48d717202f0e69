"""Where rules come from: the bundle, a team's files and tables, and installed plug-ins."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelres.model.errors import HostError, InputError
from accelres.support.files import data_dir
from accelres.support.text import parse_toml, read_text

ENTRY_POINT = "accelres.rules"
Entry = dict[str, Any]


def bundle_path() -> Path:
    """index_data/rules/*.toml, checked and joined: parsing the TOML would cost every command tens of milliseconds."""
    return data_dir() / "rules.json"


def bundled_entries() -> list[Entry]:
    try:
        entries: list[Entry] = json.loads(bundle_path().read_bytes())["rules"]
    except (OSError, ValueError, KeyError) as error:
        raise HostError(f"cannot read the bundled rules: {error}", "reinstall accelres") from None
    return entries


def source_entries() -> list[Entry]:
    """The bundled rules, read afresh from their TOML files."""
    files = sorted((data_dir() / "rules").glob("*.toml"))
    return [entry for file in files for entry in file_entries(file, f"index_data/rules/{file.name}")]


def render_bundle(entries: list[Entry]) -> str:
    from accelres.knowledge.rule_format import FORMAT

    records = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries)
    return f'{{"format":{FORMAT},"rules":[\n{records}\n]}}\n'


def file_entries(path: str | Path, label: str | None = None) -> list[Entry]:
    from accelres.knowledge.rule_format import read_document

    text, file = read_text(path), label or str(path)
    return read_document(parse_toml(text, file), file, text)


def inline_entries(table: Mapping[str, Any]) -> list[Entry]:
    """Rules written in pyproject.toml, where `format` may be left out."""
    from accelres.knowledge.rule_format import read_document

    return read_document({"format": 1, **table}, "pyproject.toml")


def plugin_entries() -> list[Entry]:
    """An entry point names a path, a list of paths, or a function that returns either."""
    if not _any_plugin():
        return []
    from importlib.metadata import entry_points

    entries = []
    for point in sorted(entry_points(group=ENTRY_POINT), key=lambda point: point.name):
        try:
            found = point.load()
            found = found() if callable(found) else found
            paths = [Path(path) for path in ([found] if isinstance(found, str | os.PathLike) else found)]
        except Exception as error:
            raise InputError(
                f"the {ENTRY_POINT} entry point `{point.name}` ({point.value}) gave no rules files: {error}",
                "repair or uninstall the package that declares it",
            ) from None
        entries += [entry for path in paths for entry in file_entries(path)]
    return entries


def _any_plugin() -> bool:
    """A look at the files, which costs a small part of importing importlib.metadata."""
    header = f"[{ENTRY_POINT}]".encode()
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")  # noqa: PTH208 (paths are slow to build by the hundred)
        except OSError:
            continue
        for name in names:
            if name.endswith((".dist-info", ".egg-info")):
                try:
                    with open(f"{folder or '.'}/{name}/entry_points.txt", "rb", buffering=0) as file:  # noqa: PTH123
                        if header in file.read():
                            return True
                except OSError:
                    continue
    return False
