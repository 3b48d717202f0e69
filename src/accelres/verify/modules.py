"""Python's import system, over files that are read and never run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

from accelres.verify import layout, stdlib
from accelres.verify.distribution import Distribution
from accelres.verify.native import NativeCheck
from accelres.verify.report import Break, Kind
from accelres.verify.site import ROOT, Site
from accelres.verify.values import (
    IMPORT_ERROR,
    MODULE_NOT_FOUND,
    UNKNOWN,
    Containers,
    External,
    Failure,
    Frame,
    Module,
    Value,
)

_ALWAYS_IMPORTABLE = {"importlib", "importlib.metadata", "importlib.util", "os", "platform", "re", "sys", "warnings"}
_SEEDED = {"pip", "pkg_resources", "setuptools"}


class ModuleSystem(ABC):
    """Finds and loads modules.

    Packages named in `shallow` are looked into but not followed: their imports of their own modules wait until
    another package asks for a name. That is enough to tell what they offer, at a small part of the cost.
    """

    def __init__(self, site: Site, native: NativeCheck | None, shallow: Collection[str] = ("torch",)) -> None:
        self.site = site
        self.native = native
        self.shallow = shallow
        self.python = site.target.python_release[:2]
        self.containers = Containers()
        self.modules: dict[str, Value] = {}
        self.guards = 0
        """How many handlers, anywhere up the chain of imports, might catch a failure."""
        self.path_changers: set[Distribution] = set()
        self.changed_variables: set[str] = set()
        self.torch_users: set[Distribution] = set()
        self.checked: set[tuple[str, str]] = set()
        self.unchecked: set[tuple[str, str]] = set()
        self.on_module: Callable[[Module], None] = lambda module: None

    @abstractmethod
    def run_module(self, module: Module) -> None: ...

    def import_module(self, name: str, frame: Frame) -> Value:
        """The module, as `importlib.import_module` gives it."""
        top = name.partition(".")[0]
        if stdlib.is_standard(top, self.python):
            if name not in _ALWAYS_IMPORTABLE:
                frame.doubt()
            return External(name)
        if top == "torch" and frame.module.owner:
            self.torch_users.add(frame.module.owner)
        if not frame.sure:
            self.count(frame, name, checked=False)
            return frame.doubt()
        parent_name, _, child = name.rpartition(".")
        parent = self.import_module(parent_name, frame) if parent_name else None
        if name not in self.modules:
            if parent is not None and not isinstance(parent, Module):
                self.count(frame, name, checked=False)
                return frame.doubt()
            module = self._load(name)
            if module is None:
                return self._not_found(name, parent, frame)
            if parent and not (module.failure and self.guards):
                parent.names[child] = self.modules[name]
        return self._loaded(name, frame)

    def exists(self, name: str) -> bool | None:
        """Whether there is such a module, without importing it."""
        top = name.partition(".")[0]
        if stdlib.is_standard(top, self.python):
            return True if name in _ALWAYS_IMPORTABLE else None
        if self.site.find(name) or (name == "torch" and name in self.site.distributions):
            return True
        if name in self.modules or self._may_appear(top):
            return None
        return None if "." in name and self.site.owners(top) else False

    def load_library(self, owner: Distribution, path: str) -> Break | None:
        return self.native.load(owner, path, imports_torch=owner in self.torch_users) if self.native else None

    def is_shallow(self, module: Module) -> bool:
        return module.owner is not None and module.owner.name in self.shallow

    def count(self, frame: Frame, dotted: str, *, checked: bool) -> None:
        owner = frame.module.owner
        if owner and dotted.partition(".")[0] not in owner.modules:
            (self.checked if checked else self.unchecked).add((frame.module.name, dotted))

    def broken(self, kind: Kind, frame: Frame, missing: str, provider: str | None = None, detail: str = "") -> Break:
        owner = frame.module.owner
        return Break(kind, owner.name if owner else "", frame.module.path, frame.line, missing, provider, detail)

    def is_patched_in(self, dotted: str) -> bool:
        """Whether any code that was read, even code that was not followed, looks like it supplies this name."""
        name = dotted.rpartition(".")[2]
        outlines = (each.outline for each in self.modules.values() if isinstance(each, Module) and each.outline)
        return any(name in outline.patched_names for outline in outlines)

    def _load(self, name: str) -> Module | None:
        found = self.site.find(name)
        if not found:
            if name != "torch" or name not in self.site.distributions:
                return None
            found = [(self.site.distributions[name], "")]
        owner, path = found[0]
        if path.endswith(".py") and owner.outline(path).imports_cython:
            # Such a source follows Cython's rules, not Python's, so it says little about the extension made of it.
            path = layout.compiled_form(path, owner.paths) or path
        module = self.modules[name] = Module(name, owner, path)
        module.names |= {"__name__": name, "__package__": module.package, "__file__": ROOT + path if path else None}
        # Rivals for one file (opencv's variants) overwrite each other in an order that no lock records.
        rivals = bool(path) and len(found) > 1
        module.open = module.has_hidden_modules = rivals or not owner.paths or (bool(path) and path[-3:] != ".py")
        if path.endswith(".py"):
            module.outline = owner.outline(path)
            self.on_module(module)
            self.run_module(module)
        elif module.is_compiled and (fault := self.load_library(owner, path)):
            module.failure = Failure(IMPORT_ERROR, fault)
        return module

    def _loaded(self, name: str, frame: Frame) -> Value:
        module = self.modules[name]
        self.count(frame, name, checked=isinstance(module, Module))
        if not isinstance(module, Module):
            return frame.doubt()
        if module.failure:
            if self.guards or not module.outline:
                raise Failure(module.failure.lineage, module.failure.cause)
            # Nothing will catch it, so the verdict is in. Going on shows what else is wrong.
            frame.module.failure = frame.module.failure or module.failure
        return module

    def _not_found(self, name: str, parent: Module | None, frame: Frame) -> Value:
        fault = self.missing_submodule(name, parent, frame) if parent else self._missing_package(name, frame)
        if fault is None or (fault.provider and not self.guards and self.is_patched_in(name)):
            self.count(frame, name, checked=False)
            return frame.doubt()
        self.count(frame, name, checked=True)
        return frame.fail(MODULE_NOT_FOUND, fault)

    def missing_submodule(self, name: str, parent: Module, frame: Frame) -> Break | None:
        owners = [owner for owner, _ in self.site.find(parent.name)]
        if owners in ([], [frame.module.owner]) or any(owner.is_source for owner in owners):
            return None
        ancestor = parent.name
        while ancestor:
            module = self.modules.get(ancestor)
            if not isinstance(module, Module) or module.has_hidden_modules:
                return None
            ancestor = ancestor.rpartition(".")[0]
        if parent.path:
            return self.broken("module", frame, name, owners[0].name)
        # Any package may add to a namespace.
        return self.broken("package", frame, name) if self.site.is_whole else None

    def _missing_package(self, top: str, frame: Frame) -> Break | None:
        if self._may_appear(top):
            return None
        if top in stdlib.DROPPED_IN:
            return self.broken("stdlib", frame, top, detail=".".join(map(str, stdlib.DROPPED_IN[top])))
        if top == "pkg_resources" and "setuptools" in self.site.distributions:
            return self.broken("module", frame, top, "setuptools")
        fault = self.broken("package", frame, top)
        # `python -m venv` installs pip, and setuptools too before 3.12; uv installs neither.
        seeded = top == "pip" or (top in _SEEDED and self.python < (3, 12))
        return fault._replace(unsure=seeded or not self.site.is_whole)

    def _may_appear(self, top: str) -> bool:
        """Whether something other than a file in site-packages may supply this top-level module."""
        if top == "distutils" and self.site.owners("_distutils_hack"):
            return True
        if top.startswith("_") or self.site.may_supply(top):
            return True
        hooked = (owner for owner in self.site.distributions.values() if owner.path_files)
        inside = (f"/{top}/", f"/{top}.")
        changers = {*self.path_changers, *hooked}
        return any(inside[0] in path or inside[1] in path for owner in changers for path in owner.paths)

    def note_alias(self, frame: Frame, name: Value, value: Value) -> None:
        """Record `sys.modules[name] = value`."""
        if isinstance(name, str):
            replaced = self.modules.get(name)
            if isinstance(replaced, Module) and replaced is not value:
                replaced.open = replaced.has_hidden_modules = True
            elif replaced is None:
                self.modules[name] = value if frame.sure and isinstance(value, Module) else UNKNOWN
        else:
            self.note_import_hook(frame, submodules=True)

    def note_import_hook(self, frame: Frame, *, submodules: bool) -> None:
        """The running module may make modules appear: its own files under other names, or within its package."""
        if frame.module.owner:
            self.path_changers.add(frame.module.owner)
        for module in (frame.module, self.modules.get(frame.module.package)) if submodules else ():
            if isinstance(module, Module):
                module.has_hidden_modules = True

    def note_variables(self, names: Value) -> None:
        """The code sets an environment variable, or each in a dict."""
        self.changed_variables |= {name for name in (names if type(names) is dict else [names]) if type(name) is str}

    def quietly(self, action: Callable[[], Value]) -> Value:
        """The action's result, or `UNKNOWN` if it fails."""
        self.guards += 1
        try:
            return action()
        except Failure:
            return UNKNOWN
        finally:
            self.guards -= 1
