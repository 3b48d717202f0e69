"""Our solver against resolvelib on the real stacks, with the same candidates, constraints and order of preference."""

from __future__ import annotations

import argparse
import signal
import statistics
import sys
from pathlib import Path

import resolvelib

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from kit.engines import ENGINES, Answer, accepts, answer, real_stacks, real_universe, torch_stack

from accelres.model.errors import GaveUpError

SECONDS = 20


def limited(engine: type, universe: object) -> Answer:
    def give_up(*_: object) -> None:
        raise GaveUpError(f"no answer in {SECONDS} s of processor time")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
    try:
        return answer(engine, universe)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def compare(name: str, stack: tuple[str, str, str], cache_dir: str) -> tuple[Answer, Answer]:
    with real_universe(stack, cache_dir=cache_dir) as universe:
        # The first run reads the pages and wheels, so that the second times only the search.
        for engine in ENGINES.values():
            limited(engine, universe)
        ours, theirs = (limited(engine, universe) for engine in ENGINES.values())
        remark = ""
        if ours.verdict == theirs.verdict == "solved":
            is_accepted = accepts(ENGINES["resolvelib"], universe, ours.pins)
            is_accepted &= accepts(ENGINES["accelres"], universe, theirs.pins)
            is_same = torch_stack(universe, ours.pins) == torch_stack(universe, theirs.pins)
            differing = sorted({package for package, _ in ours.pins.items() ^ theirs.pins.items()})
            remark = f"{'accepted' if is_accepted else 'NOT ACCEPTED'}; {'same' if is_same else 'ANOTHER'} torch stack"
            remark += f"; {len(differing)} of {len(ours.pins)} differ {' '.join(differing[:6])}"
    columns = (f"{each.verdict:8} {each.seconds:6.2f} s" for each in (ours, theirs))
    print(f"{name:22} {'   '.join(columns)}   {remark}", flush=True)
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stacks", nargs="*", help="names from fixtures/stacks (default: all)")
    parser.add_argument("--cache-dir", default="build/benchmark-cache")
    arguments, stacks = parser.parse_args(), real_stacks()
    print(f"{'':22} {'accelres':20}resolvelib {resolvelib.__version__}")
    results = [compare(name, stacks[name], arguments.cache_dir) for name in arguments.stacks or stacks]
    for engine, answers in zip(ENGINES, zip(*results, strict=True), strict=True):
        for verdict in sorted({each.verdict for each in answers}):
            seconds = [each.seconds for each in answers if each.verdict == verdict]
            times = f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s of processor time"
            print(f"{engine}: {len(seconds)} {verdict}; {times}")
    print(f"{sum(ours.pins == theirs.pins != {} for ours, theirs in results)} locks are identical")


if __name__ == "__main__":
    main()
