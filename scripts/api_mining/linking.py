"""One release's modules and classes, with every import and alias followed to its definition."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from accelres.knowledge.api_table import child_of
from api_mining.binary import Binary
from api_mining.summary import ANY, Step

OPAQUE = ""
"""The target of a name whose value cannot be followed."""
FOREIGN = "-"
"""The target of a name imported from another distribution."""
NATIVE = "native"
"""The scope that holds the functions whose signatures come from the binary."""

COMPILED = "torch._C"
FUNCTIONS = "torch._C._VariableFunctions"
TENSOR_BASE = "torch._C:TensorBase"
_NATIVE_MODULES = tuple(f"{COMPILED}.{name}" for name in ("_nn", "_linalg", "_special", "_fft", "_sparse", "_nested"))
_NOT_COPIED = ("unique_dim",)
_BASES_WITHOUT_NAMES = ("object", "ABC", "Generic", "Protocol", "Enum")


class Source(NamedTuple):
    summary: Mapping[str, Any] | None
    """None for a module that was not read."""
    is_package: bool = False
    is_stub: bool = False


class Path(NamedTuple):
    """Attributes to follow from a target."""

    start: str
    names: tuple[str, ...] = ()


class Binding(NamedTuple):
    sure: bool
    paths: tuple[Path, ...]
    compiled: bool = False


@dataclass
class Scope:
    """A module (`torch.nn`) or a class (`torch.nn.modules.linear:Linear`). A target is a scope or a function in one."""

    bindings: dict[str, Binding] = field(default_factory=dict)
    functions: dict[str, set[str]] = field(default_factory=dict)
    bases: list[Path] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    """Names that it may gain at run time."""
    is_open: bool = False
    has_compiled: bool = False
    exported: set[str] = field(default_factory=set)
    """Imported names that it offers on purpose: by `__all__`, or by passing on all of another module."""

    def bind(self, name: str, binding: Binding) -> None:
        earlier = self.bindings.get(name)
        if earlier and not binding.sure:
            binding = Binding(earlier.sure, earlier.paths + binding.paths, earlier.compiled or binding.compiled)
        self.bindings[name] = binding

    def doubt_signature(self, name: str, keywords: list[str]) -> None:
        """Of two definitions that differ, either may be in force, so neither's keywords are certain."""
        if name in self.bindings and self.functions.get(name, set(keywords)) != set(keywords):
            self.bindings[name] = self.bindings[name]._replace(sure=False)


class Release:
    def __init__(
        self, package: str, sources: Mapping[str, Source], binary: Binary | None = None, dtypes: Iterable[str] = ()
    ) -> None:
        self.package = package
        self.sources = sources
        self.binary = binary
        self.scopes: dict[str, Scope] = {}
        self._patches: list[tuple[tuple[Path, ...], str]] = []
        self._found: dict[tuple[str, str], frozenset[str]] = {}
        for module in sorted(sources):
            self._module(module)
        if binary:
            for name in dtypes:
                self.scopes[package].bindings.setdefault(name, Binding(sure=False, paths=(Path(OPAQUE),)))
            self.scopes[NATIVE] = Scope(functions={name: set(found) for name, found in binary.signatures.items()})
        for paths, name in self._patches:
            self._apply_patch(paths, name)

    def targets(self, key: str, name: str) -> frozenset[str]:
        """What `name` in a scope refers to. A name may be both a submodule and a function from it."""
        if (key, name) not in self._found:
            self._found[key, name] = frozenset(self._submodule(key, name))  # `from . import name` ends here
            scope = self.scopes.get(key)
            found = set(self._found[key, name])
            if self._is_native(key, name):
                found.add(child_of(NATIVE, name))
            elif scope and name in scope.bindings:
                found.update(target for path in scope.bindings[name].paths for target in self.follow(path))
            self._found[key, name] = frozenset(found)
        return self._found[key, name]

    def follow(self, path: Path) -> set[str]:
        found = {path.start}
        for name in path.names:
            found = {
                target
                for owner in found
                for target in ({FOREIGN} if owner == FOREIGN else self.targets(owner, name) or {OPAQUE})
            }
        return found

    def _submodule(self, key: str, name: str) -> Iterator[str]:
        module = f"{key}.{name}"
        if module in self.sources or (self.binary and module in _NATIVE_MODULES):
            yield module

    def _is_native(self, key: str, name: str) -> bool:
        holds_operators = key in (FUNCTIONS, TENSOR_BASE, *_NATIVE_MODULES)
        return bool(self.binary and holds_operators and name in self.binary.signatures)

    def _module(self, module: str) -> Scope:
        if module in self.scopes:
            return self.scopes[module]
        summary, _, is_stub = self.sources[module]
        scope = self.scopes[module] = Scope(is_open=summary is None, has_compiled=is_stub)
        if summary is None:
            return scope
        self._run(module, module, summary["steps"])
        scope.words.update(summary["words"])
        scope.exported.update(summary["exports"]["names"] if summary["exports"] else ())
        # What torch itself computes is a copy of its compiled modules, which its star imports describe.
        scope.is_open |= summary["open"] and module != "torch"
        if summary["replaced"] and module != "torch":
            scope.bindings = {name: binding._replace(sure=False) for name, binding in scope.bindings.items()}
        if is_stub:
            scope.is_open |= self.binary is None or not module.startswith(COMPILED)
        return scope

    def _run(self, module: str, key: str, steps: list[Step]) -> None:
        scope = self.scopes[key]
        is_stub = self.sources[module].is_stub
        for kind, name, sure, *details in steps:
            if kind == "star":
                self._import_all(scope, self._absolute(module, *details[:2]), sure=sure)
            elif kind == "patch":
                self._patches.append((self._expression(module, key, details[0]), name))
            elif kind == "del":
                if (removed := scope.bindings.pop(name, None)) and not sure:
                    scope.bindings[name] = removed._replace(sure=False)
            elif not is_stub:
                if sure:  # it takes the place of overloads and other earlier definitions
                    scope.functions.pop(name, None)
                elif kind == "function":
                    scope.doubt_signature(name, details[0])
                scope.bind(name, Binding(sure, self._value(module, key, kind, name, details)))
            elif kind != "import":
                name = "TensorBase" if name == "_TensorBase" else name
                paths = self._value(module, key, kind, name, details)
                # Only generated stubs are dependable; the others also describe what other builds have.
                sure = key in (FUNCTIONS, TENSOR_BASE) and self.binary is not None and name in self.binary
                scope.bindings[name] = Binding(sure, paths, compiled=True)
        if key == COMPILED and TENSOR_BASE in self.scopes:
            scope.bindings["_TensorBase"] = scope.bindings["TensorBase"]._replace(sure=False)

    def _value(self, module: str, key: str, kind: str, name: str, details: list[Any]) -> tuple[Path, ...]:
        is_stub = self.sources[module].is_stub
        if kind == "function" and not is_stub:
            self.scopes[key].functions.setdefault(name, set()).update(details[0])
            return (Path(child_of(key, name)),)
        if kind == "class" and (not is_stub or child_of(key, name) == TENSOR_BASE):
            self._class(module, child_of(key, name), *details)
            return (Path(child_of(key, name)),)
        if kind == "alias":
            return self._expression(module, key, details[0])
        if kind == "import":
            root, *names = self._absolute(module, *details[:2]).split(".")
            if root != self.package:
                return (Path(FOREIGN),)
            source = ".".join((root, *names))
            path = Path(source) if source in self.sources else Path(root, tuple(names))
            return (path._replace(names=(*path.names, details[2])) if details[2] else path,)
        return (Path(OPAQUE),)

    def _class(self, module: str, key: str, bases: list[str], steps: list[Step], attributes: list[str]) -> None:
        if key in self.scopes:  # defined twice, as in both branches of an `if`: either may be the one
            steps = [[kind, name, False, *details] for kind, name, _, *details in steps]
        scope = self.scopes.setdefault(key, Scope(has_compiled=self.sources[module].is_stub))
        scope.words.update(attributes)
        for base in bases:
            if base.rpartition(".")[2] not in _BASES_WITHOUT_NAMES:
                scope.bases += self._expression(module, module, base)
        self._run(module, key, steps)

    def _expression(self, module: str, key: str, text: str) -> tuple[Path, ...]:
        head, *names = text.split(".")
        binding = self.scopes[key].bindings.get(head) or self.scopes[module].bindings.get(head)
        if binding:
            return tuple(Path(path.start, (*path.names, *names)) for path in binding.paths)
        if head == self.package:
            return (Path(head, tuple(names)),)
        return (Path(module, (head, *names)),) if f"{module}.{head}" in self.sources else (Path(OPAQUE),)

    def _absolute(self, module: str, level: int, name: str) -> str:
        if not level:
            return name
        parts = module.split(".")
        kept = parts[: len(parts) - level + self.sources[module].is_package]
        return ".".join([*kept, name] if name else kept)

    def _import_all(self, scope: Scope, module: str, *, sure: bool) -> None:
        if module not in self.sources:
            scope.is_open = True
            return
        source = self._module(module)
        summary, _, is_stub = self.sources[module]
        if is_stub and not module.startswith(COMPILED):
            return  # it exists for type checkers only
        exports = summary["exports"] if summary and not is_stub else None
        listed = set(exports["names"] if exports else ())
        scope.exported |= listed
        for name in listed:
            compiled = name in source.bindings and source.bindings[name].compiled
            scope.bind(name, Binding(sure, (Path(module, (name,)),), compiled))
        if exports and exports["complete"]:
            return
        scope.is_open |= source.is_open
        scope.has_compiled |= source.has_compiled
        scope.words |= source.words | {name.rpartition(".")[2] for name in self.sources if name.startswith(module)}
        for name, binding in list(source.bindings.items()):
            # Torch copies its operators by hand, private ones too, under a star import meant for type checkers.
            copied = module == FUNCTIONS and not name.startswith("__")
            if copied or (name not in listed and not name.startswith("_")):
                certain = binding.sure and not exports and (sure or copied) and name not in _NOT_COPIED
                scope.bind(name, Binding(certain, (Path(module, (name,)),), binding.compiled))
                if Path(child_of(module, name)) in binding.paths or name in source.exported:
                    scope.exported.add(name)

    def _apply_patch(self, paths: tuple[Path, ...], name: str) -> None:
        for owner in {target for path in paths for target in self.follow(path)}.intersection(self.scopes):
            if name == ANY:
                self.scopes[owner].is_open = True
            else:
                self.scopes[owner].bind(name, Binding(sure=False, paths=(Path(OPAQUE),)))
