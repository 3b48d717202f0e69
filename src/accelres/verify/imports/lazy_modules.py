"""Read the exports of a `_LazyModule`, as transformers, diffusers, trl and similar packages use it.

Such a package replaces itself in `sys.modules` with an object that is built from a table of modules and their names.
Newer transformers fills the table by reading the `__all__` of every file in a folder.
"""

import posixpath
import re

from accelres.verify.files.distribution import Distribution
from accelres.verify.imports.parameters import Arguments
from accelres.verify.imports.values import Containers, LazyTable, Module

SCANNER = "define_import_structure"
_ALL = re.compile(rb"(?m)^__all__[^=\n]*= *[\[(]([^\])]*)")
_QUOTED = re.compile(rb"""["'](\w+)["']""")
# A scanned file is replaced by placeholders when a library that its name or a decorator calls for is absent.
_NEEDS_A_BACKEND = re.compile(r"(?:modeling|tokenization|image_processing|video_processing|generation)_(?!auto\.py)")


def read_table(module: Module, arguments: Arguments, containers: Containers) -> LazyTable | None:
    """Return the exports of a lazy module that was made from these arguments, or None if they cannot be seen."""
    assert module.outline is not None
    scans = f"{SCANNER}(" in module.outline.source
    given = (each for each in arguments.positional if isinstance(each, dict))
    structure = next(given, module.names.get("_import_structure"))
    if not isinstance(structure, dict) and not scans:
        return None
    homes: dict[str, str | None] = {}
    for submodule, names in structure.items() if isinstance(structure, dict) else ():
        if isinstance(names, list | set | tuple):
            home = f"{module.name}.{submodule}" if containers.is_exact(names) else None
            homes |= {name: home for name in names if isinstance(name, str)}
    is_whole = containers.is_exact(arguments.keywords.get("extra_objects"))
    return LazyTable(homes, posixpath.dirname(module.path) if scans else None, is_whole)


def scanned_exports(owner: Distribution, folder: str) -> dict[str, str | None]:
    """Map each name in an `__all__` under the folder to its module, or to None if that depends on other packages."""
    top = folder.partition("/")[0]
    everything = owner.remember(f"exports {top}", lambda: _scan(owner, top))
    prefix = folder.replace("/", ".") + "."
    return {name: home if plain else None for name, (home, plain) in everything.items() if home.startswith(prefix)}


def _scan(owner: Distribution, top: str) -> dict[str, tuple[str, bool]]:
    paths = [path for path in owner.paths if path.startswith(f"{top}/") and path.endswith(".py")]
    exports = {}
    for path, source in owner.read([path for path in paths if "/modular_" not in path]).items():
        listed = _ALL.search(source, max(source.rfind(b"\n__all__"), 0))
        plain = not _NEEDS_A_BACKEND.match(posixpath.basename(path)) and b"@requires(" not in source
        for name in _QUOTED.findall(listed[1]) if listed else ():
            home = path.removesuffix(".py").replace("/", ".")
            exports[name.decode()] = (home, plain and name.decode() not in exports and "__init__" not in home)
    return exports
