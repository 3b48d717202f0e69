"""Apply operators and methods to known values. Only those listed here are run, and none can touch the host."""

import ast
import operator
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from packaging.version import InvalidVersion, Version

from accelres.verify.imports.values import UNKNOWN, Containers, Method, Opaque, TorchVersion, Value

MAX_LENGTH = 50_000

ORDERINGS: dict[type[ast.cmpop], Callable[[Value, Value], Value]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC: dict[type[ast.operator], Callable[[Value, Value], Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Div: operator.truediv,
}
_PURE_METHODS: dict[type, str] = {
    str: "count endswith find isdigit isnumeric join lower lstrip partition removeprefix removesuffix replace "
    "rpartition rsplit rstrip split startswith strip upper",
    re.Match: "group groups",
    PurePosixPath: "as_posix joinpath with_name with_suffix",
}
_PROPERTIES: dict[type, str] = {
    Version: "base_version dev is_devrelease is_prerelease local major micro minor pre public release",
    PurePosixPath: "name parent stem suffix",
}
_READING = {"copy", "count", "difference", "get", "index", "intersection", "items", "keys", "union", "values"}


def attempt(function: Callable[..., Value], *arguments: Value, **keywords: Value) -> Value:
    try:
        value = function(*arguments, **keywords)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, re.error):
        return UNKNOWN
    return UNKNOWN if isinstance(value, str | list | tuple) and len(value) > MAX_LENGTH else value


def binary(kind: ast.operator, left: Value, right: Value, containers: Containers) -> Value:
    if type(kind) not in _ARITHMETIC or isinstance(left, Opaque) or isinstance(right, Opaque):
        return UNKNOWN
    value = attempt(_ARITHMETIC[type(kind)], left, right)
    if containers.is_exact(left) and containers.is_exact(right):
        return value
    return UNKNOWN if isinstance(value, tuple) else containers.blur(value)


def compare(kind: ast.cmpop, left: Value, right: Value, containers: Containers) -> bool | None:
    if isinstance(kind, ast.Is | ast.IsNot | ast.In | ast.NotIn):
        test = _is_same if isinstance(kind, ast.Is | ast.IsNot) else _contains
        outcome = test(left, right, containers)
        return None if outcome is None else outcome == isinstance(kind, ast.Is | ast.In)
    if isinstance(left, TorchVersion) or isinstance(right, TorchVersion):
        left, right = _as_version(left), _as_version(right)
    if isinstance(left, tuple) and isinstance(right, tuple):
        # The first difference settles a comparison of tuples, so the unknown tail of `sys.version_info` is not needed.
        for one, other in zip(left, right, strict=False):
            same = compare(ast.Eq(), one, other, containers)
            if not same:
                return None if same is None else compare(kind, one, other, containers)
        left, right = len(left), len(right)
    if not (containers.is_concrete(left) and containers.is_concrete(right)):
        return None
    value = attempt(ORDERINGS[type(kind)], left, right)
    return value if isinstance(value, bool) else None


def member(value: Value, name: str) -> Value:
    """Evaluate `value.name` for a string, a version, a path or a container."""
    if name in _PROPERTIES.get(type(value), "").split():
        return getattr(value, name)
    return Method(value, name)


def call_method(method: Method, arguments: list[Value], containers: Containers, *, sure: bool) -> Value:
    receiver, name = method.receiver, method.name
    if isinstance(receiver, list | set | dict):
        if name in _READING:
            return _read_container(receiver, name, arguments, containers)
        if (
            name == "pop"
            and sure
            and type(receiver) is dict
            and containers.is_exact(receiver)
            and arguments
            and type(arguments[0]) is str
        ):
            return attempt(receiver.pop, *arguments)
        _change_container(receiver, name, arguments, containers, sure=sure)
        return None if name in ("append", "extend", "add", "update") else UNKNOWN
    pure = _PURE_METHODS.get(str if isinstance(receiver, str) else type(receiver), "").split()
    if name in pure and all(map(containers.is_concrete, arguments)):
        return attempt(getattr(receiver, name), *arguments)
    return UNKNOWN


def subscript(holder: Value, key: Value, containers: Containers) -> Value:
    if not isinstance(holder, str | tuple | list | dict | re.Match) or not containers.is_concrete(key):
        return UNKNOWN
    value = attempt(operator.getitem, holder, key)
    # A list inside an inexact dict is still returned, so that later additions to it are seen.
    return value if containers.is_exact(holder) or (isinstance(holder, dict) and isinstance(value, list)) else UNKNOWN


def store_item(holder: Value, key: Value, value: Value, containers: Containers, *, sure: bool) -> None:
    if not isinstance(holder, dict) or not isinstance(key, str | int):
        containers.blur(holder)
    elif sure:
        holder[key] = value
    else:
        previous = containers.blur(holder).get(key)
        both = previous + value if isinstance(previous, list) and isinstance(value, list) else value
        holder[key] = containers.blur(both) if isinstance(both, list) else UNKNOWN


def _read_container(receiver: Value, name: str, arguments: list[Value], containers: Containers) -> Value:
    keys = arguments[:1] if name == "get" else arguments
    if not containers.is_exact(receiver) or not all(map(containers.is_concrete, keys)):
        return UNKNOWN
    if name in ("count", "index", "difference", "intersection") and not containers.is_concrete(receiver):
        return UNKNOWN
    value = attempt(lambda: getattr(receiver, name)(*arguments))
    return list(value) if name in ("items", "keys", "values") and value is not UNKNOWN else value


def _change_container(receiver: Value, name: str, given: list[Value], containers: Containers, *, sure: bool) -> None:
    grows = name in ("append", "add") or (name in ("extend", "update") and all(map(containers.is_exact, given)))
    fits = grows and len(receiver) < MAX_LENGTH
    if isinstance(receiver, dict) and name == "update" and len(given) == 1 and isinstance(given[0], dict):
        for key, value in list(given[0].items()):
            store_item(receiver, key, value, containers, sure=sure)
    elif not fits or attempt(lambda: getattr(receiver, name)(*given)) is UNKNOWN:
        fits = False
    if not (sure and fits) or (isinstance(receiver, set) and not containers.is_concrete(receiver)):
        containers.blur(receiver)


def _is_same(left: Value, right: Value, containers: Containers) -> bool | None:
    for one, other in ((left, right), (right, left)):
        known = not isinstance(other, Opaque) or containers.truth(other)
        if known and (one is None or isinstance(one, bool)):
            return one is other
    return None


def _contains(item: Value, holder: Value, containers: Containers) -> bool | None:
    if not containers.is_concrete(item) or isinstance(holder, Opaque):
        return None
    found = attempt(operator.contains, holder, item)
    if found is UNKNOWN or not containers.is_exact(holder):
        return None
    return found if found or isinstance(holder, dict) or containers.is_concrete(holder) else None


def _as_version(value: Value) -> Value:
    text = ".".join(map(str, value)) if isinstance(value, tuple) else value
    try:
        return Version(text) if isinstance(text, str) else text
    except InvalidVersion:
        return UNKNOWN
