"""How often `doctor --fix` mends: install uv's lock of each stack, and where its probe fails, repair and probe again.

    python benchmarks/repairs.py WORK [--stacks FILE] [ID ...]

A probe that still fails gives its traceback to another repair, up to three times. Where the probe passes at first,
the repair must find nothing to change. Needs what working_locks.py needs. Each stack's result is kept in WORK, so a
run can be resumed; delete a result to measure it again.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from running import ACCELRES, read_toml
from working_locks import DATE, Stack, last_error, run, run_probe

from accelres.support.files import uv_binary

MOST_TRACEBACKS = 3


class Result(NamedTuple):
    before: str
    """The probe's error under uv's lock. Like `after`, it is empty if the probe passed."""
    after: str
    tracebacks: int
    changed: list[str]
    """The pins that the repairs brought in."""

    def __str__(self) -> str:
        state = "sound" if not self.before else f"still fails ({self.after})" if self.after else "mended"
        return f"{state}; {self.tracebacks} tracebacks; changed: {', '.join(self.changed) or 'nothing'}"


def uv(folder: Path, *words: str) -> str:
    passed, output = run([uv_binary(), *words, "--quiet"], folder)
    if not passed:
        sys.exit(f"error: uv {' '.join(words[:2])} failed in {folder}: {last_error(output)}")
    return output


def installed(venv: Path) -> set[str]:
    return {folder.stem for folder in venv.glob("lib/*/site-packages/*.dist-info")}


def attempt(stack: Stack, work: Path) -> Result:
    """The repair sees only the environment: neither the requirements, the lock nor the probe."""
    folder, venv = work / stack.id, work / stack.id / "project" / ".venv"
    shutil.rmtree(folder, ignore_errors=True)
    venv.parent.mkdir(parents=True)
    (folder / "requirements.in").write_text("\n".join([*stack.requirements, ""]))
    (folder / "torch.txt").write_text(stack.constraints)
    options = ["-c", "torch.txt", "-o", "uv.txt", "--python-version", stack.python, "--exclude-newer", DATE]
    uv(folder, "pip", "compile", "requirements.in", *options)
    uv(folder, "venv", "--python", stack.python, str(venv))
    uv(folder, "pip", "sync", "--python", str(venv), "uv.txt")
    first, (passed, output) = installed(venv), run_probe(stack, venv, work)
    before, tracebacks = "" if passed else last_error(output), 0

    def repair(*traceback: str) -> bool:
        was = installed(venv)
        command = [ACCELRES, "doctor", "--fix", *traceback, "--python", str(venv), "--exclude-newer", DATE]
        with (folder / "doctor.log").open("a") as log:
            log.write(run([*command, "--gpu", "none"], venv.parent)[1])
        return installed(venv) != was

    if repair():
        passed, output = run_probe(stack, venv, work)
    while before and not passed and tracebacks < MOST_TRACEBACKS:
        tracebacks += 1
        (traceback := folder / f"probe-{tracebacks}.log").write_text(output)
        if not repair(str(traceback)):
            break
        passed, output = run_probe(stack, venv, work)
    changed = sorted(installed(venv) - first)
    shutil.rmtree(venv)
    return Result(before, "" if passed else last_error(output), tracebacks, changed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder outside the checkout")
    parser.add_argument("ids", nargs="*", metavar="ID", help="only these stacks")
    parser.add_argument("--stacks", type=Path, default=Path(__file__).with_name("working_stacks.toml"))
    arguments = parser.parse_intermixed_args()
    stacks = {entry["id"]: Stack(**entry) for entry in read_toml(arguments.stacks)["stack"]}
    if unknown := set(arguments.ids) - set(stacks):
        parser.error(f"no such stack: {', '.join(sorted(unknown))}")
    results, work = [], arguments.work.resolve()
    for name in arguments.ids or stacks:
        saved = work / f"{name}.json"
        if not saved.exists():
            saved.write_text(json.dumps(attempt(stacks[name], work)))
        results.append(Result(*json.loads(saved.read_text())))
        print(f"{name:22} {results[-1]}", flush=True)
    broken, sound = [each for each in results if each.before], [each for each in results if not each.before]
    moved = sum(any(pin.startswith("torch-") for pin in each.changed) for each in results)
    print(f"{sum(not each.after for each in broken)} of {len(broken)} mended; torch changed in {moved}")
    print(f"{sum(bool(each.changed) for each in sound)} of {len(sound)} sound environments changed")


if __name__ == "__main__":
    main()
