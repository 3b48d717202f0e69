"""Write one or several decisions as uv's settings."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import permutations
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from accelres.export.decision import Decision, UvSource
from accelres.export.editor import ExportEditor
from accelres.inputs.evaluate import applies
from accelres.inputs.torch_hints import torch_index
from accelres.knowledge.vocabulary import TORCH
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.support.versions import matches

UV = ("tool", "uv")
EXTRAS = ("project", "optional-dependencies")


def write_decisions(editor: ExportEditor, decisions: Mapping[str, Decision]) -> list[Finding]:
    """Write one decision for the whole project, or several as conflicting extras that are named by their keys."""
    if not editor.get("project", "name", kind=str):
        raise InputError("uv needs a [project] table with a name", "add one, as `uv init` does", Place(editor.file))
    writer = _Writer(editor, decisions)
    writer.constraints()
    if len(decisions) > 1:
        writer.extras()
    writer.additions()
    writer.pins()
    writer.python_floor()
    writer.twins()
    writer.sources()
    return writer.findings


def _own_platform(editor: ExportEditor, decision: Decision) -> str | None:
    """Return a marker for the lock's system, if the project wants another version of a pinned package elsewhere."""
    lock, pinned = decision.lock, {constraint.name for constraint in decision.constraints}
    for line in editor.get("project", "dependencies", kind=list):
        with suppress(InvalidRequirement):
            wanted = Requirement(str(line))
            name = canonicalize_name(wanted.name)
            is_elsewhere = wanted.marker and not applies(str(wanted.marker), lock.target)
            if is_elsewhere and name in pinned and not matches(str(wanted.specifier), lock.pins[name]):
                return f"sys_platform == '{lock.target.markers()['sys_platform']}'"
    return None


class _Writer:
    def __init__(self, editor: ExportEditor, decisions: Mapping[str, Decision]) -> None:
        self.editor = editor
        self.decisions = decisions
        self.findings: list[Finding] = []
        self._indexes = [index for index in editor.get(*UV, "index", kind=list) if isinstance(index, dict)]
        first, *others = decisions.values()
        self._marker = None if others else _own_platform(editor, first)
        self._suffix = f" ; {self._marker}" if self._marker else ""
        # With extras, uv applies a source only to what the extra itself lists.
        per_extra = {name for decision in decisions.values() for name in decision.sources} if others else set()
        self._shared = [
            constraint
            for constraint in first.constraints
            if constraint.name not in per_extra and all(constraint in other.constraints for other in others)
        ]

    def constraints(self) -> None:
        for constraint in self._shared:
            self._add((*UV, "constraint-dependencies"), f"{constraint}{self._suffix}", constraint.rule)

    def extras(self) -> None:
        if "optional-dependencies" in self.editor.get("project", "dynamic", kind=list):
            hint = "list the extras under [project.optional-dependencies], or export one lock"
            raise InputError("profiles become extras, but this project computes its own", hint, Place(self.editor.file))
        project = self.editor.get("project", "name", kind=str)
        for extra, decision in self.decisions.items():
            keys = (*EXTRAS, self.editor.spelling(*EXTRAS, extra))
            own_extras = self._own_extras(decision)
            if included := sorted(own_extras - self.decisions.keys()):
                self._add(keys, f"{project}[{','.join(included)}]")
            # Another profile's extra conflicts with this one, so what the user listed there is repeated instead.
            for other in sorted(own_extras & self.decisions.keys() - {extra}):
                for line in self._listed_in(other, project):
                    self._add(keys, line)
            own = [constraint for constraint in decision.constraints if constraint not in self._shared]
            for constraint in own or decision.constraints[:1]:
                self._add(keys, str(constraint), constraint.rule)
        for names in (list(self.decisions), *self._foreign_extras()):
            declared = self.editor.get(*UV, "conflicts", kind=list)
            wanted = [{"extra": name} for name in names]
            if not any(isinstance(each, list) and all(item in each for item in wanted) for each in declared):
                self.editor.append((*UV, "conflicts"), wanted)

    def additions(self) -> None:
        is_computed = "dependencies" in self.editor.get("project", "dynamic", kind=list)
        for extra, decision in self.decisions.items():
            keys = (*EXTRAS, self.editor.spelling(*EXTRAS, extra)) if extra else ("project", "dependencies")
            for addition in decision.additions:
                if is_computed and not extra:
                    cause = f"uv will not install {addition}, which only the rule {addition.rule} requires"
                    self._report(cause, "add it to the file from which the project reads its dependencies")
                else:
                    self._add(keys, f"{addition}{self._suffix}", addition.rule)

    def pins(self) -> None:
        """Hold each version on its lock's Python only, since uv also solves for later ones, where it may not fit."""
        for extra, decision in self.decisions.items():
            python = decision.lock.target.markers()["python_version"]
            marker = " and ".join(filter(None, (f"python_version == '{python}'", self._marker)))
            locks = (each.lock for each in self.decisions.values())
            rivals = [lock.pins for lock in locks if lock.target.markers()["python_version"] == python]
            main = {each.name for each in decision.lock.packages if any(part.kind == "main" for part in each.parts)}
            for pin in decision.pins:
                # An extra installs what it lists, so it gets a group's package only if another profile contradicts it.
                versions = {pins.get(pin.name) for pins in rivals if pin.name in main or pin.name in pins}
                if len(versions) == 1:
                    self._add((*UV, "constraint-dependencies"), f"{pin} ; {marker}")
                else:
                    self._add((*EXTRAS, self.editor.spelling(*EXTRAS, extra)), f"{pin} ; {marker}")

    def python_floor(self) -> None:
        """Keep uv to the locked Python and later ones, since the pins may not install on older ones."""
        major, minor = min(decision.lock.target.python_release[:2] for decision in self.decisions.values())
        try:
            admitted = SpecifierSet(self.editor.get("project", "requires-python", kind=str))
        except InvalidSpecifier as error:
            raise InputError(f"`requires-python` is not usable: {error}", "correct it", self.editor.file) from None
        older = (f"{major}.{each}.{patch}" for each in range(minor) for patch in (0, 99))
        if admitted and any(map(admitted.contains, older)) and not self.editor.get(*UV).get("environments"):
            self.editor.append((*UV, "environments"), f"python_version >= '{major}.{minor}'")

    def twins(self) -> None:
        for name in dict.fromkeys(name for decision in self.decisions.values() for name in decision.replaced):
            lacking = [extra for extra, decision in self.decisions.items() if name in decision.replaced]
            if len(lacking) == len(self.decisions):
                self._add((*UV, "exclude-dependencies"), name)
            else:
                cause = f"uv will install {name} over the twin that stands in for it, for {', '.join(lacking)}"
                self._report(cause, f"run `uv sync --no-install-package {name}` there")

    def sources(self) -> None:
        wanted: dict[str, list[dict[str, str]]] = {}
        for extra, decision in self.decisions.items():
            for name, source in decision.sources.items():
                entry = {"index": self._index_name(source)} if source.kind == "index" else {"url": source.url}
                entry |= {"marker": self._marker} if self._marker else {}
                wanted.setdefault(name, []).append(entry | {"extra": extra} if len(self.decisions) > 1 else entry)
        pinned = {each.name for decision in self.decisions.values() for each in decision.constraints}
        for name in sorted(pinned):
            keys = (*UV, "sources", self.editor.spelling(*UV, "sources", name))
            own = self.editor.get(*UV, "sources").get(keys[-1], [])
            entries, own = wanted.get(name, []), own if isinstance(own, list) else [own]
            if own == entries or not (entries or any(map(self._is_from_torch_index, own))):
                continue
            if own:
                self.editor.clear(keys)
                cause = f"the source of {name} was replaced, and is kept as a comment"
                self._report(cause, "run `accelres lock`, since that source was one of the lock's inputs")
            for entry in entries:
                self.editor.append(keys, entry)

    def _is_from_torch_index(self, source: Any) -> bool:
        names = [index.get("name") for index in self._indexes if torch_index(str(index.get("url")))]
        return isinstance(source, dict) and source.get("index") in names

    def _index_name(self, source: UvSource) -> str:
        for index in self._indexes:
            if str(index.get("url")).rstrip("/") == source.url and "name" in index:
                return str(index["name"])
        parts = re.findall(r"(?<=/)(nightly|test|cpu|xpu|cu\d+|rocm[\d.]+)(?=/|$)", source.url)
        name = "-".join(["pytorch", *parts])
        while any(index.get("name") == name for index in self._indexes):
            name += "-locked"
        self._indexes.append({"name": name, "url": source.url, "explicit": True})
        self.editor.append_table((*UV, "index"), self._indexes[-1])
        return name

    def _own_extras(self, decision: Decision) -> set[str]:
        declared = set(map(canonicalize_name, self.editor.get(*EXTRAS)))
        return {name for name in map(canonicalize_name, decision.lock.options.get("extra", ())) if name in declared}

    def _listed_in(self, extra: str, project: str) -> list[str]:
        lines = list(map(str, self.editor.get(*EXTRAS, self.editor.spelling(*EXTRAS, extra), kind=list)))
        if any(canonicalize_name(line.partition("[")[0].strip()) == canonicalize_name(project) for line in lines):
            message = f"the extra {extra} has a profile's name, and refers to the project's other extras"
            raise InputError(message, "rename the extra or the profile", Place(self.editor.file))
        return lines

    def _foreign_extras(self) -> Iterator[list[str]]:
        """Pair each profile with the extras that were solved only for another torch, and so may conflict with it."""
        pairs = {
            (name, extra)
            for (name, one), (_, other) in permutations(self.decisions.items(), 2)
            for extra in self._own_extras(other) - self._own_extras(one) - self.decisions.keys()
            if one.lock.pins.get(TORCH) != other.lock.pins.get(TORCH)
        }
        return map(list, sorted(pairs))

    def _add(self, keys: tuple[str, ...], entry: str, remark: str = "") -> None:
        if entry not in self.editor.get(*keys, kind=list):
            self.editor.append(keys, entry, remark)

    def _report(self, cause: str, fix: str) -> None:
        self.findings.append(Finding("export-uv", "warning", cause, fix, Place(self.editor.file)))
