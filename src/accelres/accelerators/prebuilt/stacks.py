"""Sources that hold a whole stack: a wheel, and the very torch, triton and kernels that it was built with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accelres.accelerators.prebuilt.candidates import TorchWithPrebuilt
from accelres.accelerators.prebuilt.wheels import Finder, Wheel, specifiers_on
from accelres.knowledge.vocabulary import TORCH, in_family, is_triton
from accelres.model.release import Direct, DirectRelease
from accelres.resolve.masks import positions
from accelres.resolve.universe import Universe
from accelres.support.versions import matches


class OwnStack(NamedTuple):
    consent: str
    releases: dict[str, DirectRelease]


def own_stacks(universe: Universe, names: Iterable[str]) -> Iterator[OwnStack]:
    """Best first. Such a torch is on no other index, so it is not among the candidates of an ordinary solve."""
    problem, torch = universe.problem, universe.framework(TorchWithPrebuilt)
    if problem.kept or TORCH in problem.direct:
        return
    for name in (name for name in dict.fromkeys(names) if name not in problem.direct):
        for source in (source for source in torch.finder.sources_of(name) if source.own_torch):
            builds = [build for build in torch.fitting_builds() if build.family == source.own_torch]
            for release in _releases(universe, name) if builds else ():
                if not matches(source.versions, release):
                    continue
                for wheel in torch.finder.wheels(source, name, problem, builds, release):
                    if (
                        wheel.is_wanted(problem)
                        and not wheel.misfit
                        and (held := _stack(universe, torch.finder, wheel))
                    ):
                        yield OwnStack(source.consent, held)


def _releases(universe: Universe, name: str) -> list[str]:
    """Those that the user's lines admit: the locked one, then the newest."""
    domain, problem = universe.domain(name), universe.problem
    admitted = domain.everything & ~domain.yanked & ~domain.prereleases
    releases = dict.fromkeys(domain.versions[position] for position in positions(admitted))
    clauses = (clause for specifier in specifiers_on(name, problem) for clause in specifier.split(",") if clause)
    public = ",".join(clause.partition("+")[0] for clause in clauses)
    locked = problem.preferred.get(name, "").partition("+")[0]
    return sorted((each for each in releases if matches(public, each)), key=lambda release: release != locked)


def _stack(universe: Universe, finder: Finder, top: Wheel) -> dict[str, DirectRelease] | None:
    """The wheel, and all that it pins on its own index. None if the user's lines rule out one of them."""
    problem, releases = universe.problem, dict[str, DirectRelease]()
    queue, asked = [top], {top.name, *problem.direct}
    for wheel in queue:
        if not wheel.is_wanted(problem):
            return None
        metadata = universe.source.metadata(wheel.name, wheel.version, wheel.file)._replace(version=wheel.version)
        releases[wheel.name] = DirectRelease(Direct("archive", wheel.file.url), metadata, wheel.file)
        for need in metadata.dependencies:
            is_tied = need.specifier.startswith("==") or in_family(need.name) or is_triton(need.name)
            if is_tied and need.name not in asked:
                asked.add(need.name)
                queue += [each for each in finder.beside(top, need.name) if matches(need.specifier, each.version)][:1]
    return releases
