"""How often a lock works: lock each stack with accelres and with uv, install the lock, and run the stack's probe.

    python benchmarks/working_locks.py WORK [--stacks FILE] [--tool accelres] [--window DAYS] [ID ...]

Needs Linux, each stack's Python, and about 20 GB in WORK and uv's cache, which should share a disk. Locks are made
afresh each time. A probe is run again only if it or its pins changed, so an interrupted run can be resumed.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from running import ACCELRES, HARDWARE, read_toml

from accelres.support.files import uv_binary

TOOLS = {
    "accelres": [ACCELRES, "lock", *HARDWARE],
    "highest": [ACCELRES, "lock", *HARDWARE, "--resolution", "highest"],
    "unread": [ACCELRES, "lock", *HARDWARE, "--no-verify"],
    "uv": [uv_binary(), "pip", "compile", "--quiet"],
}
PYTHON = "3.11"
DATE = "2026-12-20"
UNPINNED_TORCH = "2.9.1"
"""Each further release of torch would cost 6 GB."""
SECONDS = 1800
WARNING = r"(?m)^(\S+ )?warning\b"
"""That one is about this machine's pip settings, and not about the lock."""
# A library must neither call home nor install what the lock left out.
OFFLINE = dict.fromkeys(
    ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "DO_NOT_TRACK", "NO_ALBUMENTATIONS_UPDATE", "PIP_NO_INDEX", "UV_OFFLINE"),
    "1",
) | {
    "ANONYMIZED_TELEMETRY": "False",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "disabled",
    "YOLO_OFFLINE": "1",
}


class Stack(NamedTuple):
    id: str
    requirements: list[str]
    probe: str
    python: str = PYTHON
    free_torch: bool = False

    @property
    def constraints(self) -> str:
        is_pinned = any(line.startswith("torch==") for line in self.requirements)
        return "" if is_pinned or self.free_torch else f"torch=={UNPINNED_TORCH}\n"


class Outcome(NamedTuple):
    error: str
    """Empty if the probe passed."""
    warned: bool


def run(command: list[str], folder: Path, environment: dict[str, str] | None = None) -> tuple[bool, str]:
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, input="", capture_output=True, text=True, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        sys.exit(f"error: {command[0]} did not finish in {SECONDS} s, in {folder}")
    return done.returncode == 0, done.stdout + done.stderr


def last_error(output: str) -> str:
    raised = re.findall(r"(?m)^[\w.]*(?:error|Error|Exception)\b.*", output)
    return (raised or output.strip().splitlines() or ["no output"])[-1][:200]


def with_window(days: int) -> list[str]:
    """accelres, with a period that ends so long after the pinned release."""
    change = f"import runpy, accelres.resolve.period as period; period.WINDOW_DAYS = {days}"
    return [sys.executable, "-c", f"{change}; runpy.run_module('accelres', run_name='__main__')", "lock", *HARDWARE]


def attempt(stack: Stack, tool: str, command: list[str], work: Path) -> Outcome:
    """The tool sees only the requirements: neither the probe nor an earlier lock."""
    folder = work / "locks" / stack.id / tool
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "requirements.in").write_text("\n".join([*stack.requirements, ""]))
    (folder / "torch.txt").write_text(stack.constraints)
    options = ["-c", "torch.txt", "-o", "lock.txt", "--python-version", stack.python, "--exclude-newer", DATE]
    locked, output = run([*command, "requirements.in", *options], folder)
    (folder / "output.txt").write_text(output)
    if not locked:
        return Outcome(f"no lock: {last_error(output)}", warned=False)
    return Outcome(probe(stack, folder / "lock.txt", work), bool(re.search(WARNING, output)))


def probe(stack: Stack, lock: Path, work: Path) -> str:
    pins = re.findall(r"(?m)^([\w.-]+)(?:\[.*\])?===?(\S+)", lock.read_text())
    verdict = work / "verdicts" / f"{stack.id}-{hashlib.sha256(repr((pins, stack)).encode()).hexdigest()[:12]}"
    if verdict.exists():
        return verdict.read_text()
    # One environment for each torch, without the setuptools that `python -m venv` would add.
    venv = work / "venvs" / f"torch-{dict(pins).get('torch')}-python-{stack.python}"
    for step in (["venv", "--allow-existing", "--python", stack.python, venv], ["pip", "sync", "--python", venv, lock]):
        installed, output = run([uv_binary(), *map(str, step)], work)
        if not installed:
            return f"not installed: {last_error(output)}"
    passed, output = run_probe(stack, venv, work)
    verdict.parent.mkdir(exist_ok=True)
    verdict.with_suffix(".log").write_text(output)
    verdict.write_text("" if passed else last_error(output))
    return verdict.read_text()


def run_probe(stack: Stack, venv: Path, work: Path) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory(dir=work) as home:
        Path(home, "probe.py").write_text(stack.probe)
        environment = {"HOME": home, "PATH": f"{venv / 'bin'}{os.pathsep}{os.defpath}", "LANG": "C.UTF-8"}
        environment |= {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1", "PYTHONPYCACHEPREFIX": str(work / "pycache")}
        return run([str(venv / "bin" / "python"), "probe.py"], Path(home), environment | OFFLINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder outside the checkout")
    parser.add_argument("ids", nargs="*", metavar="ID", help="only these stacks")
    parser.add_argument("--stacks", type=Path, default=Path(__file__).with_name("working_stacks.toml"))
    parser.add_argument("--tool", action="append", choices=TOOLS, help="by default, accelres and uv")
    parser.add_argument("--window", action="append", type=int, default=[], metavar="DAYS", help="try another window")
    arguments = parser.parse_intermixed_args()
    listed = read_toml(arguments.stacks)["stack"]
    stacks = {entry["id"]: Stack(**entry) for entry in listed}
    if unknown := set(arguments.ids) - set(stacks):
        parser.error(f"no such stack: {', '.join(sorted(unknown))}")
    ids = arguments.ids or list(stacks)
    tools = {name: TOOLS[name] for name in arguments.tool or ("accelres", "uv")}
    tools |= {f"{days}-days": with_window(days) for days in arguments.window}
    working: Counter[str] = Counter()
    quiet: Counter[str] = Counter()
    for name in ids:
        for tool, command in tools.items():
            error, warned = attempt(stacks[name], tool, command, arguments.work.resolve())
            working[tool] += not error
            quiet[tool] += not (error or warned)
            print(f"{name:22} {tool:9} {error or 'works'}{' (warned)' * warned}", flush=True)
    for tool in tools:
        print(f"{tool}: {working[tool]} of {len(ids)} work, {quiet[tool]} of them with no warning")


if __name__ == "__main__":
    main()
