"""Turn the table of options into a command's flags."""

import argparse
from typing import Any, NoReturn

from accelres.model.options import Trait, flag_of
from accelres.model.settings import DEFAULTS, OPTIONS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from accelres.cli.usage import usage_error

        raise usage_error(message, self.prog, self._option_string_actions)


def add_common(parser: argparse.ArgumentParser) -> None:
    """Give the parser the flags that every command takes, before or after its name."""
    option = parser.add_argument_group("every command").add_argument
    option("-q", "--quiet", action="store_true", help="print only warnings, errors and the answer to a question")
    option("-v", "--verbose", action="store_true", help="show settings, steps, requests and the installer's output")
    option("--directory", metavar="DIR", help="work as if started in this folder")


def add_options(parser: argparse.ArgumentParser, command: str) -> None:
    """Give the parser every option that the table lists for the command."""
    sections: dict[str, Any] = {}
    for name, option in OPTIONS.items():
        if command not in option.commands.split():
            continue
        if option.section not in sections:
            sections[option.section] = parser.add_argument_group(option.section)
        is_repeated = DEFAULTS[name] == () or Trait.OLDEST in option.traits
        taking = {"action": "append" if is_repeated else "store", "metavar": option.metavar}
        how = taking if option.metavar else {"action": "store_true", "default": None}
        sections[option.section].add_argument(flag_of(name), *option.aliases, dest=name, help=option.help, **how)


def add_format(parser: argparse.ArgumentParser, *more: str) -> None:
    parser.add_argument("--format", choices=["text", "json", *more], default="text", help="how to print the result")


def add_test(parser: argparse.ArgumentParser) -> None:
    summary = "run this, or `test` of [tool.accelres], in a scratch environment, and move versions until it passes"
    parser.add_argument("--test", nargs="?", const="", metavar="COMMAND", help=summary)
    summary = "as --test, importing the listed packages and what the code imports"
    parser.add_argument("--test-imports", action="store_true", help=summary)


def flags(arguments: argparse.Namespace, command: str = "") -> dict[str, Any]:
    """Return the options of the table that were given on the command line, or only those of `command`."""
    names = (name for name, option in OPTIONS.items() if not command or command in option.commands.split())
    given = {name: getattr(arguments, name, None) for name in names}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items() if value}
