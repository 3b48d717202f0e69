"""Explain the error messages in a text."""

import re

from accelres.doctor.alternatives import with_importers_releases, with_twins
from accelres.doctor.api_errors import api_findings
from accelres.doctor.binary_errors import binary_findings
from accelres.doctor.case import Case
from accelres.doctor.install_log import install_findings, unexplained_build
from accelres.doctor.lookups import Lookups
from accelres.doctor.missing import missing_things
from accelres.doctor.paste import Paste
from accelres.knowledge.signatures import Recognised, recognise
from accelres.model.finding import Finding

# A frame takes up to three lines: the file, its source line and a row of carets.
_LAST_FRAME_LINES = 3


def message_findings(paste: Paste, case: Case, lookups: Lookups) -> list[Finding]:
    """Explain each error in the paste, in the order of the text.

    For one error, a specific rule is preferred to a worked-out answer, and that to a general rule.
    """
    hits = [
        hit for hit in recognise(case.knowledge, paste.text, case.stack.pins) if not _is_unrelated(hit, paste, case)
    ]
    particular, general = (
        [hit.finding._replace(place=paste.place(hit.line)) for hit in hits if hit.is_general == wanted]
        for wanted in (False, True)
    )
    found = [*particular, *install_findings(paste, case)]
    things = list(missing_things(paste))
    for finding in _unanswered(list(api_findings(paste, case)), found):
        thing = next((each for each in things if paste.place(each.line) == finding.place), None)
        found.append(with_importers_releases(finding, thing, case, lookups) if thing else finding)
    found += _unanswered(list(binary_findings(paste, case)), found)
    places = {finding.place for finding in found}
    explained, notes = lookups.explain([each for each in things if paste.place(each.line) not in places], case)
    between = [with_twins(finding._replace(place=paste.place(each.line)), each, case) for each, finding in explained]
    # A disagreement that names no release to install is less useful than a general rule.
    for fallback in ([finding for finding in between if finding.change], general, between):
        found += _unanswered(fallback, found)
    found = found or unexplained_build(paste)
    kept = [*(finding for finding in found if finding.severity == "error"), *_unanswered(found, found)]
    return sorted(kept, key=lambda finding: finding.place.line or 0 if finding.place else 0) + notes


def _unanswered(findings: list[Finding], answers: list[Finding]) -> list[Finding]:
    answered = {finding.place for finding in answers if finding.severity == "error"}
    return [finding for finding in findings if finding.place not in answered]


def _is_unrelated(hit: Recognised, paste: Paste, case: Case) -> bool:
    """Tell whether a rule's error message came from code that has nothing to do with the rule's packages."""
    if not hit.packages:
        return False
    if case.is_complete:
        return not any(names <= case.stack.pins.keys() for names in hit.packages)
    above = paste.before(hit.line, _LAST_FRAME_LINES)
    frames = paste.frames_above(hit.line, _LAST_FRAME_LINES)
    missing = re.findall(r"'([\w.]+)'", paste.lines[hit.line - 1])
    if not frames or not missing or any(name.replace("-", "_") in above for names in hit.packages for name in names):
        return False
    source = frames[0].text.partition("\n")[2]
    return frames[0].is_the_users and any(re.search(rf"\b{re.escape(name)}\b", source) for name in missing)
