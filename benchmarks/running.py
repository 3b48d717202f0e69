"""Run accelres and uv on the same question, and measure each run."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from accelres.support.files import uv_binary
from accelres.support.text import parse_toml, read_text

STACKS = Path(__file__).parent.parent / "fixtures" / "stacks"
ACCELRES = str(Path(sys.executable).with_name("accelres"))
# uv knows nothing of hardware, so accelres gets a GPU that every PyPI build fits. Neither may build an sdist.
HARDWARE = ["--gpu", "a100", "--driver", "580.95.05", "--torch-backend", "pypi"]
# Every build of torch on PyPI has kernels for a T4, so the hardware gives neither tool an advantage.
OLD_HARDWARE = ["--gpu", "t4", "--driver", "580.95.05", "--torch-backend", "pypi"]
AGAIN = ("--upgrade", "--offline")
"""A full solve from the cache."""
# uv reads none of pip's settings, so pip's extra indexes would be work for accelres alone.
_DROPPED = ("PYTHONDONTWRITEBYTECODE", "PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL")
_ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in _DROPPED}
_ENVIRONMENT["PIP_CONFIG_FILE"] = os.devnull


class Run(NamedTuple):
    code: int
    seconds: float
    megabytes: float
    text: str
    processor_seconds: float


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), str(path))


def hard_stacks() -> Iterator[tuple[str, str, str, str]]:
    """The name, the requirements file, the date and the Python of each."""
    for name, (date, python, words) in read_toml(STACKS / "hard.toml").items():
        yield name, "\n".join(words.split()) + "\n", date, python


def measure(command: list[str], folder: Path, variables: dict[str, str] | None = None) -> Run:
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=_ENVIRONMENT | (variables or {}), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return Run(process.returncode, seconds, megabytes, log.read(), usage.ru_utime + usage.ru_stime)


class Question:
    """One stack, in a folder of its own."""

    def __init__(self, folder: Path, caches: Path, requirements: str, date: str, python: str) -> None:
        self.folder, self._caches = folder, caches
        folder.mkdir(parents=True)
        (folder / "requirements.in").write_text(requirements)
        self._shared = ["requirements.in", "--python-version", python, "--only-binary", ":all:"]
        self._shared += ["--python-platform", "x86_64-manylinux_2_31", "--exclude-newer", f"{date}T23:59:59Z"]

    def accelres(self, *options: str, program: str = ACCELRES, reads: bool = False) -> Run:
        """Lock with `--no-verify`, unless it `reads`. An older release passes over the variable."""
        variables = {} if reads else {"ACCELRES_NO_VERIFY": "1"}
        cache = ["--cache-dir", str(self._caches / "accelres")]
        return measure([program, "lock", *self._shared, *HARDWARE, *cache, *options], self.folder, variables)

    def uv(self, *options: str) -> Run:
        cache = ["--cache-dir", str(self._caches / "uv"), "--python", sys.executable, "--no-python-downloads"]
        return measure(
            [uv_binary(), "pip", "compile", *self._shared, "--generate-hashes", *cache, *options], self.folder
        )

    def uv_accepts_the_lock(self) -> bool:
        """Held to our pins, uv must arrive at exactly our packages."""
        pins = dict(re.findall(r"(?m)^([\w.-]+)(?:\[.*?\])?===?(\S+)", (self.folder / "requirements.lock").read_text()))
        (self.folder / "pins.txt").write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
        again = self.uv("-c", "pins.txt")
        return again.code == 0 and set(re.findall(r"(?m)^([\w.-]+)==", again.text)) == set(pins)
