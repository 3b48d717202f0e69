"""`accelres verify`: show that a lock will import, before installing it."""

import argparse

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.knowledge.findings import evaluate_lock
from accelres.lock.pinned import default_lock, read_as_lock
from accelres.project.code import Code
from accelres.verify.command import verify_lock
from accelres.verify.wording import coverage_rows


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="a lock, a pylock.toml or a pinned requirements file (default: the lock)",
    )
    parser.add_argument(
        "--all-modules", action="store_true", help="try every on-demand module of the packages you asked for"
    )
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    project = load_project(flags(arguments))
    file = project.lock_file(arguments.file) if arguments.file else default_lock(project)
    path, lock, settings, knowledge, known = file.path, read_as_lock(file), file.settings, file.knowledge, []
    if not settings.no_rules:
        known = evaluate_lock(knowledge, lock, features=settings.feature, excluded=file.exclusions)
    code = file.code if file.is_ours else Code(settings.scan)
    with output.progress() as progress:
        found, coverage = verify_lock(lock, code, knowledge, settings, progress, all_modules=arguments.all_modules)
    findings = sorted([*found, *known], key=lambda finding: ("error", "warning", "note").index(finding.severity))
    errors = sum(finding.severity == "error" for finding in findings)
    if arguments.format == "json":
        counts = {name.replace("_", "-"): value for name, value in coverage._asdict().items()}
        output.result_json({"file": str(path), "findings": [each.to_json() for each in findings], "coverage": counts})
    else:
        output.findings(findings, as_result=True)
        verdict = output.counted(errors, "error") if errors else "no import was found to break"
        output.result(f"{path}, for Python {lock.target.python} on {lock.target.platform}: {verdict}")
        output.result_rows(coverage_rows(coverage))
    return int(errors > 0)
