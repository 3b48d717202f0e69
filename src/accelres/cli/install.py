"""`accelres install`, and the report of an install, which the wrappers share."""

from __future__ import annotations

import argparse

from accelres.cli import output
from accelres.cli.options import add_format, add_options, flags
from accelres.install.command import HARDWARE, install_lock
from accelres.install.installer import InstallOptions
from accelres.install.plan import Change
from accelres.install.transaction import InstallReport
from accelres.model.lock import LockedPackage
from accelres.model.release import Installed
from accelres.support.names import normalise


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("lock", nargs="?", metavar="LOCK", help="default: the lock in this folder that fits this machine")
    add("--installer", choices=("uv", "pip"), default="uv", help="what unpacks the files (default: uv)")
    add("--dry-run", action="store_true", help="show the plan and change nothing")
    add("--exact", action="store_true", help="remove packages that the lock does not list")
    add("--reinstall", action="store_true", help="install every package again")
    add("--reinstall-package", action="append", default=[], metavar="NAME", help="install (and build) this one again")
    add("--no-index", action="store_true", help="take every file from --find-links, as `download` filled it")
    add("--no-guard", action="store_true", help="do not arm the guard")
    add("--system", action="store_true", help="use the first Python on PATH that is in no venv")
    add("--break-system-packages", action="store_true", help="allow a Python that the system manages")
    add("-v", "--verbose", action="store_true", help="show the output of the installer and of builds")
    add_options(parser, "python", "profile", *HARDWARE, "allow_torch_change", "require_hashes")
    add_options(parser, "index_url", "extra_index_url", "find_links", "torch_index_url", "offline", "cache_dir")
    add_options(parser, "refresh", "trusted_host", "parts", "prebuilt_mirror")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    options = InstallOptions(
        arguments.installer,
        dry_run=arguments.dry_run,
        exact=arguments.exact,
        reinstall=[":all:"] if arguments.reinstall else list(map(normalise, arguments.reinstall_package)),
        guard=not arguments.no_guard,
        system=arguments.system,
        break_system_packages=arguments.break_system_packages,
        no_index=arguments.no_index,
        echo=output.note if arguments.verbose else None,
    )
    with output.progress() as progress:
        path, report = install_lock(arguments.lock, flags(arguments), options, progress)
    if arguments.format == "json":
        output.result_json({"lock": str(path), **to_json(report, dry_run=options.dry_run)})
    else:
        output.result(f"From {path}")
        show(report, dry_run=options.dry_run)
    return report.exit_code


def show(report: InstallReport, *, dry_run: bool, quiet: bool = False) -> None:
    output.findings(report.findings)
    plan = report.plan
    if quiet:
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
    if plan.torch:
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
