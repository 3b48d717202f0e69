"""Hold the default reading of wheels against reality: lock without it, read that lock, then install it and import.

    python benchmarks/false_alarms.py WORK [--as-code] [REQUIREMENT ...]

Each requirement of tuning_libraries.toml is locked to the newest releases and without rules, so that it meets many
breaks. A break is confirmed if the statement that is said to fail does fail. Locks and the outcomes of imports are kept
in WORK, so a run can be resumed. It exits 1 if there is a false alarm.

With --as-code, the package's own source stands for a user's code, so that the bodies of all its functions are followed.
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from running import read_toml
from working_locks import DATE, PYTHON, TOOLS, Stack, probe, run

from accelres.index.opening import open_index
from accelres.inputs.settings import load_knowledge
from accelres.lock.reading import MOST_CODE, matters
from accelres.model.progress import SILENT
from accelres.project.project import Project
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.locked import LockedFiles
from accelres.verify.files.program import Program
from accelres.verify.report import Break
from accelres.verify.verification import Verification, listed_in


def plain_lock(requirement: str, work: Path) -> Path | None:
    lock = work / "plain" / requirement / "requirements.lock"
    if not lock.exists():
        lock.parent.mkdir(parents=True, exist_ok=True)
        lock.with_suffix(".in").write_text(f"{requirement}\n")
        options = ["--no-rules", "--resolution", "highest", "--python-version", PYTHON, "--exclude-newer", DATE]
        run([*TOOLS["unread"], *options], lock.parent)
    return lock if lock.exists() else None


def copied_source(distribution: Distribution) -> Iterator[str]:
    for path, data in distribution.read([path for path in distribution.paths if path.endswith(".py")]).items():
        file = Path("code", path)
        if "test" not in path and ".." not in file.parts and not file.is_absolute():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
            yield str(file)


def read(lock_file: Path, *, as_code: bool) -> tuple[list[str], list[Break]]:
    """Return the import statements of the listed package, and the breaks on which a lock would act."""
    os.chdir(lock_file.parent)
    file = Project.load({}).chosen_locks[0]
    lock, knowledge = file.lock, load_knowledge(file.settings)
    with open_index(file.settings, lock.target, SILENT) as index:
        listed = listed_in(lock)
        own = [LockedFiles(index, lock.build).distribution(each) for each in lock.packages if each.name in listed]
        program = Program(copied_source(own[0]) if as_code else (), MOST_CODE)
        report = Verification(lock, knowledge, program, index, SILENT, () if as_code else listed).report()
        statements = [f"import {entry}" for each in own for entry in each.entries]
    return statements, list(filter(matters, report.breaks))


def verdict_on(fault: Break, error_of: Callable[[str], str]) -> str:
    """Run the statement that is said to fail. Where its error cannot show, look up what is said to be missing."""
    if fault.statement and not (fault.in_call or fault.is_swallowed):
        word = {"keyword": fault.detail, "argument": fault.detail, "generated": "Descriptors"}.get(fault.kind)
        error = error_of(fault.statement)
        if not error or (word or fault.missing.rpartition(".")[2]) in error:
            return "confirmed" if error else "FALSE"
    if fault.kind not in ("name", "module", "package", "stdlib"):
        return "not tried"
    return "confirmed by look-up" if error_of(f"import pkgutil\npkgutil.resolve_name({fault.missing!r})") else "FALSE"


def judge(requirement: str, lock: Path, work: Path, *, as_code: bool) -> Iterator[tuple[str, str]]:
    """Yield the kind and the verdict of each break, and whether the package's own import works."""

    def error_of(script: str) -> str:
        return probe(Stack(requirement, [requirement], script), lock, work)

    statements, breaks = read(lock, as_code=as_code)
    error = error_of("\n".join(statements[:1]))
    if error.startswith("not installed"):
        print(f"{requirement}: {error}")
        yield "locks", "not installed"
        return
    print(f"{requirement}: {error or 'imports'}", flush=True)
    yield "locks", "import" if not error else "fail, with a finding" if breaks else "fail, with no finding"
    for fault in breaks:
        verdict = verdict_on(fault, error_of)
        print(f"  {verdict}: {fault.kind} {fault.missing} {fault.detail}, at {fault.file}:{fault.line}")
        yield fault.kind, verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder outside the checkout")
    parser.add_argument("requirements", nargs="*", metavar="REQUIREMENT", help="these, instead of the listed ones")
    parser.add_argument("--as-code", action="store_true")
    arguments = parser.parse_intermixed_args()
    work, counts = arguments.work.resolve(), Counter[tuple[str, str]]()
    listed = [each for group in read_toml(Path(__file__).with_name("tuning_libraries.toml")).values() for each in group]
    for requirement in arguments.requirements or listed:
        lock = plain_lock(requirement, work)
        counts.update(judge(requirement, lock, work, as_code=arguments.as_code) if lock else [("locks", "not made")])
    for (kind, verdict), count in sorted(counts.items()):
        print(f"{kind:10} {count:4} {verdict}")
    return int(any(verdict == "FALSE" for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
