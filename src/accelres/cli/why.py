"""`accelres why`: explain a package's locked version."""

import argparse
from collections.abc import Iterator, Sequence

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.lock.reasons import Reasons, Requirer
from accelres.lock.why import why

_REASONS_FOR_EACH_LOCK = 2


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="PACKAGE")
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="as for `lock`; needed only if there is no lock yet"
    )
    parser.add_argument(
        "--lock", "-o", dest="output_file", metavar="FILE", help="the lock (default: requirements.lock)"
    )
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    with output.progress() as progress:
        answers = why(load_project(flags(arguments)), arguments.package, progress)
    if arguments.format == "json":
        described = [
            answer._asdict() | {"needed_by": [node.to_json() for node in answer.needed_by]} for answer in answers
        ]
        output.result_json({"locks": described})
    elif len(answers) == 1:
        output.result("\n".join([_standing(answers[0]), *draw(_sections(answers[0]), "")]))
    else:
        output.result("\n".join(_side_by_side(answers)))
    return 0


def _side_by_side(answers: Sequence[Reasons]) -> Iterator[str]:
    """Give only the deciding reasons for each of several locks, and group the locks that agree."""
    locks: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for answer in answers:
        reasons = answer.held_by[:_REASONS_FOR_EACH_LOCK] or answer.build[-1:]
        locks.setdefault((_standing(answer), tuple(reasons)), []).append(answer.lock)
    for (standing, lines), paths in locks.items():
        yield f"{standing} in {', '.join(paths)}"
        yield from draw(list(map(Requirer, lines)), "")
    yield f"Add --profile NAME to see what needs {answers[0].name} there, and what would lift it."


def _standing(answer: Reasons) -> str:
    newest = f"the newest is {answer.newest}" if answer.held_by else "the newest for this target"
    return f"{answer.name} {answer.version} ({newest})"


def _sections(answer: Reasons) -> list[Requirer]:
    lists = {"this build": answer.build, "held by": answer.held_by, "to lift it": answer.lifted_by}
    return [Requirer("needed by", answer.needed_by)] + [
        Requirer(title, tuple(map(Requirer, lines))) for title, lines in lists.items() if lines
    ]


def draw(nodes: Sequence[Requirer], indent: str) -> Iterator[str]:
    for count, node in enumerate(nodes, 1):
        branch, stem = ("└─ ", "   ") if count == len(nodes) else ("├─ ", "│  ")
        yield f"{indent}{branch}{node.text}"
        yield from draw(node.children, indent + stem)
