"""Solves an installer's command line around the installed torch, moving it only as far as the user consents."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from accelres.index.direct import read_direct
from accelres.index.opening import open_index
from accelres.inputs.evaluate import applies
from accelres.inputs.installers.constraints import with_constraints
from accelres.inputs.installers.terms import Terms
from accelres.inputs.settings import load_knowledge
from accelres.install.environment import Environment
from accelres.install.guard.record import Guard, guarded_build
from accelres.install.guard.status import broken_libraries
from accelres.install.libraries import overwritten_libraries
from accelres.install.ownership import was_compiled
from accelres.install.plan import prebuilt_source
from accelres.install.wrapper.request import Request, consent_given, other_indexes, typed_hints
from accelres.knowledge.vocabulary import TORCH, in_family, is_accelerator_requirement, is_index_only
from accelres.knowledge.wording import period_line
from accelres.lock.problem import Start, with_named_torch_index
from accelres.lock.solve import solve
from accelres.model.build import CPU, Build
from accelres.model.demand import BackendHint, DeclaredMetadata, Demand, Inputs
from accelres.model.errors import ConflictError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock, LockedPackage
from accelres.model.progress import Progress
from accelres.model.release import Installed
from accelres.model.settings import Settings
from accelres.model.target import Target
from accelres.resolve.change import NO_CHANGE
from accelres.resolve.resolver import NoSolutionError
from accelres.support.versions import release_of

_ENVIRONMENT = Place("the environment")
CONSENT_HINT = "add --allow-torch-change to let torch change"
Answer = tuple[Lock, list[Finding]]


def solve_around_torch(request: Request, environment: Environment, target: Target, progress: Progress) -> Answer:
    """Solve the request. A guarded torch counts as installed even if missing, and a half-written one is reinstalled."""
    torch = environment.torch or (None if request.settings.allow_torch_change else guarded_build(environment.prefix))
    if environment.has_partial_torch and TORCH not in (demand.name for demand in request.inputs.requirements):
        requirements = (*request.inputs.requirements, Demand(TORCH, "", _ENVIRONMENT))
        request = request._replace(inputs=request.inputs._replace(requirements=requirements))
    if torch is None or (consent := consent_given(request, torch)) == "any change":
        return _solve(request, environment, target, progress, hold=False)
    if consent == "rise":
        with suppress(ConflictError):
            return _solve(_bounding_torch(request, f">{torch.release}"), environment, target, progress, hold=False)
    steady, findings = _for_the_installed_build(request, torch, target)
    try:
        if consent == "reinstall" or environment.torch is None or environment.has_partial_torch:
            labelled = [BackendHint(torch.backend, _ENVIRONMENT)] * torch.is_labelled
            steady = _bounding_torch(steady, f"==={torch.version}", labelled)
            lock, found = _solve(steady, environment, target, progress, hold=False, follow=False)
        else:
            lock, found = _solve_held(steady, environment, target, progress)
        return lock, [*findings, *found]
    except NoSolutionError as conflict:
        if not any(map(in_family, conflict.packages)):
            raise
        if request.settings.allow_torch_change:
            return _solve(request, environment, target, progress, hold=False)
        message = f"nothing was installed, since no versions fit the installed torch {torch}:\n{conflict.message}"
        raise ConflictError(message, "\n".join(filter(None, (conflict.hint, CONSENT_HINT)))) from None


def _solve_held(request: Request, environment: Environment, target: Target, progress: Progress) -> Answer:
    """Solve with torch held, changing as little as will do: nothing, then all but its companions, then those too."""
    inputs, asked = request.inputs, {demand.name for demand in request.inputs.requirements}
    renews = request.upgrade or request.settings.upgrade_package or request.options.reinstall
    is_present = asked <= environment.packages.keys() and not any(each.direct for each in inputs.requirements)
    # Without an index, a package that a rule adds is passed over, and that may be the whole of a repair.
    if is_present and not renews and request.change == NO_CHANGE:
        # As for pip, what is already satisfied needs no index.
        with suppress(ConflictError):
            alone = request._replace(inputs=inputs._replace(no_index=True))
            lock, findings = _solve(alone, environment, target, progress, hold=True)
            if all(package.provided for package in lock.packages):
                return lock, findings
    # A vendor's companions were built with its torch, and no index has their like.
    loose = set() if environment.is_vendor_torch else _companions(environment) - {TORCH}
    renewed = loose & {*(asked if renews else ()), *request.settings.upgrade_package, *request.options.reinstall}
    try:
        return _solve(request, environment, target, progress, hold=True, released=renewed)
    except NoSolutionError as conflict:
        if conflict.packages.isdisjoint(loose - renewed):
            raise
    return _solve(request, environment, target, progress, hold=True, released=loose)


def _companions(environment: Environment) -> set[str]:
    return {name for name in environment.packages if in_family(name) and not is_index_only(name)}


def _bounding_torch(request: Request, specifier: str, hints: Iterable[BackendHint] = ()) -> Request:
    inputs = request.inputs
    constraints = (*inputs.constraints, Demand(TORCH, specifier, _ENVIRONMENT))
    return request._replace(
        inputs=inputs._replace(constraints=constraints, backend_hints=(*inputs.backend_hints, *hints))
    )


def _for_the_installed_build(request: Request, torch: Build, target: Target) -> tuple[Request, list[Finding]]:
    """Drop the index lines and settings that ask for another torch build, since the installed one stays."""
    inputs, settings = request.inputs, request.settings
    passed_over = [hint for hint in other_indexes(inputs, torch) if applies(hint.marker, target)]
    stays = f"index is not used: torch {torch} stays"
    findings = [
        Finding("torch-held", "warning", f"the {hint.backend} {stays}", CONSENT_HINT, hint.place)
        for hint in passed_over
    ]
    mirror = with_named_torch_index(settings, inputs, target).torch_index_url
    settings = settings._replace(torch_index_url=mirror, torch_backend=request.typed.torch_backend)
    hints = tuple(hint for hint in inputs.backend_hints if hint not in passed_over)
    return request._replace(inputs=inputs._replace(backend_hints=hints), settings=settings), findings


def _solve(
    request: Request,
    environment: Environment,
    target: Target,
    progress: Progress,
    *,
    hold: bool,
    follow: bool = True,
    released: Collection[str] = (),
) -> Answer:
    """Solve once. `hold` keeps torch and its family, but for those `released`; otherwise they may `follow` torch."""
    inputs, settings = request.inputs, request.settings
    if not hold and settings.torch_backend == "auto" and any(hint.backend == CPU for hint in typed_hints(inputs)):
        settings = settings._replace(torch_backend="cpu")
    asked = {demand.name for demand in inputs.requirements}
    reach = environment.closure(asked) - (environment.closure([TORCH]) - asked if hold else set())
    # What is not installed has nothing to be upgraded from, and so stays in the period of an old pin.
    upgraded = (reach if request.eager else asked) & environment.packages.keys() if request.upgrade else set()
    settings = settings._replace(
        upgrade=False, upgrade_package=tuple(sorted({*settings.upgrade_package, *upgraded} - {""}))
    )

    renewed = set(reach if ":all:" in request.options.reinstall else request.options.reinstall)
    renewed |= environment.unfinished.install | ({TORCH} if environment.has_partial_torch else set())
    followers = _followers(environment, settings) if follow and not hold else []
    renewed |= {demand.name for demand in followers}
    sources = filter(None, (prebuilt_source(environment.packages[demand.name]) for demand in followers))
    settings = settings._replace(prebuilt=tuple(dict.fromkeys((*settings.prebuilt, *sources))))
    if hold:
        renewed = {name for name in renewed if not in_family(name)} | set(released)
    elif environment.torch and follow:
        renewed |= {name for name in environment.packages if is_accelerator_requirement(name)}
    repairs = [each for each in _repairs(environment) if each.name not in asked] if hold else []
    renewed |= {*overwritten_libraries(environment), *(each.name for each in repairs)}
    installed = {name: package for name, package in environment.packages.items() if name not in renewed}

    direct: list[LockedPackage] = []
    if request.no_deps:
        direct = _read_directly(inputs, settings, target, progress)
        spared = {TORCH, *environment.closure([TORCH])} if request.with_torchs_needs else set()
        inputs, installed = _without_dependencies(inputs, installed, spared)
    # The installed torch takes part even if nothing asks for it, so that its rules hold: numpy below 2, for one.
    present = [Demand(TORCH, "", _ENVIRONMENT), *repairs] if hold else [f for f in followers if f.name not in asked]
    inputs = inputs._replace(requirements=(*inputs.requirements, *present))
    # A torch that is installed is held or moved by the command line alone.
    terms = Terms.read(settings.root, prefix=environment.prefix)
    inputs = with_constraints(inputs, terms, binds_torch=environment.torch is None)
    start = Start(load_knowledge(settings), installed=installed, kept=environment.torch if hold else None, ambient=True)
    hashes = any(each.hashes for each in inputs.requirements)
    solved = solve(inputs, target, settings, progress, start, hashes=hashes, change=request.change)
    packages = {package.name: package for package in (*solved.lock.packages, *direct)}
    kept = set(packages)
    if request.no_deps and not request.with_torchs_needs:
        kept = asked | {package.name for package in direct} | ({TORCH} if hold else set())
    lock = solved.lock._replace(packages=tuple(packages[name] for name in sorted(kept & packages.keys())))
    return lock, [*solved.findings, *_period_note(lock)]


def _period_note(lock: Lock) -> list[Finding]:
    new = {package.name for package in lock.packages if not package.provided}
    periods = [each._replace(packages=tuple(filter(new.__contains__, each.packages))) for each in lock.periods]
    periods = [each for each in periods if each.packages]
    return [Finding("period", "note", period_line(periods))] if periods else []


def _followers(environment: Environment, settings: Settings) -> list[Demand]:
    """List what must move with torch: its family and prebuilt wheels at any version, and compiled packages."""
    if environment.torch is None:
        return []
    family, knowledge = _companions(environment), load_knowledge(settings)
    followers = []
    for name, package in environment.packages.items():
        if name in family or prebuilt_source(package):
            followers.append(Demand(name, "", _ENVIRONMENT))
        elif package.direct is None and was_compiled(package, knowledge):
            followers.append(Demand(name, f"=={release_of(package.version)}", _ENVIRONMENT))
    return followers


def _repairs(environment: Environment) -> list[Demand]:
    """List the libraries of torch that another installer has replaced, removed or overwritten."""
    guard, torch, installed = Guard.load(environment.prefix), environment.torch, environment.packages
    wanted = {name: installed[name].version for name in overwritten_libraries(environment)}
    if guard and torch and guard.held.is_build(torch.version, torch.backend):
        broken = broken_libraries(guard.held, environment)
        wanted |= {name: version for name, version in guard.held.libraries.items() if name in broken}
    return [Demand(name, f"=={version}", _ENVIRONMENT) for name, version in wanted.items()]


def _read_directly(inputs: Inputs, settings: Settings, target: Target, progress: Progress) -> list[LockedPackage]:
    packages = []
    with open_index(settings, target, progress, inputs, ambient=True) as index:
        for demand in inputs.requirements:
            if demand.direct:
                found = read_direct(demand.direct, index, demand.name)
                files = (found.file._replace(sha256=index.sha256(found.file)),) if found.file else ()
                packages.append(LockedPackage(found.metadata.name, found.metadata.version, files, direct=found.direct))
    return packages


def _without_dependencies(
    inputs: Inputs, installed: Mapping[str, Installed], spared: Collection[str]
) -> tuple[Inputs, dict[str, Installed]]:
    """Hide the requirements of all but the `spared`, so that `--no-deps` still chooses versions that suit torch."""
    named = tuple(demand._replace(extras=()) for demand in inputs.requirements if not demand.direct)
    folders = (each.direct.location for each in inputs.requirements if each.direct and each.direct.kind == "directory")
    inputs = inputs._replace(
        requirements=named,
        declared_metadata=tuple(DeclaredMetadata(demand.name, "", ()) for demand in named if demand.name not in spared),
        projects=(*inputs.projects, *folders),
    )
    bare = {name: package._replace(requires_dist=()) for name, package in installed.items() if name not in spared}
    return inputs, {**installed, **bare}
