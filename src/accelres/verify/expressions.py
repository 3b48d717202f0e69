"""Evaluate expressions as far as the lock decides them, checking every module attribute on the way."""

from __future__ import annotations

import ast
import builtins
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence

from accelres.verify import operations
from accelres.verify.names import NameLookup
from accelres.verify.values import (
    SOMETHING,
    UNKNOWN,
    Deferred,
    External,
    Frame,
    Method,
    Module,
    Namespace,
    Opaque,
    Value,
    builtin_lineage,
)

_BUILTINS = {name: External(f"builtins.{name}") for name in dir(builtins) if name == "__import__" or name[0] != "_"}


class Evaluator(NameLookup):
    fuel = 0
    """Calls and loop turns left for the module-level statement in progress."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None: ...

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        if type(node) is ast.Constant:
            return node.value
        method = getattr(self, f"evaluate_{type(node).__name__}", None)
        return method(node, frame) if method else UNKNOWN

    def truth(self, node: ast.expr, frame: Frame) -> bool | None:
        return self.containers.truth(self.evaluate(node, frame))

    def weakly(self, frame: Frame, action: Callable[[], Value]) -> Value:
        """Walk code that may or may not run."""
        was_weak, doubted = frame.weak, frame.doubted
        frame.weak, frame.doubted = True, False
        try:
            return action()
        finally:
            frame.weak = was_weak or (frame.trying and frame.doubted)
            frame.doubted |= doubted

    def evaluate_all(self, nodes: Sequence[ast.expr], frame: Frame) -> tuple[list[Value], bool]:
        """The values with `*` spread out, and whether that is all of them."""
        values, complete = [], True
        for node in nodes:
            if isinstance(node, ast.Starred):
                spread = self.containers.elements(self.evaluate(node.value, frame))
                values += spread or []
                complete &= spread is not None
            else:
                values.append(self.evaluate(node, frame))
        return values, complete

    def member(self, holder: Value, name: str, frame: Frame) -> Value:
        if isinstance(holder, Module):
            return self.attribute(holder, name, frame)
        if isinstance(holder, External):
            return self.external(f"{holder.dotted}.{name}")
        if isinstance(holder, Namespace):
            return Method(holder, name)
        if isinstance(holder, Opaque) or holder is None:
            return frame.doubt()
        if isinstance(holder, tuple) and name in ("major", "minor") and len(holder) == 5:
            return holder[name == "minor"]
        return operations.member(holder, name)

    def evaluate_Name(self, node: ast.Name, frame: Frame) -> Value:
        name, module = node.id, frame.module
        scope: Frame | None = frame
        while scope and scope.parent:
            if name in scope.names and (scope is frame or scope.is_call):
                value = scope.names[name]
                return UNKNOWN if isinstance(value, Deferred) else value
            scope = scope.parent
        if self.is_reassigned(module, name):
            return UNKNOWN
        if name in module.names:
            value = module.names[name]
            return UNKNOWN if isinstance(value, Deferred) else value
        if name in _BUILTINS:
            return _BUILTINS[name]
        if name in ("__path__", "__spec__"):
            module.has_hidden_modules |= name == "__path__"
            return SOMETHING
        return self._unbound_name(node, frame)

    def _unbound_name(self, node: ast.Name, frame: Frame) -> Value:
        """A NameError counts only for a name that an import, skipped by a decided guard, would have bound."""
        module = frame.module
        if frame.sure and not frame.is_call and not module.open and module.outline and not self.is_shallow(module):
            imported = rf"(?m)^[ \t]+(?:from \S+ )?import (?:.*[ ,])?{re.escape(node.id)}\b"
            if re.search(imported, module.outline.source):
                frame.line = node.lineno
                frame.fail(builtin_lineage("NameError"), self.broken("unbound", frame, node.id))
        return frame.doubt()

    def evaluate_Attribute(self, node: ast.Attribute, frame: Frame) -> Value:
        holder = self.evaluate(node.value, frame)
        frame.line = node.lineno
        return self.member(holder, node.attr, frame)

    def evaluate_Subscript(self, node: ast.Subscript, frame: Frame) -> Value:
        holder, key = self.evaluate(node.value, frame), self.evaluate(node.slice, frame)
        if isinstance(key, str):
            if isinstance(holder, External) and holder.dotted == "sys.modules":
                return self.modules[key] if key in self.modules else frame.doubt()
            if isinstance(holder, Namespace) and key in holder.module.names:
                return self.look_up(holder.module, key, frame)
            if frame.trying and isinstance(holder, dict) and self.containers.is_exact(holder) and key not in holder:
                return frame.fail(builtin_lineage("KeyError"))
        value = operations.subscript(holder, key, self.containers)
        return frame.doubt() if value is UNKNOWN else value

    def evaluate_Slice(self, node: ast.Slice, frame: Frame) -> Value:
        parts = [part and self.evaluate(part, frame) for part in (node.lower, node.upper, node.step)]
        return slice(*parts) if all(part is None or isinstance(part, int) for part in parts) else UNKNOWN

    def evaluate_Tuple(self, node: ast.Tuple, frame: Frame) -> Value:
        values, complete = self.evaluate_all(node.elts, frame)
        return tuple(values) if complete else UNKNOWN

    def evaluate_List(self, node: ast.List, frame: Frame) -> Value:
        values, complete = self.evaluate_all(node.elts, frame)
        return values if complete else self.containers.blur(values)

    def evaluate_Set(self, node: ast.Set, frame: Frame) -> Value:
        values, complete = self.evaluate_all(node.elts, frame)
        return operations.attempt(set, values) if complete and self.containers.is_concrete(values) else UNKNOWN

    def evaluate_Dict(self, node: ast.Dict, frame: Frame) -> Value:
        made: dict[Value, Value] = {}
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key = UNKNOWN if key_node is None else self.evaluate(key_node, frame)
            operations.store_item(made, key, self.evaluate(value_node, frame), self.containers, sure=True)
        return made

    def evaluate_JoinedStr(self, node: ast.JoinedStr, frame: Frame) -> Value:
        parts, _ = self.evaluate_all(node.values, frame)
        return operations.attempt("".join, parts)

    def evaluate_FormattedValue(self, node: ast.FormattedValue, frame: Frame) -> Value:
        value = self.evaluate(node.value, frame)
        plain = node.conversion == -1 and node.format_spec is None
        return str(value) if plain and isinstance(value, str | int) else UNKNOWN

    def evaluate_BinOp(self, node: ast.BinOp, frame: Frame) -> Value:
        left, right = self.evaluate(node.left, frame), self.evaluate(node.right, frame)
        return operations.binary(node.op, left, right, self.containers)

    def evaluate_UnaryOp(self, node: ast.UnaryOp, frame: Frame) -> Value:
        value = self.evaluate(node.operand, frame)
        if isinstance(node.op, ast.Not):
            truth = self.containers.truth(value)
            return UNKNOWN if truth is None else not truth
        return -value if isinstance(node.op, ast.USub) and isinstance(value, int | float) else UNKNOWN

    def evaluate_BoolOp(self, node: ast.BoolOp, frame: Frame) -> Value:
        settling = isinstance(node.op, ast.Or)
        for position, operand in enumerate(node.values[:-1]):
            value = self.evaluate(operand, frame)
            truth = self.containers.truth(value)
            if truth is None:
                later = node.values[position + 1 :]
                values = self.weakly(frame, lambda later=later: self.evaluate_all(later, frame)[0])  # type: ignore[misc]
                return False if not settling and any(each is False for each in values) else UNKNOWN
            if truth is settling:
                return value
        return self.evaluate(node.values[-1], frame)

    def evaluate_IfExp(self, node: ast.IfExp, frame: Frame) -> Value:
        truth = self.truth(node.test, frame)
        if truth is None:
            self.weakly(frame, lambda: self.evaluate_all([node.body, node.orelse], frame))
            return UNKNOWN
        return self.evaluate(node.body if truth else node.orelse, frame)

    def evaluate_Compare(self, node: ast.Compare, frame: Frame) -> Value:
        left = self.evaluate(node.left, frame)
        for kind, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand, frame)
            outcome = operations.compare(kind, left, right, self.containers)
            if not outcome:
                return UNKNOWN if outcome is None else False
            left = right
        return True

    def evaluate_NamedExpr(self, node: ast.NamedExpr, frame: Frame) -> Value:
        value = self.evaluate(node.value, frame)
        frame.bind(node.target.id, value)
        return value

    def evaluate_ListComp(self, node: ast.ListComp | ast.SetComp, frame: Frame) -> Value:
        rows = self._comprehend([node.elt], node.generators, frame)
        return UNKNOWN if rows is None else [value for (value,) in rows]

    def evaluate_SetComp(self, node: ast.SetComp, frame: Frame) -> Value:
        values = self.evaluate_ListComp(node, frame)
        return operations.attempt(set, values) if self.containers.is_concrete(values) else UNKNOWN

    def evaluate_DictComp(self, node: ast.DictComp, frame: Frame) -> Value:
        rows = self._comprehend([node.key, node.value], node.generators, frame)
        return dict(rows) if rows is not None and all(isinstance(key, str | int) for key, _ in rows) else UNKNOWN

    def evaluate_GeneratorExp(self, node: ast.GeneratorExp, frame: Frame) -> Value:
        """Its consumer may stop early or never start, so only what cannot fail is worked out."""
        trial = Frame(frame.module, frame, is_call=True)
        trial.weak = not frame.sure
        return self.quietly(lambda: self.evaluate_ListComp(node, trial))  # type: ignore[arg-type]

    def _comprehend(
        self, results: list[ast.expr], clauses: list[ast.comprehension], frame: Frame
    ) -> list[tuple[Value, ...]] | None:
        first = self.evaluate(clauses[0].iter, frame)
        inner = Frame(frame.module, frame, is_call=True)
        inner.weak, inner.trying = not frame.sure, frame.trying
        rows: list[tuple[Value, ...]] = []

        def turn(depth: int) -> bool:
            if depth == len(clauses):
                rows.append(tuple(self.evaluate(result, inner) for result in results))
                return True
            clause = clauses[depth]
            elements = self.containers.elements(self.evaluate(clause.iter, inner) if depth else first)
            if elements is None or len(elements) > self.fuel:
                return False
            self.fuel -= len(elements)
            for element in elements:
                self.assign(clause.target, element, inner)
                truth = self.truth(ast.BoolOp(ast.And(), clause.ifs), inner) if clause.ifs else True
                if truth is None or (truth and not turn(depth + 1)):
                    return False
            return True

        complete = turn(0)
        if inner.doubted or not complete:
            frame.doubt()
        return rows if complete else None
