"""`accelres export`: write the locks as a document for other tools, or their decisions into pyproject.toml."""

import argparse
import sys
from pathlib import Path

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.export.command import Exported, export_uv
from accelres.export.documents import FORMATS, export_document, write_document
from accelres.inputs.settings import PYPROJECT
from accelres.model.errors import InputError
from accelres.project.project import Project

_FOR_DOCUMENTS = {
    "no_dev",
    "no_group",
    "only_group",
    "no_extra",
    "no_emit_local",
    "package",
    "all_packages",
    "all_groups",
    "all_extras",
    "no_default_groups",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=[*FORMATS, "uv"], help=f"the format to write; uv edits {PYPROJECT}")
    parser.add_argument("locks", nargs="*", metavar="LOCK", help="default: the project's locks; with none, uv solves")
    parser.add_argument("--output-file", "-o", dest="destination", metavar="FILE", help="default: standard output")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if the file would change")
    parser.add_argument("--pins", action="store_true", help="with uv: keep every locked version, not only torch's")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    project = load_project(flags(arguments))
    return _export_uv(project, arguments) if arguments.kind == "uv" else _export_document(project, arguments)


def _export_document(project: Project, arguments: argparse.Namespace) -> int:
    if arguments.pins:
        raise InputError("--pins belongs to `export uv`", "leave it out: this format always has every version")
    destination = None if arguments.destination in (None, "-") else Path(arguments.destination)
    if destination is None and (arguments.check or arguments.format == "json"):
        raise InputError(f"{'--check' if arguments.check else '--format json'} reports on a file", "name it with -o")
    with output.progress() as progress:
        document = export_document(project, arguments.kind, arguments.locks, destination, progress)
    output.findings(document.findings)
    if destination is None:
        sys.stdout.write(document.text)
        return 0
    is_changed = write_document(document, destination, check=arguments.check)
    if arguments.format == "json":
        findings = [finding.to_json() for finding in document.findings]
        output.result_json({"file": str(destination), "changed": is_changed, "findings": findings})
    elif is_changed and arguments.check:
        output.result(f"{destination} is out of date; run the same command without --check")
    elif not output.is_quiet():
        output.result(f"Wrote {destination}" if is_changed else f"{destination} is up to date")
    return int(is_changed and arguments.check)


def _export_uv(project: Project, arguments: argparse.Namespace) -> int:
    if arguments.destination or project.settings.typed & _FOR_DOCUMENTS:
        raise InputError(f"`export uv` writes the whole decision into {PYPROJECT}", "leave out -o and the parts")
    with output.progress() as progress:
        exported = export_uv(project, arguments.locks, progress, write=not arguments.check, pins=arguments.pins)
    is_stale = exported.changed and arguments.check
    if arguments.format == "json":
        output.result_json(_as_json(exported))
        return int(is_stale)
    output.findings(exported.findings)
    if is_stale:
        output.result(f"{PYPROJECT} is out of date; run `accelres export uv{' --pins' * arguments.pins}`")
        return 1
    if output.is_quiet():
        return 0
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
            "pins": [str(pin) for pin in decision.pins],
            "additions": [str(addition) for addition in decision.additions],
            "sources": {name: source.url for name, source in decision.sources.items()},
        }
        for extra, decision in exported.decisions.items()
    ]
    findings = [finding.to_json() for finding in exported.findings]
    return {"file": PYPROJECT, "changed": exported.changed, "decisions": decisions, "findings": findings}
