"""One install of accelres against another, in turn: `python benchmarks/against_release.py NEW OLD [stacks] [hard]`.

NEW and OLD are `accelres` programs. Install both from wheels, since a checkout also looks for edited rules.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from against_uv import DATE, PYTHON, in_turn, row
from running import AGAIN, STACKS, Question, hard_stacks, measure

Ratios = Iterator[tuple[str, float]]


def stacks(programs: list[str], scratch: Path) -> Ratios:
    for file in sorted(STACKS.glob("*.in")):
        locks, checks = [], []
        for side, program in enumerate(programs):
            folder = scratch / f"{file.stem}-{side}"
            question = Question(folder / "project", folder / "cache", file.read_text(), DATE, PYTHON)
            locks.append(partial(question.accelres, program=program))
            checks.append(partial(measure, [program, "check", "requirements.lock"], question.folder))
        new, old = (lock() for lock in locks)
        yield "empty cache", new.seconds / old.seconds
        yield "peak memory", new.megabytes / old.megabytes
        work = {"full solve": [partial(lock, *AGAIN) for lock in locks]}
        if new.code == old.code == 0:
            work |= {"nothing changed": locks, "check": checks}
        for name, commands in work.items():
            new_seconds, old_seconds = in_turn(*commands)
            yield name, new_seconds / old_seconds


def hard(programs: list[str], scratch: Path) -> Ratios:
    for name, lines, date, python in hard_stacks():
        locks = []
        for side, program in enumerate(programs):
            question = Question(scratch / f"{name}-{side}", scratch / f"cache-{side}", lines, date, python)
            locks.append(partial(question.accelres, program=program))
        new, old = (lock() for lock in locks)
        yield "hard, first run", new.seconds / old.seconds
        new_seconds, old_seconds = in_turn(*(partial(lock, *AGAIN) for lock in locks), 3)
        yield "hard, from the cache", new_seconds / old_seconds


def main() -> None:
    parts = {"stacks": stacks, "hard": hard}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs=2, metavar="PROGRAM")
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), default=list(parts))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    row("new against old", "mean", "best", "worst")
    for part in arguments.parts:
        columns = defaultdict(list)
        with tempfile.TemporaryDirectory() as scratch:
            for name, ratio in parts[part](arguments.programs, Path(scratch)):
                columns[name].append(ratio)
        for name, ratios in columns.items():
            row(name, *(f"{summary(ratios):.2f}x" for summary in (geometric_mean, min, max)))


if __name__ == "__main__":
    main()
