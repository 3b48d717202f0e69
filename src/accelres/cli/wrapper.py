"""What `accelres pip` and `accelres uv` share: `install` is taken over, and anything else is handed on."""

from __future__ import annotations

import argparse
import os
import subprocess
from collections.abc import Sequence

from accelres.cli import output
from accelres.cli.install import show, to_json
from accelres.cli.installer_arguments import TAKES_VALUE, names_packages, only_inspects, parse, request_of
from accelres.host.interpreter import Interpreter, find_python
from accelres.index.configuration import pip_settings
from accelres.index.http.access import adopt_pip_access
from accelres.inputs.settings import load_settings
from accelres.install.ambient import pip_options, pip_setting, uv_options
from accelres.install.installer import InstallerError, Tool
from accelres.install.wrapper.command import install_request, interpreter_for
from accelres.model.errors import HostError, InputError
from accelres.support.files import uv_binary


def wrap(tool: Tool, words: Sequence[str], subcommand: Sequence[str]) -> int:
    """`subcommand` is the one to take over, such as `pip install` for uv."""
    rest = _without_subcommand(words, subcommand)
    if rest is None:
        return _hand_on(tool, words)
    typed = parse(tool, rest)
    if not names_packages(typed) or only_inspects(typed):
        return _hand_on(tool, words)
    configured = uv_options() if tool == "uv" else pip_options(_interpreter(tool, typed).prefix)
    arguments = parse(tool, [*configured, *rest])
    if arguments.elsewhere:
        output.note(f"{arguments.elsewhere[0][0]} installs for another place, so {tool} runs as it is, unprotected")
        return _hand_on(tool, words)
    if arguments.directory:
        try:
            os.chdir(arguments.directory)
        except OSError as error:
            raise InputError(f"cannot enter {arguments.directory}: {error.strerror}", "check --directory") from None
    interpreter = _interpreter(tool, arguments)
    adopt_pip_access(interpreter.prefix)
    request = request_of(tool, arguments, typed)
    if tool == "pip" and not (request.inputs.index_url or request.settings.index_url):
        # Left to itself, the lookup of the default index would take uv's before pip's.
        index_url = pip_setting(pip_settings(interpreter.prefix), "index-url")
        request = request._replace(inputs=request.inputs._replace(index_url=index_url))
    try:
        with output.progress() as progress:
            report = install_request(request, interpreter, progress)
    except InstallerError as error:
        output.failure(error, as_json=arguments.format == "json")
        return error.status
    if arguments.format == "json":
        output.result_json(to_json(report, dry_run=arguments.dry_run))
    else:
        show(report, dry_run=arguments.dry_run, quiet=bool({"-q", "--quiet"} & set(request.options.words)))
    return 0


def _interpreter(tool: Tool, arguments: argparse.Namespace) -> Interpreter:
    python = load_settings({"python": arguments.interpreter} if arguments.interpreter else {}).python
    return interpreter_for(tool, python, system=arguments.system)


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
