"""Represent what the analysis knows of a program's values.

Strings, numbers, versions, paths and containers are held as the Python values that they are. A value that cannot be
known is `UNKNOWN`.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from accelres.verify.files.distribution import Distribution
from accelres.verify.files.outline import Outline
from accelres.verify.report import PROGRAM, Break

Value = Any


class Opaque:
    """A value that cannot be computed with."""

    __slots__ = ()


UNKNOWN: Value = Opaque()
SOMETHING: Value = Opaque()
"""An object of which nothing is known, except that it is true and not None."""
ABSENT: Value = Opaque()
"""The answer when a module surely lacks a name."""
UNDECIDED: Value = Opaque()
"""The answer when a module may or may not have a name, or when a call was not followed."""


class TorchVersion(str):
    """`torch.__version__`, a string that compares as a version."""


class External(Opaque):
    """A name in the standard library, or one whose behaviour is modelled: `os.path.join`."""

    def __init__(self, dotted: str) -> None:
        self.dotted = dotted


class Method(Opaque):
    def __init__(self, receiver: Value, name: str) -> None:
        self.receiver = receiver
        self.name = name


class Class(Opaque):
    def __init__(self, name: str, bases: list[Value]) -> None:
        self.name = name
        self.lineage = tuple(dict.fromkeys((name, *(each for base in bases for each in lineage_of(base)))))
        """The names of the class and its ancestors, for matching exceptions. `?` stands for unknown ancestors."""
        self.bases = bases
        self.module: Module | None = None
        self.names: dict[str, Value] = {}
        self.annotated: tuple[str, ...] = ()
        self.is_plain = False
        """Whether its methods are as written, because no metaclass or base can have added or wrapped any."""


class Function(Opaque):
    __slots__ = ("_node", "defaults", "frame", "line", "name")

    def __init__(self, node: ast.FunctionDef, frame: Frame, defaults: dict[str, Value]) -> None:
        self.name = node.name
        self.line = node.lineno
        self.frame = frame
        self.defaults = defaults
        outline = frame.module.outline
        self._node = None if outline and outline.was_cut(node.lineno) else node

    def definition(self) -> ast.FunctionDef | None:
        """Return the definition with its whole signature and its body, which the outline may have cut."""
        outline = self.frame.module.outline
        return outline.function(self.line, self._node) if outline else None


class Deferred(Opaque):
    """An import within a shallow package, which is followed only if another package asks for the name."""

    def __init__(self, module: str, name: str | None) -> None:
        self.module = module
        self.name = name


class LazyTable(NamedTuple):
    """The names that a package exports without importing them."""

    homes: dict[str, str | None]
    """The module that holds each name, or None where that depends on something unknown."""
    scanned: str | None
    """A folder whose modules' `__all__` are exported too."""
    is_whole: bool
    """Whether the table is complete, because it was given no further objects with unknown names."""


class Module(Opaque):
    def __init__(self, name: str, owner: Distribution | None, path: str = "") -> None:
        self.name = name
        self.owner = owner
        self.path = path
        self.outline: Outline | None = None
        self.names: dict[str, Value] = {}
        self.running = False
        self.open = False
        """Whether it may have names that the analysis did not see being made."""
        self.has_hidden_modules = False
        """Whether it may have submodules that are not files in its folder."""
        self.decorated: set[str] = set()
        """The definitions that a decorator may have added to `__all__`, as timm's does with each model."""
        self.postpones_annotations = False
        self.lazy: LazyTable | None = None
        self.failure: Failure | None = None

    @property
    def package(self) -> str:
        return self.name if not self.path or "/__init__." in self.path else self.name.rpartition(".")[0]

    @property
    def is_compiled(self) -> bool:
        return self.path.endswith((".so", ".pyd"))

    @property
    def is_the_users(self) -> bool:
        return self.owner is not None and self.owner.name == PROGRAM

    def reassigns(self, name: str) -> bool:
        """Tell whether one of the module's functions declares the name `global`."""
        return self.outline is not None and name in self.outline.global_names

    def absolute_name(self, node: ast.ImportFrom) -> str | None:
        if not node.level:
            return node.module
        if self.name == "__main__":
            return None
        parts = self.package.split(".") if self.package else []
        if node.level > len(parts):
            return None
        return ".".join(parts[: len(parts) - node.level + 1] + ([node.module] if node.module else []))


class Namespace(Opaque):
    """A module's `globals()`."""

    def __init__(self, module: Module) -> None:
        self.module = module


class Failure(Exception):
    """An exception that the program is sure to raise."""

    def __init__(self, lineage: tuple[str, ...], cause: Break | None = None) -> None:
        self.lineage = lineage
        self.cause = cause

    @property
    def is_final(self) -> bool:
        """Whether the analysis stops here. After other failures it carries on, to show what else is wrong."""
        return self.cause is None or self.cause.kind in ("raises", "package")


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
        self.defines: Class | None = None
        """The class that is being defined, if this is a class body."""
        self.super: Value = UNKNOWN
        self.forwarded: dict[str, Frame] = {}
        """For each keyword in this call's `**kwargs`, this is the frame whose code wrote it."""

    def author_of(self, keyword: str) -> Frame:
        return self.forwarded.get(keyword, self)

    @property
    def sure(self) -> bool:
        return not (self.weak or self.may_have_returned or self.may_have_left_loop)

    def nested(self, *, is_call: bool = False) -> Frame:
        """Make the frame of a class body or a comprehension, which runs exactly when this one does."""
        inner = Frame(self.module, self, is_call=is_call)
        inner.weak, inner.trying = not self.sure, self.trying
        return inner

    @contextmanager
    def weakly(self) -> Iterator[None]:
        """Walk the code in this block as code that may or may not run."""
        was_weak, doubted = self.weak, self.doubted
        self.weak, self.doubted = True, False
        try:
            yield
        finally:
            self.weak = was_weak or (self.trying and self.doubted)
            self.doubted |= doubted

    def doubt(self) -> Value:
        """Note that this step might raise, so that the rest of a `try` body might not run."""
        self.doubted = True
        if self.trying:
            self.weak = True
        return UNKNOWN

    def fail(self, lineage: tuple[str, ...], cause: Break | None = None) -> Value:
        """Raise the exception if this code is sure to run, and otherwise note only that it might raise."""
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
        """Mark a container as holding things that are not known, and return it."""
        if isinstance(value, list | dict | set):
            self._blurred[id(value)] = value
        return value

    def is_exact(self, value: Value) -> bool:
        """Tell whether the value is known, though perhaps not its elements."""
        return not isinstance(value, Opaque) and id(value) not in self._blurred

    def is_concrete(self, value: Value, depth: int = 4) -> bool:
        """Tell whether the value is known, with all its elements."""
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
