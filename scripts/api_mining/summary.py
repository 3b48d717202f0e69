"""What one source file binds, as plain data that depends on nothing but the file's content."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

Step = list[Any]
"""`[kind, name, sure, ...]`, in source order. A step that is not `sure` may or may not happen at import.

`value` · `function` (keywords) · `class` (bases, steps, instance attributes) · `alias` (dotted expression) ·
`import` (level, module, name there) · `star` (level, module) · `del` · `patch` (object; sets `name` on it).
The name `*` stands for any name.
"""

ANY = "*"

# Decorators that pass keywords through untouched. Any other may add some.
_TRANSPARENT = re.compile(
    r"staticmethod|classmethod|abstractmethod|overload|_overload|_overload_method|override|final|contextmanager"
    r"|cache|lru_cache|_?deprecated|no_grad|enable_grad|compatibility|exposed_in|set_module|experimental|beartype"
    r"|_exception_logger|_time_logger|_dcp_method_logger|_api_bc_check|_disable_dynamo|_use_grad_for_differentiable"
    r"|_script_if_tracing|script_if_tracing|unused|export|ignore|register_model|_copy_to_script_wrapper"
    r"|_log_export_wrapper|_disable_user_warnings|assume_constant_result|forbid_in_graph"
)
# Code that binds names which it computes, in its own module or in `sys.modules`.
_COMPUTED_NAMES = re.compile(
    r"(globals|vars|locals)\(\)(\[.*\] *=[^=]|\.(update|setdefault)\()|= *globals\(\) *$|exec\(.*globals\(\)"
    r"|(=|setattr\()\s*_?sys\.modules\[__name__\]"
    r"|^ *_?sys\.modules(\[(?!__name__\]).*\] *=[^=]|\.(setdefault|update)\()"
)
_REPLACES_ITSELF = re.compile(r"sys\.modules\[__name__\](\.__class__)? *=[^=]|install_config_module\(")
_SETS_ATTRIBUTE = re.compile(r" +(torch(?:vision)?(?:\.\w+)*)\.(\w+) = ")
# `self.m` is the module that torch's PropModule wraps.
_FORWARDS = re.compile(r"\bgetattr\((?!self\.m,)|__getattr__\(")
_NOT_A_PARAMETER = re.compile(r"ClassVar|init=False|KW_ONLY")


def summarise(source: str) -> dict[str, Any]:
    """The file's `steps` and `exports` (`__all__`, or None), and how far they can be trusted.

    At run time it may also bind its `words`, or any name if it is `open`, or be `replaced` by another object.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(source)
    lines = source.split("\n")
    steps = list(_Reader(lines).block(tree.body, sure=True))
    steps += _patches_in_functions(lines, steps)
    dynamic = [line for line in lines if "s()" in line or "sys.modules" in line]
    replaces_itself = any(map(_REPLACES_ITSELF.search, dynamic))
    hooks = {step[0] for step in steps if step[1] == "__getattr__"}
    words = {word for line in lines if " global " in line for word in re.findall(r"\w+", line)}
    if hooks or replaces_itself:
        words.update(re.findall(r"""["'.](\w+)["']""", source), re.findall(r"(\w+)=", source))
    if replaces_itself:
        words.update(inner[1] for step in steps if step[0] == "class" for inner in step[4])
        words.update(word for step in steps if step[0] == "class" for word in step[5])
    return {
        "steps": steps,
        "replaced": any(re.search(r"sys\.modules\[.*\] *=[^=]", line) for line in dynamic),
        "exports": _exports(tree, lines),
        "words": sorted(words),
        "open": any(map(_COMPUTED_NAMES.search, dynamic))
        or bool(hooks - {"function"})
        or (bool(hooks or replaces_itself) and _forwards_any_name(tree)),
    }


def dotted(node: ast.expr) -> str:
    """`a.b.c` for such an expression (a subscript, as in `Generic[T]`, is dropped); else empty."""
    if isinstance(node, ast.Subscript):
        return dotted(node.value)
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _last_name(node: ast.expr) -> str:
    return dotted(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]


def _patches_in_functions(lines: list[str], steps: list[Step]) -> list[Step]:
    classes = {step[1] for step in steps if step[0] == "class"}
    by_name = re.findall(r"setattr\(\s*(\w+),", "\n".join(lines))
    patches = {(owner, ANY) for owner in classes.intersection(by_name)}
    patches |= {(found[1], found[2]) for line in lines if " torch" in line and (found := _SETS_ATTRIBUTE.match(line))}
    return [["patch", name, False, owner] for owner, name in sorted(patches)]


def _forwards_any_name(tree: ast.Module) -> bool:
    """Whether a `__getattr__` can answer for names that the file does not spell out."""
    hooks = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == "__getattr__")
    return any(_FORWARDS.search(ast.unparse(statement)) for hook in hooks for statement in hook.body)


def _exports(tree: ast.Module, lines: list[str]) -> dict[str, Any] | None:
    """The names in `__all__`, and whether code may add more."""
    mentions = sum("__all__" in line.partition("#")[0] for line in lines if "__all__" in line)
    if not mentions:
        return None
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.List | ast.Tuple):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if dotted(target) == "__all__":
                names = [item.value for item in node.value.elts if isinstance(item, ast.Constant)]
                return {"names": names, "complete": mentions == 1 and len(names) == len(node.value.elts)}
    return {"names": [], "complete": False}


class _Reader:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines

    def block(self, body: list[ast.stmt], *, sure: bool) -> Iterator[Step]:
        for node in body:
            yield from self.statement(node, sure=sure)

    def statement(self, node: ast.stmt, *, sure: bool) -> Iterator[Step]:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield _function(node, sure=sure)
            case ast.ClassDef():
                yield self.class_step(node, sure=sure)
            case ast.Import():
                for alias in node.names:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    yield ["import", alias.asname or module, sure, 0, module, ""]
            case ast.ImportFrom():
                for alias in node.names:
                    kind = "star" if alias.name == "*" else "import"
                    yield [kind, alias.asname or alias.name, sure, node.level, node.module or "", alias.name]
            case ast.Assign():
                for target in node.targets:
                    yield from _assignment(target, node.value, sure=sure)
            case ast.AnnAssign():
                yield from _assignment(node.target, node.value, sure=sure and node.value is not None)
            case ast.Delete():
                yield from (["del", name, sure] for target in node.targets for name in _names(target))
            case ast.If():
                yield from self.branches(node, sure=sure)
            case ast.Try():
                yield from self.alternatives([node.body + node.orelse, *(h.body for h in node.handlers)], sure=sure)
                yield from self.block(node.finalbody, sure=sure)
            case ast.With():
                for item in node.items:
                    if item.optional_vars:
                        yield from _assignment(item.optional_vars, None, sure=False)
                yield from self.block(node.body, sure=False)
            case ast.For():
                yield from _assignment(node.target, None, sure=False)
                yield from self.block(node.body + node.orelse, sure=False)
            case ast.Expr(ast.Call(ast.Name("setattr"), [owner, name, _])) if dotted(owner):
                yield ["patch", name.value if isinstance(name, ast.Constant) else ANY, False, dotted(owner)]

    def branches(self, node: ast.If, *, sure: bool) -> Iterator[Step]:
        test = ast.unparse(node.test)
        # Torch's own builds have the parts that `is_available()` asks about, and the `else` holds stand-ins.
        if re.fullmatch(r"(torch\.distributed\.)?is_available\(\)|not .*TYPE_CHECKING", test):
            yield from self.block(node.orelse, sure=False)
            yield from self.block(node.body, sure=sure)
        elif re.fullmatch(r"not is_available\(\)|\S*TYPE_CHECKING", test):
            yield from self.block(node.body, sure=False)
            yield from self.block(node.orelse, sure=sure)
        elif "__main__" not in test:
            yield from self.alternatives([node.body, node.orelse], sure=sure)

    def alternatives(self, bodies: list[list[ast.stmt]], *, sure: bool) -> Iterator[Step]:
        """A name is sure when each alternative that does not raise binds it."""
        read = [list(self.block(body, sure=True)) for body in bodies if not (body and isinstance(body[-1], ast.Raise))]
        if len(read) == 1 and sure:
            yield from read[0]
            return
        bound = [{step[1] for step in steps if step[2] and step[0] not in ("del", "star")} for steps in read]
        seen = set()
        for steps in read:
            for step in steps:
                first = step[1] not in seen
                seen.add(step[1])
                yield [*step[:2], sure and first and all(step[1] in names for names in bound), *step[3:]]

    def class_step(self, node: ast.ClassDef, *, sure: bool) -> Step:
        steps = list(self.block(node.body, sure=True))
        # A call may make a dataclass's field or a descriptor, which the class itself does not show.
        calls = [each for each in node.body if isinstance(getattr(each, "value", None), ast.Call)]
        computed = {step[1] for step in self.block(calls, sure=True) if step[0] == "value"}
        steps = [[step[0], step[1], step[2] and step[1] not in computed, *step[3:]] for step in steps]
        bases = [dotted(base) or ANY for base in node.bases]
        if any(word.arg == "metaclass" and not _is_plain_metaclass(word.value) for word in node.keywords):
            bases.append(ANY)
        decorators = {_last_name(decorator) for decorator in node.decorator_list}
        if "dataclass" in decorators or any(base.endswith("NamedTuple") for base in bases):
            declared = [field for field in node.body if isinstance(field, ast.AnnAssign)]
            fields = [dotted(field.target) for field in declared if not _NOT_A_PARAMETER.search(ast.unparse(field))]
            inherited = [ANY] if "dataclass" in decorators and bases else []
            steps.insert(0, ["function", "__init__", True, fields + inherited])
        if any(not _TRANSPARENT.fullmatch(name) for name in decorators - {"dataclass"}):
            bases.append(ANY)
            steps.append(["value", "__init__", False])
        text = "\n".join(self.lines[node.lineno - 1 : node.end_lineno]).replace("cls.", "self.")
        return ["class", node.name, sure, bases, steps, sorted(set(re.findall(r"self\.(\w+)", text)))]


def _is_plain_metaclass(node: ast.expr) -> bool:
    return _last_name(node) in ("ABCMeta", "_TensorMeta")


def _function(node: ast.FunctionDef | ast.AsyncFunctionDef, *, sure: bool) -> Step:
    decorators = {_last_name(decorator) for decorator in node.decorator_list}
    if any(name.endswith(("property", "setter", "deleter", "script_method")) for name in decorators):
        return ["value", node.name, sure and "script_method" not in decorators]
    keywords = [
        argument.arg for argument in node.args.args + node.args.kwonlyargs if argument.arg not in ("self", "cls")
    ]
    keywords = [keyword for keyword in keywords if not keyword.startswith("__")]
    if node.args.kwarg or not all(map(_TRANSPARENT.fullmatch, decorators)):
        keywords.append(ANY)
    return ["function", node.name, sure, keywords]


def _names(target: ast.expr) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _names(item)


def _assignment(target: ast.expr, value: ast.expr | None, *, sure: bool) -> Iterator[Step]:
    if isinstance(value, ast.Call) and value.args and _last_name(value) == "_add_docstr":
        value = value.args[0]
    if isinstance(target, ast.Attribute) and dotted(target.value):
        yield ["patch", target.attr, False, dotted(target.value)]
    elif isinstance(target, ast.Name) and isinstance(value, ast.Name | ast.Attribute) and dotted(value):
        yield ["alias", target.id, sure, dotted(value)]
    else:
        yield from (["value", name, sure] for name in _names(target))
