"""Finds the Python that old pins suit, since they often fail only because the target's is newer than their wheels."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from accelres.host.profile import OLDEST_PYTHON
from accelres.index.client import PackageIndex
from accelres.knowledge.vocabulary import in_family
from accelres.model.errors import AccelresError, NetworkError, UnbuiltError
from accelres.model.finding import Finding
from accelres.model.release import HAS_WHEEL, NEAR_WHEEL, Dependency
from accelres.model.target import Target
from accelres.resolve.resolver import NoSolutionError, Resolver
from accelres.support.versions import has_label, matches

IndexFor = Callable[[Target], PackageIndex]


def python_hints(resolver: Resolver, error: AccelresError, index: PackageIndex, index_for: IndexFor) -> list[str]:
    """Returns one hint if a failure involves a range that lacks a wheel here, and an older Python has them all."""
    own = [demand.dependency for demand in resolver.problem.requirements]
    causes = error.causes if isinstance(error, NoSolutionError) else ()
    needs = [Dependency(cause.other, cause.specifier) for cause in causes if cause.kind == "dependency"]
    if isinstance(error, UnbuiltError) and hasattr(resolver, "graph"):
        chosen = resolver.graph.choices.values()
        needs += (need for choice in chosen for need in choice.metadata.dependencies if need.name == error.package)
    if found := _older_python(own, own, index, index_for):
        return [f"an older Python has wheels for your pins of {found[1]}: --python-version {found[0]}"]
    found = _older_python(needs, own, index, index_for)
    return (
        [f"an older Python has wheels of the {found[1]} that is needed: --python-version {found[0]}"] if found else []
    )


def python_findings(resolver: Resolver, index: PackageIndex, index_for: IndexFor) -> list[Finding]:
    """Returns one warning if an older Python would spare the solution a build."""
    own = [demand.dependency for demand in resolver.problem.requirements]
    built = [Dependency(name, f"=={resolver.solution.choices[name].version}") for name in avoidable_builds(resolver)]
    if not (found := _older_python(built, own, index, index_for)):
        return []
    cause = f"{found[1]} must be built on Python {index.target.python}, and has wheels for {found[0]}"
    return [Finding("other-python", "warning", cause, f"lock with --python-version {found[0]}, or auto")]


def avoidable_builds(resolver: Resolver) -> list[str]:
    """Returns the packages that are built from source, though the release has wheels for this kind of machine."""
    solution, domain = resolver.solution, resolver.universe.domain
    return [name for name, position in solution.positions.items() if domain(name).flags[position] & NEAR_WHEEL]


def _older_python(
    wanted: Sequence[Dependency], others: Sequence[Dependency], index: PackageIndex, index_for: IndexFor
) -> tuple[str, str] | None:
    """Returns the newest older Python with wheels for all these ranges, and the `wanted` names that lack one here."""
    with suppress(NetworkError):
        lacking = [each for each in _bounded(wanted) if _lacks_wheel(each, index)]
        current = int(index.target.python.split(".")[1].rstrip("t"))
        for minor in range(current - 1, OLDEST_PYTHON[1] - 1, -1) if lacking else ():
            with index_for(index.target._replace(python=f"3.{minor}")) as other:
                if not any(_lacks_wheel(each, other) for each in (*lacking, *_bounded(others))):
                    return f"3.{minor}", ", ".join(dict.fromkeys(each.name for each in lacking))
    return None


def _bounded(needs: Sequence[Dependency]) -> list[Dependency]:
    # torch's family may come from the PyTorch index under a label, which these listings do not have.
    ranged = (each for each in needs if each.specifier and not each.direct)
    return [each for each in ranged if not (in_family(each.name) and has_label(each.specifier))]


def _lacks_wheel(need: Dependency, index: PackageIndex) -> bool:
    """Tells whether every release that a range admits has wheels, but only for other targets."""
    listing = index.listing(need.name)
    rows = zip(listing.versions, listing.flags, strict=True)
    return not any(
        flags & HAS_WHEEL or not flags & NEAR_WHEEL for version, flags in rows if matches(need.specifier, version)
    )
