"""Every rule in force: the bundled ones and a team's own, less those that were lifted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from accelres.knowledge.rule_sources import Entry, bundled_entries, file_entries, inline_entries, plugin_entries
from accelres.knowledge.rules import Advisory, Bound, Compiled, ExtraBound, Feature, Overlap, Signature
from accelres.model.demand import DeclaredMetadata
from accelres.model.errors import InputError
from accelres.support.names import nearest

# What --no-rules leaves: these forbid nothing that the user did not ask for.
_DESCRIPTIVE = ("feature", "pinner", "compiled", "metadata")


class Knowledge:
    def __init__(self, entries: Iterable[Entry] = (), *, ignore: Iterable[str] = (), enabled: bool = True) -> None:
        self.enabled = enabled
        self.ignored = frozenset(ignore)
        self.entries: Mapping[str, Entry] = {entry["id"]: entry for entry in entries}
        """Each rule as written, lifted ones too. A later rule replaces an earlier one of its id."""

    @classmethod
    def load(
        cls,
        *,
        rule_files: Iterable[str | Path] = (),
        inline: Iterable[Mapping[str, Any]] = (),
        ignore: Iterable[str] = (),
        enabled: bool = True,
    ) -> Knowledge:
        """Each `inline` table has the shape of a rules file: `{"bound": [{...}]}`."""
        entries = bundled_entries() + plugin_entries()
        entries += [entry for path in rule_files for entry in file_entries(path)]
        entries += [entry for table in inline for entry in inline_entries(table)]
        knowledge = cls(entries, ignore=ignore, enabled=enabled)
        for entry in entries:
            if "feature" in entry:
                knowledge.feature(entry["feature"], f"{entry['file']} (rule `{entry['id']}`)")
        return knowledge

    def in_force(self, kind: str) -> list[Entry]:
        if not self.enabled and kind not in _DESCRIPTIVE:
            return []
        return [entry for entry in self.entries.values() if entry["kind"] == kind and entry["id"] not in self.ignored]

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        return tuple(
            Bound(
                id=entry["id"],
                when=step.get("when", {}),
                package=entry["package"],
                needs=step["needs"],
                reason=entry["reason"],
                severity=entry.get("severity", "error"),
                backends=tuple(entry.get("backends", ())),
                platforms=tuple(entry.get("platforms", ())),
                python=entry.get("python", ""),
                feature=entry.get("feature"),
                signature=_signature(entry),
                evidence=tuple(entry.get("evidence", ())),
                fix=entry.get("fix"),
            )
            for entry in self.in_force("bound")
            for step in entry.get("steps", [entry])
        )

    @cached_property
    def features(self) -> Mapping[str, Feature]:
        """A lifted feature keeps its name and loses its range."""
        return {
            name: Feature(name, "" if name in self.ignored else entry.get("torch", ""), entry["reason"])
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
            Overlap(rule["id"], tuple(rule["packages"]), rule["reason"], rule["fix"], rule.get("severity", "warning"))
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
    def advisories(self) -> tuple[Advisory, ...]:
        return tuple(
            Advisory(
                id=entry["id"],
                reason=entry["reason"],
                fix=entry["fix"],
                when=entry.get("when", {}),
                backends=tuple(entry.get("backends", ())),
                feature=entry.get("feature"),
                signature=_signature(entry),
            )
            for entry in self.in_force("advisory")
        )

    @cached_property
    def signatures(self) -> tuple[Signature, ...]:
        return tuple(filter(None, map(_signature, self.in_force("bound") + self.in_force("advisory"))))


def suggestion(word: str, known: Iterable[str], list_options: str = "") -> str:
    close = nearest(word.lower(), known)
    command = f"accelres db list {list_options}".strip()
    return f"{f'did you mean {close}? ' if close else ''}`{command}` shows them all"


def _signature(entry: Entry) -> Signature | None:
    if "signature" not in entry:
        return None
    also = tuple(entry.get("also", ()))
    return Signature(entry["id"], entry["signature"], also, entry.get("frames"), entry.get("general", False))
