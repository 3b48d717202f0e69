"""All that is known about the environment under examination."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from accelres.host.packages import is_vendor_build
from accelres.knowledge.constraints import backend_rule
from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, evaluate
from accelres.model.build import CPU, Build
from accelres.model.finding import Finding


class Case(NamedTuple):
    knowledge: Knowledge
    stack: Stack
    vendor_torch: bool = False
    not_from_index: frozenset[str] = frozenset()
    """Packages from conda, a local build or a URL, which the tables of PyPI's wheels do not describe."""
    python_known: bool = True
    is_complete: bool = False
    """Whether a package that is not in the stack is known to be absent."""

    @property
    def has_gpu(self) -> bool:
        return bool(self.stack.target and self.stack.target.gpus)


def known_packages(knowledge: Knowledge) -> frozenset[str]:
    """Those that some rule or table speaks of."""
    bounded = (name for bound in knowledge.bounds for name in (bound.package, *bound.when))
    overlapping = (name for overlap in knowledge.overlaps for name in overlap.packages)
    return frozenset(("torch", *bounded, *overlapping, *knowledge.companions.names))


def stack_findings(case: Case) -> Iterator[Finding]:
    """The engine's findings, less those that rest on something unknown here."""
    knowledge = case.knowledge
    unfounded = {backend_rule(name) for name in case.not_from_index if "+" not in case.stack.pins.get(name, "")}
    if not case.has_gpu:
        unfounded.add("torch-fit")
    if not case.python_known:
        unfounded.update(bound.id for bound in knowledge.bounds if bound.python)
    overlaps = {overlap.id for overlap in knowledge.overlaps}
    for finding in evaluate(knowledge, case.stack):
        # In a lock an overlap is a risk; here the files have been overwritten.
        if finding.rule in overlaps:
            yield finding._replace(severity="error")
        # What is installed is compiled already, so the toolkit no longer matters to it.
        elif finding.rule not in unfounded and knowledge.entries.get(finding.rule, {}).get("kind") != "compiled":
            yield finding


def is_vendor_version(version: str) -> bool:
    return is_vendor_build(Build(version, CPU, "environment"), {})
