"""Verify a set of packages: follow the import of each, then the on-demand modules of those that the user named."""

import gc
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.progress import SILENT, Progress
from accelres.verify import starts
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.site import Site
from accelres.verify.imports.values import Module
from accelres.verify.imports.walker import Walker
from accelres.verify.native.check import NativeCheck
from accelres.verify.report import Break, Coverage, Report

_RECURSION_LIMIT = 6000  # Each import nests a dozen calls here.


def verify_packages(
    site: Site,
    knowledge: Knowledge,
    requested: Collection[str] = (),
    progress: Progress = SILENT,
    *,
    all_modules: bool = False,
) -> Report:
    """Find the breaks in the site. The on-demand modules of the `requested` packages are tried too."""
    limit = None if all_modules else starts.ON_DEMAND_LIMIT
    # What the user named goes first, so that a break is reported as their import meets it.
    distributions = sorted(site.distributions.values(), key=lambda each: (each.name not in requested, each.name))
    wanted = [each for each in distributions if each.name in requested and each.name != TORCH]
    with deep_analysis(site), closing(NativeCheck(site, progress)) as native:
        native.read_ahead()
        while True:
            walker = Walker(site, knowledge, native)
            breaks = _main_breaks(walker, distributions, wanted, limit, progress)
            breaks += filter(None, [native.numpy_break()])
            breaks += _on_demand_breaks(walker, wanted, limit)
            for distribution in distributions:
                idle = native.idle_breaks(distribution, imports_torch=distribution in walker.modules.torch_users)
                breaks += [fault._replace(on_demand=True) for fault in idle]
            if native.settle():
                return _report(walker, breaks)


def verify_listed(
    site: Site, knowledge: Knowledge, listed: Collection[str], shallow: Collection[str], progress: Progress = SILENT
) -> Report:
    """Find the breaks in the Python code that the listed packages and the user's code lead to.

    The `shallow` packages are only asked for the names that others take from them.
    """
    wanted = [site.distributions[name] for name in sorted(listed) if name != TORCH]
    with deep_analysis(site):
        walker = Walker(site, knowledge, shallow={TORCH, *shallow})
        return _report(walker, _main_breaks(walker, wanted, wanted, starts.ON_DEMAND_LIMIT, progress))


def _main_breaks(
    walker: Walker,
    imported: Sequence[Distribution],
    wanted: Sequence[Distribution],
    limit: int | None,
    progress: Progress,
) -> list[Break]:
    """Follow the top-level imports, the user's code, and the main entry points of the `wanted` packages.

    A module's breaks are reported only once, so these starts, which make them errors, must come before any other.
    """
    walker.modules.on_module = lambda module: progress.status(f"following {module.name}")
    breaks: list[Break] = []
    with progress.task("following imports", len(imported) + len(wanted)) as advance:
        for distribution in imported:
            breaks += starts.entry_breaks(walker, distribution, is_requested=distribution in wanted)
            advance(1)
        for code in walker.modules.site.program.followed:
            breaks += starts.program_breaks(walker, code)
        for distribution in wanted:
            breaks += starts.subpackage_breaks(walker, distribution)
            for start in starts.lazy_starts(walker, distribution, limit):
                breaks += starts.start_breaks(walker, start) if start.is_main else ()
            breaks += starts.call_breaks(walker, distribution)
            advance(1)
    return breaks


def _on_demand_breaks(walker: Walker, wanted: Sequence[Distribution], limit: int | None) -> Iterator[Break]:
    for distribution in wanted:
        for start in starts.lazy_starts(walker, distribution, limit):
            yield from () if start.is_main else starts.start_breaks(walker, start)
    for distribution in wanted:
        for start in starts.module_starts(walker, distribution, limit):
            yield from starts.start_breaks(walker, start)


def _report(walker: Walker, breaks: Sequence[Break]) -> Report:
    modules, site, native = walker.modules, walker.modules.site, walker.modules.native
    coverage = Coverage(
        packages=len(site.distributions) - len(site.unread),
        modules=sum(isinstance(each, Module) and bool(each.outline) for each in modules.loaded.values()),
        names_checked=len(modules.checked),
        names_unchecked=len(modules.unchecked - modules.checked),
        libraries_checked=native.checked if native else 0,
        libraries_pinned=native.pinned if native else 0,
        unread=tuple(site.unread),
    )
    first_met: dict[tuple[str, ...], Break] = {}
    for fault in sorted(breaks, key=lambda fault: not fault.is_error):
        first_met.setdefault(fault.identity, fault)
    return Report(tuple(first_met.values()), coverage)


@contextmanager
def deep_analysis(site: Site) -> Iterator[None]:
    """Allow long chains of imports, and save what was read even if the analysis is interrupted."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()  # Syntax trees are millions of objects without cycles, so looking for cycles only costs time.
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()
        for distribution in site.distributions.values():
            distribution.save()
