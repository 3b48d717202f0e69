"""Read one lock's wheels, and work out the rules that would avoid their breaks.

The analysis is imported only when no saved result answers, which keeps a repeated run fast.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelres.model.lock import LearnedRule, Lock
from accelres.verify.files.program import Program
from accelres.verify.report import PROGRAM, Break, Coverage, Report
from accelres.verify.wording import finding_of

if TYPE_CHECKING:
    from accelres.index.cache import Cache
    from accelres.index.client import PackageIndex
    from accelres.knowledge.database import Knowledge
    from accelres.model.finding import Finding
    from accelres.model.progress import Progress
    from accelres.verify.edges import Bisector
    from accelres.verify.files.locked import LockedFiles
    from accelres.verify.files.site import Site

_REPORT_KIND = "verify-report"
_RULE_KIND = "verify-rule"


class Verification:
    """With `only`, this is the short reading that a lock does unasked.

    That starts from those packages and the user's code, checks no extension, and passes over a wheel it cannot open.
    """

    def __init__(
        self,
        lock: Lock,
        knowledge: Knowledge,
        program: Program,
        index: PackageIndex,
        progress: Progress,
        only: Collection[str] | None = None,
    ) -> None:
        self._program = program
        self._lock = lock
        self._knowledge = knowledge
        self._index = index
        self._progress = progress
        self._only = None if only is None else sorted(only)
        self._excluded = list(lock.options.get("exclude", ()))

    def report(self, *, all_modules: bool = False) -> Report:
        saved = self._saved(all_modules)
        report = saved.report() if saved else None
        if report is None:
            report = self._follow(all_modules=all_modules)
            # A package that could not be read today may be read tomorrow.
            expected = {each.name for each in self._lock.packages if each.provided or each.direct}
            if saved and all(name in expected or self._site.distributions[name].key for name in report.coverage.unread):
                saved.save_report(report)
        return report

    @property
    def failures(self) -> dict[str, str]:
        """Why each wheel that was passed over could not be opened."""
        return self._files.failures if "_files" in vars(self) else {}

    def findings(self, breaks: Sequence[Break]) -> list[Finding]:
        pins = self._lock.pins
        return [finding_of(each, pins, self._bisector.provider_gap(each) if each.is_error else None) for each in breaks]

    def rule_for(self, fault: Break) -> LearnedRule | None:
        """Return the rule that adds what is missing or avoids the break, or None if there is no such rule."""
        indexed = {each.name for each in self._lock.packages if not each.direct}
        releases = [self._index.listing(name).versions for name in (fault.importer, fault.provider) if name in indexed]
        saved = None if self.failures else self._saved(fault, releases)
        if saved and (known := saved.rules()) is not None:
            return next(iter(known), None)
        rule = self._addition_for(fault) or self._bisector.rule_for(fault)
        if saved:
            saved.save_rules([rule] if rule else [])
        return rule

    def _follow(self, *, all_modules: bool) -> Report:
        from accelres.verify.packages import verify_listed, verify_packages
        from accelres.verify.tested import tested_packages

        site, knowledge, progress = self._site, self._knowledge, self._progress
        if self._only is None:
            named = listed_in(self._lock) or site.leaves()
            return verify_packages(site, knowledge, named, progress, all_modules=all_modules)
        shallow = tested_packages(self._lock, site, self._index, knowledge).difference(listed_in(self._lock))
        return verify_listed(site, knowledge, self._only, shallow, progress)

    def _addition_for(self, fault: Break) -> LearnedRule | None:
        from accelres.verify.providers import addition_for

        if fault.kind not in ("package", "stdlib") or fault.importer == PROGRAM:
            return None
        rule = addition_for(fault.missing, [fault.importer], self._lock, self._index, self._knowledge)
        return rule if rule and rule.provider not in self._excluded else None

    def _saved(self, *question: object) -> SavedReading | None:
        return SavedReading(self._index.cache, self._knowledge, (self._subject, question)) if self._subject else None

    @cached_property
    def _files(self) -> LockedFiles:
        from accelres.verify.files.locked import LockedFiles

        return LockedFiles(self._index, self._lock.build, is_lenient=self._only is not None)

    @cached_property
    def _site(self) -> Site:
        return self._files.site(self._lock.packages, self._excluded, self._program, self._progress)

    @cached_property
    def _bisector(self) -> Bisector:
        from accelres.verify.edges import Bisector

        return Bisector(self._site, self._knowledge, self._files, self._progress)

    @cached_property
    def _subject(self) -> object:
        """All that the results depend on. It is None if a package has no hash, as its contents may then change."""
        packages, target = self._lock.packages, self._lock.target
        hashes = {each.name: sorted(file.sha256 for file in each.files if file.sha256) for each in packages}
        if not all(hashes[each.name] or each.provided for each in packages):
            hashes = {each.name: [each.key or ""] for each in self._files.distributions(packages, self._progress)}
        if not all(any(hashes[each.name]) or each.provided for each in packages):
            return None
        identities = [(each.name, each.version, hashes[each.name]) for each in packages]
        starts = listed_in(self._lock), self._only, self._program.digest
        return identities, starts, self._excluded, target.python, target.platform, target.cuda_toolkit


def listed_in(lock: Lock) -> list[str]:
    """Return the packages that the user asked for."""
    asked = set(lock.asked)
    return [each.name for each in lock.packages if each.name in asked and not each.via.rules]


def heeded(report: Report, ignored: Collection[str]) -> list[Break]:
    """Return the breaks that the user has not lifted, errors first."""
    kept = [fault for fault in report.breaks if fault.ids.isdisjoint(ignored)]
    return sorted(kept, key=lambda fault: not fault.is_error)


class SavedReading:
    """A result in the cache. It is reused only with the same knowledge and the same code of this analysis."""

    def __init__(self, cache: Cache, knowledge: Knowledge, subject: object) -> None:
        code = sorted((file.name, file.stat().st_size) for file in Path(__file__).parent.rglob("*.py"))
        self._cache = cache
        self._key = repr((code, knowledge.digest, subject))

    def report(self) -> Report | None:
        saved: Any = self._cache.get(_REPORT_KIND, self._key)
        if not saved:
            return None
        return Report(tuple(Break(**fields) for fields in saved["breaks"]), Coverage(**saved["coverage"]))

    def save_report(self, report: Report) -> None:
        breaks = [fault._asdict() for fault in report.breaks]
        self._cache.put(_REPORT_KIND, self._key, {"breaks": breaks, "coverage": report.coverage._asdict()})

    def rules(self) -> list[LearnedRule] | None:
        saved: Any = self._cache.get(_RULE_KIND, self._key)
        return None if saved is None else [LearnedRule(**fields) for fields in saved]

    def save_rules(self, rules: Sequence[LearnedRule]) -> None:
        self._cache.put(_RULE_KIND, self._key, [rule._asdict() for rule in rules])
