"""`accelres add`, and what `remove` shares with it."""

import argparse
from pathlib import Path

from accelres.cli import output, sync
from accelres.cli.options import add_format, add_test
from accelres.inputs.project import read_project
from accelres.inputs.workspace import members_in
from accelres.model.errors import InputError
from accelres.project.parts import require_among
from accelres.project.project import Project
from accelres.support.names import names, normalise
from accelres.sync.dependencies import Edited, Section, add, parse_requirements


def configure(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("packages", nargs="*", metavar="REQUIREMENT", help="a name with or without a range, a path, or NAME @ URL")
    option("-r", "--requirements", action="append", default=[], type=Path, metavar="FILE", help="add all that it lists")
    option("--editable", action="store_true", help="install these folders as editable")
    option("--raw", action="store_true", help="write it as typed: add no lower bound, and keep a URL's login")
    option("-m", "--marker", metavar="EXPRESSION", help="only for machines on which this marker holds")
    add_section_options(parser)


def add_section_options(parser: argparse.ArgumentParser) -> None:
    section = parser.add_mutually_exclusive_group().add_argument
    section("--dev", action="store_const", dest="in_group", const="dev", help="short for --group dev")
    section("--group", dest="in_group", type=normalise, metavar="NAME", help="in this dependency group")
    section("--optional", type=normalise, metavar="EXTRA", help="in this extra")
    add_format(parser)
    add_test(parser)


def run(arguments: argparse.Namespace) -> int:
    wanted = parse_requirements(arguments.packages, arguments.requirements, editable=arguments.editable)
    if not wanted:
        raise InputError("there is nothing to add", "name a package, as in `accelres add torch`")
    if arguments.marker:
        wanted = [new.under(arguments.marker) for new in wanted]
    with sync.opened(arguments, is_exact=False) as (project, request):
        edited = add(project, request, wanted, section_of(arguments, project), is_raw=arguments.raw)
    return report(edited, arguments)


def section_of(arguments: argparse.Namespace, project: Project) -> Section:
    settings, member = project.settings, None
    if len(settings.package) > 1:
        raise InputError("this command edits one member at a time", "name one with --package")
    for name in names(settings.package):
        members = members_in(project.root)
        require_among("package", sorted({*members, read_project(project.root).name} - {""}), [name])
        member = members.get(name)
    named = settings.profile if "profile" in settings.typed else ()
    profiles = tuple(name for name in dict.fromkeys(named) if name in project.layers.profiles)
    if profiles and (arguments.in_group or arguments.optional):
        raise InputError("a profile's packages are in no other group or extra", "leave out one of the two options")
    return Section(arguments.in_group, arguments.optional, None if profiles else member, profiles)


def report(edited: Edited, arguments: argparse.Namespace) -> int:
    if arguments.format == "json":
        output.result_json({"edited": list(edited.files), **sync.to_json(edited.synced)})
        return edited.synced.exit_code
    if edited.files and not output.is_quiet():
        output.result(f"Wrote {', '.join(edited.files)}")
    sync.show(edited.synced, only_changes=True)
    return edited.synced.exit_code
