"""`accelres export uv`: write the locks' decisions into pyproject.toml."""

import argparse

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.export.command import Exported, export_uv
from accelres.inputs.settings import PYPROJECT


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tool", choices=["uv"], help="the tool that will read the result")
    parser.add_argument("locks", nargs="*", metavar="LOCK", help="default: the project's locks, else solve first")
    parser.add_argument("--check", action="store_true", help=f"write nothing; exit 1 if {PYPROJECT} would change")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    with output.progress() as progress:
        exported = export_uv(load_project(flags(arguments)), arguments.locks, progress, write=not arguments.check)
    is_stale = exported.changed and arguments.check
    if arguments.format == "json":
        output.result_json(_as_json(exported))
        return int(is_stale)
    output.findings(exported.findings)
    if is_stale:
        output.result(f"{PYPROJECT} is out of date; run `accelres export uv`")
        return 1
    output.result(f"Wrote {PYPROJECT}" if exported.changed else f"{PYPROJECT} is up to date")
    output.result_rows(
        (
            f"uv sync --extra {extra}" if extra else "uv sync",
            f"torch {decision.lock.build} for {decision.lock.target.hardware}" if decision.lock.build else "no torch",
        )
        for extra, decision in exported.decisions.items()
    )
    return 0


def _as_json(exported: Exported) -> dict[str, object]:
    decisions = [
        {
            "extra": extra or None,
            "torch": decision.lock.build and decision.lock.build.version,
            "backend": decision.lock.build and str(decision.lock.build.backend),
            "constraints": [str(constraint) for constraint in decision.constraints],
            "additions": [str(addition) for addition in decision.additions],
            "sources": {name: source.url for name, source in decision.sources.items()},
        }
        for extra, decision in exported.decisions.items()
    ]
    findings = [finding.to_json() for finding in exported.findings]
    return {"file": PYPROJECT, "changed": exported.changed, "decisions": decisions, "findings": findings}
