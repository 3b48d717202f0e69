"""`accelres completion`: print a script that completes commands and options in a shell."""

import argparse
import sys
from collections.abc import Iterator

_FILES = {"FILE", "PATH", "LOCK", "SOURCE"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], help="the shell to print the script for")


def run(arguments: argparse.Namespace) -> int:
    import shtab

    parser = arguments.whole_parser()
    for action in _actions(parser):
        placeholders = str(action.metavar).split("|")
        if _FILES.intersection(placeholders) or action.nargs == argparse.REMAINDER:
            vars(action)["complete"] = shtab.FILE
        elif "DIR" in placeholders:
            vars(action)["complete"] = shtab.DIRECTORY
    sys.stdout.write(shtab.complete(parser, arguments.shell))
    return 0


def _actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from _actions(command)
        else:
            yield action
