"""`accelres install`: choose the lock and the environment, check both, and install."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from accelres.environment.choosing import (
    VENV_NAME,
    base_interpreter,
    needs_image,
    venv_of,
)
from accelres.environment.interpreter import Interpreter, python_series
from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.inputs.access import sources_of
from accelres.inputs.installers.terms import Terms
from accelres.inputs.settings import load_knowledge
from accelres.install.access import for_writing
from accelres.install.artifacts import Mirrors
from accelres.install.editable import with_local_choices, with_project
from accelres.install.environment import Environment
from accelres.install.installer import InstallOptions
from accelres.install.machine import check_machine, choose_lock, require_profile
from accelres.install.plan import make_plan, needs_consent
from accelres.install.remaking import check_remake, replacing_venv
from accelres.install.transaction import InstallReport, Transaction, named_in
from accelres.install.vetting import vet
from accelres.lockfile.parts import chosen
from accelres.model.cutoff import NO_LIMIT
from accelres.model.demand import Inputs
from accelres.model.errors import HostError, InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import PYTORCH_INDEX, Settings
from accelres.model.target import Target
from accelres.project.layers import HARDWARE
from accelres.project.lock_file import LockFile
from accelres.project.targeting import choose_target, looks_like_gpu_site


def install_fitting(
    files: Sequence[LockFile],
    existing: Interpreter | None,
    options: InstallOptions,
    settings: Settings,
    progress: Progress,
    *,
    is_chosen: bool = True,
) -> tuple[Path, InstallReport]:
    """Install the lock that fits this machine into the `existing` environment, or else into a new `.venv`.

    `is_chosen` says that the user settled on a single profile, which then may leave the GPU unused.
    """
    knowledge = load_knowledge(settings).whole()
    locks = {file.path: file.lock for file in files}
    needs_gpu_facts = len(locks) > 1 or any(lock.build for lock in locks.values())
    hardware = this_machine(settings) if needs_gpu_facts else None
    file = files[0]
    if len(locks) > 1 or (file.declared_profile and hardware and not is_chosen):
        pythons = (existing or base_interpreter(lock, settings.python, settings.root) for lock in locks.values())
        machines = {path: python.target(hardware) for path, python in zip(locks, pythons, strict=True)}
        if any(each.declared_profile for each in files):
            require_profile(locks, machines, knowledge)
        path = choose_lock(locks, machines, None if settings.is_from_user("gpu") else looks_like_gpu_site(), knowledge)
        file = next(file for file in files if file.path == path)
    lock = with_local_choices(chosen(file.lock, settings), settings)
    settings = with_sources_of(file, settings)
    destination = _destination(existing, lock, settings)
    findings = check_machine(lock, file.path, destination.interpreter.target(hardware), knowledge)
    findings += caveats(file, settings)
    if destination.new_venv:
        check_remake(lock, options.ownership, settings, knowledge, progress)
    venv, ownership = None if options.dry_run else destination.new_venv, options.ownership
    with replacing_venv(venv, may_replace=ownership.may_remake) if venv and ownership else nullcontext():
        report = install(lock, destination, options, settings, progress, name=str(file.path))
    return file.path, report._replace(findings=(*findings, *report.findings))


def install(
    lock: Lock,
    destination: Environment,
    options: InstallOptions,
    settings: Settings,
    progress: Progress,
    *,
    name: str = "the lock",
) -> InstallReport:
    """Make the environment hold the lock, in one transaction. A change of torch needs consent."""
    knowledge = load_knowledge(settings).whole()
    with for_writing(destination, knowledge, progress, dry_run=options.dry_run) as environment:
        interpreter = environment.interpreter
        if interpreter.python != destination.interpreter.python:  # Another command has created it meanwhile.
            check_machine(lock, Path(name), interpreter.target(), knowledge)
        if options.project:
            lock = with_project(lock, environment.packages, settings.root, editable=not settings.no_editable)
        again = named_in(options.reinstall, lock)
        ownership = None if settings.allow_torch_change else options.ownership
        plan = make_plan(
            lock, environment, knowledge, exact=options.exact, again=again, unwanted=options.remove, ownership=ownership
        )
        change = None if settings.allow_torch_change else needs_consent(plan, environment, knowledge, lock, ownership)
        if change:
            hint = "add --allow-torch-change if you mean it, or lock around that torch: accelres lock --keep-torch"
            raise RefusalError(f"installing {name} would {change}", hint)
        mirrors = named_mirrors(settings, options.no_index)
        with open_locked_index(lock, settings, progress, only_links=options.no_index) as index:
            vet((change.package for change in plan.install), index)
            return Transaction(lock, plan, environment, index, knowledge, settings, options, progress, mirrors).run()


def named_mirrors(settings: Settings, only_links: bool = False) -> Mirrors:
    return Mirrors(settings.index_url is not None, settings.torch_index_url != PYTORCH_INDEX, only_links)


def with_sources_of(file: LockFile, settings: Settings) -> Settings:
    """Return the settings with the files that a lock was made from, which hold the logins that it lacks."""
    return settings._replace(
        **{name: getattr(file.settings, name) for name in ("sources", "constraint", "override", "extra", "group")}
    )


def open_locked_index(lock: Lock, settings: Settings, progress: Progress, *, only_links: bool = False) -> PackageIndex:
    inputs, sources = lock.indexes, sources_of(settings)
    if only_links:
        inputs = Inputs(find_links=() if settings.find_links else lock.find_links, no_index=True)
        if not (settings.find_links or lock.find_links):
            raise InputError("--no-index leaves nowhere to install from", "name a folder with --find-links DIR")
    return open_index(_as_locked(settings, lock), lock.target, progress, inputs, sources=sources)


def this_machine(settings: Settings) -> Target:
    """Detect the hardware here. A project's settings say what a lock is for, so only flags outrank detection.

    `ACCELRES_GPU` speaks for a machine that shows no GPU, such as an image build.
    """
    unstated = Settings(python=sys.executable)
    stated = unstated._replace(**{name: getattr(settings, name) for name in settings.typed.intersection(HARDWARE)})
    if settings.is_from_variable("gpu"):
        with suppress(HostError):
            if choose_target(unstated).target.gpus:
                return choose_target(stated).target
        from_variables = filter(settings.is_from_variable, HARDWARE)
        stated = stated._replace(**{name: getattr(settings, name) for name in from_variables})
    return choose_target(stated).target


def _destination(existing: Interpreter | None, lock: Lock, settings: Settings) -> Environment:
    """Return the environment to install into, without reading its packages yet."""
    interpreter = existing or base_interpreter(lock, settings.python, settings.root)
    # What a lock expects to be provided can only be in the image's own Python.
    if existing or needs_image(lock):
        return Environment(interpreter, {})
    series = python_series(lock.target.python)
    is_for_here = lock.target.platform.key == interpreter.platform.key
    if is_for_here and not settings.python and python_series(interpreter.python) != series:
        hint = f"install one, as with `accelres uv python install {series}`, or name it with --python"
        raise RefusalError(f"the lock needs Python {series}, and none was found to create {VENV_NAME} with", hint)
    return Environment(interpreter._replace(externally_managed=False), {}, new_venv=venv_of(settings.root))


def caveats(file: LockFile, settings: Settings) -> list[Finding]:
    """Say if the lock has no hashes, was edited or is stale. It is installed all the same."""
    lock, path, findings = file.lock, file.path, []
    if not lock.hashed and (settings.require_hashes or Terms.read(settings.root).is_on("require-hashes")):
        raise RefusalError(f"{path} holds no hashes", "relock with --require-hashes, or with -o pylock.toml")
    if not lock.hashed:
        cause = "the lock holds no hashes, so files are checked only against those that their index publishes"
        findings.append(Finding("no-hashes", "note", cause, place=Place(str(path))))
    if file.was_edited:
        cause = "the lock was edited after it was written, and is installed as it stands"
        findings.append(Finding("lock-edited", "warning", cause, "accelres check", Place(str(path))))
    is_layer = settings.no_install_local or settings.no_install_workspace
    if file.has_sources and not is_layer and file.status.state == "stale":
        cause = f"the lock is installed as it stands, though {file.status.reason}"
        findings.append(Finding("lock-stale", "warning", cause, "run: accelres lock", Place(str(path))))
    return findings


def _as_locked(settings: Settings, lock: Lock) -> Settings:
    """Return settings under which the indexes list every locked file, unless a limit of the user's rules it out."""
    recorded = lock.options.get("exclude-newer-package", ())
    settings = settings._replace(only_binary=(), exclude_newer_package=(*recorded, *settings.exclude_newer_package))
    if not settings.is_from_user("exclude_newer") and (settings.exclude_newer or "exclude-newer" in lock.options):
        settings = settings._replace(exclude_newer=NO_LIMIT)  # The lock was made within it.
    member = next((package for package in lock.packages if package.find_links), None)
    if lock.build is None or member is None or member.find_links is None:
        return settings
    page = member.find_links.rstrip("/").removesuffix(f"/{member.name}")
    if settings.torch_index_url != PYTORCH_INDEX:
        return settings._replace(
            torch_channel=next((name for name in ("nightly", "test") if f"/{name}/" in page), "stable")
        )
    before, _, after = page.rpartition(str(lock.build.backend))
    return settings._replace(torch_index_url=f"{before}{{backend}}{after}", torch_channel="stable")
