"""Measure the dating of projects: how its thresholds judge real histories, and what it costs.

python benchmarks/project_dates.py thresholds CLONE...   (projects that are known to have gone on living)
python benchmarks/project_dates.py cost
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from itertools import product
from pathlib import Path

from clones import git
from running import ACCELRES

from accelres.project import history


def thresholds(clones: list[Path]) -> None:
    """Print the share of weeks in which each rule would have dated a project whose work then went on."""
    histories = []
    for clone in clones:
        with history.history_of(clone) as opened:
            histories.append(opened.commits(100_000)[0])
    for history.WORK_LINES, idle in product((1, 20, 100), (90, 180, 365)):
        shares = []
        for commits in histories:
            first, last = min(commits).day, max(commits).day
            weeks = [first + timedelta(weeks=count) for count in range(1, (last - first).days // 7)]
            ends = (history.last_work([each for each in commits if each.day <= day], is_whole=True) for day in weeks)
            shares.append(
                statistics.mean(bool(end) and (day - end).days > idle for day, end in zip(weeks, ends, strict=True))
            )
        print(
            f"{history.WORK_LINES:4} lines, {idle:3} days: {statistics.mean(shares):.1%}",
            *(f"{share:4.0%}" for share in shares),
        )


def make_repository(folder: Path, files: int, commits: int) -> None:
    """Write modules of 100 lines, and then change one line in each commit."""

    def module(number: int, edit: int) -> str:
        text = f"import os\nEDIT = {edit}\n" + "".join(
            f"def f{line}(x):\n    return x + {number}\n" for line in range(49)
        )
        return f"M 644 inline p{number // 50}/m{number}.py\ndata {len(text)}\n{text}\n"

    stream = []
    for number in range(commits):
        # The last commits are too small and too far apart to be work, so the longer reading of the history is timed.
        when = 1_500_000_000 + number + max(0, number - commits + 20) * 10 * 86400
        stream.append(f"commit refs/heads/main\ncommitter a <a@example.org> {when} +0000\ndata 1\nx\n")
        stream += [module(number % files, number)] if number else [module(each, 0) for each in range(files)]
    git(folder, "init", "-qb", "main")
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    git(folder, "reset", "-q", "--hard")
    (folder / "requirements.txt").write_text("six\n")


def processor_seconds(folder: Path, *options: str) -> tuple[float, float]:
    """Return the processor time and the elapsed time of a first lock."""
    (folder / "requirements.lock").unlink(missing_ok=True)
    before, start = sum(os.times()[2:4]), time.perf_counter()
    subprocess.run([ACCELRES, "lock", "--gpu", "none", *options], cwd=folder, check=True, capture_output=True)
    return sum(os.times()[2:4]) - before, time.perf_counter() - start


def cost() -> None:
    kinds = {"neither": ("--no-scan", "--resolution", "highest"), "dating": ("--no-scan",), "dating and reading": ()}
    for files, commits in ((2_000, 5_000), (20_000, 50_000)):
        with tempfile.TemporaryDirectory() as scratch:
            make_repository(Path(scratch), files, commits)
            for kind, options in kinds.items():
                used, elapsed = map(
                    max, zip(*(processor_seconds(Path(scratch), *options) for _ in range(2)), strict=True)
                )
                print(
                    f"{files} files, {commits} commits, {kind}: {used:.2f} s of processor, {elapsed:.2f} s", flush=True
                )


if __name__ == "__main__":
    cost() if sys.argv[1] == "cost" else thresholds([Path(name) for name in sys.argv[2:]])
