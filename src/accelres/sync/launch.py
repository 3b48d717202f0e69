"""Start a command in the project's environment, as if it had been activated."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from accelres.model.errors import InputError
from accelres.sync.record import Launch


def start(command: Sequence[str], launch: Launch, *, replace: bool) -> int:
    """Run the command. With `replace`, this process becomes it, so that it gets the signals and the terminal."""
    variables = _variables(launch)
    if command[0].lower().endswith((".py", ".pyw")) and Path(command[0]).is_file():
        command = ["python", *command]
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        if replace and sys.platform != "win32":
            # Python ignores these, and a program would inherit that.
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execvpe(command[0], list(command), variables)
        return _as_child(command, variables)
    except FileNotFoundError:
        hint = "add the package that has it with `accelres add`, or give its path"
        raise InputError(f"there is no command {command[0]} in {launch.prefix} or on PATH", hint) from None
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}", "check that it is executable") from None


def _variables(launch: Launch) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "VIRTUAL_ENV")}
    if launch.is_venv:
        variables["VIRTUAL_ENV"] = launch.prefix
    elif Path(launch.prefix, "conda-meta").is_dir() and variables.get("CONDA_PREFIX") != launch.prefix:
        variables |= _conda_variables(Path(launch.prefix))
    for name, folders in launch.paths.items():
        variables[name] = os.pathsep.join(filter(None, [*folders, variables.get(name)]))
    for name, file in launch.constraints.items():
        # pip finds the guard through its own settings, which a variable would outrank.
        is_needed = not name.startswith("PIP_") or variables.get(name) or variables.get("PIP_CONFIG_FILE") == os.devnull
        if is_needed and file not in variables.get(name, "").split():
            variables[name] = f"{variables.get(name, '')} {file}".strip()
    return variables


def _conda_variables(prefix: Path) -> dict[str, str]:
    """Return what `conda activate` sets without a script: the packages' variables, then the user's own."""
    variables = {"CONDA_PREFIX": str(prefix), "CONDA_DEFAULT_ENV": str(prefix)}
    for file in (*sorted(prefix.glob("etc/conda/env_vars.d/*.json")), prefix / "conda-meta" / "state"):
        with suppress(OSError, ValueError, AttributeError):
            table = json.loads(file.read_bytes())
            stated = table.get("env_vars", {}) if file.name == "state" else table
            variables |= {name: str(value) for name, value in stated.items()}
    return {name: value for name, value in variables.items() if value != "***unset***"}


def _as_child(command: Sequence[str], variables: dict[str, str]) -> int:
    import shutil
    import subprocess

    # Windows would look for the program on this process's PATH.
    program = shutil.which(command[0], path=variables["PATH"]) or command[0]
    with subprocess.Popen([program, *command[1:]], env=variables) as child:
        while True:
            try:
                return child.wait()
            except KeyboardInterrupt:
                continue  # The terminal sent it to the child too, which decides what it means.
