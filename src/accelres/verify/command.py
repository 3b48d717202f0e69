"""Verify a lock or an environment.

The analysis is imported only when no saved report answers, which keeps a repeated run fast.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from accelres.index.cache import Cache
from accelres.index.opening import open_index
from accelres.inputs.access import sources_of
from accelres.model.errors import NetworkError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.project.code import Code
from accelres.support.files import default_cache_dir
from accelres.verify.files.program import Program
from accelres.verify.report import Break, Coverage
from accelres.verify.verification import SavedReading, Verification, heeded
from accelres.verify.wording import installed_finding, unread_index

if TYPE_CHECKING:
    from accelres.environment.interpreter import Interpreter
    from accelres.knowledge.database import Knowledge
    from accelres.model.release import Installed
    from accelres.verify.files.distribution import Distribution
    from accelres.verify.files.site import Site

MAX_TRACED = 10
"""The number of an environment's errors for which the release that brought them is looked up."""


class Verified(NamedTuple):
    findings: list[Finding]
    coverage: Coverage


def verify_lock(
    lock: Lock, code: Code, knowledge: Knowledge, settings: Settings, progress: Progress, *, all_modules: bool = False
) -> Verified:
    """Read the locked wheels and the user's code, and report what would not import."""
    sources = sources_of(settings)
    with open_index(settings, lock.target, progress, lock.indexes, knowledge=knowledge, sources=sources) as index:
        verification = Verification(lock, knowledge, Program(code.files), index, progress)
        report = verification.report(all_modules=all_modules)
        return Verified(verification.findings(heeded(report, settings.ignore_rule)), report.coverage)


def installed_breaks(
    interpreter: Interpreter,
    installed: Iterable[Installed],
    arriving: Iterable[Distribution],
    knowledge: Knowledge,
    settings: Settings,
    progress: Progress,
) -> tuple[Site, list[Break]]:
    """Read installed packages from their files on disk, together with releases that are about to join them."""
    from accelres.verify.files.folders import installed_distribution
    from accelres.verify.files.site import Site
    from accelres.verify.packages import verify_packages

    cache = Cache(settings.cache_dir or default_cache_dir())
    distributions = [*(installed_distribution(package, cache) for package in installed), *arriving]
    target = Target(interpreter.python, interpreter.platform, cuda_toolkit=settings.cuda_toolkit)
    site = Site(distributions, target, is_installed=True)
    saved = SavedReading(cache, knowledge, (target, [(each.name, each.version, each.key) for each in distributions]))
    report = saved.report()
    if report is None:
        report = verify_packages(site, knowledge, (), progress)
        saved.save_report(report)
    return site, heeded(report, knowledge.ignored)


def verify_environment(
    interpreter: Interpreter, knowledge: Knowledge, settings: Settings, progress: Progress
) -> list[Finding]:
    """Report the breaks among the installed packages. Only a break sends it to the index."""
    from accelres.environment.packages import installed_packages

    installed = installed_packages(interpreter).values()
    site, breaks = installed_breaks(interpreter, installed, (), knowledge, settings, progress)
    gaps, notes = {}, []
    if errors := [fault for fault in breaks if fault.is_error and fault.provider][:MAX_TRACED]:
        from accelres.verify.edges import Bisector
        from accelres.verify.files.locked import LockedFiles

        try:
            with open_index(settings, site.target, progress, knowledge=knowledge) as index:
                bisector = Bisector(site, knowledge, LockedFiles(index, None), progress)
                gaps = {fault: bisector.provider_gap(fault) for fault in errors}
        except NetworkError as error:
            notes = [unread_index(error)]
    return [*(installed_finding(fault, site.pins, gaps.get(fault)) for fault in breaks), *notes]
