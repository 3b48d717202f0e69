"""Run a child process to its end and collect what it printed."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from accelres.model.errors import HostError

_STDERR = {"apart": subprocess.PIPE, "merged": subprocess.STDOUT, "shown": None}


class ChildError(HostError):
    """A program could not be started, or gave no answer in time."""


class ChildTimeoutError(ChildError):
    """A program ran past its time limit and was killed."""


class Completed(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def printed_path(self) -> Path | None:
        """The path that the program printed in UTF-8, or None if it failed."""
        return None if self.status else Path(os.fsdecode(self.stdout.strip().encode()))


def run_child(
    command: Sequence[str | Path],
    *,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    time_limit: float | None = None,
    stderr: Literal["apart", "merged", "shown"] = "apart",
    hint: str = "check that it is installed and can be run",
) -> Completed:
    """Run a program with stdin closed. `variables` replaces the whole environment.

    The caller judges the exit status. ChildError, with `hint`, means that there is none.
    """
    try:
        child = subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=_STDERR[stderr],
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ChildError(f"cannot run {command[0]}: {error.strerror}", hint) from None
    try:
        output, complaints = child.communicate(timeout=time_limit)
    except subprocess.TimeoutExpired:
        raise ChildTimeoutError(f"cannot run {command[0]}: no answer in {time_limit:g} s", hint) from None
    finally:
        # A process that is stuck inside a GPU driver survives the kill, so the wait for it is short.
        child.kill()
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)
    return Completed(child.returncode, output, complaints or "")
