"""All the bounds of a scan as one range for each package."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet

from accelres.knowledge.api_history import api_history
from accelres.model.demand import TorchBound
from accelres.model.finding import Finding


def combine(bounds: Sequence[TorchBound]) -> tuple[dict[str, str], list[Finding]]:
    """Package -> specifier, and an error for each package of which no release meets every bound."""
    ranges: dict[str, str] = {}
    conflicts = []
    for package in sorted({bound.package for bound in bounds}):
        history = api_history(package)
        fitting = history.releases
        narrowing: list[TorchBound] = []
        for bound in (bound for bound in bounds if bound.package == package):
            remaining = tuple(SpecifierSet(bound.specifier).filter(fitting))
            if not remaining:
                conflicts.append(_conflict(bound, narrowing))
                break
            if remaining != fitting:
                narrowing.append(bound)
            fitting = remaining
        else:
            ranges[package] = history.range_of(fitting)
    return ranges, conflicts


def _conflict(bound: TorchBound, others: list[TorchBound]) -> Finding:
    against = " and ".join(f"{other.what} ({other.place}) needs {other.package}{other.specifier}" for other in others)
    cause = f"no release fits: {bound.what} needs {bound.package}{bound.specifier}, but {against}"
    return Finding(
        bound.rule, "error", cause, "replace one use, guard it, or mark it `# accelres: ignore`", bound.place
    )
