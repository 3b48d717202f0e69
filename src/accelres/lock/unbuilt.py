"""Name at once all the sdists that need `--build`, rather than one in each run."""

from accelres.model.errors import AccelresError, NeedsBuildError, UnbuiltError
from accelres.resolve.change import ProblemChange
from accelres.resolve.resolver import Resolver
from accelres.resolve.universe import Universe


def with_the_others(first: UnbuiltError, universe: Universe) -> NeedsBuildError:
    """Finds the other sdists that need a build, by solving again without those found so far."""
    errors = {first.package: first}
    while True:
        try:
            Resolver.solve_under(ProblemChange(excluding=errors), universe)
        except UnbuiltError as error:
            if error.package not in errors:
                errors[error.package] = error
                continue
        except AccelresError:
            pass  # Another obstacle has its turn once these are built.
        break
    if len(errors) == 1:
        return first
    lines = "".join(f"\n- {errors[name].message}" for name in sorted(errors))
    options = " ".join(f"--build {name}" for name in sorted(errors))
    hint = f"add {options} to run their build code in isolation"
    return NeedsBuildError(f"{len(errors)} packages must be built before they can be locked:{lines}", hint)
