"""Measure how the thresholds for dating a project judge real histories.

python benchmarks/project_dates.py CLONE...   (projects that are known to have gone on living)
"""

import statistics
import sys
from datetime import timedelta
from itertools import product
from pathlib import Path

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


if __name__ == "__main__":
    thresholds([Path(name) for name in sys.argv[1:]])
