"""`accelres pip install` and `accelres uv pip install`: solve around the installed torch, then install the answer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from accelres.host.targeting import ChosenTarget, choose_target, looks_like_gpu_site
from accelres.index.direct import read_direct
from accelres.inputs.evaluate import applies
from accelres.install import records
from accelres.install.environment import Environment
from accelres.install.fetching import Mirrors
from accelres.install.plan import Plan, make_plan
from accelres.knowledge.catalogue import catalogue
from accelres.knowledge.matching import matches
from accelres.model.demand import DeclaredMetadata, Demand, Inputs
from accelres.model.errors import ConflictError, InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock, LockedPackage
from accelres.model.progress import Progress
from accelres.model.release import Installed
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.workflows.applying import Applied, Destination, Manner, apply_plan, named_in
from accelres.workflows.context import load_knowledge, open_index
from accelres.workflows.guarding import active_environment
from accelres.workflows.posing import Start
from accelres.workflows.solving import solve

COMMAND_LINE = Place("the command line")
_ENVIRONMENT = Place("the environment")
_CONSENT = "add --allow-torch-change to let torch change"


class Request(NamedTuple):
    """An installer's command line."""

    inputs: Inputs
    settings: Settings
    manner: Manner
    upgrade: bool = False
    """Of the packages that are asked for."""
    eager: bool = False
    """And of all that they need."""
    no_deps: bool = False


def install_request(request: Request, progress: Progress) -> Applied:
    environment = active_environment(request.settings)
    settings, manner, interpreter = request.settings, request.manner, environment.interpreter
    if manner.tool == "uv" and interpreter.kind == "system" and not (manner.system or settings.python):
        raise InputError("no virtual environment was found", "create one with `uv venv`, or add --system")
    chosen = _target(settings, environment)
    wanted = tuple(demand for demand in request.inputs.requirements if applies(demand.marker, chosen.target))
    request = request._replace(inputs=request.inputs._replace(requirements=wanted))

    lock, findings = _solve_around_torch(request, environment, chosen.target, progress)
    by_location = [package.name for package in lock.packages if package.direct and package.direct.kind == "directory"]
    plan = make_plan(lock, environment, exact=manner.exact, again={*named_in(manner.reinstall, lock), *by_location})
    if plan.changes_torch:
        _check_change(plan, request, environment, chosen)
        findings += chosen.findings
    elif not chosen.target.gpus:
        # On a login node or in an image build, the installed torch is for GPUs that cannot be seen.
        findings = [finding for finding in findings if finding.rule != "torch-fit"]
    _check_hashes(plan, request)
    with open_index(settings, lock.target, progress, request.inputs, ambient=True) as index:
        applied = apply_plan(plan, lock, Destination(environment), index, Mirrors(), settings, manner, progress)
    return applied._replace(findings=tuple(dict.fromkeys((*findings, *applied.findings))))


def _target(settings: Settings, environment: Environment) -> ChosenTarget:
    """The hardware may be named; Python and platform are always the environment's."""
    if len(settings.profile) > 1:
        raise InputError("one environment cannot serve several profiles", "name one with --profile, or use --gpu")
    interpreter = environment.interpreter
    here = settings._replace(python_version=interpreter.python, python_platform=str(interpreter.platform))
    return choose_target(here, profile=next(iter(settings.profile), None))


def _solve_around_torch(
    request: Request, environment: Environment, target: Target, progress: Progress
) -> tuple[Lock, list[Finding]]:
    torch, settings = environment.torch, request.settings
    is_released = settings.allow_torch_change and (request.upgrade or _asks_for_another_backend(request, environment))
    if torch is None or is_released or _names_another_torch(request, environment):
        return _solve(request, environment, target, progress, hold=False)
    try:
        return _solve(request, environment, target, progress, hold=True)
    except ConflictError as conflict:
        if "torch" not in conflict.message:
            raise
        if settings.allow_torch_change:
            return _solve(request, environment, target, progress, hold=False)
        hints = [line for line in (conflict.hint or "").splitlines() if "--keep-torch" not in line]
        if not any("--allow-torch-change" in line for line in hints):
            hints.append(_CONSENT)
        message = f"nothing was installed, since no versions fit the installed torch {torch}:\n{conflict.message}"
        raise ConflictError(message, "\n".join(hints)) from None


def _names_another_torch(request: Request, environment: Environment) -> bool:
    """On the command line, which counts as consent. A line in a file does not."""
    assert environment.torch is not None
    named = [each for each in request.inputs.requirements if each.name == "torch" and each.place == COMMAND_LINE]
    renews = request.upgrade or ":all:" in request.manner.reinstall or _asks_for_another_backend(request, environment)
    version = environment.torch.version
    return "torch" in (*request.settings.upgrade_package, *request.manner.reinstall) or any(
        renews or demand.direct or not _allows(demand.specifier, version) for demand in named
    )


def _allows(specifier: str, version: str) -> bool:
    return matches(specifier, version) or specifier.lstrip("=") == version


def _asks_for_another_backend(request: Request, environment: Environment) -> bool:
    torch, settings = environment.torch, request.settings
    if torch is None:
        return False
    if settings.torch_backend == "pypi":
        return "+" in torch.version
    asked = [hint.backend for hint in request.inputs.backend_hints] + [settings.torch_backend]
    wants_nightly = "nightly" in (settings.torch_channel, *(hint.channel for hint in request.inputs.backend_hints))
    return any(name != "auto" and not torch.backend.startswith(name) for name in asked) or (
        wants_nightly and ".dev" not in torch.version
    )


def _solve(
    request: Request, environment: Environment, target: Target, progress: Progress, *, hold: bool
) -> tuple[Lock, list[Finding]]:
    inputs, settings = request.inputs, request.settings
    asked = {demand.name for demand in inputs.requirements}
    reach = environment.closure(asked) - (environment.closure(["torch"]) - asked if hold else set())
    upgraded = (reach if request.eager else asked) if request.upgrade else set()
    settings = settings._replace(
        upgrade=False, upgrade_package=tuple(sorted({*settings.upgrade_package, *upgraded} - {""}))
    )

    renewed = set(reach if ":all:" in request.manner.reinstall else request.manner.reinstall)
    renewed |= environment.unfinished.install
    followers = [] if hold else _followers(environment, settings)
    renewed |= {demand.name for demand in followers}
    if hold:
        renewed -= {name for name in renewed if catalogue().in_family(name)}
    elif environment.torch:
        renewed |= {name for name in environment.packages if catalogue().is_accelerator_requirement(name)}
    installed = {name: package for name, package in environment.packages.items() if name not in renewed}

    direct: list[LockedPackage] = []
    if request.no_deps:
        direct = _read_directly(inputs, settings, target, progress)
        inputs, installed = _without_dependencies(inputs, installed)
    # The installed torch takes part even if nothing asks for it, so that its rules hold: numpy below 2, for one.
    present = [Demand("torch", "", _ENVIRONMENT)] if hold else [each for each in followers if each.name not in asked]
    inputs = inputs._replace(requirements=(*inputs.requirements, *present))
    start = Start(installed=installed, kept=environment.torch if hold else None, ambient=True)
    solved = solve(inputs, target, settings, progress, start, hashes=any(each.hashes for each in inputs.requirements))
    packages = {package.name: package for package in (*solved.lock.packages, *direct)}
    kept = asked | {package.name for package in direct} if request.no_deps else packages.keys()
    lock = solved.lock._replace(packages=tuple(packages[name] for name in sorted(kept & packages.keys())))
    return lock, list(solved.findings)


def _followers(environment: Environment, settings: Settings) -> list[Demand]:
    """What must move with torch: its family at any version, and what was compiled against it, built again."""
    if environment.torch is None:
        return []
    known, knowledge = catalogue(), load_knowledge(settings)
    followers = []
    for name, package in environment.packages.items():
        if known.in_family(name) and not known.index_only(name):
            followers.append(Demand(name, "", _ENVIRONMENT))
        elif package.direct is None and (knowledge.compiled(name) or records.read_note(package, records.BUILT_FOR)):
            followers.append(Demand(name, f"=={package.version.partition('+')[0]}", _ENVIRONMENT))
    return followers


def _read_directly(inputs: Inputs, settings: Settings, target: Target, progress: Progress) -> list[LockedPackage]:
    packages = []
    with open_index(settings, target, progress, inputs, ambient=True) as index:
        for demand in inputs.requirements:
            if demand.direct:
                options = index.config
                found = read_direct(
                    demand.direct, index, target, cache_dir=options.cache_dir, offline=options.offline, name=demand.name
                )
                files = (found.file._replace(sha256=index.sha256(found.file)),) if found.file else ()
                packages.append(LockedPackage(found.metadata.name, found.metadata.version, files, direct=found.direct))
    return packages


def _without_dependencies(inputs: Inputs, installed: Mapping[str, Installed]) -> tuple[Inputs, dict[str, Installed]]:
    """For `--no-deps`: versions are still chosen to suit torch, as if no package required anything."""
    named = tuple(demand._replace(extras=()) for demand in inputs.requirements if not demand.direct)
    folders = (each.direct.location for each in inputs.requirements if each.direct and each.direct.kind == "directory")
    inputs = inputs._replace(
        requirements=named,
        declared_metadata=tuple(DeclaredMetadata(demand.name, "", ()) for demand in named),
        projects=(*inputs.projects, *folders),
    )
    return inputs, {name: package._replace(requires_dist=()) for name, package in installed.items()}


def _check_change(plan: Plan, request: Request, environment: Environment, chosen: ChosenTarget) -> None:
    old, settings = plan.old_torch, request.settings
    if old and not (settings.allow_torch_change or _names_another_torch(request, environment)):
        raise RefusalError(f"nothing was installed, since this would replace torch {old} with {plan.torch}", _CONSENT)
    is_guess = chosen.detected and not chosen.target.gpus and settings.torch_backend == "auto"
    if not is_guess or request.inputs.backend_hints or not plan.torch or plan.torch.family != "cpu":
        return
    sign = f"the installed torch is {old}" if old and old.family != "cpu" else looks_like_gpu_site()
    if sign:
        hint = "name the GPU that this will run on (--gpu h100), or confirm the CPU with --gpu none"
        raise InputError(f"no GPU is visible, yet {sign}, so a CPU build of torch is probably not what you want", hint)


def _check_hashes(plan: Plan, request: Request) -> None:
    allowed = {demand.name: demand.hashes for demand in request.inputs.requirements if demand.hashes}
    for package in (change.package for change in plan.install):
        if package.name not in allowed and request.settings.require_hashes:
            raise RefusalError(f"--require-hashes is set, and {package.name} has no hash", "list it with --hash")
        if package.name in allowed and package.files and package.files[0].sha256 not in allowed[package.name]:
            raise RefusalError(f"{package.files[0].filename} has none of the listed hashes", "find out why it differs")
