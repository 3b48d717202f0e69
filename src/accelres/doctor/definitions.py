"""Find out whether one release of a package has a class's member or a function's keyword.

An error names the class or the function without its module, so the source is searched by name.
"""

import ast
import re
from collections.abc import Iterator

from accelres.verify.files.distribution import Distribution
from accelres.verify.files.layout import is_library_module
from accelres.verify.files.outline import parse
from accelres.verify.imports.parameters import Parameters

_DEFINED = re.compile(rb"\n(?:class|def|async def) (\w+)")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Definitions:
    def __init__(self) -> None:
        self._last_seen: dict[str, str] = {}
        """The file that defined each name in another release. Trying it first avoids reading every file."""

    def has_member(self, release: Distribution, owner: str, name: str) -> bool | None:
        """Tell whether the class has the member, or return None if the release defines no such class."""
        lineage = list(self._lineage(release, owner))
        return any(name in _members(each) for each in lineage) if lineage else None

    def takes_keyword(self, release: Distribution, callee: str, keyword: str) -> bool | None:
        """Tell whether the callee takes the keyword, or return None if the release does not define the callee."""
        owner, _, method = callee.rpartition(".")
        if not owner:
            function = self._find(release, method)
            return _takes(function, keyword) if isinstance(function, _Function) else None
        verdict = None
        for each in self._lineage(release, owner):
            found = [node for node in each.body if isinstance(node, _Function) and node.name == method]
            if found:
                return _takes(found[-1], keyword)
            if method == "__init__" and each.decorator_list:
                verdict = verdict or keyword in _members(each)  # A dataclass takes its fields and those of its bases.
        return verdict

    def _lineage(self, release: Distribution, name: str) -> Iterator[ast.ClassDef]:
        """Yield the class and its ancestors within the package."""
        names = [name]
        for each in names:
            found = self._find(release, each)
            if isinstance(found, ast.ClassDef):
                yield found
                bases = (ast.unparse(base).partition("[")[0].rpartition(".")[2] for base in found.bases)
                names += [base for base in bases if base not in names]

    def _find(self, release: Distribution, name: str) -> ast.stmt | None:
        if name in ("ABC", "Generic", "Module", "Protocol", "object"):
            return None
        if self._last_seen.get(name) in release.paths and (found := _defined(release, self._last_seen[name], name)):
            return found
        path = release.remember("definitions", lambda: _paths_by_name(release)).get(name)
        if path is None:
            return None
        self._last_seen[name] = path
        return _defined(release, path, name)


def _paths_by_name(release: Distribution) -> dict[str, str]:
    """Map each name to the shallowest file that defines it, ignoring placeholders for absent libraries."""
    paths = [path for module, path in release.modules.items() if path.endswith(".py") and is_library_module(module)]
    sources = release.read([path for path in paths if "dummy" not in path])
    deepest_first = sorted(sources, key=lambda path: (-path.count("/"), path))
    return {name.decode(): path for path in deepest_first for name in _DEFINED.findall(b"\n" + sources[path])}


def _defined(release: Distribution, path: str, name: str) -> ast.stmt | None:
    tree = parse(release.outline(path).source)
    return next((node for node in reversed(tree.body if tree else []) if getattr(node, "name", "") == name), None)


def _members(node: ast.ClassDef) -> set[str]:
    names = {each.name for each in node.body if isinstance(each, _Function)}
    assigned = (inner for each in node.body if isinstance(each, ast.Assign | ast.AnnAssign) for inner in ast.walk(each))
    names |= {each.id for each in assigned if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    attributes = (each for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return names | {each.attr for each in attributes if isinstance(each.ctx, ast.Store)}


def _takes(function: _Function, keyword: str) -> bool:
    """Tell whether the function takes the keyword, itself or through a decorator such as `deprecate_kwarg`."""
    parameters = Parameters.of(function.args)
    translated = any(repr(keyword) in ast.unparse(each) for each in function.decorator_list)
    return keyword in parameters.keywords or parameters.more_keywords is not None or translated
