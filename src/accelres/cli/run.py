"""`accelres run`. With nothing to install, it reads one record and starts the command."""

import argparse
import codecs
import os
import re
import sys
from pathlib import Path

from accelres.cli.options import flags
from accelres.cli.requests import add_dev_options, checksum_of
from accelres.model.errors import InputError
from accelres.model.options import Trait, variable_of
from accelres.model.settings import options_with
from accelres.model.trial import UNDER_TEST
from accelres.project.root import find_root
from accelres.sync.launch import start
from accelres.sync.record import LastSync, Launch


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] COMMAND [ARGUMENT ...]"
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="a program, or a .py file")
    parser.add_argument("-m", "--module", nargs=argparse.REMAINDER, help="run a Python module instead")
    summary = "lend this package to the run, around the locked torch"
    parser.add_argument("-w", "--with", dest="lent", action="append", metavar="PACKAGE", help=summary)
    parser.set_defaults(test=None, test_imports=False)
    add_dev_options(parser)


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command
    if arguments.module:
        command = ["python", "-m", *arguments.module, *command]
    elif command[:1] == ["--"]:
        command = command[1:]
    if not command or not command[0]:
        raise InputError("there is nothing to run", "name a command, as in: accelres run python train.py")
    launch = _under_test() or _of_script(arguments, command[0]) or _as_last_time(arguments) or _after_syncing(arguments)
    if arguments.lent:
        from accelres.cli.side import with_packages

        launch = with_packages(arguments, launch)
    # A program that calls `accelres.main` expects to get the exit code back.
    return start(command, launch, replace=arguments.command_line == sys.argv[1:])


def _under_test() -> Launch | None:
    """Return the scratch environment, if this is part of the command of `--test`. It is already activated."""
    prefix = os.environ.get(UNDER_TEST)
    return Launch(prefix, is_venv=True, paths={}, constraints={}) if prefix else None


def _of_script(arguments: argparse.Namespace, file: str) -> Launch | None:
    """Return the environment of a PEP 723 script, unless an option names another one."""
    if not file.lower().endswith((".py", ".pyw")) or flags(arguments).keys() & {"active", "system", "no_sync"}:
        return None
    try:
        text = Path(file).read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    except OSError:
        return None
    block = re.search(rb"(?m)^# /// script[ \t]*$(?:\n#.*)*", text)
    if block is None:
        return None
    from accelres.cli.side import for_script

    return for_script(arguments, file, text, block[0])


def _as_last_time(arguments: argparse.Namespace) -> Launch | None:
    """Return the launch of the last sync, if that had the same options and nothing has changed since."""
    given, root = flags(arguments), find_root()
    last = LastSync.load(root)
    if last is None or given.keys() & options_with(Trait.RELOCKS | Trait.REINSTALLS):
        return None
    names_environment = given.keys() & {"python", "active", "system"} or variable_of("python") in os.environ
    if "no_sync" in given and not names_environment:
        is_answered = last.launch.prefix == str(root.resolve() / (os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"))
    else:
        # A sync that checked the lock also answers a request that would not check it.
        unfrozen = {name: value for name, value in given.items() if name != "frozen"}
        is_answered = last.request in (checksum_of(given), checksum_of(unfrozen))
    return last.launch if is_answered and last.is_intact and last.fits_here else None


def _after_syncing(arguments: argparse.Namespace) -> Launch:
    from accelres.cli import sync  # The fast path does without all of this.
    from accelres.sync.command import Synced, Syncer

    with sync.opened(arguments, is_exact=False) as (project, request):
        if launch := _as_last_time(arguments):
            return launch  # Another rank has just done the work.
        syncer = Syncer(project, request._replace(may_remake=False))
        synced = Synced(findings=syncer.check_as_it_is()) if project.settings.no_sync else syncer.sync()
        launch = syncer.launch()
    sync.show_before_running(synced)
    return launch
