"""`accelres remove`: take requirements out of the project, relock and sync."""

import argparse

from accelres.cli import sync
from accelres.cli.add import add_section_options, report, section_of
from accelres.sync.dependencies import remove


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="+", metavar="NAME", help="the packages to take out")
    add_section_options(parser)


def run(arguments: argparse.Namespace) -> int:
    with sync.opened(arguments, is_exact=True) as (project, request):
        edited = remove(project, request, arguments.packages, section_of(arguments, project))
    return report(edited, arguments)
