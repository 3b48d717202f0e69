"""Put bounds into words, in the same way for every command."""

import re
from collections.abc import Mapping, Sequence

from accelres.model.cause import Bound
from accelres.model.finding import VersionChange
from accelres.model.lock import Dated

_OPPOSITE = {"<": ">=", "<=": ">", "==": ">", ">": "<=", ">=": "<"}


def ranges(when: Mapping[str, str]) -> str:
    return " with ".join(f"{name}{specifier}" for name, specifier in when.items())


def statement(bound: Bound) -> str:
    """State a bound with its limits, as in `torch<2.3 needs numpy<2`."""
    needed = f"{bound.package}{bound.needs}"
    if bound.origin == "feature":
        return f"feature {bound.id} needs {needed}"
    if bound.origin == "code":
        return f"{bound.place} uses {bound.reason}, which needs {needed}"
    text = f"{ranges(bound.when)} needs {needed}" if bound.when else f"only {needed} is allowed"
    if bound.adds:
        text = f"{ranges(bound.when) or 'this project'} needs {needed} without declaring it"
    versions = {"Python": bound.python, "glibc": bound.glibc}
    limits = [*bound.backends, *bound.platforms, *(name + limit for name, limit in versions.items() if limit)]
    return f"{text} on {', '.join(limits)}" if limits else text


def period_line(periods: Sequence[Dated]) -> str:
    """Summarise the periods, naming the two widest. A pin with several end days is named once, with the last."""
    ends = {period.pin: period.until for period in sorted(periods, key=lambda period: period.until)}
    periods = Dated.merged(period._replace(until=ends[period.pin]) for period in periods)
    parts = [
        f"{pin} keeps {len(names)} package{'s' * (len(names) != 1)} at releases up to {until}"
        for pin, until, names in periods[:2]
    ]
    if rest := sum(len(period.packages) for period in periods[2:]):
        parts.append(f"other old pins keep {rest} more")
    return f"{', '.join(parts)}; --resolution highest lifts this, and `accelres audit` shows the fixes that they lack"


def remedy(steps: Sequence[Bound]) -> str:
    """Word the ways out of a rule's broken steps, which run from the loosest to the strictest."""
    loosest, strictest = steps[0], steps[-1]
    if strictest.fix:
        return strictest.fix
    if not strictest.needs:
        return f"add {strictest.package}"
    too_new = strictest.needs.startswith(">")
    others = (_way_out(name, specifier, too_new) for name, specifier in loosest.when.items())
    return ", or ".join([f"use {strictest.package}{strictest.needs}", *filter(None, others)])


def first_change(steps: Sequence[Bound]) -> VersionChange | None:
    """Return the change of version that `remedy` recommends first."""
    strictest = steps[-1]
    return strictest.change if strictest.fix else VersionChange(strictest.package, strictest.needs)


def _way_out(name: str, specifier: str, too_new: bool) -> str | None:
    """Return the releases outside the range: older ones if the package asks for too much, or else newer ones."""
    edges = dict(re.findall(r"(<=|>=|==|<|>)([\w.]+)(?=,|$)", specifier))
    if too_new and "==" in edges:
        return f"{name}<{edges['==']}"
    operators = (">=", ">") if too_new else ("<", "<=", "==")
    return next((f"{name}{_OPPOSITE[sign]}{edges[sign]}" for sign in operators if sign in edges), None)
