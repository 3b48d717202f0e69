"""Run a child process to its end and collect what it printed.

subprocess and tempfile are imported on first use, since a warm solve loads this module and starts no child.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from accelres.model.errors import HostError

_KEPT_OUTPUT_BYTES = 2**18


class ChildError(HostError):
    """A program could not be started, or gave no answer in time."""

    def __init__(self, program: str | Path, reason: str, hint: str) -> None:
        super().__init__(f"cannot run {program}: {reason}", hint)
        self.reason = reason


class ChildTimeoutError(ChildError):
    """A program ran past its time limit and was killed."""


class Completed(NamedTuple):
    status: int
    stdout: str
    stderr: str = ""

    @property
    def printed_path(self) -> Path | None:
        """The path that the program printed in UTF-8, or None if it failed."""
        return None if self.status else Path(os.fsdecode(self.stdout.strip().encode()))


def find_program(name: str, path: str | None = None) -> str | None:
    """Find a program on `path` or PATH. Unlike `shutil.which` on Windows, this never takes the working directory's."""
    endings = os.environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").split(";") if sys.platform == "win32" else [""]
    if name.upper().endswith(tuple(map(str.upper, endings))):
        endings = [""]
    folders = filter(os.path.isabs, (os.environ.get("PATH", os.defpath) if path is None else path).split(os.pathsep))
    files = (Path(folder, name + ending) for folder in folders for ending in endings)
    return next((str(file) for file in files if os.access(file, os.X_OK) and file.is_file()), None)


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
    import subprocess

    program = str(command[0])
    found = program if Path(program).name != program else find_program(program, (variables or {}).get("PATH"))
    if found is None:
        raise ChildError(program, "it is not on PATH", hint)
    try:
        child = subprocess.Popen(
            [found, *command[1:]],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr={"apart": subprocess.PIPE, "merged": subprocess.STDOUT, "shown": None}[stderr],
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ChildError(command[0], error.strerror or str(error), hint) from None
    try:
        output, complaints = child.communicate(timeout=time_limit)
    except subprocess.TimeoutExpired:
        raise ChildTimeoutError(command[0], f"no answer in {time_limit:g} s", hint) from None
    finally:
        # A process that is stuck inside a GPU driver survives the kill, so the wait for it is short.
        child.kill()
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)
    return Completed(child.returncode, output, complaints or "")


def run_user_code(
    command: str | list[str],
    time_limit: float,
    *,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    logs: Path | None = None,
) -> tuple[int | None, str]:
    """Run code that may hang or start other processes, and kill whatever is left. A string goes through the shell.

    Return the exit status, or None if time ran out, and the end of the output. That goes to a file in `logs`, since
    a process that is left behind would hold a pipe open.
    """
    import subprocess
    import tempfile

    with termination_as_interrupt(), tempfile.TemporaryFile(dir=logs) as log:
        child = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status: int | None = child.wait(time_limit)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if sys.platform == "win32":
                run_child(["taskkill", "/F", "/T", "/PID", str(child.pid)])
            else:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                child.wait(10)  # Long enough to release a GPU's memory.
        log.seek(max(0, log.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES))
        return status, log.read().decode(errors="replace")


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Treat a request to terminate, or a lost terminal, as Ctrl-C, so that the block can clean up."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP") and is_main]
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
