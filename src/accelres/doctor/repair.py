"""`accelres doctor --fix`: examine an environment, mend it in one transaction, and examine it again."""

from collections.abc import Iterator
from typing import NamedTuple

from accelres.doctor.case import Case
from accelres.doctor.command import Checks, Diagnosis, diagnose_environment, examined_interpreter, read_report
from accelres.doctor.leads import lead_findings
from accelres.doctor.lookups import Lookups
from accelres.doctor.messages import message_findings
from accelres.doctor.missing import missing_things
from accelres.doctor.paste import Paste
from accelres.doctor.planning import Planner
from accelres.index.opening import open_index
from accelres.inputs.settings import load_knowledge
from accelres.install.access import for_writing
from accelres.install.environment import Environment
from accelres.install.installer import InstallOptions
from accelres.install.transaction import InstallReport
from accelres.install.wrapper.command import carry_out
from accelres.knowledge.constraints import Constraints, bound_of_learned
from accelres.model.cause import Bound
from accelres.model.errors import ConflictError
from accelres.model.finding import Finding
from accelres.model.lock import LearnedRule
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.project.project import Project
from accelres.support.versions import matches


class Repair(NamedTuple):
    found: list[Finding]
    """The errors that the change is meant to mend."""
    report: InstallReport | None
    """What was changed, or would be. It is None if nothing is to change."""
    diagnosis: Diagnosis
    """What is left to say about the environment."""


def repair_environment(
    project: Project,
    settings: Settings,
    profile: str | None,
    checks: Checks,
    options: InstallOptions,
    progress: Progress,
    traceback: str | None = None,
) -> Repair:
    """Mend the environment, and the error in the file `traceback` too. If no repair exists, nothing changes."""
    paste = Paste(*read_report(traceback)) if traceback else None
    knowledge, interpreter = load_knowledge(settings).whole(), examined_interpreter(project, settings)

    def examine(checks: Checks) -> Diagnosis:
        return diagnose_environment(project, settings, profile, checks, progress)

    with for_writing(Environment(interpreter, {}), knowledge, progress, dry_run=options.dry_run) as environment:
        # The planner reads the code as it will be, which makes reading it as it is a waste.
        before = examine(checks._replace(read_code=False))
        case, lookups = before.case, Lookups(settings, progress, is_online=True)
        found = [each for each in before.findings if each.severity == "error" and each.rule != "lock-drift"]
        told = _explained(paste, case, lookups) if paste else []
        cures = {each: list(_cures(each, paste, case, lookups)) for each in (*found, *told) if each.severity == "error"}
        bounds = [bound for each in cures.values() for bound in each]
        with open_index(settings, case.stack.target or interpreter.target(), progress, ambient=True) as index:
            planner = Planner(environment, case, settings, options, index, progress, bounds)
            try:
                planned = planner.plan(found, read_code=checks.read_code)
            except ConflictError as conflict:
                why = conflict.message.removeprefix("nothing was installed, since ")
                refusal = Finding("no-repair", "error", f"nothing was changed: {why}", conflict.hint)
                findings = [*before.findings, *told, *planner.breaks, refusal]
                return Repair([], None, _with(before, findings, project))
        report = carry_out(planned, environment, knowledge, progress) if planned else None
    if report is None:
        after = examine(checks)
        findings = [*after.findings, *told]
        is_sound = not any(each.severity == "error" for each in findings)
        return Repair([], None, _with(after, findings, None if is_sound else project))
    found = list(dict.fromkeys((*found, *filter(cures.get, told), *planner.breaks)))
    # Only running the code again can tell whether the change also mended an error that has no cure of its own.
    uncured = [each._replace(severity="warning") if each in cures else each for each in told if not cures.get(each)]
    if options.dry_run:
        return Repair(found, report, _with(before, uncured, project))
    after = examine(checks)
    return Repair(found, report, _with(after, [*after.findings, *uncured], project))


def _explained(paste: Paste, case: Case, lookups: Lookups) -> list[Finding]:
    findings = message_findings(paste, case, lookups)
    return [*findings, *lead_findings(paste, case, lookups, findings)]


def _cures(error: Finding, paste: Paste | None, case: Case, lookups: Lookups) -> Iterator[Bound]:
    """Yield the bounds that mend an error from a traceback or an import. The solve itself sees to the others."""
    stack, change = case.stack, error.change
    if error.place is None:
        return
    if steps := [bound for bound in Constraints(case.knowledge, stack.target).bounds if bound.id == error.rule]:
        yield from (bound._replace(severity="error") for bound in steps)
    elif change and not (change.package in stack.pins and matches(change.specifier, stack.pins[change.package])):
        things = missing_things(paste) if paste else iter(())
        thing = next((each for each in things if paste and paste.place(each.line) == error.place), None)
        # Naming the importer's releases that want the thing lets the solve move either package.
        wanting = lookups.wanting(thing, case) if thing else None
        is_another = wanting and wanting.importer != change.package
        importer, versions = (wanting.importer, wanting.gap.inside) if wanting and is_another else ("", "")
        is_absent = change.package not in stack.pins
        yield bound_of_learned(LearnedRule(importer, versions, *change, error.cause, adds=is_absent))


def _with(diagnosis: Diagnosis, findings: list[Finding], project: Project | None) -> Diagnosis:
    if project and (lock := next((file for file in project.locks if file.is_ours), None)):
        cause = f"this project has {lock.path}, so `accelres sync` is the better cure: --fix does not follow a lock"
        findings = [*findings, Finding("has-lock", "note", cause)]
    return diagnosis._replace(findings=list(dict.fromkeys(findings)))
