"""What the analysis knows of a program's values.

Strings, numbers, versions, paths and containers stand for themselves. Whatever cannot be known is `UNKNOWN`.
"""

from __future__ import annotations

import ast
import builtins
from typing import Any, NamedTuple

from accelres.verify.distribution import Distribution
from accelres.verify.outline import Outline
from accelres.verify.report import Break

Value = Any


class Opaque:
    """A value that cannot be computed with."""


UNKNOWN: Value = Opaque()
SOMETHING: Value = Opaque()
"""An object of which nothing is known except that it is there: true, and not None."""
ABSENT: Value = Opaque()
"""The answer when a module surely lacks a name."""


class External(Opaque):
    """A name in the standard library, or one whose behaviour is modelled: `os.path.join`."""

    def __init__(self, dotted: str) -> None:
        self.dotted = dotted


class Method(Opaque):
    def __init__(self, receiver: Value, name: str) -> None:
        self.receiver = receiver
        self.name = name


class Class(Opaque):
    def __init__(self, lineage: tuple[str, ...]) -> None:
        self.lineage = lineage
        """Its name and its ancestors', for matching exceptions; `?` stands for ancestors that are not known."""


class Function(Opaque):
    def __init__(self, node: ast.FunctionDef, frame: Frame, defaults: dict[str, Value]) -> None:
        self.node = node
        self.frame = frame
        self.defaults = defaults
        self.results: dict[tuple[Value, ...], tuple[Value, bool]] = {}
        """By arguments: what it returned, and whether it might have raised."""
        self.vague_calls = 0


class Deferred(Opaque):
    """An import within a package that is only being looked into. It is followed if an outsider asks for the name."""

    def __init__(self, module: str, name: str | None) -> None:
        self.module = module
        self.name = name


class LazyTable(NamedTuple):
    """The names that a package exports without importing them."""

    homes: dict[str, str | None]
    """Name to module; None where it depends on something undecided."""
    scanned: str | None
    """A folder whose modules' `__all__` are exported too."""


class Module(Opaque):
    def __init__(self, name: str, owner: Distribution | None, path: str = "") -> None:
        self.name = name
        self.owner = owner
        self.path = path
        self.outline: Outline | None = None
        self.names: dict[str, Value] = {}
        self.running = False
        self.open = False
        """It may have names that the analysis did not see being made."""
        self.has_hidden_modules = False
        """It may have submodules that are no files in its folder."""
        self.postpones_annotations = False
        self.lazy: LazyTable | None = None
        self.failure: Failure | None = None

    @property
    def package(self) -> str:
        return self.name if not self.path or "/__init__." in self.path else self.name.rpartition(".")[0]

    @property
    def is_compiled(self) -> bool:
        return self.path.endswith((".so", ".pyd"))


class Namespace(Opaque):
    """A module's `globals()`."""

    def __init__(self, module: Module) -> None:
        self.module = module


class Failure(Exception):
    """An exception that the program is sure to raise."""

    def __init__(self, lineage: tuple[str, ...], cause: Break | None = None) -> None:
        self.lineage = lineage
        self.cause = cause


class Frame:
    """A module body, class body or call in progress.

    Code that may or may not run is walked *weakly*: what it binds becomes unknown, and it can raise nothing.
    """

    def __init__(self, module: Module, parent: Frame | None = None, *, is_call: bool = False) -> None:
        self.module = module
        self.parent = parent
        self.names = module.names if parent is None else {}
        self.is_call = is_call
        self.line = 0
        self.weak = False
        self.may_have_returned = False
        self.may_have_left_loop = False
        self.trying = False
        self.doubted = False
        self.handling: Failure | None = None

    @property
    def sure(self) -> bool:
        return not (self.weak or self.may_have_returned or self.may_have_left_loop)

    def doubt(self) -> Value:
        """Note that this step might raise, so that the rest of a `try` body might not run."""
        self.doubted = True
        if self.trying:
            self.weak = True
        return UNKNOWN

    def fail(self, lineage: tuple[str, ...], cause: Break | None = None) -> Value:
        if self.sure:
            raise Failure(lineage, cause)
        return self.doubt()

    def bind(self, name: str, value: Value) -> None:
        self.names[name] = value if self.sure or self.names.get(name) is value else UNKNOWN


def lineage_of(value: Value) -> tuple[str, ...]:
    if isinstance(value, Class):
        return value.lineage
    if isinstance(value, External):
        name = value.dotted.rpartition(".")[2]
        return builtin_lineage(name) if value.dotted.startswith("builtins.") else (name, "?")
    return ("?",)


def builtin_lineage(name: str) -> tuple[str, ...]:
    return tuple(ancestor.__name__ for ancestor in getattr(getattr(builtins, name, None), "__mro__", ())) or ("?",)


IMPORT_ERROR = builtin_lineage("ImportError")
MODULE_NOT_FOUND = builtin_lineage("ModuleNotFoundError")
ATTRIBUTE_ERROR = builtin_lineage("AttributeError")


class Containers:
    """Remembers which lists, sets and dicts may hold more, or other things, than the analysis saw put in."""

    def __init__(self) -> None:
        self._blurred: dict[int, Value] = {}

    def blur(self, value: Value) -> Value:
        if isinstance(value, list | dict | set):
            self._blurred[id(value)] = value
        return value

    def is_exact(self, value: Value) -> bool:
        """Whether the value is known, though perhaps not its elements."""
        return not isinstance(value, Opaque) and id(value) not in self._blurred

    def is_concrete(self, value: Value, depth: int = 4) -> bool:
        if not isinstance(value, tuple | list | set | dict):
            return not isinstance(value, Opaque)
        elements = value.values() if isinstance(value, dict) else value
        return depth > 0 and self.is_exact(value) and all(self.is_concrete(each, depth - 1) for each in elements)

    def elements(self, value: Value) -> list[Value] | None:
        return list(value) if isinstance(value, tuple | list | set | dict | str) and self.is_exact(value) else None

    def truth(self, value: Value) -> bool | None:
        if value is SOMETHING or isinstance(value, Module | Function):
            return True
        return bool(value) if self.is_exact(value) else None
