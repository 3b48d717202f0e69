"""A finding of `check`, with the lines that it concerns and the edit that would mend it."""

from typing import NamedTuple

from accelres.model.demand import Demand
from accelres.model.finding import Finding, Place


class RangeEdit(NamedTuple):
    """Narrow `package` by one clause: in `demand` if that names it, else on a new line after it."""

    demand: Demand
    package: str
    clause: str

    @property
    def adds_line(self) -> bool:
        return self.package != self.demand.name


class Fault(NamedTuple):
    finding: Finding
    related: tuple[Place, ...] = ()
    """Further lines on which an ignore comment silences it."""
    edit: RangeEdit | None = None
