"""Model the builtins and library functions that guards are written with, answering from the lock and the target."""

import ast
import fnmatch
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from accelres.verify.files.site import ROOT, Site
from accelres.verify.imports import classes, operations, values
from accelres.verify.imports.modules import ModuleSystem
from accelres.verify.imports.values import ABSENT, SOMETHING, UNDECIDED, UNKNOWN, External, Frame, Module, Opaque, Value

MAX_MATCHED_LENGTH = 40
_HOME = "/home"
_PASS_THROUGH = External("accelres.pass_through")
_MACHINE_VARIABLES = re.compile(r"PATH|HOME|ROOT|(?:_|TMP)DIR|USER|LANG|TERM|SHELL|DISPLAY|CUDA_V|CONDA|VIRTUAL_ENV")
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


class Call(NamedTuple):
    modules: ModuleSystem
    frame: Frame
    arguments: list[Value]
    keywords: dict[str, Value]

    def argument(self, position: int) -> Value:
        return self.arguments[position] if position < len(self.arguments) else UNKNOWN


def call_external(dotted: str, call: Call) -> Value:
    """Return the call's result, or `UNDECIDED` if it has no model and may do anything with its arguments."""
    if dotted in _MODELS:
        return _MODELS[dotted](call)
    modules, frame, arguments, keywords = call
    if dotted in _PURE:
        keeps_elements = dotted in ("builtins.len", "builtins.list", "builtins.tuple")
        known = modules.containers.is_exact if keeps_elements else modules.containers.is_concrete
        computable = not keywords and all(map(known, arguments))
        value = operations.attempt(_PURE[dotted], *arguments) if computable else UNKNOWN
        return frame.doubt() if value is UNKNOWN else value
    module, _, name = dotted.rpartition(".")
    if module == "operator" and name in _COMPARISONS and len(arguments) == 2:
        outcome = operations.compare(_COMPARISONS[name](), call.argument(0), call.argument(1), modules.containers)
        return frame.doubt() if outcome is None else outcome
    if module == "platform" and f"platform_{name}" in ("platform_system", "platform_machine"):
        return modules.site.target.markers()[f"platform_{name}"]
    if module == "re" and name in ("match", "search", "fullmatch") and [type(each) for each in arguments] == [str, str]:
        short = len(call.argument(1)) <= MAX_MATCHED_LENGTH and not keywords
        return operations.attempt(getattr(re, name), *arguments) if short else UNKNOWN
    if module in ("sys.path", "sys.meta_path", "sys.modules", "site") and name not in ("get", "keys", "items", "copy"):
        modules.note_import_hook(frame, submodules=module != "sys.path")
    if module == "os.environ" and arguments:
        modules.note_variables(call.argument(0))
    return UNDECIDED


def _relative_to_package(call: Call) -> str | None:
    name, package = call.argument(0), call.keywords.get("package", call.argument(1))
    if not isinstance(name, str) or not name:
        return None
    if not name.startswith("."):
        return name
    return (package + name).rstrip(".") if isinstance(package, str) and not name.startswith("..") else None


def _import_module(call: Call) -> Value:
    name = _relative_to_package(call)
    return call.modules.import_module(name, call.frame) if name else call.frame.doubt()


def _dunder_import(call: Call) -> Value:
    name = call.argument(0)
    if len(call.arguments) > 1 or call.keywords or not isinstance(name, str):
        return call.frame.doubt()
    call.modules.import_module(name, call.frame)
    return call.modules.import_module(name.partition(".")[0], call.frame)


def _find_spec(call: Call) -> Value:
    name = _relative_to_package(call)
    found = call.modules.exists(name) if name else None
    if found is None or (name and "." in name and not found):
        return call.frame.doubt()
    return SOMETHING if found else None


def _distribution_query(answer: Callable[[str], Value]) -> Callable[[Call], Value]:
    def model(call: Call) -> Value:
        asked = call.argument(0)
        name = canonicalize_name(asked) if isinstance(asked, str) else None
        if name in call.modules.site.distributions:
            return answer(call.modules.site.distributions[name].version)
        if name is None or name in (*call.modules.site.elsewhere, "pip", "setuptools"):
            return call.frame.doubt()
        return call.frame.fail(("PackageNotFoundError", *values.MODULE_NOT_FOUND))

    return model


def is_environ(value: Value) -> bool:
    return isinstance(value, External) and value.dotted == "os.environ"


def is_unset(name: Value, modules: ModuleSystem) -> bool:
    """Tell whether a variable counts as unset. All do, except those that describe the machine or that the code sets."""
    return isinstance(name, str) and not _MACHINE_VARIABLES.search(name) and name not in modules.changed_variables


def _getenv(call: Call) -> Value:
    if not is_unset(call.argument(0), call.modules):
        return UNKNOWN
    return call.argument(1) if len(call.arguments) > 1 else call.keywords.get("default")


def _probe(call: Call) -> Value:
    holder, name = call.argument(0), call.argument(1)
    if not isinstance(holder, Module) or not isinstance(name, str):
        return UNDECIDED
    with call.modules.guarded():
        return call.modules.look_up(holder, name, call.frame)


def _hasattr(call: Call) -> Value:
    value = _probe(call)
    # An unknown value may have been bound by code that did not run.
    return False if value is ABSENT else UNKNOWN if value is UNDECIDED or value is UNKNOWN else True


def _getattr(call: Call) -> Value:
    if len(call.arguments) == 2:
        holder, name = call.arguments
        named = isinstance(holder, Module) and isinstance(name, str)
        return call.modules.attribute(holder, name, call.frame) if named else call.frame.doubt()
    value = _probe(call)
    return call.argument(2) if value is ABSENT else UNKNOWN if value is UNDECIDED else value


def _setattr(call: Call) -> Value:
    if len(call.arguments) == 3:
        call.modules.set_attribute(call.argument(0), call.argument(1), call.argument(2), call.frame)
    return None


def _isinstance(call: Call) -> Value:
    value, kinds = call.argument(0), call.argument(1)
    names = [each.dotted if isinstance(each, External) else "" for each in (kinds if type(kinds) is tuple else [kinds])]
    types = _TYPES | {"packaging.version.Version": Version}
    # Views and generators are held as lists, so only for other values is the type known.
    if isinstance(value, Opaque | list | set) or not all(name in types for name in names):
        return UNKNOWN
    return isinstance(value, tuple(types[name] for name in names))


def _map(call: Call) -> Value:
    function, elements = call.argument(0), call.modules.containers.elements(call.argument(1))
    if not isinstance(function, External) or function.dotted not in _PURE or elements is None:
        return UNDECIDED
    return [call_external(function.dotted, call._replace(arguments=[element], keywords={})) for element in elements]


def _namespace(call: Call) -> Value:
    holder = call.argument(0) if call.arguments else call.frame.module if call.frame.parent is None else UNKNOWN
    return values.Namespace(holder) if isinstance(holder, Module) else UNKNOWN


def _exec(call: Call) -> Value:
    call.frame.module.open = True
    return UNDECIDED


def _cache(call: Call) -> Value:
    first = call.argument(0)
    if isinstance(first, values.Function):
        return first
    return UNKNOWN if call.arguments and isinstance(first, Opaque) else _PASS_THROUGH


def _dataclass(call: Call) -> Value:
    made = call.argument(0)
    if not call.arguments:
        return External("dataclasses.dataclass") if call.keywords.get("init", True) is True else UNKNOWN
    if isinstance(made, values.Class):
        made.names.setdefault("__init__", classes.GeneratedInit(made))
    return made


def _super(call: Call) -> Value:
    if not call.arguments:
        return call.frame.super
    after = call.argument(0)
    return classes.Super(after, call.argument(1)) if isinstance(after, values.Class) else UNKNOWN


def _in_home(call: Call) -> Value:
    path = call.argument(0)
    return _HOME + path[1:] if isinstance(path, str) and path.partition("/")[0] == "~" else UNKNOWN


def _exit(call: Call) -> Value:
    return call.frame.fail(values.builtin_lineage("SystemExit"))


def _load_library(call: Call) -> Value:
    path = _inside_site(call.argument(0))
    owner = call.modules.site.holder(path) if path and call.frame.sure else None
    fault = call.modules.load_library(owner, path) if owner and path else None
    return call.frame.fail(values.builtin_lineage("OSError"), fault) if fault else call.frame.doubt()


def _inside_site(path: Value) -> str | None:
    text = posixpath.normpath(path) if isinstance(path, str | PurePosixPath) else ""
    return text.removeprefix(ROOT) if text.startswith(ROOT) else None


def _exists(site: Site, path: Value) -> Value:
    """Tell whether a path exists.

    Data files are not listed, so only a library can be known to be absent. Settings files in the home folder are
    assumed to be absent.
    """
    if isinstance(path, str | PurePosixPath) and str(path).startswith(f"{_HOME}/."):
        return False
    relative = _inside_site(path)
    if relative is None:
        return UNKNOWN
    if site.holder(relative):
        return True
    owners = site.owners(relative.partition("/")[0])
    is_built = bool(owners) and not any(owner.needs_build for owner in owners)
    return False if is_built and relative.endswith((".so", ".pyd")) else UNKNOWN


def path_method(site: Site, path: PurePosixPath, name: str, arguments: list[Value]) -> Value:
    """Evaluate a method of a path inside site-packages, as packages use to find their own libraries."""
    relative = _inside_site(path)
    if relative is None:
        return UNKNOWN
    if name in ("resolve", "absolute"):
        return PurePosixPath(ROOT + relative)
    if name in ("exists", "is_file"):
        return _exists(site, path)
    pattern = arguments[0] if name == "glob" and arguments and isinstance(arguments[0], str) else ""
    if "/" in pattern or not pattern.endswith((".so", ".pyd")):
        return UNKNOWN
    files = (file for owner in site.owners(relative.partition("/")[0]) for file in owner.paths)
    beside = (posixpath.basename(file) for file in files if posixpath.dirname(file) == relative)
    return [path / file for file in sorted(beside) if fnmatch.fnmatchcase(file, pattern)] or UNKNOWN


_MODELS: dict[str, Callable[[Call], Value]] = {
    _PASS_THROUGH.dotted: lambda call: call.argument(0),
    "builtins.__import__": _dunder_import,
    "abc.abstractmethod": lambda call: call.argument(0),
    "builtins.classmethod": lambda call: classes.Descriptor(call.argument(0), takes_class=True),
    "builtins.exit": _exit,
    "builtins.exec": _exec,
    "builtins.getattr": _getattr,
    "builtins.globals": lambda call: values.Namespace(call.frame.module),
    "builtins.hasattr": _hasattr,
    "builtins.isinstance": _isinstance,
    "builtins.locals": _namespace,
    "builtins.map": _map,
    "builtins.setattr": _setattr,
    "builtins.staticmethod": lambda call: classes.Descriptor(call.argument(0), takes_class=False),
    "builtins.super": _super,
    "builtins.vars": _namespace,
    "ctypes.CDLL": _load_library,
    "dataclasses.dataclass": _dataclass,
    "functools.cache": _cache,
    "functools.lru_cache": _cache,
    "functools.wraps": lambda call: _PASS_THROUGH,
    "importlib.import_module": _import_module,
    "importlib.metadata.distribution": _distribution_query(lambda version: SOMETHING),
    "importlib.metadata.metadata": _distribution_query(lambda version: SOMETHING),
    "importlib.metadata.packages_distributions": lambda call: call.modules.site.top_levels,
    "importlib.metadata.version": _distribution_query(str),
    "importlib.util.find_spec": _find_spec,
    "os.environ.get": _getenv,
    "os.getenv": _getenv,
    "os.path.exists": lambda call: _exists(call.modules.site, call.argument(0)),
    "os.path.expanduser": _in_home,
    "sys.exit": _exit,
    "platform.python_implementation": lambda call: "CPython",
    "torch.ops.load_library": _load_library,
    "typing.cast": lambda call: call.argument(1),
}
