"""`accelres sync` and `add` against uv's on one real stack: `python benchmarks/install_speed.py [FOLDER]`.

It needs 14 GB in FOLDER, by default the temporary one. Each tool starts with empty caches of its own.
"""

from __future__ import annotations

import resource
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from running import ACCELRES, HARDWARE, measure

from accelres.support.files import uv_binary

PROJECT = """[project]
name = "trainer"
version = "1"
requires-python = "==3.11.*"
dependencies = ["torch", "transformers", "peft", "datasets"]

[tool.uv]
exclude-newer = "2026-12-20"
"""
SMALL_PACKAGES = ("tabulate", "termcolor", "toml")
FIRST, DISK = "first sync", "disk, GB"


class Cost(NamedTuple):
    amount: float
    processor_seconds: float = 0


class Trial:
    """One tool's project and caches."""

    def __init__(self, folder: Path, program: str, *options: str) -> None:
        self.folder, self.project = folder, folder / "project"
        self.project.mkdir()
        (self.project / "pyproject.toml").write_text(PROJECT)
        caches = [f"UV_CACHE_DIR={folder / 'uv'}", f"ACCELRES_CACHE_DIR={folder / 'accelres'}"]
        self._start, self._options = ["env", "-u", "VIRTUAL_ENV", *caches, program], options

    def run(self, *arguments: str) -> Cost:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = measure([*self._start, *arguments, *self._options], self.project)
        if done.code:
            raise SystemExit(f"{self._start[-1]} {' '.join(arguments)} failed:\n{done.text}")
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(
            f"{Path(self._start[-1]).name} {' '.join(arguments)}: {done.seconds:.2f} s, {used:.2f} s busy", flush=True
        )
        return Cost(done.seconds, used)

    def again(self) -> Cost:
        shutil.rmtree(self.project / ".venv")
        return self.run("sync")

    @property
    def torch(self) -> str:
        return next(self.project.glob(".venv/lib/*/site-packages/torch-*.dist-info")).stem.partition("-")[2]

    @property
    def gigabytes(self) -> float:
        """A file with several hard links counts once."""
        blocks = {status.st_ino: status.st_blocks for status in map(Path.lstat, self.folder.rglob("*"))}
        return sum(blocks.values()) * 512 / 1e9


def middle(costs: list[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


def all_rows(parent: str | None, program: str, *options: str) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        trial = Trial(Path(folder).absolute(), program, *options)
        rows = {FIRST: trial.run("sync"), DISK: Cost(trial.gigabytes)}
        print(f"{rows[DISK].amount:.2f} GB", flush=True)
        rows["second environment"] = middle([trial.again() for _ in range(5)])
        rows["add a small package"] = middle([trial.run("add", name) for name in SMALL_PACKAGES])
        newest = trial.torch
        rows["swap torch, downloading"] = trial.run("add", f"torch<{'.'.join(newest.split('.')[:2])}")
        print(f"{Path(program).name} swapped torch {newest} for {trial.torch}", flush=True)
        rows["swap torch, cached"] = trial.run("add", f"torch=={newest}")
        return rows


def main(parent: str | None = None) -> None:
    theirs = all_rows(parent, uv_binary())
    ours = all_rows(parent, ACCELRES, *HARDWARE, "--no-verify", "--allow-torch-change")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        reading = "first sync, reading the code"
        ours[reading], theirs[reading] = Trial(Path(folder).absolute(), ACCELRES, *HARDWARE).run("sync"), theirs[FIRST]
    print(f"{'seconds':30}{'accelres':>10}{'uv':>10}{'ratio':>8}   processor seconds")
    for name, (amount, seconds) in ours.items():
        other = theirs[name]
        used = f"   {seconds:.2f} against {other.processor_seconds:.2f}" if seconds else ""
        print(f"{name:30}{amount:10.2f}{other.amount:10.2f}{amount / other.amount:8.2f}{used}")


if __name__ == "__main__":
    main(*sys.argv[1:])
