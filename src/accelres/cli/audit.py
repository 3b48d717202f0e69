"""`accelres audit`: report the known vulnerabilities of a lock or an environment."""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from datetime import date

from accelres.audit.command import Affected, Audit, audit_environment, audit_lock, fix_locks
from accelres.audit.vulnerabilities import SEVERITIES
from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.cli.summary import describe, findings_of, print_locks
from accelres.environment.choosing import chosen_environment
from accelres.lock.command import Locked
from accelres.lock.pinned import default_lock
from accelres.model.errors import InputError
from accelres.model.progress import Progress
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.support.names import some_of

_DAY_SECONDS = 86400


def configure(parser: argparse.ArgumentParser) -> None:
    summary = "locks or pinned files (default: the project's locks; with none, or with --python, an environment)"
    parser.add_argument("files", nargs="*", metavar="FILE", help=summary)
    parser.add_argument("--fix", action="store_true", help="move what can move, and lock again")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    project = load_project(flags(arguments))
    files = _files(project, arguments.files)
    locked: list[Locked] = []
    with output.progress() as progress:
        if arguments.fix and not files:
            raise InputError(
                "--fix changes a lock, and not an environment", "run `accelres lock`, and leave out --python"
            )
        if arguments.fix and (locked := fix_locks(project, files, progress)):
            project = project.reread()
            files = [project.lock_file(file.path, file.profile) for file in files]
        audits = [audit_lock(project, file, progress) for file in files] or [_of_environment(project, progress)]
    is_written = not any(result.solved.error for result in locked)
    if arguments.format == "json":
        locks = {"locks": [describe(result, is_written) for result in locked]} if arguments.fix else {}
        output.result_json({"audits": list(map(_as_json, audits)), **locks})
    else:
        if locked:
            print_locks(locked, is_written)
        for audit in audits:
            _print(audit)
    output.findings([*findings_of(locked), *(finding for audit in audits for finding in audit.findings)])
    return int(any(audit.affected for audit in audits))


def _files(project: Project, named: list[str]) -> list[LockFile]:
    """Return the files to audit, or none if it is an environment's turn."""
    if named or "python" in project.settings.typed:
        return list(map(project.lock_file, named))
    if project.lock_paths or "profile" in project.settings.typed:
        return project.written_locks()
    try:
        return [default_lock(project)]
    except InputError:
        return []


def _of_environment(project: Project, progress: Progress) -> Audit:
    interpreter = chosen_environment(project.settings.python, [project.root])
    if interpreter is None:
        raise InputError("there is no lock or environment here", "run `accelres lock`, or name a file or --python")
    return audit_environment(interpreter, project.settings, progress)


def _print(audit: Audit) -> None:
    for each in audit.affected:
        output.result(f"{each.name} {each.version}")
        fixes = [f"fixed in {found.fixed}" if found.fixed else "no fix is named" for found in each.vulnerabilities]
        width = max(map(len, fixes))
        rows = [
            (found.id, f"{found.severity:8}  {fix:{width}}  {found.summary}".rstrip())
            for found, fix in zip(each.vulnerabilities, fixes, strict=True)
        ]
        output.result_rows([*rows, *_move_rows(each)])
        output.result()
    counts = Counter(found.severity for each in audit.affected for found in each.vulnerabilities)
    packages = output.counted(audit.checked, "package")
    if counts:
        kinds = ", ".join(f"{counts[severity]} {severity}" for severity in SEVERITIES if counts[severity])
        noun = "vulnerability" if counts.total() == 1 else "vulnerabilities"
        output.result(
            f"{audit.subject}: {counts.total()} known {noun} in {len(audit.affected)} of {packages} ({kinds})"
        )
    else:
        output.result(f"{audit.subject}: no known vulnerability in {packages}")
    output.result_rows(_summary_rows(audit))


def _move_rows(affected: Affected) -> Iterator[tuple[str, str]]:
    if move := affected.move:
        if move.to:
            yield "Can move", f"to {move.to}" + (f", with {some_of(move.along)}" if move.along else "")
        if move.held_by:
            yield "Then held" if move.to else "Held", "\n".join(move.held_by)


def _summary_rows(audit: Audit) -> Iterator[tuple[str, str]]:
    is_old = time.time() - audit.fetched > _DAY_SECONDS
    yield "Advisories", audit.source + (f", as cached on {date.fromtimestamp(audit.fetched)}" if is_old else "")
    if audit.unchecked:
        yield "Not checked", f"{', '.join(audit.unchecked)} (not from the default index)"
    if audit.ignored:
        yield "Ignored", ", ".join(audit.ignored)
    if audit.fixed_pins and (movable := [each.name for each in audit.affected if each.move and each.move.to]):
        yield "Next", f"`accelres audit --fix` moves {some_of(movable)}"


def _as_json(audit: Audit) -> dict[str, object]:
    packages = [
        {
            "name": each.name,
            "version": each.version,
            "vulnerabilities": [found.to_json() for found in each.vulnerabilities],
            "move": each.move._asdict() if each.move else None,
        }
        for each in audit.affected
    ]
    return {
        "subject": audit.subject,
        "advisories": audit.source,
        "checked": audit.checked,
        "unchecked": audit.unchecked,
        "ignored": audit.ignored,
        "packages": packages,
        "findings": [finding.to_json() for finding in audit.findings],
    }
