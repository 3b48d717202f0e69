"""Explain the error messages in a text."""

from __future__ import annotations

import re

from accelres.doctor.api_errors import api_findings
from accelres.doctor.binary_errors import binary_findings
from accelres.doctor.case import Case
from accelres.doctor.install_log import install_findings
from accelres.doctor.paste import Paste
from accelres.knowledge.database import Knowledge
from accelres.knowledge.signatures import explain_text
from accelres.model.finding import Finding

# The file, its source line and a row of carets.
_LAST_FRAME_LINES = 3


def message_findings(paste: Paste, case: Case) -> list[Finding]:
    """In the order of the text. On one line, a particular rule beats a worked-out answer, which beats a catch-all."""
    knowledge = case.knowledge
    particular: list[Finding] = []
    general: list[Finding] = []
    signatures = {signature.rule: signature for signature in knowledge.signatures}
    for finding in explain_text(knowledge, paste.text, case.stack.pins):
        signature = signatures[finding.rule]
        match = re.search(signature.pattern, paste.text)
        line = paste.text.count("\n", 0, match.start() if match else 0) + 1
        if not _blames_a_bystander(knowledge, finding.rule, paste, line, case):
            (general if signature.general else particular).append(finding._replace(place=paste.place(line)))
    found = [*particular, *install_findings(paste, case)]
    for fallback in ([*api_findings(paste, case), *binary_findings(paste, case)], general):
        answered = {finding.place for finding in found if finding.severity == "error"}
        found += [finding for finding in fallback if finding.place not in answered]
    answered = {finding.place for finding in found if finding.severity == "error"}
    kept = (finding for finding in found if finding.severity == "error" or finding.place not in answered)
    return sorted(kept, key=lambda finding: finding.place.line or 0 if finding.place else 0)


def _blames_a_bystander(knowledge: Knowledge, rule: str, paste: Paste, line: int, case: Case) -> bool:
    """A bound's error can also come from code that has nothing to do with the bound's packages."""
    steps = [bound for bound in knowledge.bounds if bound.id == rule and bound.when]
    if not steps:
        return False
    if case.is_complete:
        return not any(all(name in case.stack.pins for name in bound.when) for bound in steps)
    above = paste.before(line, _LAST_FRAME_LINES)
    frames = re.findall(r'File "([^"\n]*)", line \d+.*\n(.*)', above)
    missing = re.findall(r"'([\w.]+)'", paste.lines[line - 1])
    if not frames or not missing or any(name.replace("-", "_") in above for bound in steps for name in bound.when):
        return False
    file, source = frames[-1]
    return "-packages" not in file and any(re.search(rf"\b{re.escape(name)}\b", source) for name in missing)
