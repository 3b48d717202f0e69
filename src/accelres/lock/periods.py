"""Carry the periods of an earlier lock over to a lock that kept its pins, and say where a period had no effect."""

from collections.abc import Iterator

from accelres.lock.job import Job
from accelres.model.finding import Finding
from accelres.model.lock import AS_OF, PROJECT_DATE, Dated, Lock
from accelres.resolve.resolver import Resolver
from accelres.support.names import names, some_of

_MOST_NAMED = 3


def with_earlier_periods(job: Job, earlier: Lock, lock: Lock) -> tuple[Lock, list[Finding]]:
    """Keep a release on record as dated while its old pin stands, and warn if that pin is gone."""
    if job.settings.upgrade or job.settings.no_rules or job.settings.resolution == "highest":
        return lock, []
    lines = {str(demand) for demand in (*job.inputs.requirements, *job.inputs.constraints, *job.inputs.overrides)}
    lines.add(PROJECT_DATE)
    kept = list(_kept(job, earlier, lock))
    periods = Dated.merged([*lock.periods, *(period for period in kept if period.pin in lines)])
    return lock._replace(periods=periods), [_left_over(period) for period in kept if period.pin not in lines]


def without_dates(resolver: Resolver, earlier: Lock | None) -> Iterator[Finding]:
    """Say where a period is wanted and cannot work: for lack of upload times, or since the pins outrank it."""
    problem, solution = resolver.problem, resolver.solution
    fix = "use an index that gives upload times, or cap what is too new"
    if not problem.preferred and (pins := [str(pin) for pin in resolver.periods.undated_pins()]):
        cause = f"the index gives no upload times that can be trusted, so there is no period for {some_of(pins)}"
        yield Finding("no-upload-times", "note", cause, fix)
    if not problem.as_of:
        return
    domains = (resolver.universe.domain(name) for name in solution.choices if resolver.periods.of(name))
    if undated := sorted(each.name for each in domains if len(each.versions) > 1 and not any(each.dates)):
        cause = f"the index gives no upload times that can be trusted, so the project's date misses {some_of(undated)}"
        yield Finding("no-upload-times", "warning", cause, fix)
    if earlier and earlier.options and problem.preferred and earlier.options.get(AS_OF) != problem.as_of:
        cause = f"the lock keeps its pins, so only new packages are of {problem.as_of}"
        yield Finding(
            "period", "warning", cause, f"`accelres lock --as-of {problem.as_of} --upgrade` chooses them again"
        )


def _kept(job: Job, earlier: Lock, lock: Lock) -> Iterator[Dated]:
    same = {name for name, _ in earlier.pins.items() & lock.pins.items()}
    same.difference_update(names(job.settings.upgrade_package), *(period.packages for period in lock.periods))
    for period in earlier.periods:
        is_current = period.pin != PROJECT_DATE or period.until == job.settings.as_of
        if is_current and (packages := tuple(name for name in period.packages if name in same)):
            yield period._replace(packages=packages)


def _left_over(period: Dated) -> Finding:
    listed = some_of(period.packages, _MOST_NAMED)
    cause = f"{period.pin} is gone, but the lock keeps the releases that were chosen for it: {listed}"
    return Finding("period", "warning", cause, "`accelres lock --upgrade` chooses them again")
