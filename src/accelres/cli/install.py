"""`accelres install`, and the report of an install, which the wrappers share."""

import argparse

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.environment.choosing import install_environment
from accelres.install.command import install_fitting
from accelres.install.installer import InstallOptions
from accelres.install.plan import Change
from accelres.install.transaction import InstallReport
from accelres.model.lock import LockedPackage
from accelres.model.release import Installed
from accelres.model.settings import Settings
from accelres.support.names import normalise


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("lock", nargs="?", metavar="LOCK", help="default: the project's lock that fits this machine")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    project = load_project(flags(arguments))
    settings, options = project.settings, install_options(project.settings)
    existing = install_environment(settings.python, project.root, system=settings.system)
    files = [project.lock_file(arguments.lock)] if arguments.lock else project.written_locks()
    with output.progress() as progress:
        path, report = install_fitting(files, existing, options, settings, progress)
    if arguments.format == "json":
        output.result_json({"lock": str(path), **to_json(report, dry_run=options.dry_run)})
    else:
        if not output.is_quiet():
            output.result(f"From {path}")
        show(report, dry_run=options.dry_run)
    return report.exit_code


def install_options(settings: Settings) -> InstallOptions:
    return InstallOptions(
        tool="pip" if settings.installer == "pip" else "uv",
        dry_run=settings.dry_run,
        exact=settings.exact,
        reinstall=[":all:"] if settings.reinstall else list(map(normalise, settings.reinstall_package)),
        guard=not settings.no_guard,
        break_system_packages=settings.break_system_packages,
        no_index=settings.no_index,
        echo=output.note if output.is_verbose() else None,
    )


def show(report: InstallReport, *, dry_run: bool, quiet: bool = False, only_changes: bool = False) -> None:
    output.findings(report.findings)
    plan = report.plan
    if quiet or (output.is_quiet() and not dry_run):
        return
    if report.created:
        output.result(f"{'Would create' if dry_run else 'Created'} {report.prefix}")
    counts = [("install", "installed", len(plan.install)), ("remove", "removed", len(plan.remove))]
    said = " and ".join(f"{future if dry_run else past} {count}" for future, past, count in counts if count)
    if said:
        noun = "package" if (len(plan.remove) or len(plan.install)) == 1 else "packages"
        output.result(f"{f'Would {said}' if dry_run else said.capitalize()} {noun} in {report.prefix}")
    else:
        output.result(f"Nothing to change in {report.prefix}")
    for change in plan.install:
        output.result(f"  {_described(change, change.package.name in report.compiled)}")
    for package in plan.remove:
        output.result(f"  - {package.name} {package.version}")
    if plan.torch and (plan.changes_torch or report.created or not only_changes):
        was = f", was {plan.old_torch}" if plan.old_torch and plan.changes_torch else ""
        guard = "" if dry_run else "; the guard is on" if report.guard else "; the guard is off"
        output.result(f"torch {plan.torch}{was}{guard}")


def to_json(report: InstallReport, *, dry_run: bool) -> dict[str, object]:
    plan = report.plan
    return {
        "environment": str(report.prefix),
        "dry-run": dry_run,
        "created": report.created,
        "install": [
            {**_named(each.package), "replaces": each.replaces, "reason": each.reason} for each in plan.install
        ],
        "remove": [_named(package) for package in plan.remove],
        "torch": plan.torch and {"version": plan.torch.version, "backend": str(plan.torch.backend)},
        "guard": report.guard is not None,
        "findings": [finding.to_json() for finding in report.findings],
    }


def _named(package: LockedPackage | Installed) -> dict[str, str]:
    return {"name": package.name, "version": package.version}


def _described(change: Change, compiled: bool) -> str:
    package = change.package
    notes = filter(None, [change.reason, "built against torch" if compiled or package.compiled else None])
    remark = f" ({text})" if (text := "; ".join(notes)) else ""
    if change.replaces is None:
        return f"+ {package.name} {package.version}{remark}"
    was = "" if change.reason else f"{change.replaces} -> "
    return f"~ {package.name} {was}{package.version}{remark}"
