"""`accelres doctor`: audit an environment, or explain what someone pasted from one."""

import argparse

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.doctor.command import Checks, Diagnosis, diagnose_environment, diagnose_report
from accelres.model.errors import InputError
from accelres.model.options import Trait
from accelres.model.settings import DEFAULTS, options_with


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a pasted report, or - for stdin; else the environment")
    parser.add_argument("--imports", action="store_true", help="also import the main packages in child processes")
    parser.add_argument("--import-timeout", type=float, default=120, metavar="SECONDS", help="for each (default: 120)")
    parser.add_argument("--quick", action="store_true", help="do not read the installed packages' code")
    parser.add_argument("--online", action="store_true", help="read wheels to find the release that has a missing name")
    parser.add_argument("--lock", metavar="LOCK", help="the lock to compare the environment with")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    project = load_project(flags(arguments))
    settings, profile = project.one_profile()
    if "profile" not in settings.typed:
        # The project's target says where its lock should run, not which machine is being examined.
        untyped = set(options_with(Trait.TARGET)) - settings.typed
        settings, profile = settings._replace(**{name: DEFAULTS[name] for name in untyped}), None
    if arguments.file and (arguments.imports or arguments.lock):
        raise InputError("--imports and --lock examine an environment, not a file", "drop them, or drop the file")
    if not arguments.file and not 0 < arguments.import_timeout < float("inf"):
        raise InputError("--import-timeout must be a positive number", "give it in seconds, as in 120")
    checks = Checks(arguments.lock, not arguments.quick, arguments.import_timeout if arguments.imports else None)
    with output.progress() as progress:
        if arguments.file:
            diagnosis = diagnose_report(arguments.file, settings, profile, progress, online=arguments.online)
        else:
            diagnosis = diagnose_environment(project, settings, profile, checks, progress)
    if arguments.format == "json":
        output.result_json(_document(diagnosis))
    else:
        output.findings(diagnosis.findings, as_result=True)
        output.result(_summary(diagnosis, pasted=bool(arguments.file)))
    return int(any(finding.severity == "error" for finding in diagnosis.findings))


def _document(diagnosis: Diagnosis) -> dict[str, object]:
    stack = diagnosis.stack
    backend = str(stack.backend) if stack.backend else None
    return {
        "subject": diagnosis.subject,
        "torch": {"version": stack.pins["torch"], "backend": backend} if "torch" in stack.pins else None,
        "packages": dict(sorted(stack.pins.items())),
        "recognised": diagnosis.is_understood,
        "findings": [finding.to_json() for finding in diagnosis.findings],
    }


def _summary(diagnosis: Diagnosis, *, pasted: bool) -> str:
    stack, errors = diagnosis.stack, sum(finding.severity == "error" for finding in diagnosis.findings)
    seen = [output.counted(len(stack.pins), "package")] if stack.pins or not pasted else []
    if "torch" in stack.pins:
        seen.append(f"torch {stack.build or stack.pins['torch']}")
    if stack.target and (stack.target.gpus or not pasted):
        seen.append(stack.target.hardware)
    is_in_doubt = any(finding.rule.startswith("missing-") for finding in diagnosis.findings)
    verdict = output.counted(errors, "fault") if errors else "No certain fault" if is_in_doubt else "No known fault"
    if not diagnosis.is_understood:
        verdict = "Nothing was recognised"
    summary = f"{verdict} in {diagnosis.subject}" + (f" ({', '.join(seen)})." if seen else ".")
    if pasted and not errors and not stack.pins:
        summary += " Add the whole traceback and `pip freeze`, or run `accelres doctor` in the environment."
    return summary
