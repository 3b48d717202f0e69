"""What `lock --test` cures: lock each stack with its probe as the test, and count the runs.

    python benchmarks/tested_locks.py WORK [--stacks FILE] [--no-rules] [ID ...]

It needs what working_locks.py needs. A stack's outcome stays in WORK, so an interrupted run can be resumed.
"""

from __future__ import annotations

import argparse
import shlex
import shutil
import statistics
import subprocess
from pathlib import Path

from working_locks import DATE, OFFLINE, PYTHON, TOOLS, Stack

from accelres.support.text import parse_toml, read_text


def lock_with_test(stack: Stack, folder: Path, options: list[str]) -> None:
    """The probe lies outside the project, so that `lock` learns nothing by scanning it."""
    shutil.rmtree(folder, ignore_errors=True)
    project, home = folder / "project", folder / "home"
    project.mkdir(parents=True)
    home.mkdir()
    (project / "requirements.in").write_text("\n".join([*stack.requirements, ""]))
    (project / "torch.txt").write_text(f"torch=={stack.torch}\n")
    (folder / "probe.py").write_text(stack.probe)
    (folder / "runs").touch()
    variables = shlex.join(f"{name}={value}" for name, value in (OFFLINE | {"HOME": home, "MPLBACKEND": "Agg"}).items())
    test = f"echo >> ../runs; cd ../home; env {variables} python ../probe.py"
    target = ["-c", "torch.txt", "--python-version", PYTHON, "--exclude-newer", DATE]
    command = [*TOOLS["accelres"], "requirements.in", *target, *options, "--test", test]
    done = subprocess.run(command, cwd=project, input="", capture_output=True, text=True)
    (folder / "output.txt").write_text(done.stdout + done.stderr)
    (folder / "status").write_text(str(done.returncode))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder outside the checkout")
    parser.add_argument("ids", nargs="*", metavar="ID", help="only these stacks")
    parser.add_argument("--stacks", type=Path, default=Path(__file__).with_name("working_stacks.toml"))
    parser.add_argument("--no-rules", action="store_true")
    arguments = parser.parse_intermixed_args()
    listed = parse_toml(read_text(arguments.stacks), str(arguments.stacks))["stack"]
    stacks = {entry["id"]: Stack(**entry) for entry in listed}
    if unknown := set(arguments.ids) - set(stacks):
        parser.error(f"no such stack: {', '.join(sorted(unknown))}")
    runs: dict[str, list[int]] = {"sound": [], "cured": [], "not cured": []}
    for name in arguments.ids or stacks:
        folder = arguments.work.resolve() / ("no-rules" if arguments.no_rules else "rules") / name
        if not (folder / "status").exists():
            lock_with_test(stacks[name], folder, ["--no-rules"] * arguments.no_rules)
        count = (folder / "runs").read_text().count("\n")
        outcome = "not cured" if (folder / "status").read_text() != "0" else "cured" if count > 1 else "sound"
        runs[outcome].append(count)
        print(f"{name:22} {outcome:10} {count:3} runs", flush=True)
    for outcome, counts in runs.items():
        if counts:
            print(
                f"{outcome}: {len(counts)}, in a median of {statistics.median(counts)} runs and at most {max(counts)}"
            )


if __name__ == "__main__":
    main()
