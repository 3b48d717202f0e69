"""Merge the releases into the table that `accelres.knowledge.api_history` reads."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from accelres.knowledge.api_table import FORMAT, OWN, SUBMODULE, UNSURE, child_of, runs, split_target, write_releases
from api_mining.binary import Binary
from api_mining.linking import FOREIGN, OPAQUE, Release, Scope

# The compiler's insides change in every release. Their modules and top-level names are listed, but classes and
# keywords only where another package exports them.
_INSIDES = re.compile(
    r"torch\.(_inductor|_dynamo|_functorch|_export|_higher_order_ops|_refs|_decomp|_numpy|_prims|_native|_vendor"
    r"|_meta_registrations|testing\._internal|onnx\.(_internal|symbolic_)|fx\.(passes|experimental)|ao\.(ns|pruning))"
)
_FACADES = ("torch._dynamo", "torch._inductor", "torch._export", "torch.utils._pytree", "torch._utils")


def _masks() -> defaultdict[Any, int]:
    return defaultdict(int)


@dataclass
class History:
    """One scope through the releases. Each number is a set of releases, one bit each."""

    exists: int = 0
    is_open: int = 0
    has_compiled: int = 0
    is_package: bool = False
    exported: set[str] = field(default_factory=set)
    bases: defaultdict[str, int] = field(default_factory=_masks)
    members: defaultdict[tuple[str, str], int] = field(default_factory=_masks)
    sure: defaultdict[str, int] = field(default_factory=_masks)
    compiled: defaultdict[str, int] = field(default_factory=_masks)
    words: defaultdict[str, int] = field(default_factory=_masks)
    keywords: defaultdict[str, defaultdict[str, int]] = field(default_factory=lambda: defaultdict(_masks))


class Table:
    def __init__(self) -> None:
        self.releases: list[str] = []
        self.binaries: list[Binary | None] = []
        self.scopes: defaultdict[str, History] = defaultdict(History)

    def add(self, version: str, release: Release) -> None:
        """Releases are added oldest first."""
        bit = 1 << len(self.releases)
        self.releases.append(version)
        self.binaries.append(release.binary)
        for key, scope in release.scopes.items():
            self._add_scope(release, key, scope, bit)
        for module in release.sources:
            parent, _, name = module.rpartition(".")
            if parent:
                self.scopes[parent].members[name, module] |= bit
                self.scopes[parent].sure[name] |= 0 if release.sources[module].is_stub else bit

    def _add_scope(self, release: Release, key: str, scope: Scope, bit: int) -> None:
        history = self.scopes[key]
        history.exists |= bit
        history.is_open |= bit * scope.is_open
        history.is_package |= key in release.sources and release.sources[key].is_package
        history.exported |= scope.exported
        history.has_compiled |= bit * scope.has_compiled
        for base in {target for path in scope.bases for target in release.follow(path)}:
            if base in release.scopes and base != key:
                history.bases[base] |= bit
            else:
                history.is_open |= bit
        for name, binding in scope.bindings.items():
            for target in release.targets(key, name) or {OPAQUE}:
                history.members[name, target] |= bit
            history.sure[name] |= bit * binding.sure
            if binding.compiled:
                history.compiled[name] |= bit
        for word in scope.words:
            history.words[word] |= bit
        for name, keywords in scope.functions.items():
            for keyword in ("", *keywords):
                history.keywords[name][keyword] |= bit

    def render(self) -> bytes:
        members = {key: self._members(key, history) for key, history in self.scopes.items()}
        detailed = self._reachable(members)
        lines = sorted(
            json.dumps([key, self._record(key, members[key], detailed)], separators=(",", ":"), sort_keys=True)
            for key in self.scopes
            if key in detailed or ":" not in key
        )
        return "\n".join([json.dumps({"format": FORMAT, "releases": self.releases}), *lines, ""]).encode()

    def _members(self, key: str, history: History) -> dict[tuple[str, str], int]:
        """The names worth listing, each extended over the releases that may have it without declaring it."""
        declared: defaultdict[str, int] = _masks()
        for (name, _), releases in history.members.items():
            declared[name] |= releases
        listed = {name for name, target in history.members if self._is_api(key, name, target)}
        members: defaultdict[tuple[str, str], int] = _masks()
        for (name, target), releases in history.members.items():
            if name in listed:
                members[name, OPAQUE if target == FOREIGN else target] |= releases
        for name in listed:
            hinted = history.words.get(name, 0) | self._in_binary(key, history, name)
            # A word is weak evidence, so it counts only next to a release that declares the name.
            possible = sum(run for run in runs(hinted | declared[name]) if run & declared[name])
            if undeclared := possible & ~declared[name] & ~history.is_open:
                members[name, OPAQUE] |= undeclared
        return members

    def _in_binary(self, key: str, history: History, name: str) -> int:
        declared = history.compiled.get(name, 0)
        if not declared and history.has_compiled and f"{key}.{name}" in self.scopes:
            declared = self.scopes[f"{key}.{name}"].has_compiled if key != "torch" else 0
        if not declared:
            return 0
        found = sum(1 << index for index, binary in enumerate(self.binaries) if binary and name in binary)
        first_declared = declared & -declared
        # A binary that does not show a name it is known to have (inlined, or another system's) proves nothing.
        return history.has_compiled & (found if found & first_declared else -1)

    def _is_api(self, key: str, name: str, target: str) -> bool:
        """Not a name that a module merely imports for its own use."""
        if target == FOREIGN or (name.startswith("__") and name not in ("__init__", "__version__", "__future__")):
            return False
        if ":" in key or target in (OPAQUE, f"{key}.{name}", child_of(key, name)):
            return True
        return self.scopes[key].is_package or name in self.scopes[key].exported

    def _reachable(self, members: dict[str, dict[tuple[str, str], int]]) -> set[str]:
        """The classes and functions whose members and keywords are listed."""
        waiting = [key for key in members if ":" not in key and self._is_for_users(key)]
        found = set(waiting)
        while waiting:
            key = waiting.pop()
            targets = {target for name, target in members[key] if self._is_detailed(key, name, target)}
            new = targets.union(self.scopes[key].bases) - found
            found |= new
            waiting += [target for target in new if target in members]
        return found

    def _is_for_users(self, module: str) -> bool:
        if module in _FACADES or _INSIDES.match(module):
            return module in _FACADES
        return "._" not in module or self.scopes[module].is_package

    @staticmethod
    def _is_detailed(key: str, name: str, target: str) -> bool:
        if ":" not in target:
            return False
        if ":" in key:
            return name == "__init__" or not name.startswith("_")
        return not name.startswith("_") or key.count(".") < 2 or name[1:2].isupper()

    def _record(self, key: str, members: dict[tuple[str, str], int], detailed: set[str]) -> dict[str, Any]:
        history = self.scopes[key]

        def written(releases: int) -> str:
            return "" if releases == history.exists else write_releases(releases, len(self.releases))

        names: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for (name, target), releases in members.items():
            place, spelling = _spell(key, name, target if target in detailed or ":" not in target else OPAQUE)
            # Importing a submodule replaces whatever else had its name.
            submodule = f"{key}.{name}"
            displaced = 0 if target.startswith(submodule) else members.get((name, submodule), 0)
            sure = history.sure.get(name, 0) & ~displaced
            for mark, part in (("", releases & sure), (UNSURE, releases & ~sure)):
                if part:
                    names[written(part)][place].append(mark + spelling)
        record = {
            "in": write_releases(history.exists, len(self.releases)),
            "open": history.is_open and write_releases(history.is_open, len(self.releases)),
            "bases": {base: written(releases) for base, releases in history.bases.items()},
            "names": {releases: _joined(places) for releases, places in names.items()},
            "keywords": {name: _joined(groups) for name, groups in self._keywords(key, detailed, written)},
        }
        return {name: value for name, value in record.items() if value}

    def _keywords(
        self, key: str, detailed: set[str], written: Callable[[int], str]
    ) -> Iterator[tuple[str, dict[str, list[str]]]]:
        for name, keywords in self.scopes[key].keywords.items():
            if child_of(key, name) in detailed:
                groups: defaultdict[str, list[str]] = defaultdict(list)
                for keyword, releases in keywords.items():
                    groups[written(releases)].append(keyword)
                yield name, groups


def _spell(key: str, name: str, target: str) -> tuple[str, str]:
    """Where the target lies, and the name with `=original` added if it is called something else there."""
    if target in (OPAQUE, child_of(key, name), f"{key}.{name}"):
        return OPAQUE if not target else OWN if ":" in target else SUBMODULE, name
    if ":" not in target:
        return target, f"{name}="
    place, original = split_target(target)
    return place, name if original == name else f"{name}={original}"


def _joined(groups: dict[str, list[str]]) -> dict[str, str]:
    return {group: " ".join(sorted(set(filter(None, words)))) for group, words in groups.items()}
