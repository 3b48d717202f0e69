"""What `accelres pip` and `accelres uv` share: `install` is taken over, and anything else is handed on."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence

from accelres.cli import installed, output
from accelres.cli.installer_arguments import TAKES_VALUE, names_packages, parse, request_of
from accelres.host.interpreter import find_python
from accelres.install.installers import InstallerError, Tool
from accelres.model.errors import HostError, InputError
from accelres.support.uv import uv_binary
from accelres.workflows.wrapping import install_request


def wrap(tool: Tool, words: Sequence[str], subcommand: Sequence[str]) -> int:
    """`subcommand` is the one to take over, such as `pip install` for uv."""
    rest = _without_subcommand(words, subcommand)
    if rest is None:
        return _hand_on(tool, words)
    arguments = parse(tool, rest)
    if arguments.elsewhere:
        output.note(f"{arguments.elsewhere[0][0]} installs for another place, so {tool} runs as it is, unprotected")
    if arguments.elsewhere or not names_packages(arguments):
        return _hand_on(tool, words)
    if arguments.directory:
        try:
            os.chdir(arguments.directory)
        except OSError as error:
            raise InputError(f"cannot enter {arguments.directory}: {error.strerror}", "check --directory") from None
    request = request_of(tool, arguments)
    try:
        with output.progress() as progress:
            applied = install_request(request, progress)
    except InstallerError as error:
        output.failure(error)
        return error.status
    installed.show(applied, dry_run=arguments.dry_run, quiet=bool({"-q", "--quiet"} & set(request.manner.options)))
    return 0


def _without_subcommand(words: Sequence[str], subcommand: Sequence[str]) -> list[str] | None:
    """None for any other subcommand. Options may come before it, as in `pip -q install`."""
    expected, options = list(subcommand), []
    for position, word in enumerate(words):
        if word.startswith("-") or (position and words[position - 1] in TAKES_VALUE):
            options.append(word)
        elif word != expected.pop(0):
            return None
        elif not expected:
            return [*options, *words[position + 1 :]]
    return None


def _hand_on(tool: Tool, words: Sequence[str]) -> int:
    if tool == "uv":
        return subprocess.call([uv_binary(), *words])
    python = find_python(os.environ.get("ACCELRES_PYTHON"))
    if python is None:
        raise HostError("no Python was found to run pip with", "activate an environment")
    return subprocess.call([str(python), "-m", "pip", *words])
