"""Recognise tests of torch's version. A doubtful case counts as one, as a false bound is worse than a missed one."""

import ast
import re
from collections.abc import Callable

# This matches names such as `is_torch_greater_or_equal`, `TORCH_VERSION`, `HAS_DTENSOR` and `_supports_flex`.
_TEST_NAME = re.compile(
    r"version|type_checking|find_spec|importorskip|availab|supported|(^|_)(has|have|supports|can_use)_"
    r"|(^|_)(py)?(torch|pt)(vision)?_?(\d|(is|ge|gt|le|lt|eq|greater|less|equal|at_least|min|max|ver|new|old|nightly))"
    r"|(new|old|legacy|recent|modern)(er)?_(py)?torch",
    re.IGNORECASE,
)
_ABOUT_SOMETHING_ELSE = re.compile(
    r"\w*[a-z]Version|Version|parse_version|version_info|python_version|is_torch(vision)?_available|(\w*_)?cuda_available"
)
_PROBES = ("hasattr", "getattr", "dir", "vars", "signature", "getfullargspec")
_DEMANDING_NAME = re.compile(r"require|check|assert|ensure|skip|xfail", re.IGNORECASE)
_MISSING_NAME_ERRORS = {
    "ImportError",
    "ModuleNotFoundError",
    "AttributeError",
    "TypeError",
    "Exception",
    "BaseException",
}
_LEAVING_CALLS = ("exit", "quit", "skip", "skipTest", "error")
_LONGEST_TEST_FUNCTION = 8


def last_name(node: ast.AST) -> str:
    """Return the last part of a name or a call: `c` for both `a.b.c` and `a.b.c()`."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def catches_missing_names(caught: list[ast.expr | None]) -> bool:
    """Tell whether the types in `except` clauses, or those given to `suppress`, catch the error of a missing name."""
    names = [last_name(node) for each in caught if each for node in ast.walk(each)]
    return None in caught or any(name in _MISSING_NAME_ERRORS or name.isupper() for name in names)


def _leaves(body: list[ast.stmt]) -> bool:
    """Tell whether the block can end without reaching the code that follows it."""
    if not body:
        return False
    last = body[-1]
    if isinstance(last, ast.If):
        return _leaves(last.body) or _leaves(last.orelse)
    if isinstance(last, ast.Expr):
        return last_name(last.value) in _LEAVING_CALLS
    return isinstance(last, ast.Return | ast.Raise | ast.Continue | ast.Break)


def _is_torch_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and re.fullmatch(r"torch(vision)?\W*[\d.]*", str(node.value)) is not None


class Guards:
    def __init__(self, torch_name: Callable[[ast.expr], str | None]) -> None:
        self._torch_name = torch_name
        self.flags: set[str] = set()
        """The variables, attributes and functions of this file that hold the outcome of a test."""

    def is_test(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call) and last_name(node) in _PROBES and node.args:
            if self._torch_name(node.args[0]):
                return True
        elif isinstance(node, ast.Call) and node.args and _is_torch_text(node.args[0]):
            return True  # `version("torch")`, `compare("torch>=2")`
        elif isinstance(node, ast.Name | ast.Attribute):
            return self._names_a_test(node)
        return any(map(self.is_test, ast.iter_child_nodes(node)))

    def is_demand(self, node: ast.expr) -> bool:
        """Tell whether a decorator or a call demands some torch, as `@require_torch_2` and `@skipif(OLD)` do."""
        if not _DEMANDING_NAME.search(last_name(node)):
            return False
        if isinstance(node, ast.Call) and any(map(self.is_test, [*node.args, *node.keywords])):
            return True
        return self.is_test(node) and (last_name(node) in self.flags or "torch" in ast.unparse(node).lower())

    def covers_what_follows(self, node: ast.stmt) -> bool:
        """Tell whether the statement stops on the wrong torch, as an early return, an assertion or a demand does."""
        if isinstance(node, ast.If):
            return (_leaves(node.body) or _leaves(node.orelse)) and self.is_test(node.test)
        if isinstance(node, ast.Try):
            # Giving up because torch itself is absent says nothing about its version.
            probes = any(isinstance(each, ast.ImportFrom) and "torch." in f"{each.module}." for each in node.body)
            return probes and any(_leaves(handler.body) for handler in node.handlers)
        if isinstance(node, ast.Assert):
            return self.is_test(node.test)
        return isinstance(node, ast.Expr) and self.is_demand(node.value)

    def returns_a_test(self, body: list[ast.stmt]) -> bool:
        """Tell whether a function with this body returns the outcome of a test."""
        if len(body) > _LONGEST_TEST_FUNCTION:
            return False
        for node in body:
            if isinstance(node, ast.Try) and any(isinstance(each, ast.Import | ast.ImportFrom) for each in node.body):
                return True
            subject = node.test if isinstance(node, ast.If) else getattr(node, "value", None)
            if subject and not isinstance(node, ast.Expr) and self.is_test(subject):
                return True
        return False

    def _names_a_test(self, node: ast.Name | ast.Attribute) -> bool:
        name = last_name(node)
        if name in self.flags:
            return True
        if dotted := self._torch_name(node):
            # `torch.cuda.is_available()` asks about the machine, and `torch.version.cuda` about the build.
            return "__version__" in dotted or ".torch_version" in dotted or dotted.endswith(".__dict__")
        if _ABOUT_SOMETHING_ELSE.fullmatch(name):
            return False
        if isinstance(node, ast.Name):
            return _TEST_NAME.search(name) is not None
        if name == "__version__":
            return "torch" in last_name(node.value).lower()
        is_parser = name in ("parse", "Version")  # For `packaging.version`, the argument decides.
        return not is_parser and (_TEST_NAME.search(name) is not None or self.is_test(node.value))
