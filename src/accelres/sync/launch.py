"""Start a command in the project's environment, as if it had been activated."""

import os
import signal
import sys
from collections.abc import Sequence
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
    for name, folders in launch.paths.items():
        variables[name] = os.pathsep.join(filter(None, [*folders, variables.get(name)]))
    for name, file in launch.constraints.items():
        # pip finds the guard through its own settings, which a variable would outrank.
        is_needed = not name.startswith("PIP_") or variables.get(name) or variables.get("PIP_CONFIG_FILE") == os.devnull
        if is_needed and file not in variables.get(name, "").split():
            variables[name] = f"{variables.get(name, '')} {file}".strip()
    return variables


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
