"""What `accelres run` adds to a command when there is nothing to install. Run it in a project that is synced."""

from __future__ import annotations

import statistics
import sys
from pathlib import Path

from running import ACCELRES, measure

RUNS = 41
GOAL = 8


def main() -> int:
    commands = {
        "alone": [str(Path(".venv/bin/python").absolute()), "-c", "pass"],
        "run": [ACCELRES, "run", "python", "-c", "pass"],
    }
    if (first := measure(commands["run"], Path())).code:
        sys.exit(first.text)
    rounds = [{name: measure(command, Path()).seconds for name, command in commands.items()} for _ in range(RUNS)]
    median = {name: statistics.median(each[name] for each in rounds) for name in commands}
    ratio = (median["run"] - median["alone"]) / median["alone"]
    print(", ".join(f"{name} {seconds * 1000:.0f} ms" for name, seconds in median.items()))
    print(f"`accelres run` adds {ratio:.1f} times `python -c pass`; the goal is {GOAL}")
    return int(ratio > GOAL)


if __name__ == "__main__":
    sys.exit(main())
