"""A lock against today's knowledge and against the code."""

from __future__ import annotations

import re
from collections.abc import Iterator

from accelres.knowledge.catalogue import Catalogue
from accelres.knowledge.constraints import range_rule
from accelres.knowledge.findings import Stack, evaluate
from accelres.knowledge.forks import doubting, is_fork
from accelres.knowledge.vocabulary import TORCH, rules_moot_on
from accelres.model.build import Build
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock
from accelres.project.code import Code
from accelres.project.lock_file import LockFile
from accelres.support.versions import matches


def lock_findings(lock_file: LockFile) -> Iterator[Finding]:
    """Find the errors in a lock. `accelres lock` gave the warnings when it wrote the file."""
    lock, settings, knowledge = lock_file.lock, lock_file.settings, lock_file.knowledge
    text, file = lock_file.text or "", lock_file.path.as_posix()
    code = (lock_file.code if TORCH in lock.pins else Code()).needs(knowledge)
    features = (*settings.feature, *code.features)
    needs = [bound for bound in code.bounds if bound.rule not in settings.ignore_rule]
    if lock_file.was_edited:
        fix = "undo the edit, change the requirements instead, and run `accelres lock`"
        yield Finding("edited-lock", "error", "the lock was changed after accelres wrote it", fix, Place(file, 1))
    pins, places = lock.pins, _places(text, file)
    knowledge = doubting(knowledge, {each.name for each in lock.packages if is_fork(each.name, "", each.direct)})
    overridden = bool(lock.no_deps and lock.options.get("override"))
    if moot := rules_moot_on((lock.index_url, *lock.extra_index_urls)):
        knowledge = knowledge.lifting(moot)
    stack = Stack(pins, _with_facts(lock, knowledge.catalogue), lock.target, features, places, asked=lock.asked)
    for finding in evaluate(knowledge, stack):
        if finding.severity == "error" and not (overridden and finding.rule in map(range_rule, pins)):
            yield finding._replace(place=finding.place or Place(file, 1))
    unmet = (need for need in needs if need.package in pins and not matches(need.specifier, pins[need.package]))
    if need := next(unmet, None):
        cause = f"{need.what} ({need.place}) needs {need.package}{need.specifier}, not {pins[need.package]}"
        fix = "run `accelres lock`, or guard that use"
        yield Finding(need.rule, "error", cause, fix, places.get(need.package, Place(file, 1)))


def _with_facts(lock: Lock, catalogue: Catalogue) -> Build | None:
    """A lock saves only the build's name; the catalogue has its kernels and ABI, unless it is newer."""
    build, platform = lock.build, lock.target.platform
    if build is None or build.origin not in ("pypi", "index"):
        return build
    if build.origin == "pypi":
        known = catalogue.pypi_build(build.version, platform)
    else:
        known = catalogue.index_build(build.version, build.backend, platform)
    return known if known.backend == build.backend and not known.assumed_from else build


def _places(text: str, file: str) -> dict[str, Place]:
    places: dict[str, Place] = {}
    line, position = 1, 0
    for pin in re.finditer(r'\n(?:name = "([\w.-]+)"|([a-z0-9][\w.-]*)(?:\[|==| @))', text):
        line += text.count("\n", position, pin.end())
        position = pin.end()
        places.setdefault(pin[1] or pin[2], Place(file, line))
    return places
