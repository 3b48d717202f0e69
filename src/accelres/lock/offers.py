"""Where `--prebuilt` would help a lock. The bundled tables answer, so no host is asked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from accelres.knowledge.constraints import backend_rule
from accelres.knowledge.publishers import PUBLISHERS, publisher_offer
from accelres.knowledge.sources import HOLD_DAYS, known_offer
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import Build
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.resolve.masks import first
from accelres.resolve.problem import Problem
from accelres.resolve.universe import Universe
from accelres.support.versions import matches


def offers(lock: Lock, universe: Universe, held: Iterable[str], built: Iterable[str]) -> Iterator[Finding]:
    """`held` are behind because their newer wheels on the default index are for another backend."""
    problem = universe.problem
    for name in () if PUBLISHERS in problem.prebuilt else held:
        domain = universe.domain(name)
        newest = domain.versions[first(domain.ordinary)]
        if offer := publisher_offer(problem.knowledge, name, newest, None, problem.target):
            yield Finding(backend_rule(name), "note", offer)
    if lock.build is None:
        return
    releases = _within_reach(lock.build, problem)
    for name in (name for name in built if name not in problem.direct):
        known = known_offer(problem.knowledge, name, releases, lock.build, problem.target)
        options = [f"`--prebuilt {each}` (for torch {known[each]})" for each in known if each not in problem.prebuilt]
        if options:
            yield Finding("prebuilt", "note", f"to spare the build of {name}, try {' or '.join(options)}")


def _within_reach(build: Build, problem: Problem) -> list[str]:
    """The releases of torch at which a wheel could hold it."""
    catalogue = problem.knowledge.catalogue
    released = catalogue.release_date(TORCH, build.release)
    if problem.kept or TORCH in problem.direct or not released:
        return [build.release]
    since = (date.fromisoformat(released) - timedelta(days=HOLD_DAYS)).isoformat()
    asked = [demand.specifier for demand in (*problem.requirements, *problem.constraints) if demand.name == TORCH]
    recent = (release for release, known in catalogue.releases.items() if since <= known.date <= released)
    return [build.release, *(release for release in recent if all(matches(each, release) for each in asked))]
