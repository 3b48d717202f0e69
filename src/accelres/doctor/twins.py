"""Decide between installed packages that write the same files."""

from collections.abc import Iterator, Sequence

from accelres.doctor.files import hiding_twins
from accelres.environment import dist_info
from accelres.install.environment import Environment
from accelres.knowledge.database import Knowledge
from accelres.knowledge.rules import Overlap
from accelres.knowledge.vocabulary import TORCH, is_triton


def stood_in_for(environment: Environment, knowledge: Knowledge) -> set[str]:
    """Return the absent packages whose place an installed twin takes. Installing one would overwrite that twin."""
    installed, absent = environment.packages.keys(), set()
    torchs = {need.name for need in environment.needs_of(environment.packages[TORCH])} if environment.torch else set()
    for overlap in knowledge.overlaps:
        absent.update(overlap.answered_for(installed))
        present = installed & overlap.packages
        # ROCm's and XPU's tritons stand in for the one that packages ask for by name.
        if any(map(is_triton, present)) or (overlap.keep == "one" and present & torchs):
            absent.update(set(overlap.packages) - present)
    return absent


def surplus_twins(environment: Environment, knowledge: Knowledge) -> dict[str, str]:
    """Map each twin that should go to the one that stays."""
    return hiding_twins(environment, knowledge) | dict(_rivals(environment, knowledge))


def _rivals(environment: Environment, knowledge: Knowledge) -> Iterator[tuple[str, str]]:
    for overlap in knowledge.overlaps:
        present = [name for name in overlap.packages if name in environment.packages]
        if len(present) > 1 and overlap.keep != "equal" and knowledge.heeds(overlap.id):
            kept = _best(present, overlap, environment)
            yield from ((name, kept) for name in present if name != kept)


def _best(present: Sequence[str], overlap: Overlap, environment: Environment) -> str:
    """Choose torch's own twin, or else the one that the rule prefers, or else the one whose files are in use."""
    installed, of_torch = environment.packages, environment.closure([TORCH])

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        others = (installed[other] for other in present if other != name)
        is_intact = not any(dist_info.is_overwritten(installed[name], other) for other in others)
        # A vendor's torch need not declare the triton that came with it.
        is_vendors = environment.is_vendor_torch and is_triton(name) and name != "triton"
        return name in of_torch, is_vendors, is_intact and overlap.keep != "last", present.index(name)

    return max(present, key=rank)
