"""What `accelres db validate` checks. The format itself is checked whenever a file is read."""

from __future__ import annotations

from accelres.knowledge.database import Knowledge
from accelres.knowledge.rule_cases import failed_cases, missing_proof
from accelres.knowledge.rule_sources import Entry, bundle_path, render_bundle, source_entries
from accelres.model.finding import Finding, Place, Severity
from accelres.support.text import read_text


def validate(loaded: Knowledge) -> list[Finding]:
    """Proof is required of the bundled rules, and only asked of a team's."""
    knowledge = Knowledge(loaded.entries.values())
    sources = source_entries()
    findings = _bundle_findings(sources)
    for rule, entry in knowledge.entries.items():
        place = Place(entry["file"])
        findings += [
            Finding(rule, "error", problem, "correct the rule or its case", place)
            for problem in failed_cases(knowledge, entry)
        ]
        if missing := missing_proof(entry):
            severity: Severity = "error" if entry in sources else "warning"
            cause = f"has no {', '.join(f'`{key}`' for key in missing)}"
            findings.append(Finding(rule, severity, cause, "add them, as docs/rules.md shows", place))
    return findings


def _bundle_findings(sources: list[Entry]) -> list[Finding]:
    findings = []
    if read_text(bundle_path()) != render_bundle(sources):
        fix = "run `python scripts/compile_rules.py`"
        place = Place("index_data/rules.json")
        findings.append(Finding("stale-bundle", "error", "differs from index_data/rules/*.toml", fix, place))
    files: dict[str, str] = {}
    for entry in sources:
        first = files.setdefault(entry["id"], entry["file"])
        if first != entry["file"]:
            findings.append(Finding(entry["id"], "error", f"is also in {first}", "rename one", Place(entry["file"])))
    return findings
