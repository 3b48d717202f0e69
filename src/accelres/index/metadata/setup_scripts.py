"""What an sdist's `setup.py` says of its requirements, without running it."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from accelres.inputs.declared import Declared, all_of
from accelres.inputs.project import read_project
from accelres.model.errors import InputError
from accelres.support.names import normalise
from accelres.support.text import decode

_VARIABLES = {
    "sys.platform": "sys_platform",
    "os.name": "os_name",
    "platform.system()": "platform_system",
    "platform.machine()": "platform_machine",
    "platform.python_implementation()": "platform_python_implementation",
}
_SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "windows": "Windows"}
# Each operator, with its opposite.
_OPERATORS: dict[type[ast.cmpop], tuple[str, str]] = {
    ast.Eq: ("==", "!="),
    ast.NotEq: ("!=", "=="),
    ast.In: ("in", "not in"),
    ast.NotIn: ("not in", "in"),
    ast.Lt: ("<", ">="),
    ast.GtE: (">=", "<"),
    ast.Gt: (">", "<="),
    ast.LtE: ("<=", ">"),
}


class _Mention(NamedTuple):
    """A requirement that the script puts into `install_requires`."""

    requirement: Requirement
    marker: str | None
    """The tests of platform and Python that it stands under."""
    is_certain: bool
    """Whether it stands under no other test."""


def literal_requirements(script: bytes) -> Declared | None:
    """Return what the script declares, if it is one `setup()` call whose requirements and extras are written out."""
    with TemporaryDirectory(prefix="accelres-") as folder:
        Path(folder, "setup.py").write_bytes(script)
        try:
            declared = read_project(Path(folder))
        except InputError:
            return None
    return None if declared.dependencies is None or declared.extras is None else declared


def for_any_platform(recorded: Sequence[str], script: bytes) -> tuple[str, ...]:
    """Put the script's platform tests back as markers, since an sdist records only what held on its publisher's
    machine.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            mentions = _Script(ast.parse(decode(script))).mentions()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return tuple(recorded)
    conditional = [each for each in mentions if each.marker]
    plain = {_key(each.requirement) for each in mentions if not each.marker}
    parsed = {line: _requirement(line) for line in recorded}
    was_recorded = {_key(each) for each in parsed.values() if each}
    replaced = {_key(each.requirement) for each in conditional} - plain
    lines = [line for line, each in parsed.items() if not (each and _key(each) in replaced)]
    for requirement, marker, is_certain in conditional:
        if is_certain or _key(requirement) in was_recorded:
            own = str(requirement.marker) if requirement.marker else None
            lines.append(f"{str(requirement).partition(';')[0].strip()} ; {all_of(own, marker)}")
    return tuple(dict.fromkeys(lines))


def _requirement(text: str) -> Requirement | None:
    try:
        found = Requirement(text)
    except InvalidRequirement:
        return None
    return None if found.url else found


def _key(requirement: Requirement) -> tuple[object, ...]:
    return normalise(requirement.name), requirement.specifier, str(requirement.marker)


class _Script:
    def __init__(self, module: ast.Module) -> None:
        self._parents = {child: node for node in ast.walk(module) for child in ast.iter_child_nodes(node)}
        self._values: dict[str, list[ast.expr]] = {}
        """Whatever is assigned or added to each name, or returned by each function."""
        for node in self._parents:
            for name, value in _stores(node):
                self._values.setdefault(name, []).append(value)
        self._followed: set[str] = set()

    def mentions(self) -> list[_Mention]:
        keywords = (node for node in self._parents if isinstance(node, ast.keyword) and node.arg == "install_requires")
        roots = [*(keyword.value for keyword in keywords), *self._values.get("['install_requires']", ())]
        found = []
        for literal in (literal for root in roots for literal in self._literals(root)):
            if requirement := _requirement(str(literal.value)):
                markers = list(self._conditions(literal))
                found.append(_Mention(requirement, all_of(*markers), None not in markers))
        return found

    def _literals(self, node: ast.expr) -> Iterator[ast.Constant]:
        """Yield the strings that flow into an expression.

        A call's arguments are skipped: they are file names and the like.
        """
        parts: Sequence[ast.expr] = ()
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node
        elif isinstance(node, ast.List | ast.Tuple | ast.Set):
            parts = node.elts
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            # A string that is added to something is a part of a requirement.
            parts = [side for side in (node.left, node.right) if not isinstance(side, ast.Constant)]
        elif isinstance(node, ast.IfExp):
            parts = (node.body, node.orelse)
        elif isinstance(node, ast.Starred):
            parts = (node.value,)
        elif isinstance(node, ast.Call):
            parts = (node.func,)
        elif isinstance(node, ast.Name) and node.id not in self._followed:
            self._followed.add(node.id)
            parts = self._values.get(node.id, ())
        for part in parts:
            yield from self._literals(part)

    def _conditions(self, node: ast.AST) -> Iterator[str | None]:
        """Yield a marker for each test that the node stands under, or None for a test that no marker can express."""
        while parent := self._parents.get(node):
            if isinstance(parent, ast.If | ast.IfExp) and ast.unparse(parent.test) != "__name__ == '__main__'":
                is_else = node in parent.orelse if isinstance(parent, ast.If) else node is parent.orelse
                yield self._marker(parent.test, is_else)
            elif isinstance(parent, ast.Try | ast.For | ast.While):
                yield None
            node = parent

    def _marker(self, test: ast.expr, negated: bool) -> str | None:
        test = self._resolved(test)
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._marker(test.operand, not negated)
        if isinstance(test, ast.BoolOp):
            parts = [self._marker(value, negated) for value in test.values]
            return _joined(parts, is_any=isinstance(test.op, ast.Or) != negated)
        if isinstance(test, ast.Call) and isinstance(test.func, ast.Attribute) and test.func.attr == "startswith":
            variable, prefix = self._variable(test.func.value), _literal(test.args[0]) if test.args else None
            # "darwin" holds "win" without starting with it.
            prefix = "win32" if (variable, prefix) == ("sys_platform", "win") else _spelled(variable, prefix)
            return f'"{prefix}" {"not in" if negated else "in"} {variable}' if variable and _is_word(prefix) else None
        if isinstance(test, ast.Compare) and len(test.ops) == 1 and type(test.ops[0]) in _OPERATORS:
            return self._comparison(test.left, _OPERATORS[type(test.ops[0])][negated], test.comparators[0])
        return None

    def _comparison(self, left: ast.expr, operator: str, right: ast.expr) -> str | None:
        variable, value = self._variable(left), _literal(right)
        if (inside := self._variable(right)) and operator.endswith("in") and _is_word(_literal(left)):
            return f'"{_spelled(inside, _literal(left))}" {operator} {inside}'
        if variable and operator.endswith("in") and isinstance(value, tuple | list | set):
            sign = "==" if operator == "in" else "!="
            tests = [self._comparison(left, sign, ast.Constant(each)) for each in sorted(value, key=str)]
            return _joined(tests, is_any=operator == "in")
        if variable and operator in ("==", "!=") and _is_word(value):
            return f'{variable} {operator} "{_spelled(variable, value)}"'
        subject = ast.unparse(self._resolved(left))
        is_series = isinstance(value, tuple) and len(value) == 2 and all(type(each) is int for each in value)
        if is_series and isinstance(value, tuple) and not operator.endswith("in"):
            if subject == "sys.version_info":
                # The whole tuple is longer than the pair, so it is never equal to it.
                operator = {">": ">=", "<=": "<", "==": "", "!=": ""}.get(operator, operator)
            if operator and subject in ("sys.version_info", "sys.version_info[:2]", "sys.version_info[0:2]"):
                return f'python_version {operator} "{value[0]}.{value[1]}"'
        return None

    def _variable(self, node: ast.expr) -> str | None:
        return _VARIABLES.get(ast.unparse(self._resolved(node)).removesuffix(".lower()"))

    def _resolved(self, node: ast.expr) -> ast.expr:
        values = self._values.get(node.id, []) if isinstance(node, ast.Name) else []
        return values[0] if len(values) == 1 else node


def _stores(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield each name that a node stores a value in.

    A dictionary's entry is named by its key: `['install_requires']`.
    """
    targets: Sequence[ast.expr] = ()
    value = None
    if isinstance(node, ast.Assign):
        targets, value = node.targets, node.value
    elif isinstance(node, ast.AugAssign | ast.AnnAssign):
        targets, value = (node.target,), node.value
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
        targets, value = [node.func.value] * (node.func.attr in ("append", "extend", "insert")), node.args[-1]
    elif isinstance(node, ast.Dict):
        yield from ((f"[{ast.unparse(key)}]", each) for key, each in zip(node.keys, node.values, strict=True) if key)
    elif isinstance(node, ast.FunctionDef):
        yield from ((node.name, each.value) for each in ast.walk(node) if isinstance(each, ast.Return) and each.value)
    for target in targets:
        if value:
            yield f"[{ast.unparse(target.slice)}]" if isinstance(target, ast.Subscript) else ast.unparse(target), value


def _literal(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def _is_word(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[\w.-]+", value) is not None


def _spelled(variable: str | None, value: object) -> object:
    """Restore the case of a system's name. Scripts often compare in lower case, which a marker cannot."""
    return _SYSTEMS.get(str(value), value) if variable == "platform_system" else value


def _joined(markers: Sequence[str | None], *, is_any: bool) -> str | None:
    return (" or " if is_any else " and ").join(f"({each})" for each in markers) if markers and all(markers) else None
