"""A change to a problem, for asking what the solution would be under it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from accelres.model.cause import Bound
from accelres.model.demand import Demand
from accelres.model.finding import Place
from accelres.model.progress import SILENT
from accelres.model.release import DirectRelease
from accelres.resolve.problem import Problem
from accelres.support.versions import release_of

_QUICK_BUDGET = 300


@dataclass(frozen=True, kw_only=True)
class ProblemChange:
    """Each field alters one thing, and by default leaves it as it is. `Resolver.solve_under` tries a change."""

    only: tuple[Demand, ...] | None = None
    """The requirements to solve in place of the user's."""
    requiring: tuple[Demand, ...] = ()
    constraining: tuple[Demand, ...] = ()
    loosening: Collection[Demand] = ()
    """The requirements and constraints that lose their version range."""
    near: Demand | None = None
    """A loosened demand whose package should stay as close to it as it can."""
    excluding: Collection[str] = ()
    scope: frozenset[str] | None = None
    """If given, only requirements on these packages are followed."""
    bounds: tuple[Bound, ...] = ()
    """Further bounds to enforce."""
    lifting: Collection[str] = ()
    """The ids of rules to ignore."""
    without_use: Place | None = None
    """The option or line of code whose features and bounds no longer count."""
    without_backend: Place | None = None
    """The option or line whose backend is no longer asked for."""
    upgrading: str | None = None
    """A package to release from its pin and its period, as the only one that is upgraded."""
    preferring: Mapping[str, str] = field(default_factory=dict)
    """Versions to prefer in place of the locked ones."""
    undated: bool = False
    """Whether to solve without the periods of old pins."""
    direct: Mapping[str, DirectRelease] = field(default_factory=dict)
    wheels_only: frozenset[str] = frozenset()
    """The packages that must take a prebuilt wheel."""
    quick: bool = False
    """Whether to give up early and show no progress, which suits advice that the user did not ask for."""

    def applied_to(self, problem: Problem) -> Problem:
        asked = (*(problem.requirements if self.only is None else self.only), *self.requiring)
        preferred = {**problem.preferred, **self.preferring}
        problem = problem._replace(
            requirements=tuple(each._replace(specifier="") if each in self.loosening else each for each in asked),
            constraints=(*(each for each in problem.constraints if each not in self.loosening), *self.constraining),
            near=self.near or problem.near,
            exclusions=problem.exclusions.union(self.excluding),
            scope=problem.scope if self.scope is None else self.scope,
            bounds=(*problem.bounds, *self.bounds),
            knowledge=problem.knowledge.lifting(self.lifting) if self.lifting else problem.knowledge,
            upgraded=frozenset({self.upgrading}) if self.upgrading else problem.upgraded,
            preferred={name: version for name, version in preferred.items() if name != self.upgrading},
            today=None if self.undated else problem.today,
            direct={**problem.direct, **self.direct},
            wheels_only=problem.wheels_only | self.wheels_only,
        )
        if self.without_use:
            problem = _without_use(problem, self.without_use)
        if self.without_backend:
            problem = _without_backend(problem, self.without_backend)
        return problem._replace(budget=_QUICK_BUDGET, progress=SILENT) if self.quick else problem


NO_CHANGE = ProblemChange()


def _without_use(problem: Problem, place: Place) -> Problem:
    return problem._replace(
        bounds=tuple(bound for bound in problem.bounds if bound.place != place),
        features={name: named_at for name, named_at in problem.features.items() if named_at != place},
    )


def _without_backend(problem: Problem, place: Place) -> Problem:
    """Drops the labels of the requirements too, since a pin such as `+cu118` names a backend as well."""
    return problem._replace(
        backend_hints=tuple(hint for hint in problem.backend_hints if hint.place != place),
        requirements=tuple(each._replace(specifier=release_of(each.specifier)) for each in problem.requirements),
        pypi_only=None,
        any_accelerator=False,
    )
