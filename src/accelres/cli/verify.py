"""`accelres verify`: show that a lock will import, before installing it."""

from __future__ import annotations

import argparse
from pathlib import Path

from accelres.cli import output
from accelres.cli.options import add_format, add_options, flags
from accelres.inputs.settings import load_knowledge
from accelres.knowledge.findings import Stack, evaluate
from accelres.lock.pinned import default_lock, read_as_lock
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
    add_options(parser, "python", "python_version", "python_platform", "cuda_toolkit", "torch_index_url")
    add_options(parser, "scan", "no_scan", "rules", "ignore_rule", "no_rules")
    add_options(parser, "index_url", "extra_index_url", "find_links", "exclude_newer", "offline", "cache_dir")
    add_options(parser, "refresh", "trusted_host", "prebuilt_mirror")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    given = flags(arguments)
    path = Path(arguments.file) if arguments.file else default_lock(given)
    lock, settings = read_as_lock(path, given)
    knowledge, known = load_knowledge(settings), []
    if not settings.no_rules:
        known = evaluate(knowledge, Stack(lock.pins, lock.build, lock.target, settings.feature, asked=lock.asked))
    with output.progress() as progress:
        found, coverage = verify_lock(lock, knowledge, settings, progress, all_modules=arguments.all_modules)
    findings = sorted([*found, *known], key=lambda finding: ("error", "warning", "note").index(finding.severity))
    errors = sum(finding.severity == "error" for finding in findings)
    if arguments.format == "json":
        counts = {name.replace("_", "-"): value for name, value in coverage._asdict().items()}
        output.result_json({"file": str(path), "findings": [each.to_json() for each in findings], "coverage": counts})
    else:
        output.findings(findings, as_result=True)
        verdict = f"{errors} error{'s' * (errors > 1)}" if errors else "no import was found to break"
        output.result(f"{path}, for Python {lock.target.python} on {lock.target.platform}: {verdict}")
        output.result_rows(coverage_rows(coverage))
    return int(errors > 0)
