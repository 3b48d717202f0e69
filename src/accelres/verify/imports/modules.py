"""Model Python's import system over files that are never run, to tell which modules and names exist.

A module or a name is reported as missing only when every way of making it has been ruled out.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.support.names import with_parents
from accelres.verify.files import layout
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.outline import names_set_on
from accelres.verify.files.site import ROOT, Site
from accelres.verify.imports import compiled, lazy_modules, stdlib, values
from accelres.verify.imports.values import ABSENT, UNDECIDED, UNKNOWN, External, Failure, Frame, Module, Value
from accelres.verify.native.check import NativeCheck
from accelres.verify.report import Break, Kind

_ALWAYS_IMPORTABLE = {"importlib", "importlib.metadata", "importlib.util", "os", "platform", "re", "sys", "warnings"}
_SEEDED = {"pip", "pkg_resources", "setuptools"}
# Version tests are written with these names, so they are answered from the lock and not followed.
_MODELLED = {
    "packaging.version.parse": "packaging.version.Version",
    "packaging.version.Version": "packaging.version.Version",
    "importlib_metadata.version": "importlib.metadata.version",
    "importlib_metadata.metadata": "importlib.metadata.metadata",
    "importlib_metadata.distribution": "importlib.metadata.distribution",
    "typing_extensions.TYPE_CHECKING": "typing.TYPE_CHECKING",
    "torch.ops": "torch.ops",
}


class Runner(Protocol):
    """Follows the Python code that the import system comes upon."""

    def run_module(self, module: Module) -> None: ...
    def call(self, callee: Value, arguments: list[Value], frame: Frame) -> Value: ...


class ModuleSystem:
    """Finds modules, has the runner load them, and looks up their names.

    In the packages named in `shallow`, an import of the package's own modules is put off until another package asks
    for a name. That is enough to tell what they offer, at a small part of the cost.
    """

    def __init__(
        self, runner: Runner, site: Site, knowledge: Knowledge, native: NativeCheck | None, shallow: Collection[str]
    ) -> None:
        self._runner = runner
        self._knowledge = knowledge
        self._constants = stdlib.constants(site.target)
        self.site = site
        self.native = native
        self.shallow = shallow
        self.python = site.target.python_release[:2]
        self.containers = values.Containers()
        self.loaded: dict[str, Value] = {}
        self.guards = 0
        """How many handlers, anywhere up the chain of imports, might catch a failure."""
        self.path_changers: set[Distribution] = set()
        self.changed_variables = set(site.program.variables)
        self.torch_users: set[Distribution] = set()
        self.checked: set[tuple[str, str]] = set()
        self.unchecked: set[tuple[str, str]] = set()
        self.on_module: Callable[[Module], None] = lambda module: None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Inside this block, a failure may be caught."""
        self.guards += 1
        try:
            yield
        finally:
            self.guards -= 1

    def external(self, dotted: str) -> Value:
        return self._constants[dotted] if dotted in self._constants else External(dotted)

    def import_module(self, name: str, frame: Frame) -> Value:
        """Import the module and return it, as `importlib.import_module` does."""
        top = name.partition(".")[0]
        if stdlib.is_standard(top, self.python):
            if name not in _ALWAYS_IMPORTABLE:
                frame.doubt()
            return External(name)
        if top == TORCH and frame.module.owner:
            self.torch_users.add(frame.module.owner)
        # What the user's code imports may lie beside it, or be a tool that the lock is not meant to hold.
        may_be_elsewhere = top in self.site.program.own_modules or not self.site.owners(top)
        if not frame.sure or (frame.module.is_the_users and may_be_elsewhere):
            self.count(frame, name, checked=False)
            return frame.doubt()
        parent_name, _, child = name.rpartition(".")
        parent = self.import_module(parent_name, frame) if parent_name else None
        if name not in self.loaded:
            if parent is not None and not isinstance(parent, Module):
                self.count(frame, name, checked=False)
                return frame.doubt()
            module = self._load(name)
            if module is None:
                return self._not_found(name, parent, frame)
            if parent and not (module.failure and self.guards):
                parent.names[child] = self.loaded[name]
        return self._imported(name, frame)

    def exists(self, name: str) -> bool | None:
        """Tell whether the module exists without importing it, or return None if that cannot be told."""
        top = name.partition(".")[0]
        if stdlib.is_standard(top, self.python):
            return True if name in _ALWAYS_IMPORTABLE else None
        if self.site.find(name) or (name == TORCH and name in self.site.distributions):
            return True
        if name in self.loaded or self._may_appear(top):
            return None
        return None if "." in name and self.site.owners(top) else False

    def load_library(self, owner: Distribution, path: str) -> Break | None:
        return self.native.load(owner, path, imports_torch=owner in self.torch_users) if self.native else None

    def is_shallow(self, module: Module) -> bool:
        return module.owner is not None and module.owner.name in self.shallow

    def count(self, frame: Frame, dotted: str, *, checked: bool) -> None:
        """Add a use of another package's name to the coverage figures."""
        owner = frame.module.owner
        if owner and dotted.partition(".")[0] not in owner.modules:
            (self.checked if checked else self.unchecked).add((frame.module.name, dotted))

    def broken(self, kind: Kind, frame: Frame, missing: str, provider: str | None = None, detail: str = "") -> Break:
        owner = frame.module.owner
        importer, file = owner.name if owner else "", frame.module.path
        return Break(kind, importer, file, frame.line, missing=missing, provider=provider, detail=detail)

    def is_patched_in(self, dotted: str) -> bool:
        """Tell whether any code that was read, even if it was not followed, seems to supply this name."""
        name = dotted.rpartition(".")[2]
        outlines = (each.outline for each in self.loaded.values() if isinstance(each, Module) and each.outline)
        return name in self.site.program.patched_names or any(name in each.patched_names for each in outlines)

    def _load(self, name: str) -> Module | None:
        found = self.site.find(name)
        if not found:
            if name != TORCH or name not in self.site.distributions:
                return None
            found = [(self.site.distributions[name], "")]
        owner, path = found[0]
        if path.endswith(".py") and owner.outline(path).imports_cython:
            # Such a source follows Cython's rules, not Python's, so it says little about the extension made of it.
            path = layout.compiled_form(path, owner.paths) or path
        module = self.loaded[name] = Module(name, owner, path)
        module.names |= {"__name__": name, "__package__": module.package, "__file__": ROOT + path if path else None}
        # Packages that ship the same file (opencv's variants) overwrite each other in an order that no lock records.
        rivals = bool(path) and len(found) > 1
        module.open = module.has_hidden_modules = rivals or not owner.paths or (bool(path) and path[-3:] != ".py")
        if path.endswith(".py"):
            module.outline = owner.outline(path)
            self.on_module(module)
            self._runner.run_module(module)
        elif module.is_compiled and (fault := self.load_library(owner, path)):
            module.failure = Failure(values.IMPORT_ERROR, fault)
        return module

    def _imported(self, name: str, frame: Frame) -> Value:
        module = self.loaded[name]
        self.count(frame, name, checked=isinstance(module, Module))
        if not isinstance(module, Module):
            return frame.doubt()
        if module.failure:
            if self.guards or not module.outline:
                raise Failure(module.failure.lineage, module.failure.cause)
            # Nothing will catch it, so the import fails. Carrying on shows what else is wrong.
            frame.module.failure = frame.module.failure or module.failure
        return module

    def _not_found(self, name: str, parent: Module | None, frame: Frame) -> Value:
        fault = self.missing_submodule(name, parent, frame) if parent else self._missing_package(name, frame)
        if fault is None or (fault.provider and not self.guards and self.is_patched_in(name)):
            self.count(frame, name, checked=False)
            return frame.doubt()
        self.count(frame, name, checked=True)
        return frame.fail(values.MODULE_NOT_FOUND, fault)

    def missing_submodule(self, name: str, parent: Module, frame: Frame) -> Break | None:
        owners = [owner for owner, _ in self.site.find(parent.name)]
        if owners in ([], [frame.module.owner]) or any(owner.needs_build for owner in owners):
            return None
        for ancestor in with_parents(parent.name):
            module = self.loaded.get(ancestor)
            if not isinstance(module, Module) or _may_hide(module, name):
                return None
        if parent.path:
            return self.broken("module", frame, name, owners[0].name)
        # Any package may add to a namespace.
        return self.broken("package", frame, name) if self.site.is_whole else None

    def _missing_package(self, top: str, frame: Frame) -> Break | None:
        if self._may_appear(top, frame.module.path):
            return None
        if top in stdlib.DROPPED_IN:
            return self.broken("stdlib", frame, top, detail=".".join(map(str, stdlib.DROPPED_IN[top])))
        if top == "pkg_resources" and "setuptools" in self.site.distributions:
            return self.broken("module", frame, top, "setuptools")
        fault = self.broken("package", frame, top)
        # `python -m venv` installs pip, and setuptools too before 3.12; uv installs neither.
        seeded = top == "pip" or (top in _SEEDED and self.python < (3, 12))
        return fault._replace(unsure=seeded or not self.site.is_whole)

    def _may_appear(self, top: str, importer: str = "") -> bool:
        """Tell whether something other than a file in site-packages may supply this top-level module to the file."""
        if top == "distutils" and self.site.owners("_distutils_hack"):
            return True
        if top.startswith("_") or self.site.may_supply(top):
            return True
        # The path file of setuptools supplies only distutils, though its folders hold a numpy.py and a packaging.
        hooked = (each for each in self.site.distributions.values() if each.path_files and each.name != "setuptools")
        changers = {*self.path_changers, *hooked}
        paths = (path for owner in changers for path in owner.paths if f"/{top}/" in path or f"/{top}." in path)
        # An adapter such as torch/utils/tensorboard is named after the package that it needs, and is no copy of it.
        adapter = re.match(rf".*?/{re.escape(top)}[/.]", importer)
        return any(not (adapter and path.startswith(adapter[0])) for path in paths)

    def note_replacement(self, frame: Frame, name: Value, value: Value) -> None:
        """Record `sys.modules[name] = value`."""
        if isinstance(value, values.LazyTable) and name == frame.module.name and frame.sure:
            # Whatever was put in the old module object is gone with it.
            frame.module.lazy, frame.module.open = value, bool(frame.module.failure) or not value.is_whole
        elif isinstance(name, str):
            replaced = self.loaded.get(name)
            if isinstance(replaced, Module) and replaced is not value:
                replaced.open = replaced.has_hidden_modules = True
            elif replaced is None:
                self.loaded[name] = value if frame.sure and isinstance(value, Module) else UNKNOWN
        else:
            self.note_import_hook(frame, submodules=True)

    def note_import_hook(self, frame: Frame, *, submodules: bool) -> None:
        """Record that the running module changes how imports are found, so that unlisted modules may exist."""
        if frame.module.owner:
            self.path_changers.add(frame.module.owner)
        for module in (frame.module, self.loaded.get(frame.module.package)) if submodules else ():
            if isinstance(module, Module):
                module.has_hidden_modules = True

    def note_variables(self, names: Value) -> None:
        """Record that the code sets an environment variable, or each one in a dict."""
        self.changed_variables |= {name for name in (names if type(names) is dict else [names]) if type(name) is str}

    def attribute(self, module: Module, name: str, frame: Frame, *, importing: bool = False) -> Value:
        """Evaluate `module.name` or, with `importing`, `from module import name`."""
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
            return frame.fail(values.IMPORT_ERROR if importing else values.ATTRIBUTE_ERROR, fault)
        return frame.doubt() if value is UNDECIDED else value

    def look_up(self, module: Module, name: str, frame: Frame, *, importing: bool = False) -> Value:
        """Return the value of a module's name, `ABSENT` if it surely has none, or else `UNDECIDED`."""
        dotted = f"{module.name}.{name}"
        if dotted in _MODELLED:
            return self.external(_MODELLED[dotted])
        if dotted == "torch.__version__" and module.owner:
            return values.TorchVersion(module.owner.version)
        if name == "__dict__":
            return values.Namespace(module)
        if name in module.names:
            return self._bound(module, name, frame)
        if not frame.sure or (name.startswith("__") and name != "__version__"):
            return UNDECIDED
        if self.site.find(dotted) or dotted in self.loaded:
            if importing or module.lazy or self.is_shallow(module):
                return self.import_module(dotted, frame)
            # A submodule becomes an attribute as soon as any code imports it.
            return UNDECIDED
        value = self._unbound(module, name, frame)
        if value is ABSENT or value is UNDECIDED:
            # A package was tested with itself, so a fault within one is more likely a fault in this analysis.
            if module.owner is frame.module.owner:
                return UNDECIDED
            if module.owner and module.owner.name == TORCH:
                known = compiled.torch_has(module.owner, dotted, self._knowledge)
                return value if known is None else UNKNOWN if known else ABSENT
        return value

    def set_attribute(self, holder: Value, name: Value, value: Value, frame: Frame) -> None:
        if isinstance(holder, values.Class):
            holder.names |= (
                {name: value if frame.sure else UNKNOWN}
                if isinstance(name, str)
                else dict.fromkeys(holder.names, UNKNOWN)
            )
            holder.is_plain &= isinstance(name, str)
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
                vague = (listed is not None and not exact) or module.reassigns(name)
                frame.bind(name, UNKNOWN if vague and frame.names.get(name) is not value else value)
        for name in module.decorated:
            frame.names.setdefault(name, UNKNOWN)
        frame.module.decorated |= module.decorated

    def _bound(self, module: Module, name: str, frame: Frame) -> Value:
        value = module.names[name]
        if module.reassigns(name):
            return UNKNOWN
        if not isinstance(value, values.Deferred):
            return value
        if not frame.sure:
            return UNKNOWN
        del module.names[name]  # `from . import x` asks the same module again, and must find the file.
        found = UNKNOWN
        with self.guarded(), suppress(Failure):
            found = self._follow(value, Frame(module))
        module.names[name] = found
        return found

    def _follow(self, deferred: values.Deferred, frame: Frame) -> Value:
        holder = self.import_module(deferred.module, frame)
        if deferred.name is None:
            return holder
        return self.attribute(holder, deferred.name, frame, importing=True) if isinstance(holder, Module) else UNKNOWN

    def _unbound(self, module: Module, name: str, frame: Frame) -> Value:
        if module.is_compiled:
            return {True: UNKNOWN, False: ABSENT, None: UNDECIDED}[compiled.extension_has(module, name)]
        if module.lazy:
            return self._from_lazy_table(module, name, frame)
        hook = module.names.get("__getattr__")
        if hook is not None:
            value, refusal = self._from_hook(hook, name, frame)
            if value is not ABSENT:
                return value
            if module.open and not module.running and self._is_withdrawn(module, name, refusal, frame):
                return ABSENT
        if module.open or module.running or module.reassigns(name):
            return UNDECIDED
        assert module.owner is not None
        if module.owner.needs_build and module.package == module.name:
            return UNDECIDED  # The build may add a compiled or generated module.
        source = module.outline.source if module.outline else ""
        if hook is None and re.search(rf"""["']{re.escape(name)}["']""", source):
            return UNDECIDED
        return UNDECIDED if self._may_be_set(module, name) else ABSENT

    def _may_be_set(self, module: Module, name: str) -> bool:
        """Tell whether the package sets the name in code that was not followed, as torchaudio 2.0 does `load`."""
        owner, holder = module.owner, module.name.rpartition(".")[2]
        if owner is None or module.outline is None:
            return False
        if self._is_filled_by_extension(module):
            return True
        names = names_set_on(holder, module.outline.source)
        if not self.guards:  # A probe is common, and not worth fetching more files.
            names += owner.remember(
                f"set on {module.name}", lambda: names_set_on(holder, owner.text_around(module.path))
            )
        return name in names or "" in names

    def _is_filled_by_extension(self, module: Module) -> bool:
        """Tell whether the package loads an extension of its own name and copies that into its modules, as cv2 does."""
        top = module.name.partition(".")[0]
        loader = self.loaded.get(top)
        has_extension = any(not path.endswith(".py") for _, path in self.site.find(f"{top}.{top}") if path)
        return (
            has_extension
            and isinstance(loader, Module)
            and bool(loader.outline and "setattr(" in loader.outline.source)
        )

    def _from_hook(self, hook: Value, name: str, frame: Frame) -> tuple[Value, int | None]:
        """Return what a module's `__getattr__` answers, and the line at which it refuses."""
        if not isinstance(hook, values.Function):
            return UNDECIDED, None
        caller = Frame(frame.module, frame)
        try:
            value = self._runner.call(hook, [name], caller)
        except Failure as failure:
            if failure.cause and failure.cause.kind != "raises":
                raise
            return ABSENT if "AttributeError" in failure.lineage else UNDECIDED, failure.cause and failure.cause.line
        return UNDECIDED if value is UNKNOWN and caller.doubted else value, None

    def _is_withdrawn(self, module: Module, name: str, refusal: int | None, frame: Frame) -> bool:
        """Tell whether a module that makes names at run time refuses this one with its own message, as NumPy does."""
        usual_answer, usual_refusal = self._from_hook(module.names["__getattr__"], "no_such_name", frame)
        return (usual_answer is ABSENT and refusal != usual_refusal) or compiled.numpy_lacks(module, name)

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
            home = scanned[name]
        if home is None or self.is_shallow(module):
            return UNKNOWN
        inside = Frame(module)
        holder = self.import_module(home, inside)
        if isinstance(holder, Module) and holder.failure:
            frame.module.failure = frame.module.failure or holder.failure
        return self.attribute(holder, name, inside) if isinstance(holder, Module) else UNKNOWN

    def _has_file(self, module: Module, name: str) -> bool:
        assert module.owner is not None
        return any(other.endswith(f".{name}") for other in module.owner.modules)


def _may_hide(package: Module, name: str) -> bool:
    """Tell whether the package may supply this module without a file.

    A lazy package can do so for a direct child only if its source contains the child's name.
    """
    parent, _, child = name.rpartition(".")
    if package.lazy and package.outline and parent == package.name and not package.open:
        return package.has_hidden_modules and re.search(rf"\b{re.escape(child)}\b", package.outline.source) is not None
    return package.has_hidden_modules
