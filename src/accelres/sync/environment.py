"""Which environment a project's commands work in, and which Python it has."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from accelres.environment.interpreter import Interpreter, find_python, installed_python, is_version, read_interpreter
from accelres.install.destination import VENV, chosen_environment, find_interpreter, system_python
from accelres.install.machine import python_series
from accelres.model.errors import HostError, InputError
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.support.files import uv_binary
from accelres.support.text import read_text
from accelres.support.versions import matches

_MINORS = range(8, 20)


def named_environment(python: str | None, *, system: bool, active: bool) -> Interpreter | None:
    """The one that options name. A version, or the system's Python, only says what `.venv` is made from."""
    if system:
        return system_python(python)
    if python and not is_version(python):
        named = find_interpreter(python)
        return None if named.kind == "system" else named
    return chosen_environment(python, ()) if active else None


def usual_environment(locks: Sequence[Lock], python: str | None) -> Interpreter | None:
    """`.venv`, or else the image that provides some of the lock. None if `.venv` is still to be made."""
    if own := own_venv():
        return own
    if any(package.provided for lock in locks for package in lock.packages):
        return find_interpreter(python)
    return None


def own_venv() -> Interpreter | None:
    """None also if its Python has gone."""
    try:
        return find_interpreter(str(VENV.absolute()))
    except InputError:
        return None


def python_for_first_lock(requires_python: str) -> str | None:
    """That of `.python-version` or `.venv`, or the nearest to the active one that the project allows.

    None stands for the active one.
    """
    pinned = Path(".python-version")
    if pinned.is_file() and (
        stated := re.search(r"(?m)^\s*(?:cpython[-@]|python)?(3\.\d+(?:\.\d+)?t?)\b", read_text(pinned))
    ):
        return stated[1]
    if (own := own_venv()) and matches(requires_python, own.python.rstrip("t")):
        return own.python
    active = read_interpreter(find_python(None) or Path(sys.executable)).python.rstrip("t")
    if matches(requires_python, active):
        return None
    if found := installed_python(requires_python):
        return read_interpreter(found).python
    allowed = [minor for minor in _MINORS if matches(requires_python, f"3.{minor}.0")]
    return f"3.{min(allowed, key=lambda minor: abs(minor - int(active.split('.')[1])))}" if allowed else None


def base_python(version: str, progress: Progress, *, may_download: bool) -> Path:
    """A Python for a new `.venv`. uv downloads one if it finds none, unless its settings forbid that."""
    series = python_series(version)
    active = find_python(None) or Path(sys.executable)
    if python_series(read_interpreter(active).python) == series:
        return active
    found, said = installed_python(series), ""
    if found is None and may_download:
        progress.status(f"asking uv for Python {series}")
        with TemporaryDirectory(prefix="accelres-") as scratch:
            command = [uv_binary(), "venv", "--no-project", "--python", series, str(Path(scratch, "venv"))]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
            said = done.stderr.decode(errors="replace").strip()
        found = installed_python(series)
    if found is None:
        hint = f"install it (`uv python install {series}`), or lock for another Python with --python-version"
        raise HostError(f"the lock needs Python {series}, and there is none here" + (f"\n{said}" if said else ""), hint)
    return found


@contextmanager
def new_venv(aside: Path) -> Iterator[None]:
    """The block makes `.venv`. An old one waits in `aside`, and comes back if the block fails."""
    shutil.rmtree(aside, ignore_errors=True)
    if (VENV / "pyvenv.cfg").is_file():
        VENV.rename(aside)
    is_ours = not os.path.lexists(VENV)
    try:
        yield
    except BaseException:
        if is_ours:
            shutil.rmtree(VENV, ignore_errors=True)
        if os.path.lexists(aside):
            aside.rename(VENV)
        raise
    if aside.is_symlink():
        aside.unlink()
    shutil.rmtree(aside, ignore_errors=True)
