"""Verification as commands use it: of a lock or pinned file, inside `lock --verify`, and of an environment."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from accelres.index.cache import Cache
from accelres.model.demand import Inputs
from accelres.model.errors import ConflictError
from accelres.model.finding import Finding
from accelres.model.lock import LearnedRule, Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.support.files import data_dir, default_cache_dir
from accelres.verify import report as reports
from accelres.verify.report import Break, Coverage, Report
from accelres.verify.wording import finding_of, learned_finding

if TYPE_CHECKING:
    from accelres.host.interpreter import Interpreter
    from accelres.index.client import PackageIndex
    from accelres.knowledge.database import Knowledge
    from accelres.verify.distribution import Distribution
    from accelres.verify.edges import Bisector
    from accelres.verify.locked_files import LockedFiles
    from accelres.verify.site import Site

MAX_ROUNDS = 12
_REPORT_KIND = "verify-report"


class Verified(NamedTuple):
    findings: list[Finding]
    coverage: Coverage


def verify_lock(lock: Lock, settings: Settings, progress: Progress, *, all_modules: bool = False) -> Verified:
    with _index_of(lock, settings, progress) as index:
        verification = _Verification(lock, index, progress)
        report = verification.report(all_modules=all_modules)
        return Verified(verification.findings(_heeded(report, settings.ignore_rule)), report.coverage)


def lock_until_clean(
    solve_with: Callable[[Sequence[LearnedRule]], Lock],
    settings: Settings,
    progress: Progress,
    learned: Sequence[LearnedRule] = (),
) -> tuple[Lock, list[Finding]]:
    """Solve, verify, learn and solve again. An error among the findings is a break that no rule could cure."""
    rules = list(learned)
    for round_number in range(1, MAX_ROUNDS + 1):
        try:
            lock = solve_with(tuple(rules))._replace(learned=tuple(rules))
        except ConflictError as conflict:
            reasons = [f"verification found that {rule.reason}" for rule in rules[len(learned) :]]
            conflict.hint = "\n".join(filter(None, [*reasons, conflict.hint])) or None
            raise
        with _index_of(lock, settings, progress) as index:
            verification = _Verification(lock, index, progress)
            breaks = _heeded(verification.report(), settings.ignore_rule)
            new = verification.rules(breaks, rules) if round_number < MAX_ROUNDS else []
            if not new:
                findings = verification.findings(breaks)
                break
        rules += new
    return lock, findings + [learned_finding(rule) for rule in rules[len(learned) :]]


def verify_environment(
    interpreter: Interpreter, knowledge: Knowledge, settings: Settings, progress: Progress
) -> list[Finding]:
    """The breaks among the installed packages, from their files on disk and without the network."""
    from accelres.host.packages import installed_packages
    from accelres.model.target import Target
    from accelres.verify.folders import installed_distribution
    from accelres.verify.packages import verify_packages
    from accelres.verify.site import Site

    cache = Cache(settings.cache_dir or default_cache_dir())
    distributions = [installed_distribution(package, cache) for package in installed_packages(interpreter).values()]
    target = Target(interpreter.python, interpreter.platform, cuda_toolkit=settings.cuda_toolkit)
    key = repr((target, [(each.name, each.version, each.key) for each in distributions]))
    report = _load_report(cache, key)
    if report is None:
        report = verify_packages(Site(distributions, target, is_installed=True), (), progress)
        _save_report(cache, key, report)
    pins = {each.name: each.version for each in distributions}
    return [finding_of(fault, pins) for fault in _heeded(report, tuple(knowledge.ignored))]


class _Verification:
    def __init__(self, lock: Lock, index: PackageIndex, progress: Progress) -> None:
        self._lock = lock
        self._index = index
        self._progress = progress

    def report(self, *, all_modules: bool = False) -> Report:
        identities = self._identities()
        requested, target = self._requested(), self._lock.target
        what = identities, requested, self._excluded(), all_modules, target.python, target.platform, target.cuda_toolkit
        report = _load_report(self._index.cache, repr(what)) if identities else None
        if report is None:
            from accelres.verify.packages import leaves, verify_packages

            site = self._site
            report = verify_packages(site, requested or leaves(site), self._progress, all_modules=all_modules)
            # A package that could not be read today may be read tomorrow.
            expected = {each.name for each in self._lock.packages if each.provided or each.direct}
            if identities and all(name in expected or site.distributions[name].key for name in report.coverage.unread):
                _save_report(self._index.cache, repr(what), report)
        return report

    def findings(self, breaks: Sequence[Break]) -> list[Finding]:
        pins = self._lock.pins
        return [finding_of(each, pins, self._bisector.provider_gap(each) if each.is_error else None) for each in breaks]

    def rules(self, breaks: Sequence[Break], known: Sequence[LearnedRule]) -> list[LearnedRule]:
        """One rule for each pair of packages: another break between them may well go with the first."""
        new: dict[tuple[str, str | None], LearnedRule] = {}
        for fault in breaks:
            if fault.is_error and (fault.importer, fault.provider) not in new:
                rule = self._bisector.rule_for(fault)
                if rule and rule not in known:
                    new[fault.importer, fault.provider] = rule
        return list(new.values())

    @cached_property
    def _files(self) -> LockedFiles:
        from accelres.verify.locked_files import LockedFiles

        return LockedFiles(self._index, self._lock.build)

    @cached_property
    def _distributions(self) -> list[Distribution]:
        from accelres.verify.distribution import in_parallel

        return in_parallel(self._files.distribution, self._lock.packages, "finding files", self._progress)

    @cached_property
    def _site(self) -> Site:
        from accelres.verify.packages import prepare
        from accelres.verify.site import Site

        prepare(self._distributions, self._progress)
        return Site(self._distributions, self._lock.target, self._excluded())

    @cached_property
    def _bisector(self) -> Bisector:
        from accelres.verify.edges import Bisector

        return Bisector(self._site, self._files, self._progress)

    def _identities(self) -> list[object]:
        """What names the contents of every package; empty if some can change without notice."""
        packages = self._lock.packages
        hashes = [sorted(file.sha256 for file in package.files if file.sha256) for package in packages]
        if not all(known or package.provided for package, known in zip(packages, hashes, strict=True)):
            hashes = [[each.key] if each.key else [] for each in self._distributions]
        rows = list(zip(packages, hashes, strict=True))
        if all(known or package.provided for package, known in rows):
            return [(package.name, package.version, known) for package, known in rows]
        return []

    def _requested(self) -> list[str]:
        pins = self._lock.pins
        return [each.name for each in self._lock.packages if any(source not in pins for source in each.via)]

    def _excluded(self) -> list[str]:
        return list(self._lock.options.get("exclude", ()))


@contextmanager
def _index_of(lock: Lock, settings: Settings, progress: Progress) -> Iterator[PackageIndex]:
    from accelres.index.opening import open_index

    locations = Inputs(
        index_url=lock.index_url,
        extra_index_urls=lock.extra_index_urls,
        find_links=lock.find_links,
        no_index=lock.no_index,
    )
    with open_index(settings, lock.target, progress, locations) as index:
        yield index


def _heeded(report: Report, ignored: Sequence[str]) -> list[Break]:
    kept = [fault for fault in report.breaks if not {f"verify-{fault.kind}", _learned_id(fault)} & set(ignored)]
    return sorted(kept, key=lambda fault: not fault.is_error)


def _learned_id(fault: Break) -> str:
    """The id under which the resolver would enforce what this break teaches."""
    return f"verified-{fault.importer}-{fault.provider or fault.importer}"


def _load_report(cache: Cache, key: str) -> Report | None:
    saved: Any = cache.get(_REPORT_KIND, _analysis_stamp() + key)
    return Report(tuple(Break(*fields) for fields in saved[0]), Coverage(*saved[1])) if saved else None


def _save_report(cache: Cache, key: str, report: Report) -> None:
    cache.put(
        _REPORT_KIND, _analysis_stamp() + key, ([tuple(fault) for fault in report.breaks], tuple(report.coverage))
    )


def _analysis_stamp() -> str:
    """A verdict is only as new as the code and the API history that gave it, even within one version of accelres."""
    folders = Path(reports.__file__).parent, data_dir() / "api"
    files = (entry for folder in folders for entry in os.scandir(folder) if entry.is_file())
    return repr(sorted((entry.name, entry.stat().st_size) for entry in files))
