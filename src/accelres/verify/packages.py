"""Verify a set of packages: follow the import of each, then the on-demand modules of those that the user named."""

from __future__ import annotations

import gc
import sys
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.progress import SILENT, Progress
from accelres.verify.files import layout
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.site import Site
from accelres.verify.imports.values import Module
from accelres.verify.imports.walker import Walker
from accelres.verify.native.check import NativeCheck
from accelres.verify.report import Break, Coverage, Report

ON_DEMAND_LIMIT = 40
"""How many lazy exports, and how many further modules, of one package are tried unless all are asked for."""
_RECURSION_LIMIT = 6000  # Each import nests a dozen calls here.


def verify_packages(
    site: Site,
    knowledge: Knowledge,
    requested: Collection[str] = (),
    progress: Progress = SILENT,
    *,
    all_modules: bool = False,
) -> Report:
    """`requested` are the packages that the user named: their on-demand modules are tried too."""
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
        for distribution in wanted:
            breaks += _on_demand(walker, distribution, limit)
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
    first_met: dict[tuple[str, str, str], Break] = {}
    for fault in breaks:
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


def _on_demand(walker: Walker, distribution: Distribution, limit: int | None) -> Iterator[Break]:
    for entry in distribution.entries:
        exports = [(entry, name) for name in _lazy_exports(walker, entry)]
        unvisited = [
            name
            for name, path in distribution.modules.items()
            if name.startswith(f"{entry}.") and path.endswith(".py") and name not in walker.modules.loaded
        ]
        public = [name for name in unvisited if layout.is_library_module(name) and layout.is_public(name)]
        modules = [(name, None) for name in sorted(public, key=lambda name: (name.count("."), name))]
        for module, name in (*exports[:limit], *modules[:limit]):
            for fault in walker.try_import(module, name):
                # A module that needs an absent package is an optional feature, not a fault.
                if fault.kind not in ("package", "raises", "unbound"):
                    # A package is of no use without its compiled kernels, however late it loads them.
                    optional = fault.kind not in ("symbol", "library")
                    yield fault._replace(entry=f"{module}:{name}" if name else module, on_demand=optional)


def _lazy_exports(walker: Walker, entry: str) -> list[str]:
    module = walker.modules.loaded.get(entry)
    if not isinstance(module, Module) or module.failure:
        return []
    if module.lazy:
        one_per_home = {home: name for name, home in module.lazy.homes.items() if home}
        return [one_per_home[home] for home in sorted(one_per_home, key=lambda home: (home.count("."), home))]
    listed = module.names.get("__all__")
    names = listed if isinstance(listed, list | tuple) and "__getattr__" in module.names else ()
    return [name for name in names if isinstance(name, str) and name not in module.names]
