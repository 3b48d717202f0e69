"""`accelres lock`."""

from __future__ import annotations

import argparse

from accelres.cli import output
from accelres.cli.lock_summary import describe, print_summary
from accelres.cli.options import add_format, add_options, flags
from accelres.workflows.locking import lock


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="requirements files, pyproject.toml, or - for stdin"
    )
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if the lock would change")
    parser.add_argument(
        "--forget", action="append", default=[], metavar="OPTION", help="drop an option that the lock recorded"
    )
    add_format(parser)
    add_options(parser, "target", "torch", "knowledge", "index", "lock")


def run(arguments: argparse.Namespace) -> int:
    with output.progress() as progress:
        results = lock(flags(arguments), check=arguments.check, forget=arguments.forget, progress=progress)
    findings = list(dict.fromkeys(finding for result in results for finding in result.findings))
    failed = any(finding.severity == "error" for finding in findings)
    written = not (arguments.check or failed)
    if arguments.format == "json":
        output.result_json({"locks": [describe(result, written) for result in results]})
    else:
        for result in results:
            print_summary(result, written)
    output.findings(findings)
    return int(failed or (arguments.check and any(result.changed for result in results)))
