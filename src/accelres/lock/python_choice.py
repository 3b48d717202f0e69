"""`--python-version auto`: choose the Python for which the pins and the period have wheels, by solving for each."""

from collections.abc import Callable, Iterable
from datetime import date, timedelta
from typing import NamedTuple

from accelres.environment.available import installed_minors, may_download_python
from accelres.host.profile import OLDEST_PYTHON
from accelres.lock.problem import Start
from accelres.lock.pythons import avoidable_builds
from accelres.lock.session import Session, session
from accelres.model.demand import Inputs
from accelres.model.errors import GaveUpError, NeedsBuildError, RefusalError
from accelres.model.lock import UNLISTED
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.support.versions import matches

_FIRST_YEARLY = 8, date(2019, 10, 14)
"""Since this minor version and day, Python has had a release every October (PEP 602)."""
_YEAR = timedelta(days=365.25)


class _Cost(NamedTuple):
    """What a lock for one Python lacks, the gravest first."""

    is_refused: bool = False
    is_unread: bool = False
    """Whether an sdist would have to be built to learn its requirements."""
    builds: int = 0
    left_out: int = 0
    """How many packages that the code imports could not be added."""
    late: int = 0
    """How many packages are newer than their period."""

    @property
    def has_wheels(self) -> bool:
        return not (self.is_refused or self.is_unread or self.builds)


class _Trial(NamedTuple):
    cost: _Cost
    minor: int


def choose_python(inputs: Inputs, target: Target, settings: Settings, progress: Progress, start: Start) -> str:
    """Return the Python for a lock. `target` has the usual one, which is returned if nothing is allowed."""
    installed = installed_minors(settings.root)
    newest = max(_newest_on(date.today()), *installed)
    minors = range(newest, OLDEST_PYTHON[1] - 1, -1)
    allowed = [minor for minor in minors if matches(inputs.requires_python, installed.get(minor, _version(minor)))]
    # Pure code declares no ceiling, though a later Python may have dropped what it uses.
    last = _newest_on(date.fromisoformat(settings.as_of)) if settings.as_of else newest
    ranked = sorted(allowed, key=lambda minor: (minor > last, abs(minor - last)))

    def cost_of(minor: int) -> _Cost:
        progress.status(f"trying Python 3.{minor}")
        other = target._replace(python=installed.get(minor, _version(minor)))
        try:
            with session(inputs, other, settings, progress, start) as opened:
                return _cost(opened)
        except RefusalError:
            return _Cost(is_refused=True)

    best = _best((minor for minor in ranked if minor in installed), cost_of)
    is_settled = best and not any(best.cost) and (best.minor <= last or ranked[0] > last)
    # Where the environment is about to be made, a Python that cannot be had is worse than any that locks.
    can_be_had = settings.auto_python == "asked" or (not settings.offline and may_download_python())
    if not is_settled and (can_be_had or best is None or best.cost.is_refused):
        other = _best((minor for minor in ranked if minor not in installed), cost_of)
        trials = filter(None, (best, other))
        best = min(trials, key=lambda trial: (trial.cost, trial.cost.has_wheels and trial.minor > last), default=None)
    return installed.get(best.minor, _version(best.minor)) if best else target.python


def _best(minors: Iterable[int], cost_of: Callable[[int], _Cost]) -> _Trial | None:
    """Try the Pythons in turn, until one has every wheel and the next is no better."""
    best = None
    for minor in minors:
        trial = _Trial(cost_of(minor), minor)
        if best is None or trial.cost < best.cost:
            best = trial
        elif best.cost.has_wheels:
            break
        if not any(best.cost):
            break
    return best


def _cost(opened: Session) -> _Cost:
    try:
        resolver = opened.solve_quietly()
    except (RefusalError, GaveUpError):
        return _Cost(is_refused=True)
    except NeedsBuildError:
        return _Cost(is_unread=True)
    late = (
        resolver.universe.domain(name).dates[position] > period.until
        for name, position in resolver.solution.positions.items()
        if (period := resolver.periods.of(name))
    )
    left_out = sum(each.rule == UNLISTED and each.severity == "warning" for each in opened.prepared.findings)
    return _Cost(builds=len(avoidable_builds(resolver)), left_out=left_out, late=sum(late))


def _newest_on(day: date) -> int:
    minor, released = _FIRST_YEARLY
    return minor + (day - released) // _YEAR


def _version(minor: int) -> str:
    return f"3.{minor}"
