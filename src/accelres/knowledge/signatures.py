"""Recognise known faults in a traceback or a log."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, rule_findings
from accelres.knowledge.rules import Signature
from accelres.knowledge.wording import first_change, remedy, statement
from accelres.model.cause import Bound
from accelres.model.finding import Finding
from accelres.support.tracebacks import has_frames
from accelres.support.versions import matches


class Recognised(NamedTuple):
    line: int
    finding: Finding
    is_general: bool
    packages: list[frozenset[str]]
    """The packages that each step of a bound is about. Empty for an advisory."""


def recognise(knowledge: Knowledge, text: str, pins: Mapping[str, str] = MappingProxyType({})) -> list[Recognised]:
    """Return one error for each rule whose signature is in the text, in the order of the text.

    `pins` are the versions known to be installed. A bound that they rule out is not offered.
    """
    hits = []
    for signature in knowledge.signatures:
        if line := _line_of(signature, text):
            steps = [bound for bound in knowledge.bounds if bound.id == signature.rule]
            if finding := _explain(knowledge, signature.rule, steps, pins):
                packages = [frozenset(bound.when) for bound in steps if bound.when]
                hits.append(Recognised(line, finding, signature.general, packages))
    claimed = {hit.line for hit in hits if not hit.is_general}
    return sorted((hit for hit in hits if not (hit.is_general and hit.line in claimed)), key=lambda hit: hit.line)


def explain_text(knowledge: Knowledge, text: str, pins: Mapping[str, str] = MappingProxyType({})) -> list[Finding]:
    return [hit.finding for hit in recognise(knowledge, text, pins)]


def _line_of(signature: Signature, text: str) -> int | None:
    match = re.search(signature.pattern, text)
    if not match or not all(re.search(pattern, text) for pattern in signature.also):
        return None
    if signature.frames and has_frames(text) and not re.search(signature.frames, text):
        return None
    return text.count("\n", 0, match.start()) + 1


def _explain(knowledge: Knowledge, rule: str, steps: list[Bound], pins: Mapping[str, str]) -> Finding | None:
    if advisory := next((each for each in knowledge.advisories if each.id == rule), None):
        return Finding(rule, "error", advisory.reason, advisory.fix, change=advisory.change)
    steps = [
        bound
        for bound in steps
        if all(matches(specifier, pins[name]) for name, specifier in bound.when.items() if name in pins)
        and not (bound.package in pins and matches(bound.needs, pins[bound.package]))
    ]
    if not steps:
        return None
    features = tuple(filter(None, [steps[0].feature]))
    for finding in rule_findings(knowledge, Stack(pins, features=features)):
        if finding.rule == rule:
            return finding._replace(severity="error")
    cause = f"{'; '.join(map(statement, steps))}: {steps[0].reason}"
    return Finding(rule, "error", cause, remedy(steps), change=first_change(steps))
