"""`accelres install`."""

from __future__ import annotations

import argparse

from accelres.cli import installed, output
from accelres.cli.options import add_format, add_options, flags
from accelres.install.apply import Manner
from accelres.install.command import HARDWARE, install_lock
from accelres.support.names import normalise


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("lock", nargs="?", metavar="LOCK", help="default: the lock in this folder that fits this machine")
    add("--installer", choices=("uv", "pip"), default="uv", help="what unpacks the files (default: uv)")
    add("--dry-run", action="store_true", help="show the plan and change nothing")
    add("--exact", action="store_true", help="remove packages that the lock does not list")
    add("--reinstall", action="store_true", help="install every package again")
    add("--reinstall-package", action="append", default=[], metavar="NAME", help="install (and build) this one again")
    add("--no-guard", action="store_true", help="do not arm the guard")
    add("--system", action="store_true", help="use the first Python on PATH that is in no venv")
    add("--break-system-packages", action="store_true", help="allow a Python that the system manages")
    add("-v", "--verbose", action="store_true", help="show the output of the installer and of builds")
    add_options(parser, "python", "profile", *HARDWARE, "allow_torch_change", "require_hashes")
    add_options(parser, "index_url", "extra_index_url", "find_links", "torch_index_url", "offline", "cache_dir")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    manner = Manner(
        arguments.installer,
        dry_run=arguments.dry_run,
        exact=arguments.exact,
        reinstall=[":all:"] if arguments.reinstall else list(map(normalise, arguments.reinstall_package)),
        guard=not arguments.no_guard,
        system=arguments.system,
        break_system_packages=arguments.break_system_packages,
        echo=output.note if arguments.verbose else None,
    )
    with output.progress() as progress:
        path, applied = install_lock(arguments.lock, flags(arguments), manner, progress)
    if arguments.format == "json":
        output.result_json({"lock": str(path), **installed.to_json(applied, dry_run=manner.dry_run)})
    else:
        output.result(f"From {path}")
        installed.show(applied, dry_run=manner.dry_run)
    return 0
