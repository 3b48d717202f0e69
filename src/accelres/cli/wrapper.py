"""What `accelres pip` and `accelres uv` share. Each subcommand is taken over, refused, or harmless and handed on."""

import argparse
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from accelres.cli import output
from accelres.cli.install import show, to_json
from accelres.cli.installer_arguments import (
    adopt_typed_settings,
    names_packages,
    only_inspects,
    packages_named,
    parse,
    request_of,
    split_subcommand,
)
from accelres.environment.choosing import find_python
from accelres.environment.interpreter import Interpreter
from accelres.index.http.access import adopt_pip_settings
from accelres.inputs.installers.files import pip_setting
from accelres.inputs.settings import load_knowledge
from accelres.install.access import for_writing
from accelres.install.ambient import pip_options, uv_options
from accelres.install.environment import Environment
from accelres.install.installer import InstallerError, InstallOptions, Tool
from accelres.install.transaction import InstallReport
from accelres.install.wrapper.command import install_request, interpreter_for
from accelres.install.wrapper.elsewhere import torch_at_risk
from accelres.install.wrapper.removal import remove_packages, touches_torch
from accelres.install.wrapper.uv_commands import CONSENT, WRITERS, UvCommand
from accelres.model.errors import HostError, InputError
from accelres.project.project import Project
from accelres.support.files import uv_binary


def wrap(tool: Tool, words: Sequence[str]) -> int:
    subcommand, rest = split_subcommand(tool, words)
    if subcommand in ("install", "pip install", "pip sync"):
        return _install(tool, words, rest, syncs=subcommand == "pip sync")
    if {"-h", "--help"} & set(rest) and subcommand != "run":
        return _hand_on(tool, words)
    if subcommand in ("uninstall", "pip uninstall"):
        return _uninstall(tool, words, parse(tool, rest))
    if subcommand in WRITERS:
        return _run_uv_writer(UvCommand(subcommand, rest), words)
    return _hand_on(tool, words)


def _install(tool: Tool, words: Sequence[str], rest: Sequence[str], *, syncs: bool) -> int:
    typed = parse(tool, rest, syncs=syncs)
    if only_inspects(tool, typed):
        return _hand_on(tool, words)
    adopt_typed_settings(typed)
    configured = (
        uv_options(Path(typed.directory or "")) if tool == "uv" else pip_options(_interpreter(tool, typed).prefix)
    )
    arguments = parse(tool, [*configured, *rest], syncs=syncs)
    if not names_packages(arguments):
        return _hand_on(tool, words)
    if arguments.elsewhere:
        return _install_elsewhere(tool, words, arguments)
    _enter(arguments.directory)
    interpreter = _interpreter(tool, arguments)
    adopt_pip_settings(interpreter.prefix)
    request = request_of(tool, arguments, typed)
    if tool == "pip" and not (request.inputs.index_url or request.settings.index_url):
        # Left to itself, the lookup of the default index would take uv's before pip's.
        index_url = pip_setting("index-url", interpreter.prefix)
        request = request._replace(inputs=request.inputs._replace(index_url=index_url))
    try:
        with output.progress() as progress:
            report = install_request(request, interpreter, progress)
    except InstallerError as error:
        output.failure(error, as_json=arguments.format == "json")
        return error.status
    return _report(report, arguments)


def _install_elsewhere(tool: Tool, words: Sequence[str], arguments: argparse.Namespace) -> int:
    options = dict(arguments.elsewhere)
    start = Path.cwd()
    _enter(arguments.directory)
    python = Project.load({"python": arguments.interpreter} if arguments.interpreter else {}).settings.python
    pin = None if arguments.dry_run else torch_at_risk(tool, python, options, system=arguments.system)
    os.chdir(start)
    output.note(f"{next(iter(options))} installs for another place, so {tool} runs as it is, unprotected")
    if pin is None:
        return _hand_on(tool, words)
    with TemporaryDirectory(prefix="accelres-") as scratch:
        (constraints := Path(scratch, "torch.txt")).write_text(pin, encoding="ascii")
        return _hand_on(tool, [*words, "--constraint", str(constraints)])


def _uninstall(tool: Tool, words: Sequence[str], arguments: argparse.Namespace) -> int:
    start = Path.cwd()
    _enter(arguments.directory)
    interpreter = _interpreter(tool, arguments)
    settings = Project.load({"allow_torch_change": True} if arguments.allow_torch_change else {}).settings
    names, knowledge = packages_named(arguments), load_knowledge(settings)
    folders = [Path(folder).resolve() for _, folder in arguments.elsewhere]
    is_here = all(folder in map(Path.resolve, (interpreter.prefix, *interpreter.site_packages)) for folder in folders)
    # Not live progress, which would draw over pip's question.
    progress = output.PlainProgress()
    with for_writing(Environment(interpreter, {}), knowledge, progress, dry_run=arguments.dry_run) as environment:
        if is_here and touches_torch(names, environment):
            options = InstallOptions(
                tool, dry_run=arguments.dry_run, guard=False, break_system_packages=arguments.break_system_packages
            )
            return _report(remove_packages(names, environment, settings, options, progress), arguments)
        os.chdir(start)
        python = None if arguments.interpreter else interpreter.executable
        return _hand_on(tool, [word for word in words if word != CONSENT], python)


def _run_uv_writer(command: UvCommand, words: Sequence[str]) -> int:
    variables = command.protect(Project.load({}).knowledge)
    passed = list(words)
    if command.has_consent:
        passed.remove(CONSENT)
    return _hand_on("uv", passed, variables=variables)


def _report(report: InstallReport, arguments: argparse.Namespace) -> int:
    if arguments.format == "json":
        output.result_json(to_json(report, dry_run=arguments.dry_run))
    else:
        quiet = any(words[0] in ("-q", "--quiet") for words in arguments.handed_on)
        show(report, dry_run=arguments.dry_run, quiet=quiet)
    return report.exit_code


def _enter(folder: str | None) -> None:
    try:
        os.chdir(folder or os.curdir)
    except OSError as error:
        raise InputError(f"cannot enter {folder}: {error.strerror}", "check --directory") from None


def _interpreter(tool: Tool, arguments: argparse.Namespace) -> Interpreter:
    named = arguments.interpreter or (os.environ.get("UV_PYTHON") if tool == "uv" else None)
    settings = Project.load({"python": named} if named else {}).settings
    return interpreter_for(tool, settings.python, system=arguments.system)


def _hand_on(
    tool: Tool, words: Sequence[str], python: Path | None = None, variables: Mapping[str, str] | None = None
) -> int:
    if tool == "uv":
        return subprocess.call([uv_binary(), *words], env={**os.environ, **(variables or {})})
    python = python or find_python(os.environ.get("ACCELRES_PYTHON"), Path())
    if python is None:
        raise HostError("no Python was found to run pip with", "activate an environment")
    return subprocess.call([str(python), "-m", "pip", *words])
