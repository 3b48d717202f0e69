"""Recognise known faults in a traceback or a log."""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import MappingProxyType

from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, rule_findings
from accelres.knowledge.rules import Signature
from accelres.knowledge.wording import remedy, statement
from accelres.model.finding import Finding
from accelres.support.versions import matches

# As CPython, IPython, rich and pytest print one.
_FRAME = r"""\.py", line \d|\.py:\d+"""


def explain_text(knowledge: Knowledge, text: str, pins: Mapping[str, str] = MappingProxyType({})) -> list[Finding]:
    """One error for each rule whose signature is in the text, in the order of the text.

    `pins` are the versions known to be installed; a bound that they rule out is not offered.
    """
    hits = [
        (line, signature, finding)
        for signature in knowledge.signatures
        if (line := _line_of(signature, text)) is not None and (finding := _explain(knowledge, signature.rule, pins))
    ]
    claimed = {line for line, signature, _ in hits if not signature.general}
    hits.sort(key=lambda hit: hit[0])
    return [finding for line, signature, finding in hits if not (signature.general and line in claimed)]


def _line_of(signature: Signature, text: str) -> int | None:
    match = re.search(signature.pattern, text)
    if not match or not all(re.search(pattern, text) for pattern in signature.also):
        return None
    if signature.frames and re.search(_FRAME, text) and not re.search(signature.frames, text):
        return None
    return text.count("\n", 0, match.start())


def _explain(knowledge: Knowledge, rule: str, pins: Mapping[str, str]) -> Finding | None:
    entry = knowledge.entries[rule]
    if entry["kind"] == "advisory":
        return Finding(rule, "error", entry["reason"], entry["fix"])
    steps = [
        bound
        for bound in knowledge.bounds
        if bound.id == rule
        and all(matches(specifier, pins[name]) for name, specifier in bound.when.items() if name in pins)
        and not (bound.package in pins and matches(bound.needs, pins[bound.package]))
    ]
    if not steps:
        return None
    features = tuple(filter(None, [steps[0].feature]))
    for finding in rule_findings(knowledge, Stack(pins, features=features)):
        if finding.rule == rule:
            return finding._replace(severity="error")
    return Finding(rule, "error", f"{'; '.join(map(statement, steps))}: {entry['reason']}", remedy(steps))
