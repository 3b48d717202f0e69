"""Choose the Python or the environment that a command works with.

`python` is the value of `--python`: a path, an environment's folder, a command or a version. `root` is the project's
folder, which may hold a `.venv`.
"""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from accelres.environment.interpreter import Interpreter, is_version, python_series, read_interpreter
from accelres.model.errors import HostError, InputError
from accelres.model.lock import Lock
from accelres.support.files import uv_binary
from accelres.support.process import find_program, run_child
from accelres.support.text import read_text
from accelres.support.tracked import tracked_files
from accelres.support.versions import matches

VENV_NAME = ".venv"


def venv_of(root: Path) -> Path:
    """Return the folder of the project's environment: `.venv`, unless uv's variable names another."""
    return Path(os.path.normpath(root.resolve() / (os.environ.get("UV_PROJECT_ENVIRONMENT") or VENV_NAME)))


def find_python(python: str | None, root: Path) -> Path | None:
    """Find the named Python, or else that of the active environment, of `.venv` or on PATH."""
    if python:
        return _named(python)
    in_environments = filter(None, map(python_in, (*_usual_prefixes([root]), *filter(None, [active_conda_base()]))))
    return next(in_environments, None) or _on_path("python") or _on_path("python3")


def find_interpreter(python: str | None, root: Path) -> Interpreter:
    """Describe the Python that `find_python` finds, and fail if there is none."""
    found = find_python(python, root)
    if found is None:
        raise HostError("no Python environment was found", "activate one, or name it with --python")
    return read_interpreter(found)


def usual_python(python: str | None, root: Path) -> Interpreter:
    """Describe the Python that `find_python` finds, or else the one that runs accelres."""
    found = find_python(python, root)
    try:
        return read_interpreter(found or Path(sys.executable))
    except HostError:
        # A shim on PATH fails if `.python-version` names a Python that its manager lacks.
        if python or not pinned_python(root) or found not in map(_on_path, ("python", "python3")):
            raise
        return read_interpreter(Path(sys.executable))


def named_python(python: str | Path) -> Interpreter:
    """Describe the Python that a path, an environment's folder, a command or a version names."""
    return read_interpreter(_named(str(python)))


def python_in(prefix: Path) -> Path | None:
    """Find the executable of the environment in a folder."""
    candidates = (prefix / name for name in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"))
    return next((candidate.absolute() for candidate in candidates if candidate.is_file()), None)


def installed_python(request: str) -> Path | None:
    """Ask uv for an installed Python of a version or a range, outside any venv.

    uv also knows its own Pythons and those of Windows's `py` launcher, which are seldom on PATH.
    """
    command = [uv_binary(), "python", "find", "--no-project", "--system", "--no-python-downloads", request]
    path = os.pathsep.join([*os.get_exec_path(), *inactive_python_folders()])
    return run_child(command, variables={**os.environ, "PATH": path}).printed_path


def inactive_python_folders() -> list[str]:
    """List the `bin` folders of pyenv's Pythons, if its shims are on PATH. Those start only the active one."""
    shims = (Path(folder) for folder in os.get_exec_path() if Path(folder).name == "shims")
    return [str(found) for folder in shims for found in sorted(folder.parent.glob("versions/3.*/bin"), reverse=True)]


def system_python(python: str | None) -> Interpreter:
    """Find the first Python on PATH that is in no venv, as uv's `--system` does."""
    if python and not is_version(python):
        return named_python(python)
    names = ("python", "python3", f"python{python}") if python else ("python", "python3")
    for folder in os.get_exec_path():
        for command in filter(None, (find_program(name, path=folder) for name in names)):
            with suppress(HostError):
                found = read_interpreter(Path(command))
                if found.kind != "venv" and (not python or _has_version(found, python)):
                    return found
    if python and (elsewhere := installed_python(python)):
        return read_interpreter(elsewhere)
    raise HostError("there is no such Python on PATH outside a venv", "drop --system, or name one with --python")


def own_venv(root: Path) -> Interpreter | None:
    """Describe the project's `.venv`. One whose Python has been deleted counts as missing."""
    if _is_shipped(root):
        message = f"git tracks {root / VENV_NAME}, so it may be a stranger's, and it is neither run nor changed"
        raise InputError(
            message, f"delete it or untrack it (git rm -r --cached {VENV_NAME}), or name one with --python"
        )
    found = python_in(venv_of(root))
    return read_interpreter(found) if found else None


def chosen_environment(python: str | None, roots: Iterable[Path]) -> Interpreter | None:
    """Find the named environment, or else the active one, or else the `.venv` in one of `roots`.

    A version names no environment: it says which Python the environment must have.
    """
    if python and not is_version(python):
        return named_python(python)
    # A shell may still have a deleted environment activated.
    executable = next(filter(None, map(python_in, _usual_prefixes(roots))), None)
    found = read_interpreter(executable) if executable else None
    if found and python and not _has_version(found, python):
        message = f"Python {python} is asked for, but {found.prefix} has {found.python}"
        raise InputError(message, "give --python the path of the environment to use")
    return found


def install_environment(python: str | None, root: Path, *, system: bool) -> Interpreter | None:
    """Find the environment that `install` writes to, or return None if it must make `.venv`.

    A Python that is merely on PATH is taken only if it is a venv other than the one that accelres runs in.
    """
    if system:
        return system_python(python)
    if chosen := chosen_environment(python, [root]):
        return chosen
    executable = find_python(python, root)
    found = read_interpreter(executable) if executable else None
    return found if found and found.kind == "venv" and found.prefix != Path(sys.prefix) else None


def named_environment(python: str | None, *, system: bool, active: bool) -> Interpreter | None:
    """Find the environment that options tell `sync` to use in place of `.venv`.

    A version, or the path of a system's Python, only says what `.venv` is made from.
    """
    if system:
        return system_python(python)
    if python and not is_version(python):
        named = named_python(python)
        return None if named.kind == "system" else named
    return chosen_environment(python, ()) if active else None


def usual_environment(locks: Iterable[Lock], python: str | None, root: Path) -> Interpreter | None:
    """Find `.venv`, or else the image that provides part of a lock. None means that `sync` must make `.venv`."""
    return own_venv(root) or (find_interpreter(python, root) if any(map(needs_image, locks)) else None)


def active_conda_base() -> Path | None:
    """Find conda's `base` if it is active. Shells activate it unasked, so it counts as a system's Python, as in uv."""
    prefix, name = Path(os.environ.get("CONDA_PREFIX", "")), os.environ.get("CONDA_DEFAULT_ENV")
    if not prefix.name or (prefix / "conda-meta" / "pixi").is_file():
        return None
    # Any other environment goes by its folder's name or by its path.
    is_named_apart = name and name != prefix.name and Path(name) != prefix
    return prefix if is_named_apart or prefix == Path(os.environ.get("_CONDA_ROOT", "")) else None


def needs_image(lock: Lock) -> bool:
    """Tell whether the lock expects packages from a container image, which only that image's Python has."""
    return any(package.provided for package in lock.packages)


def base_interpreter(lock: Lock, python: str | None, root: Path) -> Interpreter:
    """Find an installed Python of the lock's series. Failing that, return the usual one for the caller to refuse."""
    series, usual = python_series(lock.target.python), usual_python(python, root)
    if python or python_series(usual.python) == series or needs_image(lock):
        return usual
    with suppress(InputError, HostError):
        return named_python(series)
    found = installed_python(series)  # What PATH offers may be a shim that does not work.
    return read_interpreter(found) if found else usual


def pinned_python(root: Path) -> str | None:
    """Return the version that `.python-version` states."""
    file = root / ".python-version"
    text = read_text(file) if file.is_file() else ""
    stated = re.search(r"(?m)^\s*(?:cpython[-@]|python)?(3\.\d+(?:\.\d+)?t?)\b", text) if text else None
    return stated[1] if stated else None


def python_for_first_lock(requires_python: str, root: Path) -> str | None:
    """Return the version that `.python-version` or else `.venv` sets for a project's first lock, if either does."""
    if pinned := pinned_python(root):
        return pinned
    if (own := own_venv(root)) and matches(requires_python, own.python.rstrip("t")):
        return own.python
    return None


def _named(python: str) -> Path:
    path = Path(python).expanduser()
    if path.is_file():
        return path.absolute()
    found = python_in(path) or _on_path(f"python{python}" if is_version(python) else python)
    if found is None and is_version(python):
        found = installed_python(python)
    if found is None:
        hint = "give the path of an interpreter or of an environment"
        raise InputError(
            f"no Python found for --python {python}",
            f"to target a Python that is not installed, use --python-version {python}" if is_version(python) else hint,
        )
    return found


def _usual_prefixes(roots: Iterable[Path]) -> list[Path]:
    names = ("VIRTUAL_ENV",) if active_conda_base() else ("VIRTUAL_ENV", "CONDA_PREFIX")
    active = filter(None, map(os.environ.get, names))
    own = (venv_of(root) for root in roots if not _is_shipped(root))
    return [*(Path(prefix).expanduser() for prefix in active), *own]


def _is_shipped(root: Path) -> bool:
    """Tell whether `.venv` came with the repository. A placeholder that only keeps the folder does not count."""
    is_used = venv_of(root) == root.resolve() / VENV_NAME
    tracked = tracked_files(root, VENV_NAME) if is_used and os.path.lexists(root / VENV_NAME) else []
    return any(file.name not in (".gitignore", ".gitkeep", ".keep") for file in tracked)


def _on_path(command: str) -> Path | None:
    found = find_program(command)
    return Path(found).absolute() if found else None


def _has_version(interpreter: Interpreter, version: str) -> bool:
    is_same_kind = interpreter.python.endswith("t") == version.endswith("t")
    return is_same_kind and f"{interpreter.python.rstrip('t')}.".startswith(f"{version.rstrip('t')}.")
