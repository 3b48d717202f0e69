"""Whether a module has a name. The answer is no only when every way of making the name is ruled out."""

from __future__ import annotations

import ast
import re
from abc import abstractmethod

from accelres.verify import lazy_modules, stubs, torch_api
from accelres.verify.modules import ModuleSystem
from accelres.verify.values import (
    ABSENT,
    ATTRIBUTE_ERROR,
    IMPORT_ERROR,
    UNKNOWN,
    Deferred,
    Failure,
    Frame,
    Function,
    Module,
    Namespace,
    Opaque,
    Value,
)

UNDECIDED: Value = Opaque()
"""The answer when a module may or may not have a name."""

# Answering these from the lock is what decides a package's version tests.
_MODELLED = {
    "packaging.version.parse": "packaging.version.Version",
    "packaging.version.Version": "packaging.version.Version",
    "importlib_metadata.version": "importlib.metadata.version",
    "importlib_metadata.metadata": "importlib.metadata.metadata",
    "importlib_metadata.distribution": "importlib.metadata.distribution",
    "typing_extensions.TYPE_CHECKING": "typing.TYPE_CHECKING",
    "torch.ops": "torch.ops",
}


class NameLookup(ModuleSystem):
    @abstractmethod
    def call(self, callee: Value, arguments: list[Value], keywords: dict[str, Value], frame: Frame) -> Value: ...

    @abstractmethod
    def external(self, dotted: str) -> Value: ...

    def attribute(self, module: Module, name: str, frame: Frame, *, importing: bool = False) -> Value:
        """`module.name`, or with `importing`, `from module import name`."""
        value = self.look_up(module, name, frame, importing=importing)
        dotted = f"{module.name}.{name}"
        if value is ABSENT and not self.guards and self.is_patched_in(dotted):
            value = UNDECIDED
        self.count(frame, dotted, checked=value is not UNDECIDED)
        if value is ABSENT:
            assert module.owner is not None
            fault = self.broken("name", frame, dotted, module.owner.name)
            if not module.path and module.owner.paths:
                fault = self.missing_submodule(dotted, module, frame) or fault._replace(unsure=True)
            return frame.fail(IMPORT_ERROR if importing else ATTRIBUTE_ERROR, fault)
        return frame.doubt() if value is UNDECIDED else value

    def look_up(self, module: Module, name: str, frame: Frame, *, importing: bool = False) -> Value:
        """The value, `ABSENT` or `UNDECIDED`."""
        dotted = f"{module.name}.{name}"
        if dotted in _MODELLED:
            return self.external(_MODELLED[dotted])
        if dotted == "torch.__version__" and module.owner:
            return torch_api.TorchVersion(module.owner.version)
        if name == "__dict__":
            return Namespace(module)
        if name in module.names:
            return self._bound(module, name, frame)
        if not frame.sure or (name.startswith("__") and name != "__version__"):
            return UNDECIDED
        if self.site.find(dotted) or dotted in self.modules:
            if importing or module.lazy or self.is_shallow(module):
                return self.import_module(dotted, frame)
            # It is there if anyone at all has imported it.
            return UNDECIDED
        value = self._unbound(module, name, frame)
        if value is ABSENT or value is UNDECIDED:
            # A package was tested with itself, so a fault within one is more likely a fault in this analysis.
            if module.owner is frame.module.owner:
                return UNDECIDED
            if module.owner and module.owner.name == "torch":
                return self._from_torch_history(module, name, value)
        return value

    def set_attribute(self, holder: Value, name: Value, value: Value, frame: Frame) -> None:
        if not isinstance(holder, Module):
            self.containers.blur(value)
        elif not isinstance(name, str) or name == "__class__":
            holder.open = True
        else:
            holder.has_hidden_modules |= name == "__path__"
            holder.names[name] = value if frame.sure else UNKNOWN

    def import_star(self, module: Value, frame: Frame) -> None:
        if not isinstance(module, Module):
            frame.module.open = True
            return
        listed = module.names.get("__all__")
        exact = isinstance(listed, list | tuple) and self.containers.is_concrete(listed)
        if listed is not None and exact:
            names = [name for name in listed if isinstance(name, str)]
        else:
            names = [name for name in module.names if listed is not None or not name.startswith("_")]
        if module.running or module.lazy or (not exact and (module.open or "__getattr__" in module.names)):
            frame.module.open = True
        for name in names:
            if exact or not name.startswith("__"):
                value = module.names.get(name, UNKNOWN)
                vague = (listed is not None and not exact) or self.is_reassigned(module, name)
                frame.bind(name, UNKNOWN if vague and frame.names.get(name) is not value else value)

    def absolute_name(self, node: ast.ImportFrom, module: Module) -> str | None:
        if not node.level:
            return node.module
        parts = module.package.split(".") if module.package else []
        if node.level > len(parts):
            return None
        return ".".join(parts[: len(parts) - node.level + 1] + ([node.module] if node.module else []))

    def is_reassigned(self, module: Module, name: str) -> bool:
        return module.outline is not None and name in module.outline.global_names

    def _bound(self, module: Module, name: str, frame: Frame) -> Value:
        value = module.names[name]
        if self.is_reassigned(module, name):
            return UNKNOWN
        if not isinstance(value, Deferred):
            return value
        if not frame.sure:
            return UNKNOWN
        del module.names[name]  # `from . import x` asks the same module again, and must find the file.
        found = module.names[name] = self.quietly(lambda: self._follow(value, Frame(module)))
        return found

    def _follow(self, deferred: Deferred, frame: Frame) -> Value:
        source = self.import_module(deferred.module, frame)
        if deferred.name is None:
            return source
        return self.attribute(source, deferred.name, frame, importing=True) if isinstance(source, Module) else UNKNOWN

    def _unbound(self, module: Module, name: str, frame: Frame) -> Value:
        if module.is_compiled:
            return {True: UNKNOWN, False: ABSENT, None: UNDECIDED}[stubs.compiled_module_has(module, name)]
        if module.lazy:
            return self._from_lazy_table(module, name, frame)
        hook = module.names.get("__getattr__")
        if hook is not None:
            value = self._from_hook(hook, name, frame)
            if value is not ABSENT:
                return value
        if module.open or module.running or self.is_reassigned(module, name):
            return UNDECIDED
        assert module.owner is not None
        if module.owner.is_source and module.package == module.name:
            return UNDECIDED  # The build may add a compiled or generated module.
        if hook is None and module.outline and re.search(rf"""["']{re.escape(name)}["']""", module.outline.source):
            return UNDECIDED
        return ABSENT

    def _from_hook(self, hook: Value, name: str, frame: Frame) -> Value:
        if not isinstance(hook, Function):
            return UNDECIDED
        caller = Frame(frame.module, frame)
        try:
            value = self.call(hook, [name], {}, caller)
        except Failure as failure:
            if failure.cause and failure.cause.kind != "raises":
                raise
            return ABSENT if "AttributeError" in failure.lineage else UNDECIDED
        return UNDECIDED if value is UNKNOWN and caller.doubted else value

    def _from_lazy_table(self, module: Module, name: str, frame: Frame) -> Value:
        assert module.lazy and module.outline and module.owner
        home = module.lazy.homes.get(name)
        if name not in module.lazy.homes:
            scanned = lazy_modules.scanned_exports(module.owner, module.lazy.scanned) if module.lazy.scanned else {}
            if name not in scanned:
                # transformers answers for tokenizers and image processors that it lacks with a related class.
                substituted = module.lazy.scanned and re.search("Tokenizer|ImageProcessor", name)
                mentioned = re.search(rf"\b{re.escape(name)}\b", module.outline.source)
                return UNDECIDED if module.open or mentioned or substituted or self._has_file(module, name) else ABSENT
            home = scanned[name][0] if scanned[name][1] else None
        if home is None or self.is_shallow(module):
            return UNKNOWN
        inside = Frame(module)
        source = self.import_module(home, inside)
        if isinstance(source, Module) and source.failure:
            frame.module.failure = frame.module.failure or source.failure
        return self.attribute(source, name, inside) if isinstance(source, Module) else UNKNOWN

    def _has_file(self, module: Module, name: str) -> bool:
        assert module.owner is not None
        return any(other.endswith(f".{name}") for other in module.owner.modules)

    def _from_torch_history(self, module: Module, name: str, from_files: Value) -> Value:
        """torch's compiled core makes many of its names, and the history knows those."""
        assert module.owner is not None
        known = torch_api.has(module.owner, f"{module.name}.{name}")
        if known is None:
            return from_files
        return UNKNOWN if known else ABSENT
