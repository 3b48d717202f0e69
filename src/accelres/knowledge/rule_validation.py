"""What `accelres db validate` checks. The format itself is checked whenever a file is read."""

from accelres.knowledge.database import Entry, Knowledge, source_entries
from accelres.knowledge.rule_cases import failed_cases, missing_proof
from accelres.model.finding import Finding, Place, Severity


def validate(loaded: Knowledge) -> list[Finding]:
    """Run each rule's cases. Missing evidence is an error in a bundled rule, and a warning in a team's."""
    knowledge = loaded.whole()
    sources = source_entries()
    findings = _repeated_ids(sources)
    for rule, entry in knowledge.entries.items():
        place = Place(entry["file"])
        findings += [
            Finding(rule, "error", problem, "correct the rule or its case", place)
            for problem in failed_cases(knowledge, entry)
        ]
        if missing := missing_proof(entry):
            severity: Severity = "error" if entry in sources else "warning"
            cause = f"has no {', '.join(f'`{key}`' for key in missing)}"
            findings.append(Finding(rule, severity, cause, "add them, as docs/guide/rules.md shows", place))
    return findings


def _repeated_ids(sources: list[Entry]) -> list[Finding]:
    findings = []
    files: dict[str, str] = {}
    for entry in sources:
        first = files.setdefault(entry["id"], entry["file"])
        if first != entry["file"]:
            findings.append(Finding(entry["id"], "error", f"is also in {first}", "rename one", Place(entry["file"])))
    return findings
