"""What the period of an old pin costs: `lock` against `lock --resolution highest`, on the stacks that have a period.

python benchmarks/period_cost.py [ID ...]
"""

import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from against_uv import DATE, PYTHON, in_turn, row
from running import AGAIN, Question, read_toml

HIGHEST = ("--resolution", "highest")


def ratios(requirements: list[str], scratch: Path) -> tuple[float, float] | None:
    """From an empty cache, and from a full one. None if nothing is dated, or there is no lock to compare with."""
    dated, highest = (
        Question(scratch / name, scratch / f"{name}-cache", "\n".join(requirements), DATE, PYTHON)
        for name in ("dated", "highest")
    )
    cold = dated.accelres()
    if "--resolution highest lifts this" not in cold.text:
        return None
    cold_highest = highest.accelres(*HIGHEST)
    if cold_highest.code:
        return None
    warm, warm_highest = in_turn(lambda: dated.accelres(*AGAIN), lambda: highest.accelres(*AGAIN, *HIGHEST))
    return cold.seconds / cold_highest.seconds, warm / warm_highest


def main() -> None:
    measured = []
    row("stack", "empty cache", "full cache")
    for stack in read_toml(Path(__file__).with_name("tuning_stacks.toml"))["stack"]:
        if stack["id"] in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                if found := ratios(stack["requirements"], Path(scratch)):
                    measured.append(found)
                    row(stack["id"], *(f"{ratio:.2f}x" for ratio in found))
    for name, summary in {"geometric mean": geometric_mean, "worst": max}.items():
        row(name, *(f"{summary(column):.2f}x" for column in zip(*measured, strict=True)))


if __name__ == "__main__":
    main()
