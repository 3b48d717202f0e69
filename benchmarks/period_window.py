"""How long a period should be: lock each old pin with no bound in force, and count the locks that break a bound.

    python benchmarks/period_window.py [DAYS ...]

The bounds stand in for the breaks that no rule knows yet. Those about torch, which no period dates, are not counted.
"""

import sys
from collections import Counter

from against_uv import DATE, PYTHON

from accelres import api
from accelres.knowledge.constraints import is_broken
from accelres.knowledge.database import Knowledge
from accelres.resolve import period

WINDOWS = (0, 1, 14, 30, 120, 365)
# Each library, what is listed beside it, and the releases to pin.
PINS = {
    "transformers": (
        "accelerate datasets peft trl sentence-transformers",
        "4.33.3 4.35.2 4.38.2 4.41.2 4.43.1 4.45.2 4.46.1 4.46.3 4.49.0 4.52.1 4.53.3 4.57.1 5.0.0 5.3.0",
    ),
    "trl": ("peft", "0.7.10 0.8.6 0.10.1 0.11.4 0.13.0 0.15.2 0.17.0 0.19.1"),
    "peft": ("datasets", "0.4.0 0.7.1 0.10.0 0.13.2 0.15.2"),
    "diffusers": ("transformers accelerate peft", "0.20.2 0.24.0 0.26.3 0.28.2 0.30.3 0.33.1"),
    "sentence-transformers": ("datasets accelerate", "2.3.1 2.6.1 3.0.1 3.2.1 3.4.1 4.1.0"),
    "datasets": ("transformers", "2.12.0 2.14.6 2.18.0 2.21.0 3.3.2"),
    "gradio": ("", "3.36.1 4.12.0 4.29.0 4.41.0 5.5.0 5.20.1"),
}
TARGET = {"gpu": "a100", "driver": "580.95.05", "torch_backend": "pypi", "python_version": PYTHON}


def main() -> None:
    bounds = [bound for bound in Knowledge.load().bounds if not (bound.adds or bound.platforms or bound.backends)]
    bounds = [bound for bound in bounds if not {"torch", "triton"} & {bound.package, *bound.when}]
    options = {
        **TARGET,
        "exclude_newer": DATE,
        "no_verify": True,
        "ignore_rule": sorted({bound.id for bound in bounds}),
    }
    windows = [*(map(int, sys.argv[1:]) if sys.argv[1:] else WINDOWS), None]
    stacks = [[f"{name}=={pin}", *rest.split()] for name, (rest, pins) in PINS.items() for pin in pins.split()]
    broken: Counter[int | None] = Counter()
    for stack in stacks:
        for days in windows:
            period.WINDOW_DAYS = days or 0
            pins = api.lock(stack, resolution="highest" if days is None else "period", **options).versions
            if found := sorted({bound.id for bound in bounds if is_broken(bound, pins, None)}):
                broken[days] += 1
                print(f"{stack[0]:30} {days!s:>5}  {', '.join(found)}", flush=True)
    for days in windows:
        print(f"{'no period' if days is None else f'{days} days':>9}: {broken[days]} of {len(stacks)} break a bound")


if __name__ == "__main__":
    main()
