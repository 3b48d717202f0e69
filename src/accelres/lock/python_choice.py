"""`--python-version auto`: choose the Python for which the pins and the period have wheels, by solving for each."""

from collections.abc import Callable, Iterable
from datetime import date, timedelta
from typing import NamedTuple

from accelres.environment.available import inactive_minors, installed_minors, may_download_python
from accelres.host.profile import OLDEST_PYTHON
from accelres.lock.problem import Start
from accelres.lock.pythons import avoidable_builds, python_hints
from accelres.lock.session import Session, session
from accelres.model.demand import Inputs
from accelres.model.errors import GaveUpError, NeedsBuildError, NetworkError, RefusalError
from accelres.model.lock import UNLISTED
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.resolve.period import has_ceiling
from accelres.support.versions import matches

_FIRST_YEARLY = 8, date(2019, 10, 14)
"""Since this minor version and day, Python has had a release every October (PEP 602)."""
_SUPPORTED = 5
"""How many versions of Python are supported at any time."""
_YEAR = timedelta(days=365.25)


class _Cost(NamedTuple):
    """What a lock for one Python lacks, the gravest first."""

    is_refused: bool = False
    is_too_new: bool = False
    """Whether the refusal would name an older Python. If all are refused, another says more."""
    is_unread: bool = False
    """Whether an sdist would have to be built to learn its requirements."""
    builds: int = 0
    left_out: int = 0
    """How many packages that the code imports could not be added."""
    late: int = 0
    """How many packages have no wheel within their period."""

    @property
    def has_wheels(self) -> bool:
        return not (self.is_refused or self.is_unread or self.builds)


class _Trial(NamedTuple):
    cost: _Cost
    minor: int


def choose_python(inputs: Inputs, target: Target, settings: Settings, progress: Progress, start: Start) -> str:
    """Return the Python for a lock. `target` has the usual one, which is returned if nothing is allowed."""
    installed = installed_minors(settings.root)
    versions = {minor: f"3.{minor}" for minor in range(OLDEST_PYTHON[1], _newest_on(date.today()) + 1)}
    versions |= {minor: version for minor, version in installed.items() if minor >= OLDEST_PYTHON[1]}
    # Pure code declares no ceiling, though a later Python may have dropped what it uses.
    last = max(_newest_on(date.fromisoformat(settings.as_of)), OLDEST_PYTHON[1]) if settings.as_of else max(versions)
    current = range(last - _SUPPORTED + 1, last + 1)
    allowed = [minor for minor, version in versions.items() if matches(inputs.requires_python, version.rstrip("t"))]
    if settings.as_of and not any(has_ceiling(demand.specifier) for demand in inputs.requirements):
        # Only a pin is a reason for a Python that was already out of use, and it would take everything else back.
        allowed = [minor for minor in allowed if minor >= current.start] or allowed
    ranked = sorted(allowed, key=lambda minor: (minor not in current, abs(minor - last)))

    def cost_of(minor: int) -> _Cost:
        progress.status(f"trying Python 3.{minor}")
        try:
            with session(inputs, target._replace(python=versions[minor]), settings, progress, start) as opened:
                return _cost(opened)
        except RefusalError:
            return _Cost(is_refused=True)

    best = _best([minor for minor in ranked if minor in installed], cost_of)
    others = [minor for minor in ranked if minor not in installed]
    if best and best.cost.has_wheels and best.minor in current:
        # A newer Python has no more of a period's wheels.
        others = [minor for minor in others if minor < best.minor and any(best.cost)]
    elif best and not any(best.cost):
        others = [minor for minor in others if minor in current]
    # Where the environment is about to be made, a Python that cannot be had is worse than any that locks.
    can_be_had = settings.auto_python == "asked" or (not settings.offline and may_download_python())
    if others and best and not (can_be_had or best.cost.is_refused):
        others = list(filter(inactive_minors().__contains__, others))
    trials = filter(None, (best, _best(others, cost_of, best)))
    best = min(trials, key=lambda each: (each.cost, each.cost.has_wheels and each.minor not in current), default=None)
    return versions[best.minor] if best else target.python


def _best(minors: Iterable[int], cost_of: Callable[[int], _Cost], rival: _Trial | None = None) -> _Trial | None:
    """Try the Pythons in turn, until one that has every wheel is known and the next is no better."""
    best = None
    for minor in minors:
        known = min(filter(None, (best, rival)), default=None)
        is_served = known is not None and known.cost.has_wheels
        try:
            trial = _Trial(cost_of(minor), minor)
        except NetworkError:
            if is_served:
                break  # An older Python leads to releases that the lock does not need, and which may be broken.
            raise
        best = trial if best is None or trial.cost < best.cost else best
        if not any(trial.cost) or (known and is_served and trial.cost >= known.cost):
            break
    return best


def _cost(opened: Session) -> _Cost:
    try:
        resolver = opened.solve_quietly()
    except (RefusalError, GaveUpError) as error:
        hints = python_hints(opened.resolver, error, opened.packages, opened.index_for)
        return _Cost(is_refused=True, is_too_new=bool(hints))
    except NeedsBuildError:
        return _Cost(is_unread=True)
    late = map(resolver.periods.lacks_wheels, resolver.solution.choices)
    left_out = sum(each.rule == UNLISTED and each.severity == "warning" for each in opened.prepared.findings)
    return _Cost(builds=len(avoidable_builds(resolver)), left_out=left_out, late=sum(late))


def _newest_on(day: date) -> int:
    minor, released = _FIRST_YEARLY
    return minor + (day - released) // _YEAR
