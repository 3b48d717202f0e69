"""Check each call's arguments against the callee's parameters, and follow its body where that can show more."""

import ast
from collections import Counter
from pathlib import PurePosixPath
from typing import Protocol

from accelres.verify.files.distribution import Distribution
from accelres.verify.imports import classes, models, operations, protobuf, values
from accelres.verify.imports.modules import ModuleSystem
from accelres.verify.imports.parameters import Arguments, Parameters, defaults_of
from accelres.verify.imports.values import ABSENT, UNDECIDED, UNKNOWN, Class, Failure, Frame, Function, Module, Value

MAX_CALL_DEPTH = 10
MAX_VAGUE_CALLS = 8
"""After this many calls by one package on unknown arguments, a function (likely a decorator) shows nothing new."""
_PLAIN = (str, int, bool, type(None))


class BodyRunner(Protocol):
    fuel: int

    def run_function(self, body: list[ast.stmt], frame: Frame) -> Value: ...


class Calls:
    def __init__(self, runner: BodyRunner, modules: ModuleSystem) -> None:
        self._runner = runner
        self._modules = modules
        self._containers = modules.containers
        self._results: dict[tuple[Value, ...], tuple[Value, bool]] = {}
        """For each function and arguments, this holds what it returned and whether it might have raised."""
        self._vague_calls: Counter[tuple[Function, Distribution | None]] = Counter()
        self.depth = 0

    def start_afresh(self) -> None:
        """Reset the count of calls, so that functions that seemed to show nothing new are followed again."""
        self._vague_calls.clear()

    def call(self, callee: Value, arguments: Arguments, frame: Frame) -> Value:
        value = UNDECIDED
        if isinstance(callee, Function):
            value = self._call_function(callee, arguments, frame, callee.name)
        elif isinstance(callee, Class):
            return self._construct(callee, arguments, frame)
        elif isinstance(callee, classes.BoundMethod | classes.GeneratedInit):
            return self._call_method(callee, arguments, frame)
        elif isinstance(callee, values.External) and arguments.is_complete:
            call = models.Call(self._modules, frame, arguments.positional, arguments.keywords)
            value = models.call_external(callee.dotted, call)
        elif isinstance(callee, values.Method) and arguments.is_complete and not arguments.keywords:
            return self._call_builtin_method(callee, arguments, frame)
        return self._unfollowed(callee, arguments, frame) if value is UNDECIDED else value

    def _unfollowed(self, callee: Value, arguments: Arguments, frame: Frame) -> Value:
        """Skip a call, assuming that it changes its arguments and may raise."""
        for value in (*arguments.values(), callee.receiver if isinstance(callee, values.Method) else None):
            self._containers.blur(value)
            if isinstance(value, values.Namespace):
                value.module.open = value.module.has_hidden_modules = True
            elif isinstance(value, Module) and value.owner is frame.module.owner:
                value.open = value.has_hidden_modules = True
        return frame.doubt()

    def _call_builtin_method(self, method: values.Method, arguments: Arguments, frame: Frame) -> Value:
        if isinstance(method.receiver, values.Namespace):
            reads = method.name in ("get", "keys", "items", "values", "copy")
            return UNKNOWN if reads else self._unfollowed(method, arguments, frame)
        value = operations.call_method(method, arguments.positional, self._containers, sure=frame.sure)
        if value is UNKNOWN and isinstance(method.receiver, PurePosixPath):
            value = models.path_method(self._modules.site, method.receiver, method.name, arguments.positional)
        return frame.doubt() if value is UNKNOWN else value

    def _construct(self, made: Class, arguments: Arguments, frame: Frame) -> Value:
        protobuf.check_construction(made, self._modules, frame)
        if classes.has_new(made):
            return self._unfollowed(made, arguments, frame)
        instance = classes.Instance(made)
        init = classes.member(classes.Super(None, instance), "__init__")
        if init is ABSENT and made.module:
            self._compare(Parameters(), arguments, frame, made.module, made.name)
        self.call(UNKNOWN if init is ABSENT else init, arguments, frame)
        return instance

    def _call_method(
        self, method: classes.BoundMethod | classes.GeneratedInit, given: Arguments, frame: Frame
    ) -> Value:
        """Follow a method only to find the breaks in it, since what an object holds is not tracked."""
        holder = method.holder
        if isinstance(method, classes.GeneratedInit):
            if holder.is_plain and holder.module:
                self._compare(method.parameters, given, frame, holder.module, holder.name)
            return self._unfollowed(method, given, frame)
        name = holder.name if method.name == "__init__" else f"{holder.name}.{method.name}"
        value = UNKNOWN
        try:
            arguments = given.after(method.leading)
            value = self._call_function(method.function, arguments, frame, name if holder.is_plain else None)
        except Failure as failure:
            if failure.cause and failure.cause.kind != "raises":
                raise
        self._unfollowed(method, given, frame)
        return value if isinstance(value, classes.Instance) else UNKNOWN

    def _compare(self, parameters: Parameters, arguments: Arguments, frame: Frame, home: Module, name: str) -> bool:
        """Tell whether the call fits. One that does not is a break if it goes from one package to another."""
        misfit = parameters.misfit(arguments)
        caller = frame.author_of(misfit.name) if misfit and misfit.kind == "keyword" else frame
        if home.owner is None or caller.module.owner in (None, home.owner):
            return misfit is None
        self._modules.count(caller, f"{home.name}.{name}()", checked=True)
        if misfit and (self._modules.guards or not self._modules.is_patched_in(name)):
            fault = self._modules.broken(misfit.kind, caller, name, home.owner.name, misfit.name)
            frame.fail(values.builtin_lineage("TypeError"), fault)
        return misfit is None

    def _call_function(self, function: Function, arguments: Arguments, frame: Frame, name: str | None) -> Value:
        """Check a call of the function, and follow it if that is worthwhile.

        `name` is None if a metaclass or a base may have wrapped the function, so that it may take more arguments.
        """
        module = function.frame.module
        plain = arguments.is_complete and all(isinstance(each, _PLAIN) for each in arguments.values())
        key = (function, *arguments.positional, *sorted(arguments.keywords.items())) if plain else None
        if key in self._results:
            value, doubted = self._results[key]
            if doubted:
                frame.doubt()
            return value
        is_inside = module.owner is frame.module.owner
        is_followed = self._is_worth_following(function, arguments, frame)
        node = function.definition() if frame.sure and (is_followed or not is_inside or frame.forwarded) else None
        if node is None:
            return UNDECIDED
        parameters = Parameters.of(node.args)
        fits = self._compare(parameters, arguments, frame, module, name) if name else not parameters.misfit(arguments)
        if not (fits and is_followed and node.body):
            return UNDECIDED
        inner = self._frame_for(function, node, parameters, arguments, frame)
        self._runner.fuel -= 1
        self.depth += 1
        try:
            value = self._runner.run_function(node.body, inner)
        except Failure as failure:
            if inner.doubted:
                frame.doubt()
            return frame.fail(failure.lineage, protobuf.refusal(function, self._modules, frame) or failure.cause)
        finally:
            self.depth -= 1
        if inner.doubted:
            frame.doubt()
        if key is not None and not isinstance(value, list | dict | set):
            self._results[key] = value, inner.doubted
        return value if arguments.is_complete else UNDECIDED

    def _is_worth_following(self, function: Function, arguments: Arguments, frame: Frame) -> bool:
        module = function.frame.module
        if not frame.sure or self._runner.fuel <= 0 or self.depth >= MAX_CALL_DEPTH:
            return False
        if self._modules.is_shallow(module) and function.name != "__getattr__" and module is not frame.module:
            return False
        if arguments.is_complete and all(isinstance(each, _PLAIN) for each in arguments.values()):
            return True
        use = function, frame.module.owner
        self._vague_calls[use] += not all(map(self._containers.is_concrete, arguments.positional))
        return self._vague_calls[use] <= MAX_VAGUE_CALLS or function.name == protobuf.VALIDATOR

    def _frame_for(
        self, function: Function, node: ast.FunctionDef, parameters: Parameters, arguments: Arguments, caller: Frame
    ) -> Frame:
        """Make the frame in which the call starts, with the parameters bound."""
        inner = Frame(function.frame.module, function.frame, is_call=True)
        inner.names |= dict.fromkeys((*parameters.positional, *parameters.keyword_only), UNKNOWN)
        if arguments.is_complete:
            constants = {
                name: getattr(each, "value", None)
                for name, each in defaults_of(node.args).items()
                if type(each) is ast.Constant
            }
            inner.names |= constants | function.defaults
        inner.names |= zip(parameters.positional, arguments.positional, strict=False)
        named = parameters.keywords
        inner.names |= {name: value for name, value in arguments.keywords.items() if name in named}
        if parameters.more_positional:
            surplus = tuple(arguments.positional[len(parameters.positional) :])
            inner.names[parameters.more_positional] = surplus if arguments.is_complete else UNKNOWN
        if parameters.more_keywords:
            others = {name: value for name, value in arguments.keywords.items() if name not in named}
            inner.names[parameters.more_keywords] = others if arguments.is_complete else self._containers.blur(others)
            inner.forwarded = {name: caller.author_of(name) for name in others}
        if function.frame.defines and arguments.positional:
            inner.super = classes.Super(function.frame.defines, arguments.positional[0])
        return inner
