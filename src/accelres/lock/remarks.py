"""Collects the notes and warnings about a lock that solved."""

from collections.abc import Iterator
from itertools import islice

from accelres.accelerators.cuda.loader import loader_notes
from accelres.knowledge.constraints import backend_rule
from accelres.knowledge.findings import evaluate_lock
from accelres.lock.held import Held
from accelres.lock.offers import offers
from accelres.lock.problem import Prepared
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.resolve.universe import Universe
from accelres.support.versions import matches

_MOST_NEARBY = 3


def remarks(lock: Lock, prepared: Prepared, universe: Universe, held: Held) -> list[Finding]:
    nearby = islice(_of_nearby_code(lock, prepared), _MOST_NEARBY)
    found = [*_of_knowledge(lock, prepared), *nearby, *_wheels_elsewhere(lock, universe, held)]
    if universe.runtime(lock.pins):
        found += loader_notes(prepared.problem.knowledge, lock, lock.asked)
    return found


def _of_knowledge(lock: Lock, prepared: Prepared) -> Iterator[Finding]:
    """Yields what the knowledge still finds. The solve met every rule that it enforces, so none is an error."""
    knowledge = prepared.problem.knowledge
    places = {demand.name: demand.place for demand in prepared.problem.requirements}
    prebuilt = (knowledge.compiled(package.name) for package in lock.packages if not package.compiled)
    moot = {compiled.id for compiled in prebuilt if compiled}
    features, excluded = prepared.problem.features, prepared.problem.exclusions
    for finding in evaluate_lock(knowledge, lock, features=features, places=places, excluded=excluded):
        if finding.rule not in moot:
            yield finding._replace(severity="warning") if finding.severity == "error" else finding


def _of_nearby_code(lock: Lock, prepared: Prepared) -> Iterator[Finding]:
    pins, ignored = lock.pins, prepared.problem.knowledge.ignored
    for bound in prepared.wishes.bounds:
        if bound.package in pins and bound.rule not in ignored and not matches(bound.specifier, pins[bound.package]):
            cause = f"{bound.what} needs {bound.package}{bound.specifier}, but the lock has {pins[bound.package]}"
            fix = f"loosen any pin and pass --upgrade-package {bound.package}, or mark the line `# accelres: ignore`"
            yield Finding(bound.rule, "warning", cause, fix, place=bound.place)


def _wheels_elsewhere(lock: Lock, universe: Universe, held: Held) -> Iterator[Finding]:
    steps = (step for name in held.leading for step in (held.holds.against_newest(name), *held.holds.of(name)))
    causes = (cause for step in steps for cause in step)
    misfits = list(dict.fromkeys(cause.package for cause in causes if cause.rule == backend_rule(cause.package)))
    built = [package.name for package in lock.packages if package.files and not package.files[0].is_wheel]
    yield from offers(lock, universe, misfits, built)
