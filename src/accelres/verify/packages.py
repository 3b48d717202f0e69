"""Verify a set of packages: follow the import of each, then the on-demand modules of those that the user named."""

import gc
import sys
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.progress import SILENT, Progress
from accelres.verify.files.site import Site
from accelres.verify.imports.values import Module
from accelres.verify.imports.walker import Walker
from accelres.verify.native.check import NativeCheck
from accelres.verify.report import Break, Coverage, Report
from accelres.verify.starts import ON_DEMAND_LIMIT, lazy_starts, module_starts, program_breaks, start_breaks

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
    with deep_analysis(site), closing(NativeCheck(site, progress)) as native:
        native.read_ahead()
        while True:
            walker = Walker(site, knowledge, native)
            report = _follow(walker, requested, native, progress, None if all_modules else ON_DEMAND_LIMIT)
            if native.settle():
                return report


def _follow(
    walker: Walker, requested: Collection[str], native: NativeCheck, progress: Progress, limit: int | None
) -> Report:
    modules, site = walker.modules, walker.modules.site
    modules.on_module = lambda module: progress.status(f"following {module.name}")
    # What the user named goes first, so that a break is reported as their import meets it.
    distributions = sorted(site.distributions.values(), key=lambda each: (each.name not in requested, each.name))
    wanted = [each for each in distributions if each.name in requested and each.name != TORCH]
    breaks: list[Break] = []
    with progress.task("following imports", len(distributions) + len(wanted)) as advance:
        for distribution in distributions:
            for entry in distribution.entries:
                breaks += [fault._replace(entry=entry) for fault in walker.try_import(entry)]
            advance(1)
        breaks += filter(None, [native.numpy_break()])
        for code in site.program.files.values():
            breaks += program_breaks(walker, code)
        # A module's breaks are reported only once, so the starts that make them errors must come first.
        lazy = [start for distribution in wanted for start in lazy_starts(walker, distribution, limit)]
        for start in sorted(lazy, key=lambda start: not start.is_main):
            breaks += start_breaks(walker, start)
        for distribution in wanted:
            for start in module_starts(walker, distribution, limit):
                breaks += start_breaks(walker, start)
            advance(1)
        for distribution in distributions:
            idle = native.idle_breaks(distribution, imports_torch=distribution in modules.torch_users)
            breaks += [fault._replace(on_demand=True) for fault in idle]
    coverage = Coverage(
        packages=len(distributions) - len(site.unread),
        modules=sum(isinstance(each, Module) and bool(each.outline) for each in walker.modules.loaded.values()),
        names_checked=len(modules.checked),
        names_unchecked=len(modules.unchecked - modules.checked),
        libraries_checked=native.checked,
        libraries_pinned=native.pinned,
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
