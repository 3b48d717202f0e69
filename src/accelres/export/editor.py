"""Add marked lines to pyproject.toml, leaving the rest of it as it is."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import tomlkit
from packaging.utils import canonicalize_name
from tomlkit.items import Array, InlineTable

from accelres.edit.toml import TomlEditor, inline_table
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.exported import MARK, remove_exported
from accelres.support.text import parse_toml

_PLAIN_HEADERS = "write its uv settings under plain [tool.uv] and [tool.uv.sources] headers; the file is as it was"


class ExportEditor(TomlEditor):
    """Adds lines that carry export's mark, starting from the file without the lines of an earlier export."""

    def __init__(self, text: str, file: str) -> None:
        parse_toml(text, file)  # A syntax error is reported before any line is taken out, so its number is right.
        text = remove_exported(text).rstrip("\n") + "\n"
        super().__init__(text, file)
        self.own = deepcopy(parse_toml(text, file))
        """The values that the user wrote."""
        self._expected = deepcopy(self.own)

    def get(self, *keys: str, kind: type = dict) -> Any:
        """Return the user's value at the keys, or an empty `kind` if there is none."""
        value: Any = self.own
        for depth, key in enumerate(keys, 1):
            wanted = kind if depth == len(keys) else dict
            value = value.get(key, wanted())
            if not isinstance(value, wanted):
                name = {"dict": "a table", "list": "an array", "str": "a string"}[wanted.__name__]
                raise InputError(f"`{'.'.join(keys[:depth])}` must be {name}", "correct it", Place(self.file))
        return value

    def spelling(self, *keys: str) -> str:
        """Return the last key as the user spelled it, since names of packages and extras have several spellings."""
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
        """Replace a value of the user's by an empty array, in which a comment keeps the old value."""
        old = _inline(self.get(*keys[:-1])[keys[-1]])
        entries = old if isinstance(old, list) else [old]
        comments = "".join(f"    # was: {tomlkit.item(entry).as_string()}\n" for entry in entries)
        self._expected_table(keys[:-1])[keys[-1]] = []
        del self.get(*keys[:-1])[keys[-1]]
        self._table(keys[:-1])[keys[-1]] = tomlkit.array(f"[\n{comments}]")

    def text(self, hint: str = _PLAIN_HEADERS) -> str:
        """Return the edited text, after checking that it says what was meant and that the export can be undone."""
        # tomlkit leaves no empty line between a new table and the next header.
        text = re.sub(rf"({MARK}.*\n(?:\]\n)?)(?=\[)", r"\1\n", tomlkit.dumps(self.document))
        self.check(text, self._expected, hint)
        self.check(remove_exported(text), None, hint)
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
        """Return the table at the keys. An inline table on the way gets a header, since it cannot hold a mark."""
        for depth, key in enumerate(keys):
            parent = self.at(keys[:depth])
            if isinstance(inline := parent.get(key), InlineTable):
                opened = tomlkit.table()
                opened.update(inline.unwrap())
                if inline.trivia.comment:
                    opened.comment(inline.trivia.comment)
                del parent[key]
                parent[key] = opened
        return self.at(keys)


def _marked(value: object) -> tomlkit.items.Item:
    item: tomlkit.items.Item = tomlkit.item(value)
    item.comment(MARK)
    item.trivia.comment_ws = "  "
    return item


def _inline(value: object) -> object:
    """Put a table on one line, with a space inside each brace as uv writes it."""
    if not isinstance(value, dict):
        return list(map(_inline, value)) if isinstance(value, list) else value
    return tomlkit.value(f"{{ {inline_table(value).as_string()[1:-1]} }}")
