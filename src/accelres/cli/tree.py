"""`accelres tree`: show what needs what in a lock, and what holds each package back."""

import argparse

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.cli.why import draw
from accelres.lock.tree import Tree, View, branches, trees_of
from accelres.model.errors import InputError
from accelres.support.names import names


def configure(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("locks", nargs="*", metavar="LOCK", help="default: all of the project's")
    option("--outdated", action="store_true", help="show the newest releases, and what holds each package back")
    option("--invert", action="store_true", help="show what needs each package")
    option("--package", dest="tops", action="append", default=[], metavar="NAME", help="start from this package")
    option("-d", "--depth", type=int, metavar="NUMBER", help="show this many levels")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.depth is not None and arguments.depth < 1:
        raise InputError(f"--depth {arguments.depth} would show nothing", "give 1 or more")
    view = View(names(tuple(arguments.tops)), arguments.invert, arguments.depth)
    with output.progress() as progress:
        trees = trees_of(load_project(flags(arguments)), arguments.locks, view, progress, outdated=arguments.outdated)
    output.findings(finding for tree in trees for finding in tree.findings)
    if arguments.format == "json":
        output.result_json({"locks": list(map(_to_json, trees))})
        return 0
    for position, tree in enumerate(trees):
        output.result("\n".join([f"\n{tree.path}" if position else str(tree.path), *draw(branches(tree, view), "")]))
        if arguments.outdated:
            output.result("\nHeld back" if tree.outdated else "\nEvery package is at its newest release")
            for each in tree.outdated.values():
                output.result(f"{each.name} {each.version} (the newest is {each.newest})")
                rows = {"Held by": each.held_by, "To lift": each.lifted_by[:1]}
                output.result_rows((label, "\n".join(lines)) for label, lines in rows.items() if lines)
    return 0


def _to_json(tree: Tree) -> dict[str, object]:
    packages = [
        {
            "name": package.name,
            "version": package.version,
            "needed_by": list(package.via.packages),
            "parts": list(map(str, package.parts)),
            "outdated": (held := tree.outdated.get(package.name))
            and {"newest": held.newest, "held_by": held.held_by, "lifted_by": held.lifted_by},
        }
        for package in tree.packages.values()
    ]
    return {"path": tree.path.as_posix(), "packages": packages}
