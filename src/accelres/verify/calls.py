"""Calls made while a module is imported: followed where that is affordable, and allowed for where it is not."""

from __future__ import annotations

import ast
import re
from abc import abstractmethod
from pathlib import PurePosixPath

from accelres.verify import file_models, lazy_modules, models, operations
from accelres.verify.expressions import Evaluator
from accelres.verify.memo import lazy
from accelres.verify.names import UNDECIDED
from accelres.verify.values import (
    UNKNOWN,
    External,
    Failure,
    Frame,
    Function,
    LazyTable,
    Method,
    Module,
    Namespace,
    Value,
)

MAX_CALL_DEPTH = 8
MAX_VAGUE_CALLS = 8
"""After this many calls on unknown arguments, a function (most likely a decorator) has nothing new to show."""
_LOGGING = {"debug", "error", "info", "print", "warn", "warning", "warning_once"}
_HARMLESS_WITH_NAME = re.compile(r"(?i)log|version|tracer|warn|format|split|partition")
_PLAIN = (str, int, bool, type(None))


class Caller(Evaluator):
    call_depth = 0

    @abstractmethod
    def run_function(self, body: list[ast.stmt], frame: Frame) -> Value: ...

    @lazy
    def _constants(self) -> dict[str, Value]:
        return models.constants(self.site.target)

    def external(self, dotted: str) -> Value:
        return self._constants[dotted] if dotted in self._constants else External(dotted)

    def evaluate_Call(self, node: ast.Call, frame: Frame) -> Value:
        called = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        was_weak, doubted = frame.weak, frame.doubted
        callee = self.evaluate(node.func, frame)
        if called in _LOGGING and not isinstance(callee, Function):
            frame.weak, frame.doubted = was_weak, doubted
            return None
        arguments, complete = self.evaluate_all(node.args, frame)
        keywords = {keyword.arg or "**": self.evaluate(keyword.value, frame) for keyword in node.keywords}
        if keywords.get("**") == {} and self.containers.is_exact(keywords["**"]):
            del keywords["**"]
        frame.line = node.lineno
        own_name = any(isinstance(each, ast.Name) and each.id == "__name__" for each in node.args)
        if own_name and called.endswith("LazyModule") and frame.parent is None:
            return lazy_modules.read_table(frame.module, arguments, self.containers) or UNKNOWN
        if not complete or "**" in keywords:
            value = self._unfollowed(callee, [*arguments, *keywords.values()], frame)
        else:
            value = self.call(callee, arguments, keywords, frame)
        if own_name and (value is UNKNOWN or value is None) and not _HARMLESS_WITH_NAME.search(called):
            # Whoever is given a module's name can fill it through `sys.modules`.
            frame.module.open = frame.module.has_hidden_modules = True
        return value

    def call(self, callee: Value, arguments: list[Value], keywords: dict[str, Value], frame: Frame) -> Value:
        value = UNDECIDED
        if isinstance(callee, Function):
            value = self._call_function(callee, arguments, keywords, frame)
        elif isinstance(callee, External):
            value = models.call_external(self, callee.dotted, arguments, keywords, frame)
        elif isinstance(callee, Method) and not keywords:
            return self._call_method(callee, arguments, frame)
        return self._unfollowed(callee, [*arguments, *keywords.values()], frame) if value is UNDECIDED else value

    def note_module_replacement(self, name: Value, value: Value, frame: Frame) -> None:
        """`sys.modules[name] = value`."""
        if isinstance(value, LazyTable) and name == frame.module.name and frame.sure:
            frame.module.lazy = value
        else:
            self.note_alias(frame, name, value)

    def _unfollowed(self, callee: Value, arguments: list[Value], frame: Frame) -> Value:
        """Allow for whatever the callee may do to what it was given."""
        for value in (*arguments, callee.receiver if isinstance(callee, Method) else None):
            self.containers.blur(value)
            if isinstance(value, Namespace):
                value.module.open = value.module.has_hidden_modules = True
            elif isinstance(value, Module) and value.owner is frame.module.owner:
                value.open = value.has_hidden_modules = True
        return frame.doubt()

    def _call_method(self, method: Method, arguments: list[Value], frame: Frame) -> Value:
        if isinstance(method.receiver, Namespace):
            reads = method.name in ("get", "keys", "items", "values", "copy")
            return UNKNOWN if reads else self._unfollowed(method, arguments, frame)
        value = operations.call_method(method, arguments, self.containers, sure=frame.sure)
        if value is UNKNOWN and isinstance(method.receiver, PurePosixPath):
            value = file_models.path_method(self.site, method.receiver, method.name, arguments)
        return frame.doubt() if value is UNKNOWN else value

    def _call_function(
        self, function: Function, arguments: list[Value], keywords: dict[str, Value], frame: Frame
    ) -> Value:
        module = function.frame.module
        plain = all(isinstance(each, _PLAIN) for each in (*arguments, *keywords.values()))
        key = (*arguments, *sorted(keywords.items())) if plain else None
        if key in function.results:
            value, doubted = function.results[key]
            if doubted:
                frame.doubt()
            return value
        function.vague_calls += not all(map(self.containers.is_concrete, arguments))
        worn_out = function.vague_calls > MAX_VAGUE_CALLS and not plain
        if not frame.sure or worn_out or self.fuel <= 0 or self.call_depth >= MAX_CALL_DEPTH:
            return UNDECIDED
        if self.is_shallow(module) and function.node.name != "__getattr__" and module is not frame.module:
            return UNDECIDED
        body = module.outline.function_body(function.node) if module.outline else None
        bound = _bind_arguments(function, arguments, keywords)
        if body is None or bound is None:
            return UNDECIDED
        inner = Frame(module, function.frame, is_call=True)
        inner.names |= bound
        self.fuel -= 1
        self.call_depth += 1
        try:
            value = self.run_function(body, inner)
        except Failure as failure:
            if inner.doubted:
                frame.doubt()
            return frame.fail(failure.lineage, failure.cause)
        finally:
            self.call_depth -= 1
        if inner.doubted:
            frame.doubt()
        if key is not None and not isinstance(value, list | dict | set):
            function.results[key] = value, inner.doubted
        return value


def _bind_arguments(function: Function, arguments: list[Value], keywords: dict[str, Value]) -> dict[str, Value] | None:
    """The function's locals at its start; None if the call does not fit, which is left for Python to report."""
    signature = function.node.args
    positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
    names = {*positional, *(each.arg for each in signature.kwonlyargs)}
    bound = function.defaults | dict(zip(positional, arguments, strict=False))
    bound |= {name: value for name, value in keywords.items() if name in names}
    surplus = tuple(arguments[len(positional) :])
    surplus_keywords = {name: value for name, value in keywords.items() if name not in names}
    if names - set(bound) or (surplus and not signature.vararg) or (surplus_keywords and not signature.kwarg):
        return None
    if signature.vararg:
        bound[signature.vararg.arg] = surplus
    if signature.kwarg:
        bound[signature.kwarg.arg] = surplus_keywords
    return bound
