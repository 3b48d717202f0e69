"""Which Python an install is meant for. A system's own is never taken by accident."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from accelres.environment.interpreter import Interpreter, find_python, installed_python, is_version, read_interpreter
from accelres.install import dist_info
from accelres.install.state import FOLDER, read_record, record_bytes, remove_files
from accelres.model.errors import HostError, InputError
from accelres.support.files import uv_binary, write_atomically

VENV = Path(".venv")
_CREATION = "creation.json"


def chosen_environment(python: str | None, folders: Iterable[Path] = (Path(),)) -> Interpreter | None:
    """The one that `python` names, else the active one, else the `.venv` in one of `folders`.

    A version names no environment: it says which Python the environment must have.
    """
    if python and not is_version(python):
        return find_interpreter(python)
    active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    for prefix in (*active, *(str(folder.absolute() / VENV) for folder in folders)):
        try:
            found = find_interpreter(prefix)
        except InputError:
            continue  # Deleted, though a shell may still have it activated.
        if python and not _has_version(found, python):
            message = f"Python {python} is asked for, but {found.prefix} has {found.python}"
            raise InputError(message, "give --python the path of the environment to use")
        return found
    return None


def find_interpreter(python: str | None) -> Interpreter:
    found = find_python(python)
    if found is None:
        raise HostError("no Python environment was found", "activate one, or name it with --python")
    return read_interpreter(found)


def system_python(python: str | None) -> Interpreter:
    """As for uv's `--system`: the first on PATH that is in no venv."""
    if python and not is_version(python):
        return find_interpreter(python)
    names = ("python", "python3", f"python{python}") if python else ("python", "python3")
    for folder in os.get_exec_path():
        for command in filter(None, (shutil.which(name, path=folder) for name in names)):
            with suppress(HostError):
                found = read_interpreter(Path(command))
                if found.kind != "venv" and (not python or _has_version(found, python)):
                    return found
    if python and (elsewhere := installed_python(python)):
        return read_interpreter(elsewhere)
    raise HostError("there is no such Python on PATH outside a venv", "drop --system, or name one with --python")


def _has_version(interpreter: Interpreter, version: str) -> bool:
    is_same_kind = interpreter.python.endswith("t") == version.endswith("t")
    return is_same_kind and f"{interpreter.python.rstrip('t')}.".startswith(f"{version.rstrip('t')}.")


def python_of_series(series: str) -> Interpreter | None:
    """On PATH, or wherever uv finds one without a download."""
    with suppress(InputError, HostError):
        return find_interpreter(series)
    found = installed_python(series)  # What PATH offers may be a shim that does not work.
    return read_interpreter(found) if found else None


def create_venv(base: Path, folder: Path) -> Interpreter:
    """With pip where Python has it, so that `pip` in the activated environment is not the system's."""
    marker = folder / FOLDER / _CREATION
    write_atomically(marker, record_bytes({"python": str(base)}))
    write_atomically(folder / ".gitignore", b"*\n")
    with_pip = [str(base), "-m", "venv", str(folder)]
    without_pip = [uv_binary(), "venv", "--allow-existing", "--no-project", "-p", str(base), str(folder)]
    for command in (with_pip, without_pip):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            remove_files([marker], folder)
            return find_interpreter(str(folder))
    raise HostError(f"cannot create {folder}: {done.stderr.strip()}", "create an environment and name it with --python")


def finish_venv(folder: Path) -> None:
    """If its creation was interrupted."""
    marker = folder / FOLDER / _CREATION
    if record := read_record(marker):
        if not Path(str(record.get("python"))).is_file():
            raise HostError(f"{folder} was left half made, by a Python that has gone", "delete that folder")
        # ensurepip would take a half-written pip for a whole one.
        for site in (*folder.glob("lib/*/site-packages"), *folder.glob("Lib/site-packages")):
            for seed in dist_info.folders_of(site, ("pip", "setuptools")):
                shutil.rmtree(seed)
        create_venv(Path(record["python"]), folder)
