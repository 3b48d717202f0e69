"""Sources that hold a whole stack: a wheel, and the very torch, triton and kernels that it was built with."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accelres.accelerators.prebuilt.candidates import TorchWithPrebuilt
from accelres.accelerators.prebuilt.wheels import Finder, Wheel, specifiers_on
from accelres.knowledge.fit import wanted_family
from accelres.knowledge.vocabulary import TORCH, in_family, is_triton
from accelres.model.build import Build
from accelres.model.release import Dependency, Direct, DirectRelease
from accelres.resolve.masks import positions
from accelres.resolve.universe import Universe
from accelres.support.versions import matches, release_of


class OwnStack(NamedTuple):
    top: Wheel
    releases: dict[str, DirectRelease]


def own_stacks(universe: Universe, names: Iterable[str]) -> Iterator[OwnStack]:
    """Yields the stacks that bring their own torch, best first. An ordinary solve cannot see such a torch."""
    problem, finder = universe.problem, universe.framework(TorchWithPrebuilt).finder
    if problem.kept or TORCH in problem.direct:
        return
    for wheel in stack_wheels(universe, names):
        if not wheel.misfit and (releases := _stack(universe, finder, wheel)):
            yield OwnStack(wheel, releases)


def stack_wheels(universe: Universe, names: Iterable[str]) -> Iterator[Wheel]:
    """Yields the wheels of these packages that come with a torch of their own, and that the user's lines admit."""
    problem, torch = universe.problem, universe.framework(TorchWithPrebuilt)
    for name in (name for name in dict.fromkeys(names) if name not in problem.direct):
        for source in torch.finder.sources_of(name):
            if source.own_torch != wanted_family(problem.target):
                continue
            # The catalogue need not have a torch for the source's backend.
            backends = (
                backend for backend in problem.knowledge.catalogue.backends if backend.family == source.own_torch
            )
            builds = [Build("0", backend, "direct") for backend in backends]
            for release in (release for release in _releases(universe, name) if matches(source.versions, release)):
                wheels = torch.finder.wheels(source, name, problem, builds, release)
                yield from (wheel for wheel in wheels if wheel.is_wanted(problem))


def _releases(universe: Universe, name: str) -> list[str]:
    """Returns the releases that the user's lines admit: the locked one, then the rest from the newest."""
    domain, problem = universe.domain(name), universe.problem
    admitted = domain.everything & ~domain.yanked & ~domain.prereleases
    releases = dict.fromkeys(domain.versions[position] for position in positions(admitted))
    clauses = (clause for specifier in specifiers_on(name, problem) for clause in specifier.split(",") if clause)
    public = ",".join(release_of(clause) for clause in clauses)
    locked = release_of(problem.preferred.get(name, ""))
    return sorted((each for each in releases if matches(public, each)), key=lambda release: release != locked)


def _stack(universe: Universe, finder: Finder, top: Wheel) -> dict[str, DirectRelease] | None:
    """Returns the wheel and what its index has of all that is needed, or None if the user rules one of them out."""
    problem, listed = universe.problem, finder.projects_beside(top)
    releases: dict[str, DirectRelease] = {}

    def take(wheel: Wheel) -> None:
        metadata = universe.source.metadata(wheel.name, wheel.version, wheel.file)._replace(version=wheel.version)
        releases[wheel.name] = DirectRelease(Direct("archive", wheel.file.url), metadata, wheel.file)
        needs.extend(need for need in metadata.dependencies if need not in needs)

    needs: list[Dependency] = []
    take(top)
    needs += [demand.dependency for demand in problem.requirements]
    for need in needs:
        is_tied = need.name in listed if listed else need.specifier.startswith("==") or in_family(need.name)
        if (is_tied or is_triton(need.name)) and need.name not in releases and need.name not in problem.direct:
            wheel = next(
                (each for each in finder.beside(top, need.name) if matches(need.specifier, each.version)), None
            )
            if wheel and not wheel.is_wanted(problem):
                return None
            if wheel:
                take(wheel)
        for extra in need.extras if need.name in releases else ():
            needs.extend(more for more in releases[need.name].metadata.extras.get(extra, ()) if more not in needs)
    return releases
