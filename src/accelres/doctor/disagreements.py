"""Say which two packages disagree about a missing name, module or keyword, and which release would settle it."""

import sys
from collections.abc import Mapping

from accelres.doctor.missing import Missing
from accelres.doctor.owners import package_of
from accelres.doctor.releases import History, Releases
from accelres.model.finding import Finding, Severity, VersionChange
from accelres.verify.imports.stdlib import ADDED_IN, DROPPED_IN
from accelres.verify.wording import history_of

_ASK_THE_INDEX = "`accelres doctor --online` finds the release in which that changed"


def disagreement(missing: Missing, pins: Mapping[str, str], releases: Releases | None) -> Finding | None:
    """Explain a missing thing, or return None if the fault lies within the user's own code.

    Without `releases`, the explanation rests on the paste alone.
    """
    parties = _Parties(missing, pins)
    standard = missing.top or missing.name if missing.is_in_module else ""
    if missing.kind == "name" and missing.home and missing.home.is_the_users:
        return parties.hidden_by_own_file()
    if standard in {*sys.stdlib_module_names, *DROPPED_IN, *ADDED_IN}:
        return parties.against_python(standard)
    if not missing.holder:
        return parties.not_installed(releases)
    if missing.is_in_module and parties.importer == parties.provider:
        return parties.within_one_package()
    history = releases.history(missing) if releases else None
    if releases and history and history.provider != parties.importer:
        return parties.by_releases(history, releases)
    return parties.by_paste(is_looked_up=releases is not None)


class _Parties:
    """The package that wants a missing thing (the importer) and the one that should have it (the provider)."""

    def __init__(self, missing: Missing, pins: Mapping[str, str]) -> None:
        self._missing = missing
        self._pins = pins
        caller = missing.caller
        self.importer = package_of(caller.module, pins) if caller and caller.top else None
        self.provider = (
            package_of(missing.holder if missing.is_in_module else missing.top, pins) if missing.top else None
        )
        if not (missing.is_in_module or missing.home or self.provider in pins or self.importer):
            self.provider = None  # In the user's call, the name before the dot may be a variable.

    def by_paste(self, *, is_looked_up: bool) -> Finding:
        missing = self._missing
        provider = self.provider if self.provider != self.importer else None
        is_between_packages = self.importer or provider in self._pins or (missing.home and missing.home.top)
        # A member may be missing from an object for many reasons other than versions.
        severity: Severity = "error" if is_between_packages and missing.kind != "member" else "warning"
        ways = [f"a newer {self.importer}"] * bool(self.importer)
        ways += [f"a release of {provider or 'the package that defines it'} that has it"]
        fix = f"use {', or '.join(ways)}"
        fix += "; no release on the index was found to define it" if is_looked_up else f"\n{_ASK_THE_INDEX}"
        return self._finding(self._cause(provider), fix, severity)

    def by_releases(self, history: History, releases: Releases) -> Finding:
        missing, (provider, gap) = self._missing, history
        if gap is None:
            having = self._named(provider) if provider in self._pins else f"every release of {provider}"
            where = f"`python -c 'import {missing.top}; print({missing.top}.__file__)'` shows which"
            fix = "look for a file of your own by that name, another environment, or a half-removed install"
            cause = f"{self._subject} uses {missing}, and {having} has it, so no version change will help"
            return self._finding(
                cause,
                f"{fix}: {where}" if missing.is_in_module else fix,
                "error" if missing.is_in_module else "warning",
            )
        wanting = releases.wanting(self.importer, missing, downwards=False) if self.importer else None
        mended = wanting and wanting.newer
        upgrade = VersionChange(self.importer, f">={mended}") if self.importer and mended else None
        if gap.nearest is None:
            cause = f"{self._cause(provider)}; no other release was found to have it"
            fix = f"use {upgrade}, which no longer names it there" if upgrade else "check the spelling"
            is_sure = missing.kind != "member" or upgrade
            return self._finding(cause, fix, "error" if is_sure else "warning")._replace(change=upgrade)
        change = VersionChange(provider, gap.nearest)
        fix = f"use {change}" + (f", or {upgrade}, which no longer names it there" if upgrade else "")
        return self._finding(f"{self._cause(provider)}; {history_of(provider, gap)}", fix)._replace(change=change)

    def not_installed(self, releases: Releases | None) -> Finding:
        module = self._missing.name
        cause = f"{self._subject} imports {module}, which no installed package provides"
        rule = releases.addition(module, self.importer) if releases else None
        if rule:
            change = VersionChange(rule.provider, rule.needs)
            return self._finding(cause, f"install {change}: {rule.reason}")._replace(change=change)
        fix = f"install the package that provides it; {self.importer or 'the project'}'s documentation should name it"
        if self.importer and not releases:
            fix += f"\n`accelres doctor --online` looks for it in the extras and other releases of {self.importer}"
        return self._finding(cause, fix, "error" if self._missing.caller else "warning")

    def against_python(self, top: str) -> Finding:
        cause, python = "which this Python does not have", "a Python that has it"
        for table, verb, side in ((DROPPED_IN, "dropped", "older than {}"), (ADDED_IN, "added", "{} or newer")):
            if top in table and not self._missing.holder:
                release = ".".join(map(str, table[top]))
                cause, python = f"which Python {release} {verb}", f"a Python {side.format(release)}"
        other = f"another release of {self.importer}, or " if self.importer else ""
        return self._finding(f"{self._subject} uses {self._missing}, {cause}", f"use {other}{python}")

    def within_one_package(self) -> Finding:
        name = str(self.importer)
        cause = f"{self._subject} lacks its own {self._missing}, so its files are probably of two releases"
        pin = f"{name}=={self._pins[name]}" if name in self._pins else name
        return self._finding(cause, f'run: accelres pip install --force-reinstall --no-deps "{pin}"')

    def hidden_by_own_file(self) -> Finding | None:
        home = self._missing.home
        if home is None or self.provider is None or not (self.provider in self._pins or self.importer):
            return None
        cause = f"{self._subject} looks for {self._missing} in {home.path}, which is not an installed package"
        return self._finding(cause, f"rename that file or folder if it hides {self._named(self.provider)}")

    def _cause(self, provider: str | None) -> str:
        missing, owner = self._missing, self._named(provider) if provider else None
        if missing.kind == "keyword":
            callee, where = missing.holder.removesuffix(".__init__"), f" in {owner}" if owner else ""
            return f"{self._subject} passes {missing.name}= to {callee}(), which does not take it{where}"
        verb = "imports" if missing.kind == "module" else "uses"
        return f"{self._subject} {verb} {missing}, which {owner or 'that class'} does not have"

    @property
    def _subject(self) -> str:
        return self._named(self.importer) if self.importer else "your code" if self._missing.caller else "the code"

    def _named(self, package: str) -> str:
        return f"{package} {self._pins[package]}" if package in self._pins else package

    def _finding(self, cause: str, fix: str, severity: Severity = "error") -> Finding:
        return Finding(f"missing-{self._missing.kind}", severity, cause, fix)
