"""Change TOML through tomlkit, which keeps its comments and layout."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.text import parse_toml

MAX_DEPTH = 64
_UNSAFE = "the layout of this file cannot be edited safely"


class TomlEditor:
    """A TOML document that is being edited. Keys are given as paths, such as `("tool", "uv", "index")`."""

    def __init__(self, text: str, file: str) -> None:
        if _is_deeper(parse_toml(text, file), MAX_DEPTH):
            raise InputError(f"values are nested more than {MAX_DEPTH} deep", "make the change by hand", Place(file))
        self.file = file
        try:
            self.document = tomlkit.parse(text)
        except TOMLKitError as error:
            raise InputError(f"{_UNSAFE}: {error}", "make the change by hand", Place(file)) from None

    def at(self, keys: Sequence[str | int]) -> Any:
        """Return the table or array at the keys, creating any table on the way that is missing."""
        value: Any = self.document
        for key in keys:
            if key not in value:
                is_inline = isinstance(value, InlineTable)
                value[key] = inline_table({}) if is_inline else tomlkit.table(True if key == "tool" else None)
            value = value[key]
        return value

    def text(self, hint: str) -> str:
        """Return the edited text. If the edit is unsafe, `hint` tells the user what to do instead."""
        text = tomlkit.dumps(self.document)
        self.check(text, self.document.unwrap(), hint)
        return text

    def check(self, text: str, expected: Mapping[str, Any] | None, hint: str) -> None:
        """Refuse a text that is not valid or does not hold the `expected` values. tomlkit garbles a few layouts."""
        try:
            is_sound = expected in (parse_toml(text, self.file), None)
        except InputError:
            is_sound = False
        if not is_sound:
            raise InputError(_UNSAFE, hint, Place(self.file))


def _is_deeper(value: object, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(depth == 0 or _is_deeper(each, depth - 1) for each in inner)


def inline_table(values: Mapping[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table
