"""Compare the API history with the torch and torchvision of a real environment.

    python scripts/check_api.py PYTHON... [--scan PATH] [--show N]

Exits 1 if the table calls a name or keyword missing that is there, which would be a false bound, or calls a
name certain that does not resolve. It also counts the public names that the table does not know.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from accelres.knowledge.api_history import PACKAGES, ApiHistory
from accelres.knowledge.database import Knowledge
from accelres.model.demand import TorchBound
from accelres.scan.command import scan

Question = tuple[str, str | None]
PROBE = Path(__file__).parent / "api_mining" / "probe.py"


def listed(history: ApiHistory) -> Iterator[Question]:
    """Every name and keyword of any release, under the module that holds it."""
    for scope in history.table.scopes_mentioning(history.package):
        record = history.table.record(scope)
        if record is None or not scope.startswith(history.package):
            continue
        for name in record.members:
            dotted = f"{scope.replace(':', '.').replace('torch._C.TensorBase', 'torch.Tensor')}.{name}"
            yield dotted, None
            yield from ((dotted, keyword) for keyword in history.keywords(dotted))


def scanned(history: ApiHistory, bounds: Sequence[TorchBound]) -> Iterator[Question]:
    for bound in bounds:
        name, _, keyword = bound.what.removesuffix("=)").partition("(")
        if bound.package == history.package:
            yield name, keyword or None


def ask(python: str, package: str, questions: list[Question]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "exchange.json"
        exchange.write_text(json.dumps(questions))
        subprocess.run([python, "-I", str(PROBE), package, str(exchange)], check=True, cwd=folder)
        return json.loads(exchange.read_text())


def compare(history: ApiHistory, python: str, questions: list[Question], show: int) -> bool:
    report = ask(python, history.package, questions)
    if report is None:
        print(f"{history.package} is not installed")
        return True
    version = report["version"]
    if version not in history.releases:
        sys.exit(f"{history.package} {version} is not in the table; run scripts/mine_api.py")
    answers = dict(zip(questions, report["answers"], strict=True))
    certain = [question for question in questions if version in history.certain(*question)]
    absent = [question for question in questions if version not in (history.available(*question) or (version,))]
    public: list[Question] = [(name, None) for name in report["public"]]
    results: dict[str, tuple[list[Question], list[Question]]] = {
        "listed as missing, but there": ([question for question in absent if answers[question]], absent),
        "listed as certain, but missing": ([question for question in certain if answers[question] is False], certain),
        "listed as missing, but not testable": ([q for q in absent if answers[q] is None], absent),
        "listed as certain, but not testable": ([q for q in certain if answers[q] is None], certain),
        "public, but not listed": ([q for q in public if version not in (history.available(*q) or ())], public),
    }
    print(history.package, version)
    for label, (faults, among) in results.items():
        keywords = sum(keyword is not None for _, keyword in faults)
        print(f"  {label}: {len(faults)} of {len(among)} ({keywords} keywords)")
        for name, keyword in faults[:show]:
            print(f"    {name}({keyword}=)" if keyword else f"    {name}")
    return not any(faults for faults, _ in list(results.values())[:2])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON", help="the interpreter of an environment with torch")
    parser.add_argument("--scan", action="append", metavar="PATH", help="check only the bounds that this code sets")
    parser.add_argument("--show", type=int, default=10, metavar="N", help="examples to print of each kind")
    arguments = parser.parse_args()
    knowledge = Knowledge()
    bounds = scan(arguments.scan, knowledge).bounds if arguments.scan else None
    agreed = []
    for history in map(knowledge.api, PACKAGES):
        questions = sorted(set(listed(history) if bounds is None else scanned(history, bounds)), key=str)
        agreed += [compare(history, python, questions, arguments.show) for python in arguments.pythons]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
