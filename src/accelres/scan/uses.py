"""Collect the names of torch and torchvision that one file uses, resolving aliases and skipping guarded uses."""

import ast
import re
from collections import ChainMap, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from accelres.knowledge.api_history import PACKAGES
from accelres.scan.guards import Guards, catches_missing_names, last_name
from accelres.support.names import with_parents

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_IGNORE = re.compile(r"#.*\baccelres: *ignore(?!\w)(?:\[[^\]]*\btorch-api\b|(?!\[))")


class Alias(NamedTuple):
    dotted: str
    tried: str = ""
    """The name that was bound under a guard. If some releases lack it, the code is prepared for that."""


class Use(NamedTuple):
    alias: Alias
    keyword: str | None
    line: int


class Uses(NamedTuple):
    uses: list[Use]
    mentions: dict[str, int]
    """The first line on which each watched name is used, or is an attribute, a key, or a keyword that is not off."""
    supplied: set[str]
    """The names that the file itself sets on torch."""
    imports: dict[str, bool]
    """For each word in the imports of other modules, this says whether every such import is guarded."""


class Scope(NamedTuple):
    names: ChainMap[str, Alias | None]
    owners: tuple[str, ...] = ()
    """The functions and classes that the code lies in."""
    base: Alias | None = None
    """The class that `super()` stands for."""


class UseCollector(ast.NodeVisitor):
    """Walks a file, keeping track of its aliases and of whether the current code is guarded."""

    def __init__(self, text: str, watched: Collection[str]) -> None:
        self.watched = watched
        self.modules: dict[str, str] = {}
        """The module that each name of an `import` statement stands for."""
        lines = text.split("\n")
        self.ignored = {number for number, line in enumerate(lines, 1) if "accelres" in line and _IGNORE.search(line)}
        self.guards = Guards(lambda node: alias.dotted if (alias := self.resolve(node)) else None)
        self.guarded = False
        self.scope = Scope(ChainMap())
        self.stars: list[Alias | None] = []
        self.uses: list[tuple[Use, tuple[str, ...]]] = []
        self.references: dict[str, set[tuple[str, ...]]] = {}
        """For each name, these are the functions and classes that mention it without a guard."""
        self.found = Uses(uses=[], mentions={}, supplied=set(), imports={})
        self.lazy_annotations = False
        self.around_class: Scope | None = None
        self.functions: deque[tuple[_Function, Scope, bool]] = deque()

    def collect(self, body: list[ast.stmt]) -> Uses:
        self.walk(body)
        optional = self.only_reached_under_guards()
        return self.found._replace(uses=[use for use, owners in self.uses if optional.isdisjoint(owners)])

    def walk(self, body: list[ast.stmt]) -> None:
        self.note_test_functions(body)
        self.block(body)
        while self.functions:  # Functions come last, since they see names that are bound further down.
            function, outer, self.guarded = self.functions.popleft()
            self.scope = Scope(
                outer.names.new_child(_parameters(function.args)), (*outer.owners, function.name), outer.base
            )
            self.block(function.body)

    @contextmanager
    def under(self, guard: object) -> Iterator[None]:
        before = self.guarded
        self.guarded = before or bool(guard)
        yield
        self.guarded = before

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        before, self.scope = self.scope, scope
        yield
        self.scope = before

    def resolve(self, node: ast.expr) -> Alias | None:
        if isinstance(node, ast.Attribute):
            is_super = isinstance(node.value, ast.Call) and last_name(node.value) == "super"
            owner = self.scope.base if is_super else self.resolve(node.value)
            return owner and Alias(f"{owner.dotted}.{node.attr}", owner.tried)
        if not isinstance(node, ast.Name):
            return None
        if node.id in self.scope.names or len(self.stars) != 1 or not (star := self.stars[0]):
            return self.scope.names.get(node.id)
        return Alias(f"{star.dotted}.{node.id}", star.tried)

    def use(self, alias: Alias | None, line: int, keyword: str | None = None) -> None:
        if alias and not self.guarded and line not in self.ignored:
            self.uses.append((Use(alias, keyword, line), self.scope.owners))
            for name in with_parents(alias.dotted):
                self.note_mention(name, line)

    def bind(self, name: str, alias: Alias | None) -> None:
        if alias and self.guarded:
            earlier = self.scope.names.get(name)
            if earlier and earlier.dotted == alias.dotted:
                return
            has_two_meanings = name in self.scope.names and alias.dotted not in PACKAGES
            alias = None if has_two_meanings else alias._replace(tried=alias.dotted)
        self.scope.names[name] = alias

    def import_name(self, dotted: str, bound: str, name: str, line: int) -> None:
        if dotted.partition(".")[0] not in PACKAGES:
            for word in dotted.split("."):
                self.found.imports[word] = self.found.imports.get(word, True) and self.guarded
            self.scope.names[name] = None
            return
        with self.under(line in self.ignored):
            self.use(Alias(dotted), line)
            self.bind(name, Alias(bound))

    def note_mention(self, name: str, line: int) -> None:
        if name in self.watched and line not in self.ignored:
            self.found.mentions.setdefault(name, line)

    def note_reference(self, name: str) -> None:
        if name not in self.scope.owners:
            self.references.setdefault(name, set()).update([] if self.guarded else [self.scope.owners])

    def only_reached_under_guards(self) -> set[str]:
        """Return the functions and classes that are mentioned only under a guard, or only inside others like them."""
        unguarded = {name: places for name, places in self.references.items() if name[:2] != "__"}
        lying_in = defaultdict(list)
        for name, places in unguarded.items():
            for owners in places:
                for owner in owners:
                    lying_in[owner].append((name, owners))
        optional = [name for name, places in unguarded.items() if not places]
        for owner in optional:
            for name, owners in lying_in[owner]:
                if owners in unguarded[name]:
                    unguarded[name].remove(owners)
                    optional += [] if unguarded[name] else [name]
        return set(optional)

    def note_test_functions(self, body: list[ast.stmt]) -> None:
        """Flag each `def is_new(): return torch.__version__ >= ...` before any call to it is met."""
        with self.inside(Scope(ChainMap({package: Alias(package) for package in PACKAGES}))):
            for node in body:
                if isinstance(node, ast.ClassDef):
                    self.note_test_functions(node.body)
                elif isinstance(node, _Function) and self.guards.returns_a_test(node.body):
                    self.guards.flags.add(node.name)

    def block(self, body: Sequence[ast.stmt], guard: object = False) -> None:
        with self.under(guard):
            for node in body:
                is_simple = not hasattr(node, "body")
                with self.under(is_simple and not self.ignored.isdisjoint((node.lineno, node.end_lineno))):
                    self.visit(node)
                self.guarded = self.guarded or self.guards.covers_what_follows(node)

    def visit_all(self, nodes: Iterable[ast.AST | None], guard: object = False) -> None:
        with self.under(guard):
            for node in filter(None, nodes):
                self.visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        for each in node.names:
            bound = each.name if each.asname else each.name.partition(".")[0]
            self.modules[each.asname or bound] = bound
            self.import_name(each.name, bound, each.asname or bound, each.lineno)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        for each in node.names:
            self.lazy_annotations |= (module, each.name) == ("__future__", "annotations")
            dotted = module if each.name == "*" else f"{module}.{each.name}"
            if not self.guarded:
                self.note_mention(each.name, each.lineno)
                self.note_mention(dotted, each.lineno)
            self.import_name(dotted, dotted, each.asname or each.name, each.lineno)
            if each.name == "*":
                self.stars.append(self.scope.names.pop("*"))

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self.use(self.resolve(node), node.lineno)
            self.note_reference(node.id)
        else:
            self.scope.names[node.id] = None

    def visit_Attribute(self, node: ast.Attribute) -> None:
        alias = self.resolve(node)
        if alias and isinstance(node.ctx, ast.Load):
            self.use(alias, node.lineno)
            return
        if alias:
            self.found.supplied.add(alias.dotted)
        self.note_mention(node.attr, node.lineno)
        if isinstance(node.value, ast.Name) and node.value.id in self.modules and not self.guarded:
            self.note_mention(f"{self.modules[node.value.id]}.{node.attr}", node.lineno)
        self.note_reference(node.attr)
        self.visit(node.value)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str):
            self.note_mention(node.value, node.lineno)

    def visit_Call(self, node: ast.Call) -> None:
        self.visit(node.func)
        self.visit_all([*node.args, *node.keywords])
        callee = self.resolve(node.args[0] if last_name(node) == "partial" and node.args else node.func)
        for keyword in node.keywords:
            if keyword.arg and node.lineno not in self.ignored:
                self.use(callee, keyword.lineno, keyword.arg)
                if not (isinstance(keyword.value, ast.Constant) and not keyword.value.value):
                    self.note_mention(keyword.arg, keyword.lineno)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> None:
        if node.value is None:
            return
        self.visit(node.value)
        alias = self.resolve(node.value)
        is_constant = isinstance(node.value, ast.Constant)
        is_switch = isinstance(node.value, ast.Constant) and isinstance(node.value.value, bool | None)
        is_flag = self.guards.is_test(node.value) or (self.guarded and is_switch)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if is_flag:
                self.guards.flags.update(map(last_name, target.elts if isinstance(target, ast.Tuple) else [target]))
                self.guards.flags.discard("")
            if alias and isinstance(target, ast.Name):
                self.bind(target.id, alias)
            elif not (self.guarded and is_constant and isinstance(target, ast.Name)):  # `except: torch = None`
                self.visit(target)
            elif (kept := self.scope.names.get(target.id)) and kept.dotted in PACKAGES:
                self.guards.flags.discard(target.id)

    visit_NamedExpr = visit_Assign

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        is_evaluated = self.around_class is not None or not self.scope.owners
        self.visit_all([node.annotation], self.lazy_annotations or not is_evaluated)
        self.visit_Assign(node)

    def visit_If(self, node: ast.If | ast.While) -> None:
        self.visit(node.test)
        guard = self.guarded or self.guards.is_test(node.test)
        self.block(node.body, guard)
        self.block(node.orelse, guard)

    visit_While = visit_If

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self.visit_all([node.iter, node.target])
        self.block(node.body)
        self.block(node.orelse)

    visit_AsyncFor = visit_For

    def visit_Match(self, node: ast.Match) -> None:
        self.visit(node.subject)
        for case in node.cases:
            self.block(case.body, any(map(self.guards.is_test, filter(None, (node.subject, case.guard)))))

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self.visit(node.test)
        self.visit_all([node.body, node.orelse], self.guards.is_test(node.test))

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        with self.under(False):
            for value in node.values:
                self.visit(value)
                self.guarded = self.guarded or self.guards.is_test(value)

    def visit_Try(self, node: ast.Try) -> None:
        guard = catches_missing_names([handler.type for handler in node.handlers])
        for body in (node.body, *(handler.body for handler in node.handlers), node.orelse):
            self.block(body, guard)
        self.block(node.finalbody)

    visit_TryStar = visit_Try  # type: ignore[assignment, unused-ignore]

    def visit_With(self, node: ast.With | ast.AsyncWith) -> None:
        self.visit_all(node.items)
        calls = [item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)]
        catching = [call for call in calls if last_name(call) in ("suppress", "raises", "assertRaises")]
        self.block(node.body, any(catches_missing_names([*call.args]) for call in catching))

    visit_AsyncWith = visit_With

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        with self.inside(self.scope._replace(names=self.scope.names.new_child())), self.under(False):
            for generator in node.generators:
                self.visit_all([generator.iter, generator.target])
                for test in generator.ifs:
                    self.visit(test)
                    self.guarded = self.guarded or self.guards.is_test(test)
            self.visit_all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])

    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp

    def visit_Lambda(self, node: ast.Lambda) -> None:
        with self.inside(self.scope._replace(names=self.scope.names.new_child(_parameters(node.args)))):
            self.visit(node.body)

    def visit_FunctionDef(self, node: _Function) -> None:
        outer = self.around_class or self.scope
        with self.under(self.is_exempt(node)):
            self.visit_all([*node.decorator_list, *node.args.defaults, *node.args.kw_defaults])
            annotations = [each.annotation for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]
            self.visit_all([*annotations, node.returns], self.lazy_annotations)
            self.functions.append((node, self.scope._replace(names=outer.names), self.guarded))
        self.scope.names[node.name] = None

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        base = self.resolve(node.bases[0]) if len(node.bases) == 1 else None
        around = self.around_class
        with self.under(self.is_exempt(node)):
            self.visit_all([*node.decorator_list, *node.bases, *node.keywords])
            self.around_class = around or self.scope
            # A version check in the constructor guards all the methods.
            inits = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name == "__init__"]
            checks = [each for init in inits for each in init.body]
            with self.inside(Scope(self.scope.names.new_child(), (*self.scope.owners, node.name), base)):
                self.block(node.body, any(map(self.guards.covers_what_follows, checks)))
        self.around_class = around
        self.scope.names[node.name] = None

    def is_exempt(self, node: _Function | ast.ClassDef) -> bool:
        return node.lineno in self.ignored or any(map(self.guards.is_demand, node.decorator_list))


def _parameters(arguments: ast.arguments) -> dict[str, Alias | None]:
    return {each.arg: None for each in ast.iter_child_nodes(arguments) if isinstance(each, ast.arg)}
