"""Cut the function bodies out of a module's source, so that it can be parsed quickly.

Importing runs few of a module's functions, yet they are most of its text. Cutting them with regular expressions before
parsing is several times quicker than parsing everything, and a body is parsed only if it is called.
"""

from __future__ import annotations

import ast
import re
import warnings
import zlib
from functools import cached_property

Packed = tuple[str, dict[int, int], bool, tuple[str, ...], bytes]

_JOINED = "\x00"  # Stands for a line end inside a string or after a backslash. Python source cannot hold it.
_UP_TO_LONG_STRING = re.compile(
    r"""((?:[^'"\#]+|\#[^\n]*|"(?!"")[^"\\\n]*(?:\\.[^"\\\n]*)*"|'(?!'')[^'\\\n]*(?:\\.[^'\\\n]*)*')*)"""
    r"""("{3}[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"{3}|'{3}[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'{3})?""",
    re.DOTALL,
)
_FUNCTION = re.compile(r"\n([ \t]*)(?:async )?def (\w+).*(?:\n(?:\1[ \t)].*|[ \t]*(?:#.*|$)))*", re.MULTILINE)
_METHOD = re.compile(r"\(\s*(?:self|cls)\b")
_ATTRIBUTE = re.compile(r"\.[A-Za-z_]")
_DEFAULT_WITH_ATTRIBUTE = re.compile(r"=[^,\n]*\.[A-Za-z_]")
_HEADER_END = re.compile(r":[ \t]*(?:#.*)?\n")
_GLOBAL = re.compile(r"global ([\w, ]+)")
_PATCHES = (
    re.compile(r"\b([A-Z]\w*)\.__init__ ?=[^=]"),
    re.compile(r"\.(?<!\bself\.)(?<!\bcls\.)(\w+) ?=[^=]"),
    re.compile(r"""setattr\(\s*(?!self\b)[\w.]+,\s*["'](\w+)"""),
    re.compile(r"""modules\[["'][\w.]*?(\w+)["']\] *=[^=]"""),
)
_CYTHON_IMPORT = re.compile(r"(?m)^(?:import|from) cython\b")
_WRITES_GLOBALS = re.compile(r"globals\(\)(?!\.get|\.keys|\.items|\[[^\n=]*\n|:)|exec\(|modules\[__name__\]")


class Outline:
    def __init__(self, packed: Packed) -> None:
        self.packed = packed
        self._text, self._ends, self.writes_globals, self.global_names, self._compressed = packed
        self._functions: dict[int, ast.FunctionDef | None] = {}

    @classmethod
    def of(cls, data: bytes) -> Outline:
        source = data.decode("utf-8-sig", "replace").replace("\r\n", "\n") + "\n"
        text, ends, writes_globals = _cut(source)
        declared = _GLOBAL.findall(source)
        names = tuple({name.strip() for line in declared for name in line.split(",")})
        return cls((text, ends, writes_globals, names, zlib.compress(source.encode(), 1)))

    @property
    def source(self) -> str:
        return zlib.decompress(self._compressed).decode()

    @property
    def imports_cython(self) -> bool:
        return "cython" in self._text and _CYTHON_IMPORT.search(self._text) is not None

    @cached_property
    def patched_names(self) -> set[str]:
        return patched_names(self.source)

    @cached_property
    def sets_names_beside_definitions(self) -> bool:
        """Whether it sets names in the module that defined some object, as matplotlib's `_Backend.export` does."""
        return re.search(r"setattr\(\s*sys\.modules\[\w+\.__module__\]", self.source) is not None

    @cached_property
    def instance_names(self) -> set[str]:
        return set(re.findall(r"self\.(\w+) *[:=]", self.source))

    def parse(self) -> list[ast.stmt] | None:
        """Parse the outline, or return None if this Python cannot.

        The tree is not kept, since those of a large lock would fill a gigabyte.
        """
        tree = parse(self._text)
        if tree is None:
            self._ends = {}
            tree = parse(self.source)
        return tree.body if tree else None

    def was_cut(self, line: int) -> bool:
        return line in self._ends

    def function(self, line: int, uncut: ast.FunctionDef | None) -> ast.FunctionDef | None:
        """Parse the function that starts on this line.

        A generator's body is left empty, since a call runs none of it.
        """
        if line not in self._functions:
            end = uncut.end_lineno if uncut else self._ends[line]
            text = "\n".join(self.source.split("\n", end or line)[line - 1 : end])
            node = uncut or _parse_function(text, line)
            if node and "yield" in text:
                node.body = []
            self._functions[line] = node
        return self._functions[line]


def patched_names(source: str) -> set[str]:
    """Return the names that the code sets on other objects, and the classes whose constructor it replaces."""
    return {name for pattern in _PATCHES for name in pattern.findall(source)}


def names_set_on(holder: str, source: str) -> list[str]:
    """Return the names that the code sets on whatever is called `holder`. An empty one is computed at run time."""
    holder = re.escape(holder)
    by_call = re.findall(rf"""setattr\(\s*(?:[\w.]+\.)?{holder},\s*(?:["'](\w+)["']\s*,)?""", source)
    return [*by_call, *re.findall(rf"{holder}\.(?<=\b{holder}\.)(\w+) ?=[^=]", source)]


def _parse_function(text: str, line: int) -> ast.FunctionDef | None:
    tree = parse(("\n" * (line - 2) + "if 1:\n" if text[:1].isspace() else "\n" * (line - 1)) + text)
    found = tree.body[0] if tree else None
    found = found.body[0] if isinstance(found, ast.If) else found
    return found if isinstance(found, ast.FunctionDef) else None


def parse(text: str) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _cut(source: str) -> tuple[str, dict[int, int], bool]:
    """Cut out the function bodies, keeping every other line in its place.

    Return the text, the last line of each cut function by its first, and whether any function writes globals.
    """
    text = "\n" + _UP_TO_LONG_STRING.sub(_join_lines, source)
    evaluated = _DEFAULT_WITH_ATTRIBUTE if "\nfrom __future__ import annotations" in text else _ATTRIBUTE
    pieces: list[str] = []
    ends: dict[int, int] = {}
    writes_globals = False
    position, line = 0, 0
    for function in _FUNCTION.finditer(text):
        block = function[0]
        if function[2] not in ("__getattr__", "__dir__") and _may_write_globals(block):
            writes_globals = True
        header = _header(block)
        if header is None:
            continue
        if _METHOD.match(text, function.end(2)) and not evaluated.search(header):
            header = f"\n{function[1]}def {function[2]}():"  # It is read again if it is called.
        before = text[position : function.start()]
        line += _lines(before)
        length = _lines(block)
        ends[line + 1] = line + length
        pieces += (before, header, " ...", "\n" * (length - _lines(header)))
        position, line = function.end(), line + length
    pieces.append(text[position:])
    return "".join(pieces)[1:].replace(_JOINED, "\n"), ends, writes_globals


def _join_lines(match: re.Match[str]) -> str:
    return match[1].replace("\\\n", "\\" + _JOINED) + (match[2] or "").replace("\n", _JOINED)


def _header(block: str) -> str | None:
    for colon in _HEADER_END.finditer(block):
        header = block[: colon.start() + 1]
        if header.count("(") == header.count(")"):
            return None if "#" in header.rpartition("\n")[2] else header
    return None


def _may_write_globals(block: str) -> bool:
    hinted = "globals()" in block or "exec(" in block or "[__name__]" in block
    return hinted and _WRITES_GLOBALS.search(block) is not None


def _lines(text: str) -> int:
    return text.count("\n") + text.count(_JOINED)
