"""`accelres guard`: make plain pip and uv refuse to replace torch."""

import argparse

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.environment.choosing import chosen_environment, find_interpreter
from accelres.inputs.settings import load_knowledge
from accelres.install.access import for_writing
from accelres.install.environment import Environment
from accelres.install.guard.command import guard_on
from accelres.install.guard.record import Guard, pip_config_name
from accelres.install.guard.status import inspect, unfinished_install
from accelres.install.guard.switch import disarm
from accelres.model.errors import InputError
from accelres.support.names import some_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("on", "off", "status"), help="`status` exits 1 if torch got past the guard")
    parser.add_argument("--project", action="store_true", help="with `on`: also edit the project's uv settings")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.project and arguments.action == "status":
        raise InputError("--project belongs to `guard on`", "`status` reports on the project without it")
    settings = load_project(flags(arguments)).settings
    interpreter = chosen_environment(settings.python, [settings.root]) or find_interpreter(
        settings.python, settings.root
    )
    prefix, only_reads, restored = interpreter.prefix, arguments.action == "status", []
    with (
        output.progress() as progress,
        for_writing(
            Environment(interpreter, {}), load_knowledge(settings), progress, dry_run=only_reads
        ) as environment,
    ):
        if arguments.action == "on":
            guard_on(environment, settings, progress, settings.root if arguments.project else None)
        elif arguments.action == "off":
            restored = disarm(interpreter)
        guard = Guard.load(prefix)
    findings = inspect(guard, environment) if guard else unfinished_install(environment) * only_reads
    if arguments.format == "json":
        torch = environment.torch
        output.result_json(
            {
                "environment": str(prefix),
                "on": guard is not None,
                "holds": guard and {"version": guard.held.version, "backend": str(guard.held.backend)},
                "installed": torch and {"version": torch.version, "backend": str(torch.backend)},
                "files": [str(prefix / name) for name in guard.files] if guard else [],
                "restored": list(map(str, restored)),
                "findings": [finding.to_json() for finding in findings],
            }
        )
    else:
        if only_reads or not output.is_quiet():
            output.result(f"The guard is {'on' if guard else 'off'} in {prefix}")
            output.result_rows(
                _coverage(guard, environment) if guard else [("restored", str(path)) for path in restored]
            )
        output.findings(findings, as_result=arguments.action == "status")
    return int(any(finding.severity == "error" for finding in findings))


def _coverage(guard: Guard, environment: Environment) -> list[tuple[str, str]]:
    has_scripts = len(guard.files) > len(guard.projects) + 1
    uv = ["in shells activated from now on"] * has_scripts + [f"in and below {path.parent}" for path in guard.projects]
    return [
        (
            "holds",
            guard.held.pin + (f", with {some_of(list(guard.held.libraries), 3)}" if guard.held.libraries else ""),
        ),
        ("pip", f"always, through {environment.prefix / pip_config_name()}"),
        ("uv", ", and ".join(uv) or "not guarded; `accelres guard on --project` guards it in this folder"),
    ]
