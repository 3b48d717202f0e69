"""Find the modules that some code imports without a guard, and that are not its own.

A search of the text finds the candidates. Only a file that imports a lacking module is parsed, to see its guards.
"""

import ast
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.scan.guards import catches_missing_names, last_name
from accelres.scan.reading import CodeFile, read_code

_IMPORT = re.compile(r"import\b[ \t]*(\((?:#.*\n|[^)#])*\)|(?:[^;#\n]*\\\n)*[^;#\n]*)")
_BEFORE_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]*(?:\\\n[ \t]*)?)?$")
_FIRST_WORDS = re.compile(r"(?:^|[,(])[\s\\]*([\w.*]+)")
_LONGEST_HEAD = 300
_IGNORE = re.compile(r"#.*\baccelres: *ignore(?!\w)(?:\[[^\]]*\bunlisted-import\b|(?!\[))")
_MODULE_SUFFIXES = (".py", ".pyx", ".so", ".pyd")


class Import(NamedTuple):
    module: str
    place: Place


class Imports:
    """The imports of the `counted` files. `everything` is all of the project's code, which may supply a module."""

    def __init__(self, counted: Sequence[str], everything: Sequence[str]) -> None:
        self._everything = everything
        self._code: dict[str, CodeFile] = {}
        for file in sorted(counted, key=lambda file: (file.count("/"), file)):
            with suppress(InputError):  # The scan for torch's names reports such a file.
                self._code[file] = read_code(file)
        self._mentioned = {file: _mentioned(code.text) for file, code in self._code.items()}
        self._unguarded = cache(lambda file: _unguarded_imports(self._code[file]))
        self._modules_in = cache(_modules_in)

    def lacking(self, lacks: Callable[[str], str | None]) -> list[Import]:
        """Return the first import of each lacking module. `lacks` gives that module for a dotted name, or None."""
        found: dict[str, Import] = {}
        lacks = cache(lacks)
        for file, names in self._mentioned.items():
            for name in names:
                module = None if name.startswith(".") else lacks(name)
                if not module or module in found or self._is_local(name.partition(".")[0], file):
                    continue
                if name in self._unguarded(file) and not self._is_optional(file):
                    found[module] = Import(module, self._code[file].place(self._unguarded(file)[name]))
        return list(found.values())

    @cached_property
    def own_names(self) -> set[str]:
        """The name of every module and folder of the project, wherever it lies."""
        return {part for file in self._everything for part in file.removesuffix(".py").split("/")}

    def _is_local(self, name: str, file: str) -> bool:
        """Tell whether the project has a module of this name where the file may find it."""
        text = self._code[file].text
        if name in self._packages or (name in self.own_names and self._extends_path):
            return True
        # Python looks inside a package's folder only for a script that lies in it.
        folders = (
            folder
            for depth, folder in enumerate(map(str, PurePosixPath(file).parents))
            if folder == "." or "__init__" not in self._modules_in(folder) or (depth == 0 and _is_script(text))
        )
        return any(
            name in self._modules_in(place) or f"{place}/{name}".removeprefix("./") in self._folders
            for folder in folders
            for place in (folder, f"{folder}/src")
        )

    @cached_property
    def _extends_path(self) -> bool:
        return any("sys.path" in code.text for code in self._code.values())

    @cached_property
    def _folders(self) -> set[str]:
        """The folders that hold code, at any depth."""
        direct = {file.rpartition("/")[0] for file in self._everything if file.endswith(".py")}
        return direct.union(*(map(str, PurePosixPath(folder).parents) for folder in direct))

    @cached_property
    def _packages(self) -> set[str]:
        """The outermost packages of the counted code. A build or PYTHONPATH may offer these from any folder."""
        return {PurePosixPath(file).parent.name for file in self._code if self._is_outermost(file)}

    def _is_outermost(self, file: str) -> bool:
        if not file.endswith("/__init__.py"):
            return False
        above = PurePosixPath(file).parents[1]
        # `myproject/datasets/` is no outermost package merely because `myproject/` has no `__init__.py`.
        return str(above) == "." or above.name in ("src", "lib", "python") or "setup" in self._modules_in(str(above))

    def _is_optional(self, file: str) -> bool:
        """Tell whether every chain of imports that leads to the file passes a guard."""
        reached, has_guard = [file], False
        for each in reached:
            path = PurePosixPath(each)
            name = path.parent.name if path.stem == "__init__" else path.stem
            importers = [other for other in self._importers.get(name, ()) if other != each]
            if not importers or _is_script(self._code[each].text) or self._is_outermost(each):
                return False
            for importer in importers:
                if not any(name in dotted.split(".") for dotted in self._unguarded(importer)):
                    has_guard = True
                elif _is_script(self._code[importer].text):
                    return False
                elif importer not in reached:
                    reached.append(importer)
        return has_guard

    @cached_property
    def _importers(self) -> dict[str, list[str]]:
        """The files whose imports have each word."""
        importers: dict[str, list[str]] = {}
        for file, names in self._mentioned.items():
            for word in set(".".join(names).split(".")):
                importers.setdefault(word, []).append(file)
        return importers


def _is_script(text: str) -> bool:
    return "__main__" in text


def _modules_in(folder: str) -> set[str]:
    """List a folder's modules and packages from the disk, since git may ignore some, and others are compiled."""
    with suppress(OSError), os.scandir(folder) as entries:
        return {
            entry.name.partition(".")[0]
            for entry in entries
            if entry.name.endswith(_MODULE_SUFFIXES)
            or (entry.is_dir() and os.path.lexists(f"{entry.path}/__init__.py"))
        }
    return set()


def _mentioned(text: str) -> list[str]:
    """Return the dotted names in all that looks like an import, in a string or under a guard too."""
    names: list[str] = []
    for statement in _IMPORT.finditer(text):
        end = statement.start()
        start = text.rfind("\n", 0, end) + 1
        if text.endswith("\\\n", 0, start):
            start = text.rfind("\n", 0, start - 1) + 1
        if head := _BEFORE_IMPORT.search(text[max(start, end - _LONGEST_HEAD) : end]):
            words = _FIRST_WORDS.findall(re.sub(r"#.*", "", statement[1]) if "#" in statement[1] else statement[1])
            names += (f"{head[1]}.{word}" for word in words) if head[1] else words
    return list(dict.fromkeys(names))


def _unguarded_imports(code: CodeFile) -> dict[str, int]:
    """Return the line of each import that runs with the file: at its top, or in a function that it always calls."""
    (body, unparsed), lines = code.parse(), code.text.split("\n")
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    blocks = [body, functions.pop("main").body] if "main" in functions else [body]
    found: dict[str, int] = {}
    # The code may be for a newer Python than ours. Its unindented imports still show.
    for number, line in enumerate(lines if unparsed else (), 1):
        if line.startswith(("import ", "from ")) and not _IGNORE.search(line):
            found = dict.fromkeys(_mentioned(line), number) | found
    for node in (node for block in blocks for node in _always_run(block)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
            for alias in () if _IGNORE.search(lines[node.lineno - 1]) else node.names:
                found.setdefault(start + alias.name, node.lineno)
        elif isinstance(node, ast.Expr | ast.Assign | ast.Return):
            # A function may be handed to what calls it, as in `fire.Fire(train)`.
            calls = (call for call in ast.walk(node) if isinstance(call, ast.Call))
            called = [each.id for call in calls for each in (call.func, *call.args) if isinstance(each, ast.Name)]
            blocks += (functions.pop(name).body for name in called if name in functions)
    return found


def _always_run(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in block:
        if isinstance(node, ast.If):
            if isinstance(node.test, ast.Compare) and last_name(node.test.left) == "__name__":
                yield from _always_run(node.body)
            elif any(isinstance(each, ast.Return) for each in (*node.body, *node.orelse)):
                return
        elif isinstance(node, ast.Try):
            if not catches_missing_names([handler.type for handler in node.handlers]):
                yield from _always_run(node.body)
        elif isinstance(node, ast.With):
            if not any(
                re.search("suppress|import", last_name(item.context_expr), re.IGNORECASE) for item in node.items
            ):
                yield from _always_run(node.body)
        elif isinstance(node, ast.ClassDef):
            yield from _always_run(node.body)
        else:
            yield node
