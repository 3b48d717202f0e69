"""Lock public repositories with accelres and with uv, install each lock, and run the repository's code on the CPU.

    python benchmarks/real_repositories.py CLONES WORK [--only NAME...] [--tools accelres uv]

CLONES has a clone of each entry of repositories.toml, in a folder called owner+name. This runs their code,
and builds some of their dependencies, so use a machine that you can throw away. uv must find every Python from 3.7 on.
Results are kept in WORK, and a second call only runs what is missing.
"""

import argparse
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from clones import check_out, clone_of
from running import ACCELRES, OLD_HARDWARE, read_toml

from accelres.support.files import uv_binary
from accelres.support.process import run_user_code

SET = read_toml(Path(__file__).with_name("repositories.toml"))
SECONDS = 900
PRELUDE = """
import runpy, socket, sys
def refuse(*arguments, **options):
    raise OSError("a probe has no network")
socket.getaddrinfo = refuse
def script(name, arguments):
    sys.argv = [name, *arguments.split()]
    try:
        (runpy.run_path if name.endswith(".py") else runpy.run_module)(name, run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise
"""


class StageError(Exception):
    """A stage of one trial failed."""


class Trial:
    """One repository under one tool."""

    def __init__(self, entry: dict[str, Any], tool: str, work: Path) -> None:
        self.entry, self.tool = entry, tool
        self.results = work / "results" / entry["name"].replace("/", "+") / tool
        self.code, self.venv = self.results / "code", work / "venv"

    def outcome(self, clones: Path, *, lock_only: bool) -> dict[str, str]:
        """Do the stages that are still missing, and return how far the trial got."""
        saved = self.results / "outcome.json"
        outcome = json.loads(saved.read_text()) if saved.exists() else {}
        try:
            if not outcome:
                check_out(clone_of(clones, self.entry["name"]), self.entry["commit"], self.code)
                outcome = {"python": self.lock(), "result": "locked"}
            if outcome["result"] == "locked" and not lock_only:
                self.install(outcome["python"])
                self.probe()
                outcome["result"] = "runs"
        except StageError as failure:
            outcome["result"], outcome["error"] = failure.args
        saved.write_text(json.dumps(outcome))
        if outcome["result"] != "locked":
            shutil.rmtree(self.code, ignore_errors=True)
        return outcome

    def lock(self) -> str:
        """Write the lock, and return the Python that it is for."""
        source, python = self.entry.get("source"), self.entry.get("python", "3.11")
        if self.tool == "accelres":
            self.run("lock", [ACCELRES, "lock", *filter(None, [source]), "--python-version", "auto", *OLD_HARDWARE])
        elif source in (None, "environment.yml"):
            raise StageError("no lock", "there is no file of requirements that uv reads")
        else:
            self.run("lock", [uv_binary(), "pip", "compile", source, "--python", python, "-o", "requirements.lock"])
        text = Path(shutil.copy(self.code / "requirements.lock", self.results)).read_text()
        return chosen[1] if (chosen := re.search(r'# target: .*"python": "(3\.\d+)', text)) else python

    def install(self, python: str) -> None:
        self.run("install", [uv_binary(), "venv", "--clear", "--no-project", "--python", python, str(self.venv)])
        command = [uv_binary(), "pip", "sync", "--python", str(self.venv), str(self.results / "requirements.lock")]
        self.run("install", [*command, *(f"--only-binary={name}" for name in SET["never_build"])])

    def probe(self) -> None:
        variables = {
            "PATH": f"{self.venv / 'bin'}:{os.defpath}",
            "HOME": str(self.code),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(self.code / self.entry.get("path", "")),
            "PYTHONPYCACHEPREFIX": str(self.venv.with_name("bytecode")),
            "HF_HUB_OFFLINE": "1",
            "MPLBACKEND": "Agg",
            "OMP_NUM_THREADS": "1",
            "WANDB_MODE": "disabled",
        }
        self.run("run", [str(self.venv / "bin/python"), "-c", PRELUDE + self.entry["probe"]], variables)

    def run(self, stage: str, command: list[str], variables: dict[str, str] | None = None) -> None:
        status, text = run_user_code(command, SECONDS, folder=self.code, variables=variables)
        (self.results / f"{stage}.log").write_text(text)
        if status != 0:
            raise StageError(f"no {stage}", "out of time" if status is None else text.strip().rpartition("\n")[2][:200])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--tools", nargs="+", choices=("accelres", "uv"), default=("accelres", "uv"))
    parser.add_argument("--lock-only", action="store_true", help="install nothing")
    arguments = parser.parse_args()
    entries = [entry for entry in SET["repository"] if not arguments.only or entry["name"] in arguments.only]
    running = dict.fromkeys(arguments.tools, 0)
    for entry in entries:
        for tool in arguments.tools:
            outcome = Trial(entry, tool, arguments.work.resolve()).outcome(
                arguments.clones.resolve(), lock_only=arguments.lock_only
            )
            running[tool] += outcome["result"] == "runs"
            words = outcome["result"], outcome.get("python", ""), outcome.get("error", "")
            print(f"{entry['name']:42}{tool:10}{words[0]:12}{words[1]:6}{words[2]}", flush=True)
    print(", ".join(f"{tool}: {count} of {len(entries)} run" for tool, count in running.items()))


if __name__ == "__main__":
    main()
