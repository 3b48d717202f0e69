"""Verify a lock or an environment.

The analysis is imported only when no saved report answers, which keeps a repeated run fast.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from accelres.index.cache import Cache
from accelres.index.opening import open_index
from accelres.model.errors import NetworkError
from accelres.model.finding import Finding
from accelres.model.lock import LearnedRule, Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.project.code import Code
from accelres.support.files import default_cache_dir
from accelres.verify.files.program import Program
from accelres.verify.report import PROGRAM, Break, Coverage, Report
from accelres.verify.wording import finding_of, installed_finding, unread_index

if TYPE_CHECKING:
    from accelres.environment.interpreter import Interpreter
    from accelres.index.client import PackageIndex
    from accelres.knowledge.database import Knowledge
    from accelres.verify.edges import Bisector
    from accelres.verify.files.locked import LockedFiles
    from accelres.verify.files.site import Site

MAX_TRACED = 10
"""The number of an environment's errors for which the release that brought them is looked up."""
_REPORT_KIND = "verify-report"


class Verified(NamedTuple):
    findings: list[Finding]
    coverage: Coverage


class Review(NamedTuple):
    """What reading a solved lock gives: rules for the next solve, or else the findings that remain."""

    lessons: Sequence[LearnedRule] = ()
    findings: Sequence[Finding] = ()


def verify_lock(
    lock: Lock, code: Code, knowledge: Knowledge, settings: Settings, progress: Progress, *, all_modules: bool = False
) -> Verified:
    """Read the locked wheels and the user's code, and report what would not import."""
    with _index_of(lock, knowledge, settings, progress) as index:
        verification = _Verification(lock, knowledge, Program(code.files), index, progress)
        report = verification.report(all_modules=all_modules)
        return Verified(verification.findings(_heeded(report, settings.ignore_rule)), report.coverage)


def review_lock(
    lock: Lock, code: Code, knowledge: Knowledge, settings: Settings, progress: Progress, *, may_teach: bool
) -> Review:
    """Read a lock for `lock --verify`. An error among the findings is a break that no rule could cure."""
    with _index_of(lock, knowledge, settings, progress) as index:
        verification = _Verification(lock, knowledge, Program(code.files), index, progress)
        breaks = _heeded(verification.report(), settings.ignore_rule)
        lessons = verification.rules(breaks, lock.learned) if may_teach else []
        return Review(lessons=lessons) if lessons else Review(findings=verification.findings(breaks))


def verify_environment(
    interpreter: Interpreter, knowledge: Knowledge, settings: Settings, progress: Progress
) -> list[Finding]:
    """The breaks among the installed packages, from their files on disk. Only a break sends it to the index."""
    from accelres.environment.packages import installed_packages
    from accelres.verify.files.folders import installed_distribution
    from accelres.verify.files.site import Site
    from accelres.verify.packages import verify_packages

    cache = Cache(settings.cache_dir or default_cache_dir())
    distributions = [installed_distribution(package, cache) for package in installed_packages(interpreter).values()]
    target = Target(interpreter.python, interpreter.platform, cuda_toolkit=settings.cuda_toolkit)
    site = Site(distributions, target, is_installed=True)
    saved = _SavedReport(cache, knowledge, (target, [(each.name, each.version, each.key) for each in distributions]))
    report = saved.load()
    if report is None:
        report = verify_packages(site, knowledge, (), progress)
        saved.save(report)
    breaks, gaps, notes = _heeded(report, knowledge.ignored), {}, []
    if errors := [fault for fault in breaks if fault.is_error and fault.provider][:MAX_TRACED]:
        from accelres.verify.edges import Bisector
        from accelres.verify.files.locked import LockedFiles

        try:
            with open_index(settings, target, progress, knowledge=knowledge) as index:
                bisector = Bisector(site, knowledge, LockedFiles(index, None), progress)
                gaps = {fault: bisector.provider_gap(fault) for fault in errors}
        except NetworkError as error:
            notes = [unread_index(error)]
    return [*(installed_finding(fault, site.pins, gaps.get(fault)) for fault in breaks), *notes]


class _Verification:
    def __init__(
        self, lock: Lock, knowledge: Knowledge, program: Program, index: PackageIndex, progress: Progress
    ) -> None:
        self._program = program
        self._lock = lock
        self._knowledge = knowledge
        self._index = index
        self._progress = progress
        self._excluded = list(lock.options.get("exclude", ()))

    def report(self, *, all_modules: bool = False) -> Report:
        identities = self._identities()
        target = self._lock.target
        asked = set(self._lock.asked)
        named = [each.name for each in self._lock.packages if each.name in asked and not each.via.rules]
        what = identities, named, self._excluded, all_modules, target.python, target.platform, target.cuda_toolkit
        saved = _SavedReport(self._index.cache, self._knowledge, (what, self._program.digest))
        report = saved.load() if identities else None
        if report is None:
            from accelres.verify.packages import verify_packages

            site, progress = self._site, self._progress
            report = verify_packages(site, self._knowledge, named or site.leaves(), progress, all_modules=all_modules)
            # A package that could not be read today may be read tomorrow.
            expected = {each.name for each in self._lock.packages if each.provided or each.direct}
            if identities and all(name in expected or site.distributions[name].key for name in report.coverage.unread):
                saved.save(report)
        return report

    def findings(self, breaks: Sequence[Break]) -> list[Finding]:
        pins = self._lock.pins
        return [finding_of(each, pins, self._bisector.provider_gap(each) if each.is_error else None) for each in breaks]

    def rules(self, breaks: Sequence[Break], known: Sequence[LearnedRule]) -> list[LearnedRule]:
        """One rule for each pair of packages: another break between them may well go with the first."""
        new: dict[tuple[str, str | None], LearnedRule] = {}
        for fault in breaks:
            # What may be missing is added too: uv seeds no setuptools, and the lock should not depend on the installer.
            is_wanted = fault.is_error or (fault.kind == "package" and not fault.on_demand)
            if is_wanted and (fault.importer, fault.provider) not in new:
                rule = self._addition_for(fault) or self._bisector.rule_for(fault)
                if rule and rule not in known:
                    new[fault.importer, fault.provider] = rule
        return list(dict.fromkeys(new.values()))

    def _addition_for(self, fault: Break) -> LearnedRule | None:
        from accelres.verify.providers import addition_for

        if fault.kind not in ("package", "stdlib") or fault.importer == PROGRAM:
            return None
        rule = addition_for(fault.missing, [fault.importer], self._lock, self._index, self._knowledge)
        return rule if rule and rule.provider not in self._excluded else None

    @cached_property
    def _files(self) -> LockedFiles:
        from accelres.verify.files.locked import LockedFiles

        return LockedFiles(self._index, self._lock.build)

    @cached_property
    def _site(self) -> Site:
        return self._files.site(self._lock.packages, self._excluded, self._program, self._progress)

    @cached_property
    def _bisector(self) -> Bisector:
        from accelres.verify.edges import Bisector

        return Bisector(self._site, self._knowledge, self._files, self._progress)

    def _identities(self) -> list[object]:
        """The name, version and hashes of every package. Empty if one has no hash, as its contents may then change."""
        packages = self._lock.packages
        hashes = {each.name: sorted(file.sha256 for file in each.files if file.sha256) for each in packages}
        if not all(hashes[each.name] or each.provided for each in packages):
            hashes = {each.name: [each.key or ""] for each in self._files.distributions(packages, self._progress)}
        known = all(any(hashes[each.name]) or each.provided for each in packages)
        return [(each.name, each.version, hashes[each.name]) for each in packages] if known else []


def _index_of(lock: Lock, knowledge: Knowledge, settings: Settings, progress: Progress) -> PackageIndex:
    return open_index(settings, lock.target, progress, lock.indexes, knowledge=knowledge)


def _heeded(report: Report, ignored: Collection[str]) -> list[Break]:
    """The breaks that the user has not lifted, errors first."""
    kept = [fault for fault in report.breaks if fault.ids.isdisjoint(ignored)]
    return sorted(kept, key=lambda fault: not fault.is_error)


class _SavedReport:
    """A report in the cache. It is reused only with the same knowledge and the same code of this analysis."""

    def __init__(self, cache: Cache, knowledge: Knowledge, subject: object) -> None:
        code = sorted((file.name, file.stat().st_size) for file in Path(__file__).parent.rglob("*.py"))
        self._cache = cache
        self._key = repr((code, knowledge.digest, subject))

    def load(self) -> Report | None:
        saved: Any = self._cache.get(_REPORT_KIND, self._key)
        if not saved:
            return None
        return Report(tuple(Break(**fields) for fields in saved["breaks"]), Coverage(**saved["coverage"]))

    def save(self, report: Report) -> None:
        breaks = [fault._asdict() for fault in report.breaks]
        self._cache.put(_REPORT_KIND, self._key, {"breaks": breaks, "coverage": report.coverage._asdict()})
