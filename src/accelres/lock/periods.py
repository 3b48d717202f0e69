"""Carry the periods of an earlier lock over to a lock that kept its pins."""

from collections.abc import Iterator

from accelres.lock.job import Job
from accelres.model.finding import Finding
from accelres.model.lock import Dated, Lock
from accelres.support.names import names, some_of

_MOST_NAMED = 3


def with_earlier_periods(job: Job, earlier: Lock, lock: Lock) -> tuple[Lock, list[Finding]]:
    """Keep a release on record as dated while its old pin stands, and warn if that pin is gone."""
    if job.settings.upgrade or job.settings.no_rules or job.settings.resolution == "highest":
        return lock, []
    lines = {str(demand) for demand in (*job.inputs.requirements, *job.inputs.constraints, *job.inputs.overrides)}
    kept = list(_kept(job, earlier, lock))
    periods = Dated.merged([*lock.periods, *(period for period in kept if period.pin in lines)])
    return lock._replace(periods=periods), [_left_over(period) for period in kept if period.pin not in lines]


def _kept(job: Job, earlier: Lock, lock: Lock) -> Iterator[Dated]:
    same = {name for name, _ in earlier.pins.items() & lock.pins.items()}
    same.difference_update(names(job.settings.upgrade_package), *(period.packages for period in lock.periods))
    for period in earlier.periods:
        if packages := tuple(name for name in period.packages if name in same):
            yield period._replace(packages=packages)


def _left_over(period: Dated) -> Finding:
    listed = some_of(period.packages, _MOST_NAMED)
    cause = f"{period.pin} is gone, but the lock keeps the releases that were chosen for it: {listed}"
    return Finding("period", "warning", cause, "`accelres lock --upgrade` chooses them again")
