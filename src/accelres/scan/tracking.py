"""What is known at one point of a file: its aliases, whether it is guarded, and the uses met so far."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from accelres.knowledge.api_history import PACKAGES
from accelres.scan.guards import Guards, last_name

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
    """The first line on which each watched name is an attribute, a key, or a keyword that is not switched off."""
    supplied: set[str]
    """Names that the file sets on torch itself."""
    imports: dict[str, bool]
    """Each word in the imports of other modules, and whether every such import is guarded."""


class Scope(NamedTuple):
    names: dict[str, Alias | None]
    owners: tuple[str, ...] = ()
    """The functions and classes that the code lies in."""
    base: Alias | None = None
    """What `super()` stands for."""


class Tracker:
    def __init__(self, text: str, watched: Collection[str]) -> None:
        self.watched = watched
        lines = text.split("\n")
        self.ignored = {number for number, line in enumerate(lines, 1) if "accelres" in line and _IGNORE.search(line)}
        self.notable = {"import", "super", *watched, *re.findall(r"(?:def|class)[ \t]+(\w+)", text)}
        """The words without which a statement is of no interest. Each alias joins them."""
        self.guards = Guards(lines, lambda node: alias.dotted if (alias := self.resolve(node)) else None)
        self.guarded = False
        self.scope = Scope({})
        self.stars: list[Alias | None] = []
        self.uses: list[tuple[Use, tuple[str, ...]]] = []
        self.references: dict[str, set[tuple[str, ...] | None]] = {}
        self.found = Uses([], {}, set(), {})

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

    def bind(self, name: str, alias: Alias | None) -> None:
        self.notable.add(name)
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
            self.references.setdefault(name, set()).add(None if self.guarded else self.scope.owners)

    def only_reached_under_guards(self) -> set[str]:
        optional: set[str] = set()
        candidates = {name: places for name, places in self.references.items() if not name.startswith("__")}
        while more := {
            name
            for name, places in candidates.items()
            if name not in optional and all(owners is None or not optional.isdisjoint(owners) for owners in places)
        }:
            optional |= more
        return optional
