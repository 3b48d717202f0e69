"""`accelres sync`, and the options and the report that `add`, `remove` and `run` share with it."""

from __future__ import annotations

import argparse
from contextlib import nullcontext
from typing import TYPE_CHECKING

from accelres.cli import output
from accelres.cli.options import add_format, add_options, flags
from accelres.sync.folder import in_root

if TYPE_CHECKING:
    from accelres.sync.sync import Synced, SyncOptions


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--inexact", action="store_true", help="keep packages that the lock does not list")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    add_format(parser)
    add_part_options(parser)
    add_shared_options(parser)


def add_part_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all-groups", action="store_true", help="lock and install every dependency group")
    parser.add_argument("--all-extras", action="store_true", help="lock and install every extra")
    parser.add_argument("--dev", action="append_const", dest="group", const="dev", help="short for --group dev")
    parser.add_argument(
        "--only-dev", action="append_const", dest="only_group", const="dev", help="short for --only-group dev"
    )
    add_options(parser, "group", "extra", "parts")
    parser.add_argument("--no-index", action="store_true", help="never lock, and take every file from --find-links")


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("environment").add_argument
    add("--active", action="store_true", help="use the active environment instead of .venv")
    add("--system", action="store_true", help="use the first Python on PATH that is in no venv")
    add("--break-system-packages", action="store_true", help="allow a Python that the system manages")
    add("--no-install-project", action="store_true", help="install only the project's dependencies")
    add("--no-guard", action="store_true", help="do not arm the guard")
    add("--reinstall", action="store_true", help="install every package again")
    add("--reinstall-package", action="append", default=[], metavar="NAME", help="install (and build) this one again")
    add("-v", "--verbose", action="store_true", help="show the output of the installer and of builds")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors")
    add_options(parser, "freshness", "target", "torch", "knowledge", "index")
    add_options(parser, "output_file", "constraint", "override", "exclude", "upgrade", "upgrade_package", "same_torch")


def run(arguments: argparse.Namespace) -> int:
    from accelres.sync.sync import Workspace, one_at_a_time

    options = sync_options(arguments, exact=not arguments.inexact)
    options = options._replace(install=options.install._replace(dry_run=arguments.dry_run))
    with (
        in_root(flags(arguments)) as given,
        output.progress() as progress,
        nullcontext() if arguments.dry_run else one_at_a_time(progress),
    ):
        synced = Workspace(given, options, progress).sync()
    if arguments.format == "json":
        output.result_json(to_json(synced, dry_run=arguments.dry_run))
    else:
        show(synced, dry_run=arguments.dry_run, quiet=arguments.quiet)
    return synced.exit_code


def switches(arguments: argparse.Namespace) -> tuple[str, ...]:
    """The options beyond the settings that decide what ends up installed, and where."""
    names = ("active", "system", "no_install_project", "no_guard", "all_groups", "all_extras")
    return tuple(name for name in names if getattr(arguments, name, False))


def sync_options(arguments: argparse.Namespace, *, exact: bool) -> SyncOptions:
    from accelres.install.installer import InstallOptions
    from accelres.support.names import normalise
    from accelres.sync.sync import SyncOptions

    given = switches(arguments)
    install = InstallOptions(
        exact=exact,
        reinstall=[":all:"] if arguments.reinstall else list(map(normalise, arguments.reinstall_package)),
        guard=not arguments.no_guard,
        system=arguments.system,
        break_system_packages=arguments.break_system_packages,
        echo=output.note if arguments.verbose else None,
        no_index=getattr(arguments, "no_index", False),
        project=not arguments.no_install_project,
    )
    return SyncOptions(install, arguments.active, "all_groups" in given, "all_extras" in given, given)


def show(synced: Synced, *, dry_run: bool = False, quiet: bool = False) -> None:
    from accelres.cli import install, lock

    if any(result.changed for result in synced.locks) and not quiet:
        lock.print_locks(synced.locks, not dry_run)
    findings = [*lock.findings_of(synced.locks), *synced.findings]
    said = {finding.rule for finding in findings}
    later = synced.report.findings if synced.report else ()
    findings += [finding for finding in later if finding.severity != "note" or finding.rule not in said]
    output.findings(finding for finding in dict.fromkeys(findings) if not (quiet and finding.severity == "note"))
    if synced.report and not quiet:
        install.show(synced.report._replace(findings=()), dry_run=dry_run)


def to_json(synced: Synced, *, dry_run: bool = False) -> dict[str, object]:
    from accelres.cli import install, lock

    report = synced.report and synced.report._replace(findings=(*synced.findings, *synced.report.findings))
    return {
        "locks": [lock.describe(result, not dry_run) for result in synced.locks],
        "install": report and {"lock": str(synced.path), **install.to_json(report, dry_run=dry_run)},
    }
