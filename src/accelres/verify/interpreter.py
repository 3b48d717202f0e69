"""Walk what runs at import time: control flow, exceptions, and the verdict on each module."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from accelres.verify.definitions import Binder
from accelres.verify.memo import lazy
from accelres.verify.report import Break
from accelres.verify.values import (
    UNKNOWN,
    External,
    Failure,
    Frame,
    Module,
    Opaque,
    Value,
    lineage_of,
)

FUEL_PER_STATEMENT = 5000
_PLAIN_CONTEXTS = {"catch_warnings", "no_grad", "open"}


class _Return(Exception):
    def __init__(self, value: Value) -> None:
        self.value = value


class _LeaveTurn(Exception):
    def __init__(self, *, whole_loop: bool) -> None:
        self.whole_loop = whole_loop


class Interpreter(Binder):
    @lazy
    def _met(self) -> list[Break]:
        return []

    def try_import(self, name: str, attribute: str | None = None) -> list[Break]:
        """The breaks that importing this module, or this name from it, adds to those already met."""
        frame = Frame(Module("__main__", None))
        self.fuel = FUEL_PER_STATEMENT
        try:
            module = self.import_module(name, frame)
            if attribute and isinstance(module, Module):
                self.look_up(module, attribute, frame, importing=True)
        except Failure as failure:
            frame.module.failure = failure
        if frame.module.failure and frame.module.failure.cause:
            self._met.append(frame.module.failure.cause)
        found = [fault for fault in self._met if fault.importer]
        self._met.clear()
        return found

    def run_module(self, module: Module) -> None:
        assert module.outline is not None
        body = module.outline.parse()
        module.open |= body is None or module.outline.writes_globals
        module.has_hidden_modules |= body is None or module.outline.writes_globals
        frame = Frame(module)
        outer = self.fuel, self.call_depth
        module.running, self.call_depth = True, 0
        try:
            for statement in body or ():
                self.fuel = FUEL_PER_STATEMENT
                try:
                    self.run_block([statement], frame)
                except Failure as failure:
                    module.open = True
                    module.failure = module.failure or failure
                    if self.guards or failure.cause is None or failure.cause.kind in ("raises", "package"):
                        break
                    self._met.append(failure.cause)
        except (RecursionError, _Return, _LeaveTurn):
            module.open = True
        finally:
            module.running = False
            self.fuel, self.call_depth = outer

    def run_function(self, body: list[ast.stmt], frame: Frame) -> Value:
        try:
            self.run_block(body, frame)
        except _Return as returned:
            return returned.value
        return UNKNOWN if frame.may_have_returned else None

    def run_block(self, block: Sequence[ast.stmt], frame: Frame) -> None:
        for node in block:
            frame.line = node.lineno
            method = getattr(self, f"run_{type(node).__name__}", None)
            if method:
                method(node, frame)

    def _maybe(self, block: Sequence[ast.stmt], frame: Frame) -> None:
        if block:
            self.weakly(frame, lambda: self.run_block(block, frame))

    def run_Expr(self, node: ast.Expr, frame: Frame) -> None:
        self.evaluate(node.value, frame)

    def run_Assert(self, node: ast.Assert, frame: Frame) -> None:
        if not self.truth(node.test, frame):
            frame.doubt()

    def run_Return(self, node: ast.Return, frame: Frame) -> None:
        value = self.evaluate(node.value, frame) if node.value else None
        if frame.sure:
            raise _Return(value)
        frame.may_have_returned = frame.doubted = True

    def run_Break(self, node: ast.Break | ast.Continue, frame: Frame) -> None:
        if frame.sure:
            raise _LeaveTurn(whole_loop=isinstance(node, ast.Break))
        frame.may_have_left_loop = True

    run_Continue = run_Break

    def run_Raise(self, node: ast.Raise, frame: Frame) -> None:
        handled = frame.handling
        cause = handled.cause if handled else None
        if node.exc is None:
            frame.fail(handled.lineage if handled else ("?",), cause)
            return
        raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        lineage = lineage_of(self.evaluate(raised, frame))
        frame.fail(lineage, cause or self.broken("raises", frame, lineage[0]))

    def run_If(self, node: ast.If, frame: Frame) -> None:
        truth = self.truth(node.test, frame)
        if truth is None:
            self._maybe(node.body, frame)
            self._maybe(node.orelse, frame)
        else:
            self.run_block(node.body if truth else node.orelse, frame)

    def run_For(self, node: ast.For, frame: Frame) -> None:
        elements = self.containers.elements(self.evaluate(node.iter, frame))
        had_left = frame.may_have_left_loop
        try:
            if elements is None or len(elements) > self.fuel:
                self.assign(node.target, UNKNOWN, frame)
                self._maybe([*node.body, *node.orelse], frame)
                return
            self.fuel -= len(elements)
            for element in elements:
                self.assign(node.target, element, frame)
                try:
                    self.run_block(node.body, frame)
                except _LeaveTurn as leaving:
                    if leaving.whole_loop:
                        return
            self.run_block(node.orelse, frame)
        finally:
            frame.may_have_left_loop = had_left

    def run_While(self, node: ast.While, frame: Frame) -> None:
        had_left = frame.may_have_left_loop
        self.evaluate(node.test, frame)
        self._maybe([*node.body, *node.orelse], frame)
        frame.may_have_left_loop = had_left

    def run_Match(self, node: ast.Match, frame: Frame) -> None:
        self.evaluate(node.subject, frame)
        frame.module.open |= frame.parent is None
        for case in node.cases:
            self._maybe(case.body, frame)

    def run_With(self, node: ast.With, frame: Frame) -> None:
        plain = True
        for item in node.items:
            self.evaluate(item.context_expr, frame)
            called = getattr(item.context_expr, "func", None)
            plain &= (getattr(called, "attr", None) or getattr(called, "id", None)) in _PLAIN_CONTEXTS
            if item.optional_vars:
                self.assign(item.optional_vars, UNKNOWN, frame)
        # Any other context may swallow errors, or change what `import` does.
        (self.run_block if plain else self._maybe)(node.body, frame)

    def run_Try(self, node: ast.Try, frame: Frame) -> None:
        try:
            if node.handlers:
                self._run_guarded(node, frame)
            else:
                self.run_block(node.body, frame)
        finally:
            self.run_block(node.finalbody, frame)

    run_TryStar = run_Try

    def _run_guarded(self, node: ast.Try, frame: Frame) -> None:
        was_weak, was_trying, had_doubted = frame.weak, frame.trying, frame.doubted
        failure = None
        frame.trying, frame.doubted = True, False
        self.guards += 1
        try:
            self.run_block(node.body, frame)
        except Failure as raised:
            failure = raised
        finally:
            self.guards -= 1
            undecided = frame.doubted or not frame.sure
            frame.weak, frame.trying, frame.doubted = was_weak, was_trying, had_doubted
        if failure:
            self._handle(failure, node.handlers, frame)
        elif undecided:
            self._maybe_handle(node.handlers, frame)
            self._maybe(node.orelse, frame)
            if was_trying and not any(handler.type is None for handler in node.handlers):
                frame.doubt()
        else:
            self.run_block(node.orelse, frame)

    def _handle(self, failure: Failure, handlers: list[ast.ExceptHandler], frame: Frame) -> None:
        for position, handler in enumerate(handlers):
            catches = _catches(self.evaluate(handler.type, frame), failure) if handler.type else True
            if catches is None:
                self._maybe_handle(handlers[position:], frame)
                frame.doubt()
                return
            if catches:
                outer, frame.handling = frame.handling, failure
                try:
                    if handler.name:
                        frame.bind(handler.name, UNKNOWN)
                    self.run_block(handler.body, frame)
                finally:
                    frame.handling = outer
                return
        raise failure

    def _maybe_handle(self, handlers: list[ast.ExceptHandler], frame: Frame) -> None:
        for handler in handlers:
            if handler.name:
                frame.bind(handler.name, UNKNOWN)
            self._maybe(handler.body, frame)


def _catches(caught: Value, failure: Failure) -> bool | None:
    if isinstance(caught, tuple):
        outcomes = [_catches(each, failure) for each in caught]
        return True if True in outcomes else None if None in outcomes else False
    name = lineage_of(caught)[0]
    if name == "?" or not isinstance(caught, Opaque):
        return None
    if name in failure.lineage or (isinstance(caught, External) and name in ("Exception", "BaseException")):
        return True
    return None if "?" in failure.lineage else False
