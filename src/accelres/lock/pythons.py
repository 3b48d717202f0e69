"""Finds the Python that old pins suit, since they often fail only because the target's is newer than their wheels."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from accelres.host.profile import OLDEST_PYTHON
from accelres.index.client import PackageIndex
from accelres.knowledge.vocabulary import in_family
from accelres.model.demand import Demand
from accelres.model.errors import NetworkError
from accelres.model.release import HAS_WHEEL, NEAR_WHEEL
from accelres.model.target import Target
from accelres.support.versions import has_label, matches


def python_hints(
    requirements: Sequence[Demand], index: PackageIndex, index_for: Callable[[Target], PackageIndex]
) -> list[str]:
    """Returns one hint if some requirement lacks a wheel here, and an older Python has a wheel for each."""
    # torch's family may come from the PyTorch index under a label, which these listings do not have.
    bounded = [each for each in requirements if each.specifier and not each.direct]
    bounded = [each for each in bounded if not (in_family(each.name) and has_label(each.specifier))]
    with suppress(NetworkError):
        lacking = [each for each in bounded if _lacks_wheel(each, index)]
        current = int(index.target.python.split(".")[1].rstrip("t"))
        for minor in range(current - 1, OLDEST_PYTHON[1] - 1, -1) if lacking else ():
            with index_for(index.target._replace(python=f"3.{minor}")) as other:
                if not any(_lacks_wheel(each, other) for each in (*lacking, *bounded)):
                    names = ", ".join(dict.fromkeys(each.name for each in lacking))
                    return [f"an older Python has wheels for your pins of {names}: --python-version 3.{minor}"]
    return []


def _lacks_wheel(demand: Demand, index: PackageIndex) -> bool:
    """Tells whether every release that a demand admits has wheels, but only for other targets."""
    listing = index.listing(demand.name)
    rows = zip(listing.versions, listing.flags, strict=True)
    return not any(
        flags & HAS_WHEEL or not flags & NEAR_WHEEL for version, flags in rows if matches(demand.specifier, version)
    )
