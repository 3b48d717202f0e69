"""The guard's entries in a project's uv settings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accelres.edit.toml import TomlEditor
from accelres.model.errors import InputError, RefusalError
from accelres.support.exported import GUARD_MARK
from accelres.support.text import parse_toml, read_text


def settings_file(folder: Path) -> Path:
    """Choose the file for the guard's entries. A new uv.toml would hide `[tool.uv]`, so it is the last choice."""
    found = next(filter(None, map(_existing_settings, (folder, *folder.parents))), None)
    if found and found.parent != folder:
        message = f"uv reads only the nearest settings, so new ones in this folder would hide {found}"
        raise RefusalError(message, f"run this in {found.parent}")
    shared = folder / "pyproject.toml"
    return found or (shared if shared.is_file() else folder / "uv.toml")


def _existing_settings(folder: Path) -> Path | None:
    own, shared = folder / "uv.toml", folder / "pyproject.toml"
    if own.is_file():
        return own
    tools = parse_toml(read_text(shared), str(shared)).get("tool") if shared.is_file() else None
    return shared if isinstance(tools, dict) and "uv" in tools else None


def listed(text: str, path: Path, key: str) -> list[str]:
    table: Any = parse_toml(text, str(path))
    try:
        for name in _tables(path):
            table = table.get(name, {})
        found = table.get(key, [])
    except AttributeError:
        found = None
    if not isinstance(found, list):
        raise InputError(f"uv's `{key}` must be a list in a table", "correct the file", path)
    return found


def unlisted(text: str, path: Path, key: str, lines: Sequence[str]) -> tuple[str, ...]:
    present = listed(text, path, key)
    return tuple(line for line in lines if line not in present)


def add_entries(text: str, path: Path, entries: Mapping[str, Sequence[str]]) -> str:
    toml = TomlEditor(text, str(path))
    table = toml.at(_tables(path))
    for key, lines in entries.items():
        array = table.setdefault(key, [])
        for line in lines:
            array.add_line(line, comment=GUARD_MARK)
        array.multiline(True)
    return toml.text("write uv's settings under a plain [tool.uv] header")


def remove_entries(text: str, path: Path, entries: Mapping[str, Sequence[str]]) -> str:
    found = [(key, line) for key, lines in entries.items() for line in lines if line in listed(text, path, key)]
    if not found:
        return text
    toml = TomlEditor(text, str(path))
    table = toml.at(_tables(path))
    for key, line in found:
        table[key].remove(line)
        if not table[key]:
            del table[key]
    return toml.text("delete the guard's constraints by hand, then run this again")


def _tables(path: Path) -> tuple[str, ...]:
    return ("tool", "uv") if path.name == "pyproject.toml" else ()
