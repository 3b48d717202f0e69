"""Statements that bind names: imports, assignments, functions and classes."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Sequence

from accelres.verify import operations
from accelres.verify.calls import Caller
from accelres.verify.values import (
    UNKNOWN,
    Class,
    Deferred,
    External,
    Frame,
    Function,
    Module,
    Namespace,
    Value,
    lineage_of,
)


class Binder(Caller):
    @abstractmethod
    def run_block(self, block: Sequence[ast.stmt], frame: Frame) -> None: ...

    def run_Import(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            bound = alias.name if alias.asname else alias.name.partition(".")[0]
            if self._defers(alias.name, frame):
                value = Deferred(bound, None)
            else:
                self.import_module(alias.name, frame)
                value = self.import_module(bound, frame)
            frame.bind(alias.asname or bound, value)

    def run_ImportFrom(self, node: ast.ImportFrom, frame: Frame) -> None:
        name = self.absolute_name(node, frame.module)
        if name == "__future__":
            frame.module.postpones_annotations |= any(alias.name == "annotations" for alias in node.names)
        elif node.names[0].name == "*":
            self.import_star(self.import_module(name, frame) if name else UNKNOWN, frame)
        elif name and self._defers(name, frame):
            for alias in node.names:
                frame.bind(alias.asname or alias.name, Deferred(name, alias.name))
        else:
            source = self.import_module(name, frame) if name else frame.doubt()
            for alias in node.names:
                frame.line = alias.lineno
                if isinstance(source, Module):
                    value = self.attribute(source, alias.name, frame, importing=True)
                else:
                    value = self.member(source, alias.name, frame)
                    if not isinstance(source, External):
                        self.count(frame, f"{name}.{alias.name}", checked=False)
                    elif isinstance(value, External) and not source.dotted.startswith("importlib"):
                        frame.doubt()  # It may have come in a later Python.
                frame.bind(alias.asname or alias.name, value)

    def run_Assign(self, node: ast.Assign, frame: Frame) -> None:
        value = self.evaluate(node.value, frame)
        for target in node.targets:
            self.assign(target, value, frame)

    def run_AnnAssign(self, node: ast.AnnAssign, frame: Frame) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value, frame), frame)
        if not frame.is_call:
            self._annotations([node.annotation], frame)

    def run_AugAssign(self, node: ast.AugAssign, frame: Frame) -> None:
        held, added = self.evaluate(node.target, frame), self.evaluate(node.value, frame)
        if isinstance(held, list) and isinstance(node.op, ast.Add):
            operations.call_method(operations.member(held, "extend"), [added], self.containers, sure=frame.sure)
        else:
            self.assign(
                node.target, operations.binary(node.op, self.containers.blur(held), added, self.containers), frame
            )

    def run_Delete(self, node: ast.Delete, frame: Frame) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.containers.blur(self.evaluate(target.value, frame))

    def run_Nonlocal(self, node: ast.Nonlocal, frame: Frame) -> None:
        scope = frame.parent
        while scope and scope.parent:
            scope.names |= {name: UNKNOWN for name in node.names if name in scope.names}
            scope = scope.parent

    def run_TypeAlias(self, node: ast.stmt, frame: Frame) -> None:
        self.assign(vars(node)["name"], UNKNOWN, frame)

    def run_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef, frame: Frame) -> None:
        decorators = [self.evaluate(decorator, frame) for decorator in node.decorator_list]
        signature = node.args
        positional = [*signature.posonlyargs, *signature.args]
        with_defaults = [
            *zip(positional[len(positional) - len(signature.defaults) :], signature.defaults, strict=True),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        defaults = {each.arg: self.evaluate(default, frame) for each, default in with_defaults if default}
        parameters = [*positional, *signature.kwonlyargs, signature.vararg, signature.kwarg]
        self._annotations([*(each.annotation for each in parameters if each), node.returns], frame)
        is_method = frame.parent is not None and not frame.is_call
        value = Function(node, frame, defaults) if isinstance(node, ast.FunctionDef) and not is_method else UNKNOWN
        for decorator in reversed(decorators):
            value = self.call(decorator, [value], {}, frame)
        frame.bind(node.name, value)

    run_AsyncFunctionDef = run_FunctionDef

    def run_ClassDef(self, node: ast.ClassDef, frame: Frame) -> None:
        decorators = [self.evaluate(decorator, frame) for decorator in node.decorator_list]
        bases, _ = self.evaluate_all(node.bases, frame)
        self.evaluate_all([keyword.value for keyword in node.keywords], frame)
        body = Frame(frame.module, frame)
        body.weak, body.trying = not frame.sure, frame.trying
        self.run_block(node.body, body)
        if body.doubted:
            frame.doubt()
        value = Class(tuple(dict.fromkeys((node.name, *(name for base in bases for name in lineage_of(base))))))
        for decorator in reversed(decorators):
            # `enum.global_enum` copies the members into the module.
            frame.module.open |= isinstance(decorator, External) and decorator.dotted == "enum.global_enum"
            value = self.call(decorator, [value], {}, frame)
        frame.bind(node.name, value)

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        if isinstance(target, ast.Name):
            if frame.parent is None and target.id != "__all__" and isinstance(value, list | dict | set) and not value:
                self.containers.blur(value)  # A registry, filled by code that may not be followed.
            frame.module.has_hidden_modules |= target.id == "__path__"
            frame.bind(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            elements = self.containers.elements(value)
            starred = any(isinstance(each, ast.Starred) for each in target.elts)
            if elements is None or starred or len(elements) != len(target.elts):
                elements = [frame.doubt()] * len(target.elts)
            for each, element in zip(target.elts, elements, strict=True):
                self.assign(each.value if isinstance(each, ast.Starred) else each, element, frame)
        elif isinstance(target, ast.Attribute):
            holder = self.evaluate(target.value, frame)
            if isinstance(holder, External) and holder.dotted == "sys" and target.attr.endswith("path"):
                self.note_import_hook(frame, submodules=target.attr == "meta_path")
            self.set_attribute(holder, target.attr, value, frame)
        elif isinstance(target, ast.Subscript):
            self._assign_item(self.evaluate(target.value, frame), self.evaluate(target.slice, frame), value, frame)

    def _assign_item(self, holder: Value, key: Value, value: Value, frame: Frame) -> None:
        dotted = holder.dotted if isinstance(holder, External) else ""
        if isinstance(holder, Namespace):
            self.set_attribute(holder.module, key, value, frame)
        elif dotted == "sys.modules":
            self.note_module_replacement(key, value, frame)
        elif dotted == "os.environ":
            self.note_variables(key)
        elif dotted == "sys.path":
            self.note_import_hook(frame, submodules=False)
        else:
            operations.store_item(holder, key, value, self.containers, sure=frame.sure)

    def _annotations(self, annotations: Sequence[ast.expr | None], frame: Frame) -> None:
        if not frame.module.postpones_annotations and self.python < (3, 14):
            for annotation in filter(None, annotations):
                self.evaluate(annotation, frame)

    def _defers(self, name: str, frame: Frame) -> bool:
        owner = frame.module.owner
        own = owner is not None and name.partition(".")[0] in owner.modules
        if own and self.is_shallow(frame.module) and not frame.is_call:
            frame.doubt()
            return True
        return False
