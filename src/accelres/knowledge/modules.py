"""Which well-known package provides which module, as read from the file lists of their wheels."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from accelres.knowledge.database import Knowledge
from accelres.model.release import Dependency
from accelres.support.names import normalise, with_parents


class ModuleTable:
    """The bundled table, together with the rules that name a module which today's wheels no longer have."""

    def __init__(self, table: Mapping[str, Any], additions: Iterable[Mapping[str, Any]]) -> None:
        self._usual: Mapping[str, str] = table["usual"]
        self.packages: dict[str, list[str]] = {record["package"]: record["modules"] for record in table["records"]}
        """The modules that users import from each package."""
        self.pure = {record["package"] for record in table["records"] if record.get("pure")}
        """Packages with releases that have no wheel, but that are all Python, so that their build compiles nothing."""
        self._holders: dict[str, list[str]] = {}
        for record in table["records"]:
            for module in (*record["modules"], *record.get("others", ())):
                self._holders.setdefault(module, []).append(record["package"])
        self._of_rules: dict[str, Dependency] = {}
        for entry in additions:
            needs = entry.get("steps", [entry])[0].get("needs", "")
            for module in entry.get("module", ()):
                self._of_rules.setdefault(module, Dependency(entry["package"], needs))

    def known_part(self, module: str) -> str | None:
        """Return the start of a dotted name that some package provides: `PIL` of `PIL.Image`."""
        return next((name for name in with_parents(module) if name in self._holders or name in self._of_rules), None)

    def holders(self, module: str) -> list[str]:
        """Return every package whose wheel has the module."""
        return self._holders.get(self.known_part(module) or "", [])

    def packages_for(self, module: str) -> list[str]:
        """Return the packages that would account for the module: those that have it, and one of its name."""
        provider = self.provider(module)
        return list(dict.fromkeys([*([provider.name] if provider else []), *self.holders(module), normalise(module)]))

    def provider(self, module: str) -> Dependency | None:
        """Return the package to install for a module, unless none is known or several have an equal claim."""
        known = self.known_part(module) or ""
        if known not in self._holders:
            return self._of_rules.get(known)
        claiming = [package for package in self._holders[known] if known in self.packages[package]]
        named = [package for package in claiming if package == normalise(known)]
        chosen = [self._usual[known]] if known in self._usual else named or claiming
        return Dependency(chosen[0]) if len(chosen) == 1 else None


@cache
def module_table(knowledge: Knowledge | None = None) -> ModuleTable:
    """Return the table under these rules, or else under the usual ones."""
    knowledge = knowledge or Knowledge.load()
    return ModuleTable(knowledge.tables.load("modules.json"), knowledge.whole().in_force("addition"))
