"""Walk the code that runs at import time, and check each use of a module's names on the way.

This is an abstract interpreter. It computes the values that the lock and the target decide, such as version tests, and
treats all others as unknown. `run_X` handles the statement `ast.X`, and `evaluate_X` the expression.
"""

import ast
import builtins
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.verify.files.site import Site
from accelres.verify.imports import classes, lazy_modules, models, operations, values
from accelres.verify.imports.calls import Calls
from accelres.verify.imports.modules import ModuleSystem
from accelres.verify.imports.parameters import Arguments, defaults_of
from accelres.verify.imports.values import UNKNOWN, External, Failure, Frame, Function, Module, Value
from accelres.verify.native.check import NativeCheck
from accelres.verify.report import Break

FUEL_PER_STATEMENT = 5000
_LOGGING = {"debug", "error", "info", "print", "warn", "warning", "warning_once"}
_HARMLESS_WITH_NAME = re.compile(r"(?i)log|version|tracer|warn|format|split|partition|escape")
_PLAIN_CONTEXTS = {"catch_warnings", "no_grad", "open"}
_BUILTINS = {name: External(f"builtins.{name}") for name in dir(builtins) if name == "__import__" or name[0] != "_"}


class _Return(Exception):
    def __init__(self, value: Value) -> None:
        self.value = value


class _LeaveIteration(Exception):
    def __init__(self, *, whole_loop: bool) -> None:
        self.whole_loop = whole_loop


class Walker:
    def __init__(
        self, site: Site, knowledge: Knowledge, native: NativeCheck | None = None, shallow: Collection[str] = (TORCH,)
    ) -> None:
        self.modules = ModuleSystem(self, site, knowledge, native, shallow)
        self.containers = self.modules.containers
        self.fuel = 0
        """How many calls and loop turns are left for the module-level statement in progress."""
        self.calls = Calls(self, self.modules)
        self.definitions: list[Function] = []
        """The functions and methods that the user's code has defined."""
        self._met: list[Break] = []

    def try_import(self, name: str, attribute: str | None = None) -> list[Break]:
        """Import the module, or a name from it, and return the breaks that no earlier call has returned."""
        frame = Frame(Module("__main__", None))

        def load() -> None:
            module = self.modules.import_module(name, frame)
            if attribute and isinstance(module, Module):
                self.modules.look_up(module, attribute, frame, importing=True)

        found, _ = self.attempt(load, frame)
        return found

    def try_call(self, name: str, attribute: str) -> list[Break]:
        """Call a module's function with its defaults, and unknown values where it has none, and return the breaks."""
        self.try_import(name)
        frame, module = Frame(Module("__main__", None)), self.modules.loaded.get(name)
        function = module.names.get(attribute) if isinstance(module, Module) else None
        if not isinstance(function, Function) or (node := function.definition()) is None:
            return []
        positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        keywords = {each.arg: UNKNOWN for each in node.args.kwonlyargs if each.arg not in function.defaults}
        arguments = Arguments([UNKNOWN for each in positional if each not in function.defaults], keywords)
        found, _ = self.attempt(lambda: self.calls.call(function, arguments, frame), frame)
        return found

    def attempt(self, step: Callable[[], object], frame: Frame) -> tuple[list[Break], bool]:
        """Run one outermost step, and return its breaks and whether the program ends there for another reason."""
        self.fuel, frame.module.failure, is_over = FUEL_PER_STATEMENT, None, False
        try:
            step()
        except Failure as failure:
            frame.module.failure, is_over = failure, failure.is_final
        except (RecursionError, _Return, _LeaveIteration):
            is_over = True
        if frame.module.failure and frame.module.failure.cause:
            self._met.append(frame.module.failure.cause)
        found = [fault for fault in self._met if fault.importer]
        self._met.clear()
        return found, is_over

    def run_module(self, module: Module) -> None:
        assert module.outline is not None
        body = module.outline.parse()
        module.open |= body is None or module.outline.writes_globals
        module.has_hidden_modules |= body is None or module.outline.writes_globals
        frame = Frame(module)
        outer = self.fuel, self.calls.depth
        module.running, self.calls.depth = True, 0
        try:
            for statement in body or ():
                self.fuel = FUEL_PER_STATEMENT
                try:
                    self.run_block([statement], frame)
                except Failure as failure:
                    module.open = True
                    module.failure = module.failure or failure
                    if self.modules.guards or failure.cause is None:
                        break
                    # The importer meets only the first failure, but a missing package marks an optional module.
                    if not failure.is_final or (failure is not module.failure and failure.cause.kind == "package"):
                        self._met.append(failure.cause)
                    if failure.is_final:
                        break
        except (RecursionError, _Return, _LeaveIteration):
            module.open = True
        finally:
            module.running = False
            self.fuel, self.calls.depth = outer

    # Control flow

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
            with frame.weakly():
                self.run_block(block, frame)

    def run_Expr(self, node: ast.Expr, frame: Frame) -> None:
        if frame.trying and isinstance(node.value, ast.Name) and self._was_never_bound(node.value.id, frame):
            frame.fail(values.builtin_lineage("NameError"))  # `try: NAME` asks whether a build tool has defined it.
        self.evaluate(node.value, frame)

    def _was_never_bound(self, name: str, frame: Frame) -> bool:
        module = frame.module
        return not (frame.parent or module.open or module.reassigns(name) or name in module.names or name in _BUILTINS)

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
            raise _LeaveIteration(whole_loop=isinstance(node, ast.Break))
        frame.may_have_left_loop = True

    run_Continue = run_Break

    def run_Raise(self, node: ast.Raise, frame: Frame) -> None:
        handled = frame.handling
        cause = handled.cause if handled else None
        if node.exc is None:
            frame.fail(handled.lineage if handled else ("?",), cause)
            return
        raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        lineage = values.lineage_of(self.evaluate(raised, frame))
        frame.fail(lineage, cause or self.modules.broken("raises", frame, lineage[0]))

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
                except _LeaveIteration as leaving:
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
        try:
            with self.modules.guarded():
                self.run_block(node.body, frame)
        except Failure as raised:
            failure = raised
        finally:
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
                self._note_swallowed(failure.cause, frame)
                outer, frame.handling = frame.handling, failure
                try:
                    if handler.name:
                        frame.bind(handler.name, UNKNOWN)
                    self.run_block(handler.body, frame)
                finally:
                    frame.handling = outer
                return
        raise failure

    def _note_swallowed(self, cause: Break | None, frame: Frame) -> None:
        """Record a lack of pkg_resources that a package catches while it imports another of its own modules.

        That handler is meant for optional dependencies. pkg_resources is never one: it was taken for granted.
        """
        owner = frame.module.owner
        is_own = cause and owner and cause.importer == owner.name and cause.file != frame.module.path
        if cause and is_own and cause.missing == "pkg_resources" and frame.parent is None:
            self._met.append(cause._replace(kind="package", provider=None, unsure=True, is_swallowed=True))

    def _maybe_handle(self, handlers: list[ast.ExceptHandler], frame: Frame) -> None:
        for handler in handlers:
            if handler.name:
                frame.bind(handler.name, UNKNOWN)
            self._maybe(handler.body, frame)

    # Statements that bind names

    def run_Import(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            bound = alias.name if alias.asname else alias.name.partition(".")[0]
            if self._defers(alias.name, frame):
                value = values.Deferred(bound, None)
            else:
                self.modules.import_module(alias.name, frame)
                value = self.modules.import_module(bound, frame)
            frame.bind(alias.asname or bound, value)

    def run_ImportFrom(self, node: ast.ImportFrom, frame: Frame) -> None:
        name = frame.module.absolute_name(node)
        if name == "__future__":
            frame.module.postpones_annotations |= any(alias.name == "annotations" for alias in node.names)
            frame.names.update((alias.name, UNKNOWN) for alias in node.names)
        elif node.names[0].name == "*":
            self.modules.import_star(self.modules.import_module(name, frame) if name else UNKNOWN, frame)
        elif name and self._defers(name, frame):
            for alias in node.names:
                frame.bind(alias.asname or alias.name, values.Deferred(name, alias.name))
        else:
            holder = self.modules.import_module(name, frame) if name else frame.doubt()
            for alias in node.names:
                frame.line = alias.lineno
                if isinstance(holder, Module):
                    value = self.modules.attribute(holder, alias.name, frame, importing=True)
                else:
                    value = self.member(holder, alias.name, frame)
                    if not isinstance(holder, External):
                        self.modules.count(frame, f"{name}.{alias.name}", checked=False)
                    elif isinstance(value, External) and not holder.dotted.startswith("importlib"):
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
            value = operations.binary(node.op, self.containers.blur(held), added, self.containers)
            self.assign(node.target, value, frame)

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
        defaults = {name: self.evaluate(default, frame) for name, default in defaults_of(node.args).items()}
        parameters = (each for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg))
        self._annotations([*(each.annotation for each in parameters), node.returns], frame)
        value = Function(node, frame, defaults) if isinstance(node, ast.FunctionDef) else UNKNOWN
        is_certain = frame.sure and not self.calls.depth
        if frame.module.is_the_users and is_certain and value is not UNKNOWN and not _may_skip(node):
            self.definitions.append(value)
        self._define(node.name, value, decorators, frame)

    run_AsyncFunctionDef = run_FunctionDef

    def run_ClassDef(self, node: ast.ClassDef, frame: Frame) -> None:
        decorators = [self.evaluate(decorator, frame) for decorator in node.decorator_list]
        bases, complete = self.evaluate_all(node.bases, frame)
        keywords = {keyword.arg: self.evaluate(keyword.value, frame) for keyword in node.keywords}
        value: Value = classes.define(node, bases if complete else [*bases, UNKNOWN], keywords.get("metaclass"))
        body = frame.nested()
        body.defines, value.names, value.module = value, body.names, frame.module
        self.run_block(node.body, body)
        if body.doubted:
            frame.doubt()
        self._define(node.name, value, decorators, frame)

    def _define(self, name: str, value: Value, decorators: Sequence[Value], frame: Frame) -> None:
        for decorator in reversed(decorators):
            frame.module.open |= _adds_names(decorator)
            if frame.parent is None and not isinstance(decorator, External):
                frame.module.decorated.add(name)
            value = self.call(decorator, [value], frame)
        frame.bind(name, value)

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        if isinstance(target, ast.Name):
            if frame.parent is None and target.id != "__all__" and isinstance(value, list | dict | set) and not value:
                self.containers.blur(value)  # An empty global is a registry, which code that is not followed may fill.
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
                self.modules.note_import_hook(frame, submodules=target.attr == "meta_path")
            self.modules.set_attribute(holder, target.attr, value, frame)
        elif isinstance(target, ast.Subscript):
            self._assign_item(self.evaluate(target.value, frame), self.evaluate(target.slice, frame), value, frame)

    def _assign_item(self, holder: Value, key: Value, value: Value, frame: Frame) -> None:
        dotted = holder.dotted if isinstance(holder, External) else ""
        if isinstance(holder, values.Namespace):
            self.modules.set_attribute(holder.module, key, value, frame)
        elif dotted == "sys.modules":
            self.modules.note_replacement(frame, key, value)
        elif dotted == "os.environ":
            self.modules.note_variables(key)
        elif dotted == "sys.path":
            self.modules.note_import_hook(frame, submodules=False)
        else:
            operations.store_item(holder, key, value, self.containers, sure=frame.sure)

    def _annotations(self, annotations: Sequence[ast.expr | None], frame: Frame) -> None:
        if not frame.module.postpones_annotations and self.modules.python < (3, 14):
            for annotation in filter(None, annotations):
                self.evaluate(annotation, frame)

    def _defers(self, name: str, frame: Frame) -> bool:
        owner = frame.module.owner
        own = owner is not None and name.partition(".")[0] in owner.modules
        if own and self.modules.is_shallow(frame.module) and not frame.is_call:
            frame.doubt()
            return True
        return False

    # Expressions

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        if type(node) is ast.Constant:
            return node.value
        method = getattr(self, f"evaluate_{type(node).__name__}", None)
        return method(node, frame) if method else UNKNOWN

    def truth(self, node: ast.expr, frame: Frame) -> bool | None:
        return self.containers.truth(self.evaluate(node, frame))

    def evaluate_all(self, nodes: Sequence[ast.expr], frame: Frame) -> tuple[list[Value], bool]:
        """Return the values with `*` spread out, and whether that is all of them."""
        items, complete = [], True
        for node in nodes:
            if isinstance(node, ast.Starred):
                spread = self.containers.elements(self.evaluate(node.value, frame))
                items += spread or []
                complete &= spread is not None
            else:
                items.append(self.evaluate(node, frame))
        return items, complete

    def member(self, holder: Value, name: str, frame: Frame) -> Value:
        if isinstance(holder, Module):
            return self.modules.attribute(holder, name, frame)
        if isinstance(holder, External):
            return self.modules.external(f"{holder.dotted}.{name}")
        if isinstance(holder, values.Namespace):
            return values.Method(holder, name)
        if isinstance(holder, values.Class | classes.Instance | classes.Super):
            found = classes.member(holder, name)
            return frame.doubt() if found is UNKNOWN or found is values.ABSENT else found
        if isinstance(holder, values.Opaque) or holder is None:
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
                return UNKNOWN if isinstance(value, values.Deferred) else value
            scope = scope.parent
        if module.reassigns(name) or isinstance(module.names.get(name), values.Deferred):
            return UNKNOWN
        if name in module.names:
            return module.names[name]
        if name in _BUILTINS:
            return _BUILTINS[name]
        if name in ("__path__", "__spec__"):
            module.has_hidden_modules |= name == "__path__"
            return values.SOMETHING
        return self._unbound_name(node, frame)

    def _unbound_name(self, node: ast.Name, frame: Frame) -> Value:
        """Evaluate a name that is not bound. It is a break only if a guard skipped the import that would bind it."""
        module = frame.module
        is_followed = not (frame.is_call or module.open or self.modules.is_shallow(module))
        if frame.sure and is_followed and module.outline:
            imported = rf"(?m)^[ \t]+(?:from \S+ )?import (?:.*[ ,])?{re.escape(node.id)}\b"
            if re.search(imported, module.outline.source):
                frame.line = node.lineno
                frame.fail(values.builtin_lineage("NameError"), self.modules.broken("unbound", frame, node.id))
        return frame.doubt()

    def evaluate_Attribute(self, node: ast.Attribute, frame: Frame) -> Value:
        holder = self.evaluate(node.value, frame)
        frame.line = node.lineno
        return self.member(holder, node.attr, frame)

    def evaluate_Subscript(self, node: ast.Subscript, frame: Frame) -> Value:
        holder, key = self.evaluate(node.value, frame), self.evaluate(node.slice, frame)
        if isinstance(holder, External) and holder.dotted == "typing.Generic":
            return holder
        if isinstance(key, str):
            if frame.trying and models.is_environ(holder) and models.is_unset(key, self.modules):
                return frame.fail(values.builtin_lineage("KeyError"))
            if isinstance(holder, External) and holder.dotted == "sys.modules":
                return self.modules.loaded[key] if key in self.modules.loaded else frame.doubt()
            if isinstance(holder, values.Namespace) and key in holder.module.names:
                return self.modules.look_up(holder.module, key, frame)
            if frame.trying and isinstance(holder, dict) and self.containers.is_exact(holder) and key not in holder:
                return frame.fail(values.builtin_lineage("KeyError"))
        value = operations.subscript(holder, key, self.containers)
        return frame.doubt() if value is UNKNOWN else value

    def evaluate_Slice(self, node: ast.Slice, frame: Frame) -> Value:
        parts = [part and self.evaluate(part, frame) for part in (node.lower, node.upper, node.step)]
        return slice(*parts) if all(part is None or isinstance(part, int) for part in parts) else UNKNOWN

    def evaluate_Tuple(self, node: ast.Tuple, frame: Frame) -> Value:
        items, complete = self.evaluate_all(node.elts, frame)
        return tuple(items) if complete else UNKNOWN

    def evaluate_List(self, node: ast.List, frame: Frame) -> Value:
        items, complete = self.evaluate_all(node.elts, frame)
        return items if complete else self.containers.blur(items)

    def evaluate_Set(self, node: ast.Set, frame: Frame) -> Value:
        items, complete = self.evaluate_all(node.elts, frame)
        return operations.attempt(set, items) if complete and self.containers.is_concrete(items) else UNKNOWN

    def evaluate_Dict(self, node: ast.Dict, frame: Frame) -> Value:
        made: dict[Value, Value] = {}
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key = UNKNOWN if key_node is None else self.evaluate(key_node, frame)
            operations.store_item(made, key, self.evaluate(value_node, frame), self.containers, sure=True)
        return made

    def evaluate_JoinedStr(self, node: ast.JoinedStr, frame: Frame) -> Value:
        return operations.attempt("".join, [self.evaluate(part, frame) for part in node.values])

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
                with frame.weakly():
                    later, _ = self.evaluate_all(node.values[position + 1 :], frame)
                return False if not settling and any(each is False for each in later) else UNKNOWN
            if truth is settling:
                return value
        return self.evaluate(node.values[-1], frame)

    def evaluate_IfExp(self, node: ast.IfExp, frame: Frame) -> Value:
        truth = self.truth(node.test, frame)
        if truth is None:
            with frame.weakly():
                self.evaluate_all([node.body, node.orelse], frame)
            return UNKNOWN
        return self.evaluate(node.body if truth else node.orelse, frame)

    def evaluate_Compare(self, node: ast.Compare, frame: Frame) -> Value:
        left = self.evaluate(node.left, frame)
        for kind, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand, frame)
            is_unset = models.is_environ(right) and models.is_unset(left, self.modules)
            outcome = operations.compare(kind, left, () if is_unset else right, self.containers)
            if not outcome:
                return UNKNOWN if outcome is None else False
            left = right
        return True

    def evaluate_NamedExpr(self, node: ast.NamedExpr, frame: Frame) -> Value:
        value = self.evaluate(node.value, frame)
        frame.bind(node.target.id, value)
        return value

    def evaluate_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp, frame: Frame) -> Value:
        rows = self._comprehend([node.elt], node.generators, frame)
        return UNKNOWN if rows is None else [value for (value,) in rows]

    def evaluate_SetComp(self, node: ast.SetComp, frame: Frame) -> Value:
        items = self.evaluate_ListComp(node, frame)
        return operations.attempt(set, items) if self.containers.is_concrete(items) else UNKNOWN

    def evaluate_DictComp(self, node: ast.DictComp, frame: Frame) -> Value:
        rows = self._comprehend([node.key, node.value], node.generators, frame)
        return dict(rows) if rows is not None and all(isinstance(key, str | int) for key, _ in rows) else UNKNOWN

    def evaluate_GeneratorExp(self, node: ast.GeneratorExp, frame: Frame) -> Value:
        """Evaluate a generator as a list. It may never be consumed, so a failure inside it does not count."""
        trial = Frame(frame.module, frame, is_call=True)
        trial.weak = not frame.sure
        with self.modules.guarded(), suppress(Failure):
            return self.evaluate_ListComp(node, trial)
        return UNKNOWN

    def _comprehend(
        self, results: list[ast.expr], clauses: list[ast.comprehension], frame: Frame
    ) -> list[tuple[Value, ...]] | None:
        first = self.evaluate(clauses[0].iter, frame)
        inner = frame.nested(is_call=True)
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
        if not complete:
            # The turns that were not followed may have changed things too, as in `kwargs.pop(key)`.
            with inner.weakly():
                for clause in clauses:
                    self.assign(clause.target, UNKNOWN, inner)
                self.evaluate_all([*(test for clause in clauses for test in clause.ifs), *results], inner)
        if inner.doubted or not complete:
            frame.doubt()
        return rows if complete else None

    # Calls

    def evaluate_Call(self, node: ast.Call, frame: Frame) -> Value:
        called = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        was_weak, doubted = frame.weak, frame.doubted
        callee = self.evaluate(node.func, frame)
        if called in _LOGGING and not isinstance(callee, Function):
            frame.weak, frame.doubted = was_weak, doubted
            return None
        arguments = self._arguments(node, frame)
        frame.line = node.lineno
        own_name = any(isinstance(each, ast.Name) and each.id == "__name__" for each in node.args)
        if own_name and called.endswith("LazyModule") and frame.parent is None:
            return lazy_modules.read_table(frame.module, arguments, self.containers) or UNKNOWN
        value = self.calls.call(callee, arguments, frame)
        is_vague = value is UNKNOWN or value is None or isinstance(value, classes.Instance)
        if own_name and is_vague and not _HARMLESS_WITH_NAME.search(called):
            # A function that is given a module's name can add names to it through `sys.modules`.
            frame.module.open = frame.module.has_hidden_modules = True
        return value

    def call(self, callee: Value, arguments: list[Value], frame: Frame) -> Value:
        return self.calls.call(callee, Arguments(arguments, {}), frame)

    def _arguments(self, node: ast.Call, frame: Frame) -> Arguments:
        positional, complete = self.evaluate_all(node.args, frame)
        if not complete:
            # The positions of these arguments are unknown, so treat them as passed to code that is not followed.
            self.call(UNKNOWN, positional, frame)
            positional = []
        keywords = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, frame)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif type(value) is dict and self.containers.is_exact(value) and all(type(key) is str for key in value):
                keywords |= value
            else:
                complete = False
        return Arguments(positional, keywords, complete)


def _may_skip(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return any(re.search(r"(?i)skip|xfail|require", ast.unparse(each)) for each in node.decorator_list)


def _catches(caught: Value, failure: Failure) -> bool | None:
    if isinstance(caught, tuple):
        outcomes = [_catches(each, failure) for each in caught]
        return True if True in outcomes else None if None in outcomes else False
    name = values.lineage_of(caught)[0]
    if name == "?" or not isinstance(caught, values.Opaque):
        return None
    if name in failure.lineage or (isinstance(caught, External) and name in ("Exception", "BaseException")):
        return True
    return None if "?" in failure.lineage else False


def _adds_names(decorator: Value) -> bool:
    """Tell whether a decorator may put further names into the module that uses it."""
    if isinstance(decorator, External):
        return decorator.dotted == "enum.global_enum"
    function = decorator.function if isinstance(decorator, classes.BoundMethod) else decorator
    outline = function.frame.module.outline if isinstance(function, Function) else None
    return outline is not None and outline.sets_names_beside_definitions
