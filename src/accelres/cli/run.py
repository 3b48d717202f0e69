"""`accelres run`. With nothing to install, it reads one record and starts the command."""

from __future__ import annotations

import argparse
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from accelres.cli import output, sync
from accelres.cli.options import Parser, flags
from accelres.model.errors import RefusalError
from accelres.sync.folder import LastSync, Launch, in_root
from accelres.sync.launch import start


def run_raw(words: list[str]) -> int:
    parser = Parser(
        "accelres run",
        "%(prog)s [OPTIONS] COMMAND [ARGUMENT ...]",
        "install what the lock needs, then run a command in the project's environment",
        formatter_class=partial(argparse.HelpFormatter, max_help_position=32, width=110),
        allow_abbrev=False,
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="a program, or a .py file")
    parser.add_argument("-m", "--module", nargs=argparse.REMAINDER, help="run a Python module instead")
    parser.add_argument("--exact", action="store_true", help="remove packages that the lock does not list")
    sync.add_part_options(parser)
    sync.add_shared_options(parser)
    arguments = parser.parse_args(words)
    command = arguments.command
    if arguments.module:
        command = ["python", "-m", *arguments.module, *command]
    elif command[:1] == ["--"]:
        command = command[1:]
    if not command or not command[0]:
        parser.error("name a command, as in: accelres run python train.py")
    with in_root(flags(arguments)) as given:
        launch = _as_last_time(arguments, given) or _after_syncing(arguments, given)
    # A program that calls `accelres.main` expects to get the exit code back.
    return start(command, launch, replace=sys.argv[2:] == words)


def _as_last_time(arguments: argparse.Namespace, given: dict[str, Any]) -> Launch | None:
    if (
        arguments.exact
        or arguments.reinstall
        or arguments.reinstall_package
        or arguments.upgrade
        or arguments.upgrade_package
    ):
        return None
    last = LastSync.load(Path.cwd())
    return last.launch if last and last.answers(given, sync.switches(arguments)) else None


def _after_syncing(arguments: argparse.Namespace, given: dict[str, Any]) -> Launch:
    from accelres.sync.sync import Synced, Workspace, one_at_a_time

    with output.progress() as progress, one_at_a_time(progress):
        if launch := _as_last_time(arguments, given):
            return launch  # Another rank has just done the work.
        project = Workspace(given, sync.sync_options(arguments, exact=arguments.exact), progress)
        synced = Synced(findings=project.unfinished()) if project.settings.no_sync else project.sync()
        launch = project.launch()
    report = synced.report
    is_news = any(result.changed for result in synced.locks) or (report and (report.plan.install or report.plan.remove))
    with redirect_stdout(sys.stderr):  # Standard output belongs to the command.
        sync.show(synced, quiet=arguments.quiet or not is_news)
    if synced.exit_code:
        raise RefusalError("the environment is not whole, so nothing was run", "mend it, or pass --no-sync")
    return launch
