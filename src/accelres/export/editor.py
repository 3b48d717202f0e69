"""Add marked lines to pyproject.toml, leaving the rest of it as it is."""

from __future__ import annotations

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import tomlkit
from packaging.utils import canonicalize_name
from tomlkit.items import Array, InlineTable

from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.exported import MARK, remove_exported
from accelres.support.text import parse_toml

_INDENT = "    "


class Editor:
    """Starts from the file without the lines of an earlier export. Keys are paths, as `("tool", "uv", "index")`."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        parse_toml(text, file)
        text = remove_exported(text).rstrip("\n") + "\n"
        self.own: dict[str, Any] = deepcopy(parse_toml(text, file))
        """What the user wrote."""
        self._expected: dict[str, Any] = deepcopy(parse_toml(text, file))
        self._document = tomlkit.parse(text)

    def get(self, *keys: str, kind: type = dict) -> Any:
        """The user's value, or an empty one."""
        value: Any = self.own
        for depth, key in enumerate(keys, 1):
            wanted = kind if depth == len(keys) else dict
            value = value.get(key, wanted())
            if not isinstance(value, wanted):
                name = {"dict": "a table", "list": "an array", "str": "a string"}[wanted.__name__]
                raise InputError(f"`{'.'.join(keys[:depth])}` must be {name}", "correct it", Place(self.file))
        return value

    def spelling(self, *keys: str) -> str:
        """The last key as the user spelled it, since names of packages and extras have several spellings."""
        return next((key for key in self.get(*keys[:-1]) if canonicalize_name(key) == keys[-1]), keys[-1])

    def append(self, keys: tuple[str, ...], value: object, remark: str = "") -> None:
        """Add an entry to an array, on a line of its own."""
        self._expect(keys, value)
        table = self._table(keys[:-1])
        array = table.get(keys[-1], tomlkit.array())
        if "\n" not in array.as_string():
            entries, array = list(array), tomlkit.array("[\n]")
            for entry in entries:
                array.add_line(entry)
            if not entries and keys[-1] in self.get(*keys[:-1]):
                # The comment keeps the next export from taking the array for one that it made.
                array = tomlkit.array("[  # empty of its own\n]")
        elif not array.as_string()[:-1].rstrip(" \t").endswith("\n"):
            array.add_line(indent="")
        comment = f"{MARK}: {remark}" if remark else MARK
        array.add_line(_inline(value), tomlkit.ws(","), tomlkit.ws(" "), comment=comment, add_comma=False)
        table[keys[-1]] = array

    def append_table(self, keys: tuple[str, ...], values: Mapping[str, object]) -> None:
        """Add an entry to an array of tables."""
        self.get(*keys, kind=list)
        parent = self._table(keys[:-1])
        if isinstance(parent.get(keys[-1]), Array):
            self.append(keys, dict(values))
            return
        self._expect(keys, dict(values))
        table = tomlkit.table()
        table.comment(MARK)
        table.trivia.comment_ws = "  "
        for key, value in values.items():
            table[key] = _marked(value)
        if keys[-1] in parent:
            table.trivia.indent = "" if parent[keys[-1]][-1].as_string().endswith("\n\n") else "\n"
            parent[keys[-1]].append(table)
        else:
            parent[keys[-1]] = tomlkit.items.AoT([table])

    def clear(self, keys: tuple[str, ...]) -> None:
        """Replace a value of the user's by an empty array."""
        self._expected_table(keys[:-1])[keys[-1]] = []
        del self.get(*keys[:-1])[keys[-1]]
        self._table(keys[:-1])[keys[-1]] = tomlkit.array()

    def text(self) -> str:
        """The edited file, read back to make sure that it says what was meant and nothing else."""
        # tomlkit leaves no empty line between a new table and the next header.
        text = re.sub(rf"({MARK}.*\n(?:\]\n)?)(?=\[)", r"\1\n", tomlkit.dumps(self._document))
        try:
            is_sound = parse_toml(text, self.file) == self._expected
            parse_toml(remove_exported(text), self.file)
        except InputError:
            is_sound = False
        if not is_sound:
            hint = "write its uv settings under plain [tool.uv] and [tool.uv.sources] headers; the file is as it was"
            raise InputError("the layout of this file cannot be edited safely", hint, Place(self.file))
        return text

    def _expect(self, keys: tuple[str, ...], value: object) -> None:
        self.get(*keys, kind=list)
        self._expected_table(keys[:-1]).setdefault(keys[-1], []).append(value)

    def _expected_table(self, keys: tuple[str, ...]) -> dict[str, Any]:
        table = self._expected
        for key in keys:
            table = table.setdefault(key, {})
        return table

    def _table(self, keys: tuple[str, ...]) -> Any:
        table: Any = self._document
        for key in keys:
            if key not in table:
                table[key] = tomlkit.table(is_super_table=True if key == "tool" else None)
            elif isinstance(table[key], InlineTable):  # it cannot hold comments
                opened = tomlkit.table()
                opened.update(table[key].unwrap())
                if comment := table[key].trivia.comment:
                    opened.comment(comment)
                del table[key]
                table[key] = opened
            table = table[key]
        return table


def _marked(value: object) -> tomlkit.items.Item:
    item: tomlkit.items.Item = tomlkit.item(value)
    item.comment(MARK)
    item.trivia.comment_ws = "  "
    return item


def _inline(value: object) -> object:
    """A table on one line, with a space inside each brace as uv writes it."""
    if not isinstance(value, dict):
        return list(map(_inline, value)) if isinstance(value, list) else value
    table = tomlkit.inline_table()
    table.update(value)
    return tomlkit.value(f"{{ {table.as_string()[1:-1]} }}")
