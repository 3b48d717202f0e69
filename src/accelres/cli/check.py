"""`accelres check`: validate requirements and locks, offline."""

import argparse

from accelres.check.command import CheckReport, check
from accelres.check.fault import RangeEdit
from accelres.cli import output
from accelres.cli.options import add_format, flags
from accelres.model.errors import InputError
from accelres.model.finding import Finding
from accelres.project.project import Project

_GITHUB_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = "%\r\n"
_IN_PROPERTY = f"{_IN_MESSAGE}:,"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="requirements, pyproject.toml or locks (default: the project's)"
    )
    parser.add_argument("--strict", action="store_true", help="exit 1 for warnings too")
    parser.add_argument("--fix", action="store_true", help="raise floors and add missing caps in the named files")
    add_format(parser, "github")


def run(arguments: argparse.Namespace) -> int:
    report = check(Project.load(flags(arguments), variables=False), arguments.files, fix=arguments.fix)
    if arguments.format == "json":
        findings = [finding.to_json() for finding in report.findings]
        output.result_json({"files": report.files, "findings": findings, "fixed": list(map(_edit_json, report.fixed))})
    elif arguments.format == "github":
        for finding in report.findings:
            output.result(_annotation(finding))
    else:
        _print(report)
    if report.unreadable:
        return InputError.exit_code
    failing = ("error", "warning") if arguments.strict else ("error",)
    return int(any(finding.severity in failing for finding in report.findings))


def _print(report: CheckReport) -> None:
    for edit in report.fixed:
        done = f"added {edit.package}{edit.clause}" if edit.adds_line else f"held {edit.demand} to {edit.clause}"
        output.result(f"{edit.demand.place}: fixed: {done}")
    output.findings(report.findings, as_result=True)
    if report.fixable:
        output.remark(f"`accelres check --fix` can mend {report.fixable} of these")
    if not report.files:
        output.note("there is no requirements file, pyproject.toml or lock here; name the files to check")


def _edit_json(edit: RangeEdit) -> dict[str, object]:
    return {**edit.demand.place._asdict(), "package": edit.package, "specifier": edit.clause}


def _annotation(finding: Finding) -> str:
    """Format a finding as a GitHub Actions workflow command."""
    file, line = finding.place or (None, None)
    fields = {"file": file, "line": line, "title": finding.rule}
    properties = ",".join(f"{key}={_escaped(str(value), _IN_PROPERTY)}" for key, value in fields.items() if value)
    message = f"{finding.cause}\nfix: {finding.fix}" if finding.fix else finding.cause
    return f"::{_GITHUB_LEVELS[finding.severity]} {properties}::{_escaped(message, _IN_MESSAGE)}"


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(character):02X}" if character in special else character for character in text)
