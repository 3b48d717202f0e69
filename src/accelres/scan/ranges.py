"""Look up the releases of torch and torchvision that one use needs, and combine the needs of many."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from accelres.knowledge.database import Knowledge
from accelres.model.demand import TorchBound
from accelres.model.finding import Finding


class Need(NamedTuple):
    specifier: str
    """The releases that have the name. It is empty if any release will do."""
    what: str
    """The shortest start of the used name that needs this range, or the call with its keyword."""


class Ranges:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self.of_name = cache(self._of_name)
        self.of_keywords = cache(self._of_keywords)

    def _of_name(self, dotted: str) -> Need:
        owner = dotted.rpartition(".")[0]
        if not owner:
            return Need("", dotted)
        specifier = self._knowledge.api(dotted.partition(".")[0]).specifier(dotted)
        of_owner = self.of_name(owner)
        return of_owner if specifier in (None, of_owner.specifier) else Need(specifier or "", dotted)

    def _of_keywords(self, dotted: str) -> dict[str, Need]:
        """Return the keywords that need a narrower range than their function or class does."""
        history = self._knowledge.api(dotted.partition(".")[0])
        own, callee = history.specifier(dotted), dotted.removesuffix(".__init__")
        ranges = {keyword: history.specifier(dotted, keyword) for keyword in history.keywords(dotted)}
        return {word: Need(needs, f"{callee}({word}=)") for word, needs in ranges.items() if needs and needs != own}


def combine(bounds: Sequence[TorchBound], knowledge: Knowledge) -> tuple[dict[str, str], list[Finding]]:
    """Return one specifier for each package, and an error for each package whose bounds no release meets."""
    ranges: dict[str, str] = {}
    conflicts = []
    for package in sorted({bound.package for bound in bounds}):
        history = knowledge.api(package)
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
