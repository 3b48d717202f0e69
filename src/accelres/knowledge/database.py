"""Everything that accelres knows, as one value: the rules, a team's and plug-ins' too, and the tables."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from accelres.knowledge.api_history import ApiHistory
from accelres.knowledge.api_table import ApiTable
from accelres.knowledge.catalogue import Catalogue
from accelres.knowledge.companions import Companions
from accelres.knowledge.rules import Advisory, Compiled, ExtraBound, Feature, Floor, Overlap, PeriodLists, Signature
from accelres.knowledge.tables import bundled_tables
from accelres.model.cause import Bound
from accelres.model.demand import DeclaredMetadata
from accelres.model.errors import HostError, InputError
from accelres.model.finding import VersionChange
from accelres.support.files import write_atomically
from accelres.support.names import nearest
from accelres.support.text import parse_toml, read_text

ENTRY_POINT = "accelres.rules"
_OPENING = re.compile(r"use ([\w.-]+)((?:[<>=!~]=?[\w.*+!]+,(?! ))*[<>=!~]=?[\w.*+!]+)")
Entry = dict[str, Any]
# These kinds of rule survive --no-rules, since they forbid nothing that the user did not ask for.
_DESCRIPTIVE = ("feature", "pinner", "compiled", "metadata", "source")


class Knowledge:
    """An unchanging set of rules and tables. The tables are read when they are first asked for."""

    def __init__(
        self,
        entries: Iterable[Entry] = (),
        *,
        ignore: Iterable[str] = (),
        enabled: bool = True,
    ) -> None:
        self.tables = bundled_tables()
        self._histories: dict[str, ApiHistory] = {}
        self.enabled = enabled
        self.ignored = frozenset(ignore)
        self.entries: Mapping[str, Entry] = {entry["id"]: entry for entry in entries}
        """Each rule as written, lifted ones too. A later rule replaces an earlier one of its id."""
        self._further_floors: Callable[[str], list[Floor]] = lambda package: []

    @classmethod
    def load(
        cls,
        *,
        rule_files: Iterable[str | Path] = (),
        inline: Iterable[Mapping[str, Any]] = (),
        ignore: Iterable[str] = (),
        enabled: bool = True,
    ) -> Knowledge:
        """Load the bundled rules, the plug-ins' and a team's. Each `inline` table has the shape of a rules file."""
        entries = bundled_entries() + plugin_entries()
        entries += [entry for path in rule_files for entry in file_entries(path)]
        entries += [entry for table in inline for entry in inline_entries(table)]
        knowledge = cls(entries, ignore=ignore, enabled=enabled)
        for entry in entries:
            if "feature" in entry:
                knowledge.feature(entry["feature"], f"{entry['file']} (rule `{entry['id']}`)")
        return knowledge

    @cached_property
    def digest(self) -> str:
        """A digest that changes whenever a rule, a table or the choice of rules in force does."""
        everything = [self.entries, sorted(self.ignored), self.enabled, sorted(self.tables.checksums().items())]
        return hashlib.sha256(json.dumps(everything).encode()).hexdigest()

    def lifting(self, rules: Iterable[str]) -> Knowledge:
        """Return the same knowledge, with these rules ignored too."""
        return self._with(self.entries.values(), self.ignored.union(rules))

    def softening(self, rules: Collection[str]) -> Knowledge:
        """Return the same knowledge, with these rules as warnings."""
        entries = (each | {"severity": "warning"} if each["id"] in rules else each for each in self.entries.values())
        return self._with(entries, self.ignored)

    def about(self, packages: Set[str]) -> Knowledge:
        """Return the same knowledge, without the bounds that only other packages can set off."""
        kept = {bound.id for bound in self.bounds if bound.when.keys() <= packages}
        entries = (entry for entry in self.entries.values() if entry["kind"] != "bound" or entry["id"] in kept)
        return self._with(entries, self.ignored)

    def with_floors(self, further: Callable[[str], list[Floor]]) -> Knowledge:
        """Return the same knowledge, with a function that gives more security floors for a package."""
        other = self._with(self.entries.values(), self.ignored)
        other._further_floors = cache(further)
        return other

    def _with(self, entries: Iterable[Entry], ignore: Iterable[str]) -> Knowledge:
        other = Knowledge(entries, ignore=ignore, enabled=self.enabled)
        other.catalogue, other.companions = self.catalogue, self.companions
        other._further_floors = self._further_floors
        return other

    def whole(self) -> Knowledge:
        """Return the same knowledge, with every rule in force."""
        return Knowledge(self.entries.values())

    def heeds(self, rule: str) -> bool:
        return self.enabled and rule not in self.ignored

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.tables, self.companions)

    @cached_property
    def companions(self) -> Companions:
        return Companions(self.tables)

    def api(self, package: str) -> ApiHistory:
        """Return the API history of one of `api_history.PACKAGES`."""
        if package not in self._histories:
            table = ApiTable(self.tables.read(f"api/{package}.jsonl"))
            self._histories[package] = ApiHistory(package, table)
        return self._histories[package]

    def in_force(self, kind: str) -> list[Entry]:
        if not self.enabled and kind not in _DESCRIPTIVE:
            return []
        return [entry for entry in self.entries.values() if entry["kind"] == kind and entry["id"] not in self.ignored]

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        """The bounds as written. `Constraints` says which of them hold for a target, and how firmly."""
        return tuple(
            Bound(
                id=entry["id"],
                when=step.get("when", {}),
                package=entry["package"],
                needs=step.get("needs", ""),
                reason=entry["reason"],
                severity=entry.get("severity", "error"),
                backends=tuple(entry.get("backends", ())),
                platforms=tuple(entry.get("platforms", ())),
                python=entry.get("python", ""),
                glibc=entry.get("glibc", ""),
                feature=entry.get("feature"),
                fix=entry.get("fix"),
                change=_advised_change(entry),
                adds=entry["kind"] == "addition",
                unless=entry.get("unless", {}),
            )
            for entry in self.in_force("bound") + self.in_force("addition")
            for step in entry.get("steps", [entry])
        )

    @cached_property
    def features(self) -> Mapping[str, Feature]:
        """The features by name. A lifted feature keeps its name and loses its range."""
        return {
            name: Feature(
                id=name,
                torch="" if name in self.ignored else entry.get("torch", ""),
                reason=entry["reason"],
                uses=tuple(entry.get("uses", ())),
                implied_by=entry.get("implied-by", ""),
            )
            for name, entry in self.entries.items()
            if entry["kind"] == "feature"
        }

    def feature(self, name: str, place: object = None) -> Feature:
        found = self.features.get(name.strip().lower().replace("_", "-"))
        if found is None:
            raise InputError(f"unknown feature {name!r}", suggestion(name, self.features, "--kind feature"), place)
        return found

    @cached_property
    def extra_bounds(self) -> tuple[ExtraBound, ...]:
        return tuple(ExtraBound(*(entry[key] for key in ExtraBound._fields)) for entry in self.in_force("extra"))

    @cached_property
    def overlaps(self) -> tuple[Overlap, ...]:
        return tuple(
            Overlap(
                id=rule["id"],
                packages=tuple(rule["packages"]),
                reason=rule["reason"],
                fix=rule["fix"],
                severity=rule.get("severity", "warning"),
                keep=rule.get("keep", ""),
                fuller=tuple(rule.get("fuller", ())),
            )
            for rule in self.in_force("overlap")
        )

    def compiled(self, name: str) -> Compiled | None:
        return self._compiled.get(name)

    @cached_property
    def _compiled(self) -> Mapping[str, Compiled]:
        return {
            entry["package"]: Compiled(
                id=entry["id"],
                package=entry["package"],
                reason=entry["reason"],
                arch_variables=tuple(entry.get("arch-variables", ())),
                needs_toolkit=entry.get("needs-toolkit", True),
                needs_gpu=entry.get("needs-gpu", False),
                build_requires=tuple(entry.get("build-requires", ())),
            )
            for entry in self.in_force("compiled")
        }

    @cached_property
    def declared_metadata(self) -> tuple[DeclaredMetadata, ...]:
        return tuple(
            DeclaredMetadata(
                name=entry["package"],
                specifier=entry.get("versions", ""),
                requires_dist=tuple(entry["requires-dist"]),
                extras=tuple(entry.get("extras", ())),
                requires_python=entry.get("requires-python", ""),
            )
            for entry in self.in_force("metadata")
        )

    @cached_property
    def pinners(self) -> tuple[str, ...]:
        """The packages to decide before torch, most important first."""
        return tuple(dict.fromkeys(name for entry in self.in_force("pinner") for name in entry["packages"]))

    @cached_property
    def period_lists(self) -> PeriodLists:
        def listed(role: str) -> dict[str, str]:
            rules = (rule for rule in self.in_force("period") if rule["role"] == role)
            return {name: rule.get("versions", "") for rule in rules for name in rule["packages"]}

        return PeriodLists(
            foundations=frozenset(listed("foundation")),
            patched=frozenset(listed("patched")),
            tooling=frozenset(listed("tooling")),
            utilities=frozenset(listed("utility")),
            series=listed("series"),
        )

    def floors(self, package: str) -> list[Floor]:
        return [*self._floors.get(package, ()), *self._further_floors(package)]

    @cached_property
    def _floors(self) -> Mapping[str, list[Floor]]:
        floors: dict[str, list[Floor]] = {}
        for entry in self.in_force("floor"):
            floor = Floor(entry["id"], tuple(entry["affects"]), entry.get("indirect", False))
            floors.setdefault(entry["package"], []).append(floor)
        return floors

    @cached_property
    def advisories(self) -> tuple[Advisory, ...]:
        return tuple(
            Advisory(
                id=entry["id"],
                reason=entry["reason"],
                fix=entry["fix"],
                when=entry.get("when", {}),
                backends=tuple(entry.get("backends", ())),
                feature=entry.get("feature"),
                change=_advised_change(entry),
                unless=entry.get("unless", {}),
            )
            for entry in self.in_force("advisory")
        )

    @cached_property
    def signatures(self) -> tuple[Signature, ...]:
        entries = (entry for kind in ("bound", "addition", "advisory") for entry in self.in_force(kind))
        return tuple(filter(None, map(_signature, entries)))


def suggestion(word: str, known: Iterable[str], list_options: str = "") -> str:
    close = nearest(word.lower(), known)
    command = f"accelres db list {list_options}".strip()
    return f"{f'did you mean {close}? ' if close else ''}`{command}` shows them all"


def _advised_change(entry: Entry) -> VersionChange | None:
    """Read the change that a rule advises. In the rule format, its fix opens with it: `use numpy<2, or ...`."""
    opening = _OPENING.match(entry.get("fix", ""))
    return VersionChange(opening[1], opening[2]) if opening else None


def _signature(entry: Entry) -> Signature | None:
    if "signature" not in entry:
        return None
    also = tuple(entry.get("also", ()))
    return Signature(entry["id"], entry["signature"], also, entry.get("frames"), entry.get("general", False))


def bundled_entries() -> list[Entry]:
    """Return the bundled rules from their compiled JSON. Parsing their TOML would slow every command."""
    path = bundled_tables().root / "rules.json"
    try:
        entries: list[Entry] = json.loads((path if path.exists() else _compiled_in_checkout()).read_bytes())["rules"]
    except (OSError, ValueError, KeyError) as error:
        raise HostError(f"cannot read the bundled rules: {error}", "reinstall accelres") from None
    return entries


def _compiled_in_checkout() -> Path:
    """Return a checkout's build/rules.json, compiled anew after any edit. A wheel gets its own when it is built."""
    root = bundled_tables().root
    folder, path = root / "rules", root.parent / "build" / "rules.json"
    edited = max(each.stat().st_mtime_ns for each in (folder, *folder.iterdir()))
    if not path.exists() or path.stat().st_mtime_ns <= edited:
        compile_rules(path)
    return path


def compile_rules(path: Path) -> None:
    from accelres.knowledge.rule_format import FORMAT

    write_atomically(path, json.dumps({"format": FORMAT, "rules": source_entries()}, separators=(",", ":")).encode())


def source_entries() -> list[Entry]:
    """Return the bundled rules, read afresh from their TOML files."""
    files = sorted((bundled_tables().root / "rules").glob("*.toml"))
    return [entry for file in files for entry in file_entries(file, f"index_data/rules/{file.name}")]


def file_entries(path: str | Path, label: str | None = None) -> list[Entry]:
    from accelres.knowledge.rule_format import read_document

    text, file = read_text(path), label or str(path)
    return read_document(parse_toml(text, file), file, text)


def inline_entries(table: Mapping[str, Any]) -> list[Entry]:
    """Read the rules written in pyproject.toml, where `format` may be left out."""
    from accelres.knowledge.rule_format import read_document

    return read_document({"format": 1, **table}, "pyproject.toml")


def plugin_entries() -> list[Entry]:
    """Read the plug-ins' rules. An entry point names a path, a list of paths, or a function that returns either."""
    if not _any_plugin():
        return []
    from importlib.metadata import entry_points

    entries = []
    for point in sorted(entry_points(group=ENTRY_POINT), key=lambda point: point.name):
        try:
            found = point.load()
            found = found() if callable(found) else found
            paths = [Path(path) for path in ([found] if isinstance(found, str | os.PathLike) else found)]
        except Exception as error:
            raise InputError(
                f"the {ENTRY_POINT} entry point `{point.name}` ({point.value}) gave no rules files: {error}",
                "repair or uninstall the package that declares it",
            ) from None
        entries += [entry for path in paths for entry in file_entries(path)]
    return entries


def _any_plugin() -> bool:
    """Whether any plug-in is installed. Asking importlib.metadata would add over two Python start-ups to `check`."""
    header = f"[{ENTRY_POINT}]".encode()
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")  # noqa: PTH208 (paths are slow to build by the hundred)
        except OSError:
            continue
        for name in names:
            if name.endswith((".dist-info", ".egg-info")):
                try:
                    with open(f"{folder or '.'}/{name}/entry_points.txt", "rb", buffering=0) as file:  # noqa: PTH123
                        if header in file.read():
                            return True
                except OSError:
                    continue
    return False
