"""The builtins and library functions that guards are written with, answered from the lock and the target."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name
from packaging.version import Version

from accelres.model.target import Target
from accelres.verify import file_models, operations
from accelres.verify.names import UNDECIDED, NameLookup
from accelres.verify.values import (
    ABSENT,
    MODULE_NOT_FOUND,
    SOMETHING,
    UNKNOWN,
    External,
    Frame,
    Function,
    Module,
    Namespace,
    Opaque,
    Value,
    builtin_lineage,
)

Model = Callable[[NameLookup, Frame, list[Value], dict[str, Value]], Value]

MAX_MATCHED_LENGTH = 40
_PASS_THROUGH = External("accelres.pass_through")
_MACHINE_VARIABLES = re.compile(r"PATH|HOME|ROOT|DIR|USER|LANG|TERM|SHELL|DISPLAY|CUDA_V|CONDA|VIRTUAL_ENV")
_TYPES = {f"builtins.{kind.__name__}": kind for kind in (bool, bytes, dict, float, int, list, set, str, tuple)}
_PURE: dict[str, Callable[..., Value]] = {
    **{f"builtins.{each.__name__}": each for each in (all, any, bool, dict, float, int, len, list, max, min)},
    **{f"builtins.{each.__name__}": each for each in (set, sorted, str, tuple)},
    **{f"os.path.{name}": getattr(posixpath, name) for name in ("basename", "dirname", "join", "normpath")},
    "builtins.frozenset": set,
    "os.path.abspath": posixpath.normpath,
    "os.path.realpath": posixpath.normpath,
    "os.fspath": str,
    "packaging.version.Version": Version,
    "pathlib.Path": PurePosixPath,
}
_COMPARISONS = {"eq": ast.Eq, "ne": ast.NotEq, "lt": ast.Lt, "le": ast.LtE, "gt": ast.Gt, "ge": ast.GtE}


def constants(target: Target) -> dict[str, Value]:
    markers = target.markers()
    micro = target.python_release[2] if len(target.python_release) > 2 else UNKNOWN
    return {
        "os.name": markers["os_name"],
        "sys.implementation.name": "cpython",
        "sys.platform": markers["sys_platform"],
        "sys.version_info": (*target.python_release[:2], micro, "final", 0),
        "typing.TYPE_CHECKING": False,
    }


def call_external(
    system: NameLookup, dotted: str, arguments: list[Value], keywords: dict[str, Value], frame: Frame
) -> Value:
    """The result, or `UNDECIDED` if this call has no model and may do anything with its arguments."""
    if dotted in _MODELS:
        return _MODELS[dotted](system, frame, arguments, keywords)
    if dotted in _PURE:
        keeps_elements = dotted in ("builtins.len", "builtins.list", "builtins.tuple")
        known = system.containers.is_exact if keeps_elements else system.containers.is_concrete
        value = (
            operations.attempt(_PURE[dotted], *arguments) if not keywords and all(map(known, arguments)) else UNKNOWN
        )
        return frame.doubt() if value is UNKNOWN else value
    module, _, name = dotted.rpartition(".")
    if module == "operator" and name in _COMPARISONS and len(arguments) == 2:
        outcome = operations.compare(_COMPARISONS[name](), arguments[0], arguments[1], system.containers)
        return frame.doubt() if outcome is None else outcome
    if module == "platform" and f"platform_{name}" in ("platform_system", "platform_machine"):
        return system.site.target.markers()[f"platform_{name}"]
    if module == "re" and name in ("match", "search", "fullmatch") and [type(each) for each in arguments] == [str, str]:
        short = len(arguments[1]) <= MAX_MATCHED_LENGTH and not keywords
        return operations.attempt(getattr(re, name), *arguments) if short else UNKNOWN
    if module in ("sys.path", "sys.meta_path", "sys.modules", "site") and name not in ("get", "keys", "items", "copy"):
        system.note_import_hook(frame, submodules=module != "sys.path")
    if module == "os.environ" and arguments:
        system.note_variables(arguments[0])
    return UNDECIDED


def _first(arguments: list[Value]) -> Value:
    return arguments[0] if arguments else UNKNOWN


def _relative_to_package(arguments: list[Value], keywords: dict[str, Value]) -> str | None:
    name, package = _first(arguments), keywords.get("package", _first(arguments[1:]))
    if not isinstance(name, str) or not name:
        return None
    if not name.startswith("."):
        return name
    return (package + name).rstrip(".") if isinstance(package, str) and not name.startswith("..") else None


def _import_module(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    name = _relative_to_package(arguments, keywords)
    return system.import_module(name, frame) if name else frame.doubt()


def _dunder_import(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    name = _first(arguments)
    if len(arguments) > 1 or keywords or not isinstance(name, str):
        return frame.doubt()
    system.import_module(name, frame)
    return system.import_module(name.partition(".")[0], frame)


def _find_spec(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    name = _relative_to_package(arguments, keywords)
    found = system.exists(name) if name else None
    if found is None or (name and "." in name and not found):
        return frame.doubt()
    return SOMETHING if found else None


def _distribution_query(answer: Callable[[str], Value]) -> Model:
    def model(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        asked = _first(arguments)
        name = canonicalize_name(asked) if isinstance(asked, str) else None
        if name in system.site.distributions:
            return answer(system.site.distributions[name].version)
        if name is None or name in (*system.site.elsewhere, "pip", "setuptools"):
            return frame.doubt()
        return frame.fail(("PackageNotFoundError", *MODULE_NOT_FOUND))

    return model


def _getenv(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    """A package's switches are taken to be unset."""
    name = _first(arguments)
    if not isinstance(name, str) or _MACHINE_VARIABLES.search(name) or name in system.changed_variables:
        return UNKNOWN
    return arguments[1] if len(arguments) > 1 else keywords.get("default")


def _probe(system: NameLookup, frame: Frame, arguments: list[Value]) -> Value:
    holder, name = _first(arguments), _first(arguments[1:])
    if not isinstance(holder, Module) or not isinstance(name, str):
        return UNDECIDED
    system.guards += 1
    try:
        return system.look_up(holder, name, frame)
    finally:
        system.guards -= 1


def _hasattr(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    value = _probe(system, frame, arguments)
    # An unknown value may have been bound by code that did not run.
    return False if value is ABSENT else UNKNOWN if value is UNDECIDED or value is UNKNOWN else True


def _getattr(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if len(arguments) == 2:
        holder, name = arguments
        named = isinstance(holder, Module) and isinstance(name, str)
        return system.attribute(holder, name, frame) if named else frame.doubt()
    value = _probe(system, frame, arguments)
    return arguments[2] if value is ABSENT and len(arguments) == 3 else UNKNOWN if value is UNDECIDED else value


def _setattr(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if len(arguments) == 3:
        system.set_attribute(arguments[0], arguments[1], arguments[2], frame)
    return None


def _isinstance(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    value, kinds = _first(arguments), _first(arguments[1:])
    names = [each.dotted if isinstance(each, External) else "" for each in (kinds if type(kinds) is tuple else [kinds])]
    types = _TYPES | {"packaging.version.Version": Version}
    # Views and generators are held as lists, so only for other values is the type known.
    if isinstance(value, Opaque | list | set) or not all(name in types for name in names):
        return UNKNOWN
    return isinstance(value, tuple(types[name] for name in names))


def _map(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    function, elements = _first(arguments), system.containers.elements(_first(arguments[1:]))
    if not isinstance(function, External) or function.dotted not in _PURE or elements is None:
        return UNDECIDED
    return [call_external(system, function.dotted, [element], {}, frame) for element in elements]


def _namespace(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    holder = arguments[0] if arguments else frame.module if frame.parent is None else UNKNOWN
    return Namespace(holder) if isinstance(holder, Module) else UNKNOWN


def _exec(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    frame.module.open = True
    return UNDECIDED


def _cache(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    first = _first(arguments)
    return (
        first if isinstance(first, Function) else UNKNOWN if arguments and isinstance(first, Opaque) else _PASS_THROUGH
    )


def _load_library(system: NameLookup, frame: Frame, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    path = file_models.inside_site(_first(arguments))
    owner = system.site.holder(path) if path and frame.sure else None
    fault = system.load_library(owner, path) if owner and path else None
    return frame.fail(builtin_lineage("OSError"), fault) if fault else frame.doubt()


_MODELS: dict[str, Model] = {
    _PASS_THROUGH.dotted: lambda system, frame, arguments, keywords: _first(arguments),
    "builtins.__import__": _dunder_import,
    "builtins.exec": _exec,
    "builtins.getattr": _getattr,
    "builtins.globals": lambda system, frame, arguments, keywords: Namespace(frame.module),
    "builtins.hasattr": _hasattr,
    "builtins.isinstance": _isinstance,
    "builtins.locals": _namespace,
    "builtins.map": _map,
    "builtins.setattr": _setattr,
    "builtins.vars": _namespace,
    "ctypes.CDLL": _load_library,
    "functools.cache": _cache,
    "functools.lru_cache": _cache,
    "functools.wraps": lambda system, frame, arguments, keywords: _PASS_THROUGH,
    "importlib.import_module": _import_module,
    "importlib.metadata.distribution": _distribution_query(lambda version: SOMETHING),
    "importlib.metadata.metadata": _distribution_query(lambda version: SOMETHING),
    "importlib.metadata.packages_distributions": lambda system, frame, arguments, keywords: system.site.top_levels,
    "importlib.metadata.version": _distribution_query(str),
    "importlib.util.find_spec": _find_spec,
    "os.environ.get": _getenv,
    "os.getenv": _getenv,
    "os.path.exists": lambda system, frame, arguments, keywords: file_models.exists(system.site, _first(arguments)),
    "platform.python_implementation": lambda system, frame, arguments, keywords: "CPython",
    "torch.ops.load_library": _load_library,
    "typing.cast": lambda system, frame, arguments, keywords: _first(arguments[1:]),
}
