"""`accelres why`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

from accelres.cli import output
from accelres.cli.options import add_format, add_options, flags
from accelres.lock.why import Reasons, Requirer, why


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="PACKAGE")
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="as for `lock`; needed only if there is no lock yet"
    )
    parser.add_argument(
        "--lock", "-o", dest="output_file", metavar="FILE", help="the lock (default: requirements.lock)"
    )
    add_format(parser)
    add_options(parser, "target", "torch", "knowledge", "index", "constraint", "override", "exclude", "extra", "group")


def run(arguments: argparse.Namespace) -> int:
    with output.progress() as progress:
        answers = why(arguments.package, flags(arguments), progress)
    if arguments.format == "json":
        described = [
            answer._asdict() | {"needed_by": [node.to_json() for node in answer.needed_by]} for answer in answers
        ]
        output.result_json({"locks": described})
        return 0
    for answer in answers:
        is_newest = not answer.held_by
        standing = "the newest for this target" if is_newest else f"the newest is {answer.newest}"
        output.result(f"{answer.name} {answer.version} ({standing}){f' in {answer.lock}' if len(answers) > 1 else ''}")
        for line in _draw(_sections(answer), ""):
            output.result(line)
    return 0


def _sections(answer: Reasons) -> list[Requirer]:
    lists = {"this build": answer.build, "held by": answer.held_by, "to lift it": answer.lifted_by}
    return [Requirer("needed by", answer.needed_by)] + [
        Requirer(title, tuple(map(Requirer, lines))) for title, lines in lists.items() if lines
    ]


def _draw(nodes: Sequence[Requirer], indent: str) -> Iterator[str]:
    for count, node in enumerate(nodes, 1):
        branch, stem = ("└─ ", "   ") if count == len(nodes) else ("├─ ", "│  ")
        yield f"{indent}{branch}{node.text}"
        yield from _draw(node.children, indent + stem)
