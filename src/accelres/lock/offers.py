"""Says where `--prebuilt` would help a lock. The bundled tables answer, so no host is asked."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import product

from accelres.knowledge.constraints import backend_rule
from accelres.knowledge.fit import backends_for
from accelres.knowledge.publishers import PUBLISHERS, publisher_offer
from accelres.knowledge.sources import HOLD_DAYS, WheelBuild, backend_in, unasked_sources
from accelres.knowledge.tables import numbers
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import Build
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.resolve.masks import first, positions
from accelres.resolve.problem import Problem
from accelres.resolve.universe import Universe
from accelres.support.versions import matches, series_of


def offers(lock: Lock, universe: Universe, held: Iterable[str], built: Iterable[str]) -> Iterator[Finding]:
    """Suggests `--prebuilt` for packages that are built, or `held` because newer wheels are for another backend."""
    problem = universe.problem
    for name in held:
        domain = universe.domain(name)
        if offer := other_backend_offer(problem, name, domain.versions[first(domain.ordinary)]):
            yield Finding(backend_rule(name), "note", offer)
    for name in (name for name in built if name not in problem.direct):
        if lock.build and (options := _sparing_options(name, lock.build, universe)):
            yield Finding("prebuilt", "note", f"to spare the build of {name}, try {' or '.join(options)}")


def other_backend_offer(problem: Problem, name: str, version: str) -> str | None:
    """Suggests a source for a package whose wheel on the default index is for another backend."""
    knowledge, target = problem.knowledge, problem.target
    usable = backends_for(knowledge, target)
    for source in unasked_sources(knowledge, name, problem.prebuilt):
        if source.consent == PUBLISHERS and (offer := publisher_offer(knowledge, name, version, None, target)):
            return offer
        if backend := next((each for each in usable if each in map(backend_in, source.backends)), None):
            return f"`--prebuilt {source.consent}` looks for {name} among the builds for {backend}"
    return None


def absent_offer(problem: Problem, name: str) -> str | None:
    """Suggests sources for a package, or a release of it, that the default index lacks."""
    consents = dict.fromkeys(each.consent for each in unasked_sources(problem.knowledge, name, problem.prebuilt))
    options = " or ".join(f"`--prebuilt {consent}`" for consent in consents)
    return f"{options} looks for wheels of {name} that the default index lacks" if options else None


def _sparing_options(name: str, build: Build, universe: Universe) -> list[str]:
    problem, domain = universe.problem, universe.domain(name)
    knowledge, target = problem.knowledge, problem.target
    releases = sorted(_within_reach(build, problem), key=numbers, reverse=True)
    admitted = [domain.versions[position] for position in positions(universe.admitted(domain, domain.everything))]
    options = {}
    for source in unasked_sources(knowledge, name, problem.prebuilt):
        pairs = product(releases, admitted) if f"{build.family} {target.platform.key}" in source.seen_on else ()
        for torch, version in (pair for pair in pairs if source.is_seen(name, pair[1], pair[0], target)):
            built = source.with_facts(name, version, WheelBuild(series_of(torch), build.backend))
            if built and not built.misfit(knowledge, target):
                options[source.consent] = f"`--prebuilt {source.consent}` (for torch {built.torch})"
                break
    return list(options.values())


def _within_reach(build: Build, problem: Problem) -> list[str]:
    """Returns the releases of torch that a lock may go back to for the sake of a wheel."""
    catalogue = problem.knowledge.catalogue
    released = catalogue.release_date(TORCH, build.release)
    if problem.kept or TORCH in problem.direct or not released:
        return [build.release]
    since = (date.fromisoformat(released) - timedelta(days=HOLD_DAYS)).isoformat()
    asked = [demand.specifier for demand in (*problem.requirements, *problem.constraints) if demand.name == TORCH]
    recent = (release for release, known in catalogue.releases.items() if since <= known.date <= released)
    return [build.release, *(release for release in recent if all(matches(each, release) for each in asked))]
