"""`accelres sync`, and the request and the report that `add`, `remove` and `run` share with it."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout

from accelres.cli import install, output
from accelres.cli.loading import load_project
from accelres.cli.lock import trial_of
from accelres.cli.options import add_format, add_test, flags
from accelres.cli.requests import add_dev_options, checksum_of
from accelres.cli.summary import describe, findings_of, print_locks
from accelres.inputs.project import read_project
from accelres.model.errors import RefusalError
from accelres.model.progress import Progress
from accelres.model.trial import UNDER_TEST
from accelres.project.project import Project
from accelres.project.root import find_project, find_root
from accelres.sync.command import Synced, Syncer, SyncRequest, one_at_a_time


def configure(parser: argparse.ArgumentParser) -> None:
    add_dev_options(parser)
    add_test(parser)
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    with opened(arguments, is_exact=True) as (project, request):
        synced = Syncer(project, request).sync()
    settings = project.settings
    if arguments.format == "json":
        output.result_json(to_json(synced, dry_run=settings.dry_run))
    else:
        show(synced, dry_run=settings.dry_run)
    return synced.exit_code


@contextmanager
def opened(arguments: argparse.Namespace, *, is_exact: bool) -> Iterator[tuple[Project, SyncRequest]]:
    """Wait for other commands on the project, and then read it. `is_exact` is the command's default."""
    if UNDER_TEST in os.environ:
        raise RefusalError("a test's command cannot change the project", "leave this out: the lock is installed for it")
    given, root, nearest = flags(arguments), find_root(), find_project()
    if nearest != root and not given.keys() & {"package", "all_packages"}:
        given["package"] = (read_project(nearest).name,)
    with output.progress() as progress, nullcontext() if "dry_run" in given else one_at_a_time(root, progress):
        project = load_project(given, root=root)
        yield project, request_of(arguments, project, progress, is_exact=is_exact)


def request_of(arguments: argparse.Namespace, project: Project, progress: Progress, *, is_exact: bool) -> SyncRequest:
    settings = project.settings
    options = install.install_options(settings)._replace(
        exact=settings.exact or (is_exact and not settings.inexact), project=not settings.no_install_project
    )
    return SyncRequest(options, checksum_of(flags(arguments)), progress, trial_of(arguments, settings))


def show_before_running(synced: Synced) -> None:
    """Say what changed, if anything did, and refuse to go on with a broken environment."""
    report = synced.report
    is_news = any(result.changed for result in synced.locks) or (report and (report.plan.install or report.plan.remove))
    with redirect_stdout(sys.stderr):  # Standard output belongs to the command.
        show(synced, quiet=not is_news)
    if synced.exit_code:
        raise RefusalError("the environment is not whole, so nothing was run", "mend it, or pass --no-sync")


def show(synced: Synced, *, dry_run: bool = False, quiet: bool = False, only_changes: bool = False) -> None:
    """Print the locks that changed, the findings and the install. `only_changes` leaves out what was so before."""
    quiet = quiet or (output.is_quiet() and not dry_run)
    if any(result.changed for result in synced.locks) and not quiet:
        print_locks(synced.locks, not dry_run, only_changes=only_changes)
    findings = [*findings_of(synced.locks), *synced.findings]
    said = {finding.rule for finding in findings}
    later = synced.report.findings if synced.report else ()
    findings += [finding for finding in later if finding.severity != "note" or finding.rule not in said]
    output.findings(finding for finding in dict.fromkeys(findings) if not (quiet and finding.severity == "note"))
    if synced.report and not quiet:
        if synced.profile:
            output.result(f"Profile {synced.profile}, from {synced.path}")
        install.show(synced.report._replace(findings=()), dry_run=dry_run, only_changes=only_changes)


def to_json(synced: Synced, *, dry_run: bool = False) -> dict[str, object]:
    report = synced.report and synced.report._replace(findings=(*synced.findings, *synced.report.findings))
    return {
        "locks": [describe(result, not dry_run) for result in synced.locks],
        "install": report
        and {"lock": str(synced.path), "profile": synced.profile, **install.to_json(report, dry_run=dry_run)},
    }
