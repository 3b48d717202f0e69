"""`accelres pip install` and `accelres uv pip install`: solve around the installed torch, then install the answer."""

from pathlib import Path
from typing import NamedTuple

from accelres.environment.choosing import active_conda_base, chosen_environment, find_interpreter, system_python
from accelres.environment.interpreter import Interpreter
from accelres.index.opening import open_index
from accelres.inputs.evaluate import applies
from accelres.inputs.settings import load_knowledge
from accelres.install.access import for_writing
from accelres.install.artifacts import Mirrors
from accelres.install.environment import Environment
from accelres.install.guard.record import guarded_build
from accelres.install.installer import Tool, check_options
from accelres.install.libraries import pinned_libraries, twin_key
from accelres.install.plan import Plan, make_plan
from accelres.install.transaction import InstallReport, Transaction, named_in
from accelres.install.wrapper.request import Request, consent_given
from accelres.install.wrapper.solve import CONSENT_HINT, solve_around_torch
from accelres.knowledge.database import Knowledge
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.project.targeting import ChosenTarget, choose_target, looks_like_gpu_site
from accelres.support.versions import matches


class Planned(NamedTuple):
    """A request that is solved and checked, and has changed nothing yet."""

    request: Request
    lock: Lock
    plan: Plan
    findings: list[Finding]


def interpreter_for(tool: Tool, python: str | None, *, system: bool) -> Interpreter:
    """Find the interpreter that the installer itself would take."""
    if system:
        return system_python(python)
    folders = (Path.cwd(), *Path.cwd().parents) if tool == "uv" else (Path(),)
    if chosen := chosen_environment(python, folders):
        return chosen
    found = find_interpreter(python, Path())
    if tool == "uv" and (found.kind == "system" or found.prefix == active_conda_base()):
        raise InputError("no virtual environment was found", "create one with `uv venv`, or add --system")
    return found


def install_request(request: Request, interpreter: Interpreter, progress: Progress) -> InstallReport:
    knowledge = load_knowledge(request.settings).whole()
    with for_writing(Environment(interpreter, {}), knowledge, progress, dry_run=request.options.dry_run) as environment:
        return carry_out(plan_request(request, environment, knowledge, progress), environment, knowledge, progress)


def plan_request(request: Request, environment: Environment, knowledge: Knowledge, progress: Progress) -> Planned:
    settings, options, interpreter = request.settings, request.options, environment.interpreter
    if options.words and (options.tool == "uv" or "pip" in environment.packages):
        check_options(options.tool, interpreter, options.words)
    chosen = _target(settings, environment)
    wanted = tuple(demand for demand in request.inputs.requirements if applies(demand.marker, chosen.target))
    request = request._replace(inputs=request.inputs._replace(requirements=wanted))

    lock, findings = solve_around_torch(request, environment, chosen.target, progress)
    by_location = [package.name for package in lock.packages if package.direct and package.direct.kind == "directory"]
    plan = make_plan(
        lock, environment, knowledge, exact=options.exact, again={*named_in(options.reinstall, lock), *by_location}
    )
    if plan.changes_torch:
        _check_change(plan, request, environment, chosen)
        findings += chosen.findings
    else:
        # On a login node or in an image build, the installed torch is for GPUs that cannot be seen.
        findings = [finding for finding in findings if chosen.target.gpus or finding.rule != "torch-fit"]
        findings += _check_libraries(plan, environment, settings)
    _check_hashes(plan, request)
    return Planned(request, lock, plan, findings)


def carry_out(planned: Planned, environment: Environment, knowledge: Knowledge, progress: Progress) -> InstallReport:
    request, lock, plan, findings = planned
    settings, options = request.settings, request.options
    with open_index(settings, lock.target, progress, request.inputs, ambient=True) as index:
        report = Transaction(lock, plan, environment, index, knowledge, settings, options, progress, Mirrors()).run()
    return report._replace(findings=tuple(dict.fromkeys((*findings, *report.findings))))


def _target(settings: Settings, environment: Environment) -> ChosenTarget:
    """Choose the target. The hardware may be named, but Python and platform are always the environment's."""
    if len(settings.profile) > 1:
        raise InputError("one environment cannot serve several profiles", "name one with --profile, or use --gpu")
    interpreter = environment.interpreter
    here = settings._replace(python_version=interpreter.python, python_platform=str(interpreter.platform))
    return choose_target(here, profile=next(iter(settings.profile), None))


def _check_change(plan: Plan, request: Request, environment: Environment, chosen: ChosenTarget) -> None:
    old, new, settings = plan.old_torch or guarded_build(environment.prefix), plan.torch, request.settings
    if old and new and (old.version, old.backend) == (new.version, new.backend):
        return
    if old and not settings.allow_torch_change and consent_given(request, old) in ("nothing", "reinstall"):
        raise RefusalError(
            f"nothing was installed, since this would replace torch {old} with {plan.torch}", CONSENT_HINT
        )
    is_guess = chosen.detected and not chosen.target.gpus and settings.torch_backend == "auto"
    if not is_guess or request.inputs.backend_hints or not plan.torch or plan.torch.family != "cpu":
        return
    sign = f"the installed torch is {old}" if old and old.family != "cpu" else looks_like_gpu_site()
    if sign:
        hint = "name the GPU that this will run on (--gpu h100), or confirm the CPU with --gpu none"
        raise InputError(f"no GPU is visible, yet {sign}, so a CPU build of torch is probably not what you want", hint)


def _check_libraries(plan: Plan, environment: Environment, settings: Settings) -> list[Finding]:
    """Protect torch's libraries from `--no-deps`, overrides and twins, none of which its own pins stop."""
    pins, findings = pinned_libraries(environment), []
    by_key = {twin_key(name): name for name in pins}
    for package in (change.package for change in plan.install):
        name, library = package.name, by_key.get(twin_key(package.name))
        if name in pins and not matches(pins[name], package.version) and not settings.allow_torch_change:
            message = f"nothing was installed, since torch {plan.torch} needs {name}{pins[name]}, not {package.version}"
            raise RefusalError(message, "add --allow-torch-change if you mean it")
        if library and name not in pins:
            cause = f"any file that {name} shares with {library} stays as it is, since torch needs it"
            findings.append(Finding("twin-library", "warning", cause, f"give {name} an environment of its own"))
    return findings


def _check_hashes(plan: Plan, request: Request) -> None:
    allowed = {demand.name: demand.hashes for demand in request.inputs.requirements if demand.hashes}
    for package in (change.package for change in plan.install):
        if package.name not in allowed and request.settings.require_hashes:
            raise RefusalError(f"--require-hashes is set, and {package.name} has no hash", "list it with --hash")
        if package.name in allowed and package.files and package.files[0].sha256 not in allowed[package.name]:
            raise RefusalError(f"{package.files[0].filename} has none of the listed hashes", "find out why it differs")
