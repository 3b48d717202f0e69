"""`accelres doctor`: audit or mend an environment, or explain what someone pasted from one."""

import argparse

from accelres.cli import output
from accelres.cli.loading import load_project
from accelres.cli.options import add_format, flags
from accelres.doctor.command import Checks, Diagnosis, diagnose_environment, diagnose_report
from accelres.model.errors import InputError
from accelres.model.options import Trait
from accelres.model.settings import DEFAULTS, Settings, options_with
from accelres.project.project import Project


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a pasted report, or - for stdin; else the environment")
    parser.add_argument("--fix", action="store_true", help="mend the environment, and the error in FILE too")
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
    if settings.dry_run and not arguments.fix:
        raise InputError("--dry-run shows the plan of --fix", "add --fix, or drop --dry-run")
    is_pasted = bool(arguments.file) and not arguments.fix
    if is_pasted and (arguments.imports or arguments.lock):
        raise InputError("--imports and --lock examine an environment, not a file", "drop them, or drop the file")
    if not is_pasted and not 0 < arguments.import_timeout < float("inf"):
        raise InputError("--import-timeout must be a positive number", "give it in seconds, as in 120")
    checks = Checks(arguments.lock, not arguments.quick, arguments.import_timeout if arguments.imports else None)
    if arguments.fix:
        return _fix(arguments, project, settings, profile, checks)
    with output.progress() as progress:
        if arguments.file:
            diagnosis = diagnose_report(arguments.file, settings, profile, progress, online=arguments.online)
        else:
            diagnosis = diagnose_environment(project, settings, profile, checks, progress)
    if arguments.format == "json":
        output.result_json(_document(diagnosis))
    else:
        output.findings(diagnosis.findings, as_result=True)
        output.result(_summary(diagnosis, pasted=is_pasted))
    return int(diagnosis.has_error)


def _fix(
    arguments: argparse.Namespace, project: Project, settings: Settings, profile: str | None, checks: Checks
) -> int:
    from accelres.cli import install
    from accelres.doctor.repair import repair_environment

    # A repair turns no guard on, though one that is on follows it.
    options, dry_run = install.install_options(settings)._replace(guard=False, exact=False), settings.dry_run
    with output.progress() as progress:
        found, report, diagnosis = repair_environment(
            project, settings, profile, checks, options, progress, arguments.file
        )
    is_pending = dry_run and report is not None
    if arguments.format == "json":
        change = report and install.to_json(report, dry_run=dry_run)
        output.result_json({**_document(diagnosis), "found": [each.to_json() for each in found], "repair": change})
    else:
        output.findings((finding._replace(fix=None) for finding in found), as_result=True)
        if report:
            install.show(report, dry_run=dry_run)
        output.findings(diagnosis.findings, as_result=True)
        if is_pending:
            output.result("Nothing was changed. Drop --dry-run to carry this out.")
        else:
            output.result(_summary(diagnosis, pasted=False) + ("" if report else " Nothing was changed."))
    return int(is_pending or diagnosis.has_error)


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
    is_in_doubt = any(
        finding.severity == "warning" or finding.rule.startswith("missing-") for finding in diagnosis.findings
    )
    verdict = output.counted(errors, "fault") if errors else "No certain fault" if is_in_doubt else "No known fault"
    if not diagnosis.is_understood:
        verdict = "Nothing was recognised"
    summary = f"{verdict} in {diagnosis.subject}" + (f" ({', '.join(seen)})." if seen else ".")
    if pasted and not errors and not stack.pins:
        summary += " Add the whole traceback and `pip freeze`, or run `accelres doctor` in the environment."
    return summary
