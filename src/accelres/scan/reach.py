"""Find the modules, classes and functions of a project that run only under some condition."""

import ast
from collections.abc import Sequence

from accelres.scan.guards import Guards
from accelres.scan.reading import CodeFile
from accelres.scan.uses import UseCollector


class _EveryTest(Guards):
    """Treats every condition as a guard, except `if __name__ == "__main__"`."""

    def is_test(self, node: ast.AST) -> bool:
        return not (isinstance(node, ast.Compare) and getattr(node.left, "id", "") == "__name__")


def conditional_names(files: Sequence[CodeFile]) -> set[str]:
    """Return the names that are mentioned or imported only in a branch or a `try`, directly or through others."""
    collector = UseCollector("", ())
    collector.guards = _EveryTest(lambda node: None)
    for code in files:
        collector.guarded = False
        collector.scope = collector.scope._replace(owners=(), base=None)
        try:
            collector.walk(code.parse()[0])
        except RecursionError:
            continue
    return collector.only_reached_under_guards() | {name for name, only in collector.found.imports.items() if only}
