"""A lock against today's knowledge and against the code."""

import re
from collections.abc import Iterator

from accelres.knowledge.constraints import range_rule
from accelres.knowledge.findings import evaluate_lock
from accelres.knowledge.vocabulary import TORCH
from accelres.model.finding import Finding, Place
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
    overridden = bool(lock.no_deps and lock.options.get("override"))
    for finding in evaluate_lock(knowledge, lock, features=features, places=places, excluded=lock_file.exclusions):
        if finding.severity == "error" and not (overridden and finding.rule in map(range_rule, pins)):
            yield finding._replace(place=finding.place or Place(file, 1))
    unmet = (need for need in needs if need.package in pins and not matches(need.specifier, pins[need.package]))
    if need := next(unmet, None):
        cause = f"{need.what} ({need.place}) needs {need.package}{need.specifier}, not {pins[need.package]}"
        fix = "run `accelres lock`, or guard that use"
        yield Finding(need.rule, "error", cause, fix, places.get(need.package, Place(file, 1)))


def _places(text: str, file: str) -> dict[str, Place]:
    places: dict[str, Place] = {}
    line, position = 1, 0
    for pin in re.finditer(r'\n(?:name = "([\w.-]+)"|([a-z0-9][\w.-]*)(?:\[|==| @))', text):
        line += text.count("\n", position, pin.end())
        position = pin.end()
        places.setdefault(pin[1] or pin[2], Place(file, line))
    return places
