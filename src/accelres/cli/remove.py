"""`accelres remove`."""

from __future__ import annotations

import argparse

from accelres.cli import output, sync
from accelres.cli.add import add_section_options, report, section_of
from accelres.cli.options import flags
from accelres.sync.dependencies import remove
from accelres.sync.folder import in_root
from accelres.sync.sync import one_at_a_time


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="+", metavar="NAME", help="the packages to take out")
    add_section_options(parser)


def run(arguments: argparse.Namespace) -> int:
    section, options = section_of(arguments), sync.sync_options(arguments, exact=True)
    with in_root(flags(arguments)) as given, output.progress() as progress, one_at_a_time(progress):
        edited = remove(arguments.packages, section, given, options, progress)
    return report(edited, arguments)
