"""TOML values with their line numbers, so that an error can point to the line."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from accelres.inputs.lines import Line
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.exported import blank_guarded
from accelres.support.text import parse_toml

KeyPath = tuple[str | int, ...]
Kind = TypeVar("Kind")

_TOKEN = (
    r'(?s)"""(?:[^"\\]|\\.|"(?!""))*"{3,5}'
    r"|'''.*?'{3,5}"
    r'|"(?:[^"\\]|\\.)*"'
    r"|'[^']*'|#[^\n]*|[\n\[\]{},=.]|[^\s\[\]{},=.#\"']+"
)
_KIND_NAMES: dict[type, str] = {dict: "a table", list: "a list", str: "a string", bool: "true or false"}


class Node(NamedTuple):
    """A TOML value with its place. A missing key gives a node whose value is None, so lookups can be chained."""

    value: Any
    path: KeyPath
    file: str
    line_of: Mapping[KeyPath, int]

    @classmethod
    def parse(cls, text: str, file: str) -> "Node":
        text = blank_guarded(text)
        return cls(parse_toml(text, file), (), file, _key_lines(text))

    @property
    def exists(self) -> bool:
        return self.value is not None

    @property
    def place(self) -> Place:
        known = (self.line_of.get(self.path[:length]) for length in range(len(self.path), 0, -1))
        return Place(self.file, next(filter(None, known), None))

    @property
    def name(self) -> str:
        return ".".join(key for key in self.path if isinstance(key, str))

    def get(self, *keys: str) -> "Node":
        node = self
        for key in keys:
            node = node._replace(value=node._typed(dict, {}).get(key), path=(*node.path, key))
        return node

    def table(self) -> "dict[str, Node]":
        return {key: self.get(key) for key in self._typed(dict, {})}

    def entries(self) -> "list[Node]":
        values = self._typed(list, [])
        return [self._replace(value=value, path=(*self.path, index)) for index, value in enumerate(values)]

    def one_or_more(self) -> "list[Node]":
        return self.entries() if isinstance(self.value, list) or not self.exists else [self]

    def text(self) -> str:
        return self._typed(str, "")

    def flag(self) -> bool:
        return self._typed(bool, False)

    def texts(self) -> list[str]:
        return [entry.text() for entry in self.entries()]

    def lines(self) -> list[Line]:
        return [Line(entry.text(), entry.place) for entry in self.entries()]

    def error(self, complaint: str, hint: str) -> InputError:
        return InputError(f"`{self.name}` {complaint}", hint, self.place)

    def _typed(self, kind: type[Kind], default: Kind) -> Kind:
        if self.value is None:
            return default
        if isinstance(self.value, kind):
            return self.value
        found = _KIND_NAMES.get(type(self.value), f"the value {self.value}")
        raise self.error(f"has {found} where {_KIND_NAMES[kind]} is expected", f"write {_KIND_NAMES[kind]}")


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in re.finditer(_TOKEN, text):
        if not match[0].startswith("#"):
            yield match[0], line
            line += match[0].count("\n")


@lru_cache(maxsize=256)
def _key_lines(text: str) -> dict[KeyPath, int]:
    """Find the line of every key and list entry of valid TOML. Neither tomllib nor tomlkit keeps positions."""
    lines: dict[KeyPath, int] = {}
    lengths: dict[KeyPath, int] = {}
    table: KeyPath = ()
    key: KeyPath = ()
    containers: list[tuple[str, KeyPath]] = []
    expecting = "key"
    tokens = _tokens(text)
    for token, line in tokens:
        bracket, parent = containers[-1] if containers else ("", table)
        if token == "\n":
            expecting = expecting if containers else "key"
        elif token == ",":
            expecting = "key" if bracket == "{" else "value"
        elif token in ("]", "}"):
            containers, expecting = containers[:-1], "end"
        elif expecting == "key" and token == "[":
            table = _header(tokens, lengths)
            _record(lines, table, line)
            expecting = "end"
        elif expecting == "key":
            key = (*parent, *_dotted_key(token, tokens, "="))
            _record(lines, key, line)
            expecting = "value"
        elif expecting == "value":
            if bracket == "[":
                key = _next_entry(parent, lengths)
                lines[key] = line
            if token in ("[", "{"):
                containers.append((token, key))
            expecting = {"[": "value", "{": "key"}.get(token, "end")
    return lines


def _header(tokens: Iterator[tuple[str, int]], lengths: dict[KeyPath, int]) -> KeyPath:
    first, _ = next(tokens)
    is_array = first == "["
    if is_array:
        first, _ = next(tokens)
    *parents, last = _dotted_key(first, tokens, "]")
    path: KeyPath = ()
    for parent in parents:
        path = (*path, parent)
        if path in lengths:
            path = (*path, lengths[path] - 1)
    return _next_entry((*path, last), lengths) if is_array else (*path, last)


def _dotted_key(token: str, tokens: Iterator[tuple[str, int]], end: str) -> list[str]:
    parts = []
    while token != end:
        if token != ".":
            parts.append(token[1:-1] if token[0] in "\"'" else token)
        token, _ = next(tokens)
    return parts


def _next_entry(array: KeyPath, lengths: dict[KeyPath, int]) -> KeyPath:
    lengths[array] = lengths.get(array, 0) + 1
    return (*array, lengths[array] - 1)


def _record(lines: dict[KeyPath, int], path: KeyPath, line: int) -> None:
    for length in range(1, len(path) + 1):
        lines.setdefault(path[:length], line)
