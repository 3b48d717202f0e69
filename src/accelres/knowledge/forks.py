"""Forks: packages whose code need not be that of the release whose number they carry."""

import re

from accelres.knowledge.constraints import is_foreign
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import in_family, is_triton
from accelres.model.release import Direct
from accelres.support.versions import label_of

# A label such as `+cu12torch2.8` or `+pt21cpu` names what the same code was compiled for.
_NAMES_A_BUILD = r"cu\d|cuda|rocm|cpu|xpu|torch|pt\d"


def is_fork(name: str, version: str, direct: Direct | None = None) -> bool:
    """Whether a package is a source tree, or has someone's own label.

    A vendor's torch is no fork: it has torch's faults.
    """
    if in_family(name) or is_triton(name):
        return False
    is_source = direct is not None and not direct.location.partition("?")[0].endswith(".whl")
    return is_source or (is_foreign(name, version) and not re.search(_NAMES_A_BUILD, label_of(version)))


def doubting(knowledge: Knowledge, forks: set[str]) -> Knowledge:
    """Turn the rules about these forks into warnings, since a fork may have mended what a rule describes."""
    doubted = {bound.id for bound in knowledge.bounds if forks & {bound.package, *bound.when}} if forks else ()
    return knowledge.softening(doubted) if doubted else knowledge
