"""Find the errors in a paste that report a missing name, module or keyword, and whose code wanted it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from accelres.doctor.paste import Paste
from accelres.support.tracebacks import StackFrame

_TRACEBACK_LINES = 200
_FORWARDS = re.compile(r"\*\w*args, \*\*")
_IMPORTED_NAME = r"cannot import name '(\w+)' from '([\w.]+)'(?: \((.*)\))?"
_ATTRIBUTE = r"AttributeError: module '?([\w.]+)'? has no attribute '?(\w+)"
_NUMPY_NAME = r"AttributeError: `np\.(\w+)` was removed"
_MODULE = r"(?:ModuleNotFound|Import)Error: No module named '(?:([\w.]+)\.)?(\w+)'(?!; ')"
UNEXPECTED_KEYWORD = r"(?<![\w.])([\w.]{1,200})\(\) got an unexpected keyword argument '(\w+)'"
_MEMBER = r"AttributeError: (?:type object )?'?(?!NoneType)(_?[A-Z]\w*)'?(?: object)? has no attribute '?(\w+)"

MissingKind = Literal["name", "module", "keyword", "member"]


class Missing(NamedTuple):
    kind: MissingKind
    holder: str
    """The module, callee or class that lacks the name. It is empty if a top-level module is missing."""
    name: str
    line: int
    caller: StackFrame | None
    home: StackFrame | None = None
    """A file of the provider, if the error or a frame shows one."""

    @property
    def is_in_module(self) -> bool:
        """Whether the holder is a module. If it is not, the error does not say which package it belongs to."""
        return self.kind in ("name", "module")

    @property
    def top(self) -> str:
        """The provider's top-level module, if the paste shows it."""
        if self.is_in_module:
            return self.holder.partition(".")[0]
        if self.home or not self.caller:
            return self.home.top if self.home else ""
        called = self.holder.removesuffix(".__init__")
        qualified = re.search(rf"(?<![\w.])(?!self\b)([a-z]\w{{2,}})\.[\w.]*\b{re.escape(called)}\(", self.caller.text)
        return qualified[1] if qualified else ""

    def __str__(self) -> str:
        if self.kind == "keyword":
            return f"{self.holder.removesuffix('.__init__')}({self.name}=...)"
        return ".".join(filter(None, (self.holder, self.name)))


def missing_things(paste: Paste) -> Iterator[Missing]:
    for match, line in paste.messages(_IMPORTED_NAME):
        home = StackFrame.at(match[3]) if match[3] and match[3] != "unknown location" else None
        yield _missing("name", match[2], match[1], paste, line)._replace(home=home)
    for match, line in paste.messages(_ATTRIBUTE):
        yield _missing("name", match[1], match[2], paste, line)
    for match, line in paste.messages(_NUMPY_NAME):
        yield _missing("name", "numpy", match[1], paste, line)
    for match, line in paste.messages(_MODULE):
        yield _missing("module", match[1] or "", match[2], paste, line)
    for match, line in paste.messages(UNEXPECTED_KEYWORD):
        yield _missing("keyword", _callee(match[1], paste, line), match[2], paste, line)
    for match, line in paste.messages(_MEMBER):
        yield _missing("member", match[1], match[2], paste, line)


def _missing(kind: MissingKind, holder: str, name: str, paste: Paste, line: int) -> Missing:
    """Find who wanted the name. A `__getattr__` or a decorator is the provider's, so the caller is above it."""
    home = None
    for frame in paste.frames_above(line, _TRACEBACK_LINES):
        is_passing_on = _FORWARDS.search(frame.text) if kind == "keyword" else "__getattr__" in frame.text
        if not (is_passing_on or re.search(r"\bimport_module\(", frame.text)):
            return Missing(kind, holder, name, line, caller=frame, home=home)
        home = home or (frame if frame.top and is_passing_on else None)
    return Missing(kind, holder, name, line, caller=None, home=home)


def _callee(named: str, paste: Paste, line: int) -> str:
    classes = paste.classes_called_before(line) if named == "__init__" else []
    return f"{classes[0]}.__init__" if classes else named
