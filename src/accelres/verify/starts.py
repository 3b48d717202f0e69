"""Choose where the analysis starts besides each package's import: the user's code, and what loads on demand."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from accelres.knowledge.vocabulary import TORCH
from accelres.scan.reading import CodeFile
from accelres.verify.files import layout
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.outline import Outline, parse
from accelres.verify.files.program import ignored_lines
from accelres.verify.imports import classes
from accelres.verify.imports.parameters import Arguments
from accelres.verify.imports.values import Class, Frame, Function, Module, Value
from accelres.verify.imports.walker import Walker
from accelres.verify.report import PROGRAM, Break

ON_DEMAND_LIMIT = 40
"""How many lazy exports, and how many further modules, of one package are tried unless all are asked for."""
_OPTIONAL = ("package", "raises", "unbound")
"""An on-demand module that fails in one of these ways is an optional feature, and no fault."""


class EntryPoint(NamedTuple):
    """A statement to try: `import module`, or `from module import name`."""

    module: str
    name: str | None = None
    is_main: bool = False
    """Whether the package offers it at its top level or as a command."""

    def __str__(self) -> str:
        return f"{self.module}:{self.name}" if self.name else self.module


def program_breaks(walker: Walker, code: CodeFile) -> Iterator[Break]:
    """Follow the file as a script, then each function that it defines, except those reached only under a condition."""
    site = walker.modules.site
    imported = (word for line in code.text.splitlines() if "import" in line for word in re.findall(r"\w+", line))
    if not any(map(site.owners, imported)) and TORCH not in code.text:
        return  # It names no package, so it need not even be parsed.
    conditional = site.program.conditional
    path = PurePosixPath(code.file)
    if (path.parent.name if path.stem == "__init__" else path.stem) in conditional:
        return
    module = Module("__main__", Distribution(PROGRAM, ""), code.file)
    module.outline, module.open = Outline.of(code.text.encode(errors="replace")), True
    module.names["__name__"] = "__main__"
    frame = Frame(module)
    walker.calls.start_afresh()
    walker.definitions.clear()
    ignored = ignored_lines(code.text)
    for statement in module.outline.parse() or ():
        found, is_over = walker.attempt(partial(walker.run_block, [statement], frame), frame)
        yield from _placed(found, code, frame.line, ignored)
        if is_over:
            break
    for function, callee in _entry_functions(walker.definitions, conditional):
        caller = Frame(module)
        found, _ = walker.attempt(
            partial(walker.calls.call, callee, Arguments([], {}, is_complete=False), caller), caller
        )
        yield from _placed(found, code, function.line, ignored)


def _entry_functions(definitions: list[Function], conditional: set[str]) -> Iterator[tuple[Function, Value]]:
    for function in list(definitions):
        holder: Class | None = function.frame.defines
        if function.name in conditional or (holder and holder.name in conditional):
            continue
        leading = [classes.Instance(holder)] if holder and holder.names.get(function.name) is function else []
        yield function, classes.BoundMethod(function.name, function, leading, holder) if holder else function


def _placed(found: list[Break], code: CodeFile, line: int, ignored: set[int]) -> Iterator[Break]:
    for fault in found:
        is_ignored = line in ignored or (fault.importer == PROGRAM and fault.line in ignored)
        if fault.kind not in ("raises", "unbound") and not is_ignored:
            here = code.place(fault.line or line).line if fault.importer == PROGRAM else fault.line
            yield fault._replace(line=here, script=code.file, script_line=code.place(line).line)


def entry_breaks(walker: Walker, distribution: Distribution, *, is_requested: bool) -> Iterator[Break]:
    """Import each top-level module of the package, leaving out the failures of adapters and plug-ins."""
    found = {entry: walker.try_import(entry) for entry in distribution.entries}
    is_wanted = is_requested and len(found) == 1
    for entry, breaks in found.items():
        if is_wanted or not any(_adapts(entry, fault) for fault in breaks):
            yield from (fault._replace(entry=entry) for fault in breaks)


def _adapts(module: str, fault: Break) -> bool:
    """Tell whether the module is named after the package that it lacks, as `pgvector.peewee` is."""
    return fault.kind == "package" and f"_{fault.missing.lower()}_" in f"_{module.lower().replace('.', '_')}_"


def subpackage_breaks(walker: Walker, distribution: Distribution) -> Iterator[Break]:
    """Import the public subpackages of a library whose top level offers nothing, since its users have to."""
    for entry in distribution.entries:
        module = walker.modules.loaded.get(entry)
        if not isinstance(module, Module) or not _is_empty(module):
            continue
        names = [
            name
            for name, path in distribution.modules.items()
            if name.rpartition(".")[0] == entry and path.endswith("/__init__.py")
            if layout.is_library_module(name) and layout.is_public(name)
        ]
        if len(names) <= ON_DEMAND_LIMIT:
            yield from _outside_optional_parts({name: walker.try_import(name) for name in sorted(names)})


def _is_empty(module: Module) -> bool:
    is_plain = module.outline and not (module.failure or module.lazy or "__getattr__" in module.names)
    public = [value for name, value in module.names.items() if layout.is_public(name)]
    homes = [each.frame.module for each in public if isinstance(each, Function)]
    homes += [each.module for each in public if isinstance(each, Class) and each.module]
    homes += [each for each in public if isinstance(each, Module) and each.package == each.name]
    return bool(is_plain) and not any(home.owner is module.owner for home in homes)


def _outside_optional_parts(found: Mapping[str, list[Break]]) -> Iterator[Break]:
    """Yield the subpackages' breaks. A missing package marks an optional part, unless half of all parts need it."""
    needers = Counter(
        name for breaks in found.values() for name in {each.missing for each in breaks if each.kind == "package"}
    )
    needed = {name for name, count in needers.items() if count > 1 and 2 * count >= len(found)}
    for name, breaks in found.items():
        optional = [each for each in breaks if each.kind in _OPTIONAL and each.missing not in needed]
        for fault in breaks:
            if fault not in optional:
                yield fault._replace(entry=name, in_part=True, on_demand=bool(optional) and fault.missing not in needed)


def call_breaks(walker: Walker, distribution: Distribution) -> Iterator[Break]:
    """Call the functions that the package exports at its top level, and yield the names of torch that they lack."""
    for entry in distribution.entries:
        module = walker.modules.loaded.get(entry)
        if not isinstance(module, Module) or module.failure or distribution not in walker.modules.torch_users:
            continue
        exported = [
            name
            for name, value in module.names.items()
            if isinstance(value, Function) and value.frame.module.owner is distribution and layout.is_public(name)
        ]
        for name in exported[:ON_DEMAND_LIMIT]:
            for fault in walker.try_call(entry, name):
                if fault.provider == TORCH and fault.kind in ("name", "module"):
                    yield fault._replace(entry=f"{entry}:{name}", on_demand=True, in_call=True)


def lazy_starts(walker: Walker, distribution: Distribution, limit: int | None) -> list[EntryPoint]:
    """Return what a package offers without importing it: its lazy exports and its commands."""
    starts = [EntryPoint(module, is_main=True) for module in distribution.commands]
    for entry in distribution.entries:
        module = walker.modules.loaded.get(entry)
        if isinstance(module, Module) and module.outline and not module.failure:
            found = _table_starts(module) if module.lazy else dict.fromkeys(_mentioned_starts(module, distribution))
            starts += list(found)[:limit]
    return starts


def module_starts(walker: Walker, distribution: Distribution, limit: int | None) -> Iterator[EntryPoint]:
    """Yield the shallowest public modules that nothing has imported yet."""
    for entry in distribution.entries:
        unvisited = [
            name
            for name, path in distribution.modules.items()
            if name.startswith(f"{entry}.") and path.endswith(".py") and name not in walker.modules.loaded
        ]
        public = [name for name in unvisited if layout.is_library_module(name) and layout.is_public(name)]
        yield from map(EntryPoint, sorted(public, key=lambda name: (name.count("."), name))[:limit])


def start_breaks(walker: Walker, start: EntryPoint) -> Iterator[Break]:
    found = walker.try_import(start.module, start.name)
    is_needed = start.is_main and not any(fault.kind in _OPTIONAL for fault in found)
    for fault in found:
        if fault.kind not in _OPTIONAL:
            # A package is of no use without its compiled kernels, however late it loads them.
            on_demand = not (is_needed or fault.kind in ("symbol", "library"))
            yield fault._replace(entry=str(start), in_part=True, on_demand=on_demand)


def _table_starts(module: Module) -> Iterator[EntryPoint]:
    """Yield one name from each module of a lazy table. In a very large table, only the top level counts as main."""
    assert module.lazy
    one_per_home = {home: name for name, home in module.lazy.homes.items() if home}
    is_catalogue = len(one_per_home) > ON_DEMAND_LIMIT
    for home in sorted(one_per_home, key=lambda home: (home.count("."), home)):
        yield EntryPoint(module.name, one_per_home[home], not is_catalogue or home.rpartition(".")[0] == module.name)


def _mentioned_starts(module: Module, distribution: Distribution) -> Iterator[EntryPoint]:
    """Yield what a top-level module loads later, through `__getattr__`, a lazy loader or a public function."""
    assert module.outline
    source = module.outline.source
    tree = parse(source)
    if tree is None:
        return
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef) and layout.is_public(node.name)]
    nodes: list[ast.AST] = [statement for function in functions for statement in function.body]
    has_hook = "__getattr__" in module.names
    if has_hook or re.search(r"(?i)lazy_?(?:load|import|module)", source):
        listed = module.names.get("__all__")
        nodes += map(ast.Constant, listed if isinstance(listed, list | tuple) else ())
        # `lazy_loader.attach_stub` takes its names from the stub.
        stub = (
            parse(distribution.outline(f"{module.path}i").source) if f"{module.path}i" in distribution.paths else None
        )
        nodes += [*(node for node in ast.walk(tree) if not isinstance(node, ast.ImportFrom)), *_for_typing(tree)]
        nodes += stub.body if stub and "attach_stub" in source else ()
    for word in filter(layout.is_public, (word for node in nodes for word in _words(node, module))):
        dotted = word if word.startswith(f"{module.name}.") else f"{module.name}.{word.lstrip('.')}"
        if dotted in distribution.modules:
            if layout.is_library_module(dotted):
                yield EntryPoint(dotted, is_main=True)
        elif has_hook and word.isidentifier() and word not in module.names:
            yield EntryPoint(module.name, word, is_main=True)


def _for_typing(tree: ast.Module) -> Iterator[ast.stmt]:
    for node in tree.body:
        if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
            yield from node.body


def _words(node: ast.AST, module: Module) -> list[str]:
    """Return the text of a string, or the modules of the same package that an import may name."""
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) and node.value.strip(".") else []
    names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
    if isinstance(node, ast.ImportFrom) and (origin := module.absolute_name(node)):
        names = [origin, *(f"{origin}.{each.name}" for each in node.names)]
    return [name for name in names if name.startswith(f"{module.name}.")]
