"""accelres against uv, run in turn on the same stacks.

    python benchmarks/against_uv.py [default] [stacks] [hard] [scale]

`default` compares a lock that reads the wheels with `--no-verify` and with uv. The other parts use `--no-verify`.
"""

from __future__ import annotations

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median

from running import ACCELRES, AGAIN, STACKS, Question, Run, hard_stacks, measure
from synthetic import write_index

DATE, PYTHON, REPEATS = "2026-12-20", "3.11", 5


def row(name: str, *cells: str) -> None:
    print(name.ljust(22) + "".join(cell.rjust(14) for cell in cells), flush=True)


def in_turn(ours: Callable[[], Run], theirs: Callable[[], Run], repeats: int = REPEATS) -> tuple[float, float]:
    """Median seconds of each, alternating so that a busy moment hits both."""
    pairs = [(ours(), theirs()) for _ in range(repeats)]
    failed = next((run for pair in pairs for run in pair if run.code not in (0, 1)), None)
    if failed:
        raise SystemExit(f"a measured command failed:\n{failed.text}")
    return median(pair[0].seconds for pair in pairs), median(pair[1].seconds for pair in pairs)


def default(scratch: Path) -> bool:
    """Processor seconds with an empty cache and with a full one. False if the reading costs a stack its lock."""
    taken: dict[str, list[list[float]]] = {"cold": [], "warm": []}
    agreed = True
    row("stack", "cold: default", "--no-verify", "uv", "warm: default", "--no-verify", "uv")
    for file in sorted(STACKS.glob("*.in")):
        read, plain = (
            Question(scratch / name, scratch / f"{name}-cache", file.read_text(), DATE, PYTHON)
            for name in (file.stem, f"{file.stem}-plain")
        )
        cold = [plain.accelres()]
        if cold[0].code:
            continue  # There is nothing to read.
        cold = [read.accelres(reads=True), *cold, plain.uv()]
        agreed &= cold[0].code == 0
        rounds = [(read.accelres(*AGAIN, reads=True), plain.accelres(*AGAIN), plain.uv("--offline")) for _ in range(3)]
        taken["cold"].append([run.processor_seconds for run in cold])
        taken["warm"].append([median(run.processor_seconds for run in runs) for runs in zip(*rounds, strict=True)])
        row(file.stem, *(f"{seconds:.2f}" for rows in taken.values() for seconds in rows[-1]))
    for name, rows in taken.items():
        added = [read - plain for read, plain, _ in rows]
        ours, bare = (geometric_mean(each[column] / each[2] for each in rows) for column in (0, 1))
        print(f"{name}: reading adds a median of {median(added):.2f} s, and at most {max(added):.2f} s")
        print(f"{name}: against uv, the default takes {ours:.1f}x and --no-verify {bare:.1f}x")
    return agreed


def stacks(scratch: Path) -> bool:
    columns: dict[str, list[float]] = {"cold": [], "warm": [], "idle lock": [], "check": []}
    agreed = True
    row("stack", "exit", "cold s (uv)", "warm s (uv)", "idle lock", "check", "peak MB (uv)")
    for file in sorted(STACKS.glob("*.in")):
        question = Question(scratch / file.stem, scratch / f"{file.stem}-cache", file.read_text(), DATE, PYTHON)
        theirs, ours = question.uv(), question.accelres()
        warm = in_turn(lambda q=question: q.accelres(*AGAIN), lambda q=question: q.uv("--offline"))
        agreed &= ours.code == theirs.code
        columns["cold"].append(ours.seconds / theirs.seconds)
        columns["warm"].append(warm[0] / warm[1])
        quick = ["", ""]
        if ours.code == 0:
            check = lambda q=question: measure([ACCELRES, "check", "requirements.lock"], q.folder)  # noqa: E731
            for place, (name, command) in enumerate({"idle lock": question.accelres, "check": check}.items()):
                own, python = in_turn(command, lambda: measure([sys.executable, "-c", "pass"], scratch))
                columns[name].append(own / python)
                quick[place] = f"{own / python:.1f}x"
        times = f"{ours.seconds:.1f} ({theirs.seconds:.1f})", f"{warm[0]:.2f} ({warm[1]:.2f})"
        row(file.stem, f"{ours.code}/{theirs.code}", *times, *quick, f"{ours.megabytes:.0f} ({theirs.megabytes:.0f})")
    print("geometric means:", ", ".join(f"{name} {geometric_mean(ratios):.2f}x" for name, ratios in columns.items()))
    return agreed


def hard(scratch: Path) -> bool:
    """False if the two disagree on whether a stack is solvable, or uv rejects a lock."""
    first_ratios, warm_ratios, agreed = [], [], True
    row("stack", "exit", "uv accepts", "first s (uv)", "warm", "with rules", "exit")
    for name, lines, date, python in hard_stacks():
        question = Question(scratch / name, scratch / "cache", lines, date, python)
        theirs, ours = question.uv(), question.accelres("--no-rules")
        first_ratios.append(ours.seconds / theirs.seconds)
        accepted = ours.code != 0 or question.uv_accepts_the_lock()
        agreed &= accepted and ours.code == theirs.code
        plain = in_turn(lambda q=question: q.accelres("--no-rules", *AGAIN), lambda q=question: q.uv("--offline"), 3)
        (question.folder / "requirements.lock").unlink(missing_ok=True)
        ruled = question.accelres()
        known = in_turn(lambda q=question: q.accelres(*AGAIN), lambda q=question: q.uv("--offline"), 3)
        warm_ratios += [plain[0] / plain[1], known[0] / known[1]]
        verdict = "-" if ours.code else "yes" if accepted else "NO"
        times = f"{ours.seconds:.1f} ({theirs.seconds:.1f})", f"{warm_ratios[-2]:.1f}x", f"{warm_ratios[-1]:.1f}x"
        row(name, f"{ours.code}/{theirs.code}", verdict, *times, str(ruled.code))
    for name, ratios in {"first": first_ratios, "warm": warm_ratios}.items():
        over = sum(ratio > 5 for ratio in ratios)
        print(f"{name}: geometric mean {geometric_mean(ratios):.2f}x, worst {max(ratios):.1f}x, {over} over 5x")
    print(f"agreed: {agreed}")
    return agreed


def scale(scratch: Path) -> bool:
    seconds, locked = [], True
    for size in (200, 2000):
        index = write_index(scratch / f"index-{size}", size)
        question = Question(scratch / f"lock-{size}", scratch / "cache", "p0\n", DATE, PYTHON)
        options = ("--index-url", index.as_uri(), "--upgrade")
        locked &= f"Locked {size} packages" in question.accelres(*options).text
        seconds.append(median(question.accelres(*options).seconds for _ in range(REPEATS)))
        print(f"{size} packages: {seconds[-1]:.2f} s")
    print(f"ten times the packages take {seconds[1] / seconds[0]:.1f} times as long")
    return locked


def main() -> int:
    parts = {"default": default, "stacks": stacks, "hard": hard, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), default=list(parts))
    names = parser.parse_args().parts
    if unknown := set(names) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    sound = True
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            sound &= parts[name](Path(scratch))
    return int(not sound)


if __name__ == "__main__":
    raise SystemExit(main())
