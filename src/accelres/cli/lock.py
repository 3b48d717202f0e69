"""`accelres lock`: resolve the requirements and write the locks."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, add_test, flags
from accelres.cli.summary import describe, findings_of, print_locks
from accelres.lock.command import Locked, LockRequest, lock
from accelres.lock.job import job_of
from accelres.model.errors import InputError
from accelres.model.settings import OPTIONS, Settings
from accelres.model.trial import Trial
from accelres.model.uv_options import options_of_uv
from accelres.project.affected import locks_around
from accelres.project.project import Project


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=OPTIONS["sources"].help)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if the lock would change")
    parser.add_argument(
        "--changed", action="store_true", help="take the SOURCEs as changed files, and relock the locks made from them"
    )
    add_test(parser)
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    given = flags(arguments)
    arguments.check |= not {"locked", "frozen"}.isdisjoint(options_of_uv({}))  # `uv lock` writes nothing then either.
    results: list[Locked] = []
    with output.progress() as progress:
        request = LockRequest(check=arguments.check, progress=progress)
        for project, own in _affected(given, request) if arguments.changed else [(load_project(given), request)]:
            if trial := trial_of(arguments, project.settings):
                from accelres.trial.command import lock_with_test  # Only a test loads the installer.

                results += lock_with_test(project, own, trial)
            else:
                results += lock(project, own)
    failed = any(result.solved.error for result in results)
    written = not (arguments.check or failed)
    code = int(failed or (arguments.check and any(result.changed for result in results)))
    if arguments.format == "json":
        output.result_json({"locks": [describe(result, written) for result in results]})
    elif results and (code or not output.is_quiet()):
        print_locks(results, written)
    output.findings(findings_of(results))
    return code


def trial_of(arguments: argparse.Namespace, settings: Settings) -> Trial | None:
    """Return the test that the flags ask for. Only a flag can ask, because a test runs downloaded code."""
    if arguments.test is None and not arguments.test_imports:
        return None
    if arguments.test is not None and not (settings.test or "").strip():
        raise InputError("--test has no command", 'write --test "pytest -x", or set `test` in [tool.accelres]')
    command = None if arguments.test is None else settings.test
    return Trial(command, arguments.test_imports, seconds=settings.test_timeout, runs=settings.test_runs)


def _affected(given: dict[str, Any], request: LockRequest) -> Iterator[tuple[Project, LockRequest]]:
    """Find the existing locks that the changed files concern, project by project."""
    changed = [Path(file) for file in given.pop("sources", ())]
    for root, paths in locks_around(changed).items():
        project = load_project(given, root=root)
        files = [project.lock_file(path) for path in paths]
        # Profiles are solved together, so that they stay aligned.
        affected = [file for file in files if any(map(file.depends_on, changed))]
        if any(file.profile for file in affected):
            affected = [file for file in files if file.profile or file in affected]
        if affected:
            yield project, request._replace(jobs=[job_of(project, file) for file in affected])
