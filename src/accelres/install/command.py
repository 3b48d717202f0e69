"""`accelres install`: choose the lock and the environment, check both, and install."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from accelres.environment.choosing import (
    VENV_NAME,
    base_interpreter,
    install_environment,
    needs_image,
)
from accelres.environment.interpreter import Interpreter, python_series
from accelres.index.client import PackageIndex
from accelres.index.opening import open_index
from accelres.inputs.settings import from_environment, load_knowledge, load_settings
from accelres.install.access import for_writing
from accelres.install.artifacts import Mirrors
from accelres.install.editable import with_project
from accelres.install.environment import Environment
from accelres.install.installer import InstallOptions
from accelres.install.machine import check_machine, choose_lock
from accelres.install.plan import make_plan, needs_consent
from accelres.install.transaction import InstallReport, Transaction, named_in
from accelres.lock.freshness import recorded_options, stale_reason
from accelres.lockfile.files import find_locks, lock_path, read_lock, was_edited
from accelres.lockfile.parts import chosen
from accelres.model.demand import Inputs
from accelres.model.errors import HostError, InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import PYTORCH_INDEX, Settings
from accelres.model.target import Target
from accelres.project.targeting import choose_target, looks_like_gpu_site
from accelres.support.text import read_text

HARDWARE = ("gpu", "driver", "cuda_compat", "rocm")


def install_lock(
    named: str | None, flags: Mapping[str, Any], options: InstallOptions, progress: Progress
) -> tuple[Path, InstallReport]:
    settings = load_settings(flags)
    knowledge = load_knowledge(settings).whole()
    existing = None if options.new_venv else install_environment(settings.python, Path(), system=options.system)
    candidates = candidate_locks(named, flags, settings)
    locks = {path: read_lock(path) for path in candidates}
    needs_gpu_facts = len(locks) > 1 or any(lock.build for lock in locks.values())
    hardware = _this_machine(flags, settings) if needs_gpu_facts else None

    def machine_with(interpreter: Interpreter) -> Target:
        here = Target(interpreter.python, interpreter.platform)
        return hardware._replace(python=here.python, platform=here.platform) if hardware else here

    path = candidates[0]
    if len(locks) > 1:
        pythons = {path: existing or base_interpreter(lock, settings.python, Path()) for path, lock in locks.items()}
        is_stated = "gpu" in flags or from_environment("gpu")
        machines = {path: machine_with(found) for path, found in pythons.items()}
        path = choose_lock(locks, machines, None if is_stated else looks_like_gpu_site(), knowledge)
    lock = chosen(locks[path], settings)
    destination = _destination(existing, lock, settings)
    findings = check_machine(lock, path, machine_with(destination.interpreter), knowledge)
    findings += caveats(lock, path, settings)

    with for_writing(destination, knowledge, progress, dry_run=options.dry_run) as environment:
        if environment.interpreter.python != destination.interpreter.python:  # Another command has created it.
            check_machine(lock, path, machine_with(environment.interpreter), knowledge)
        lock = with_project(lock, environment.packages, Path()) if options.project else lock
        again = named_in(options.reinstall, lock)
        plan = make_plan(lock, environment, knowledge, exact=options.exact, again=again, unwanted=options.remove)
        is_asked = options.may_remove_torch and plan.torch is None and not environment.is_vendor_torch
        if not (settings.allow_torch_change or is_asked) and (change := needs_consent(plan, environment)):
            hint = "add --allow-torch-change if you mean it, or lock around that torch: accelres lock --keep-torch"
            raise RefusalError(f"installing {path} would {change}", hint)
        mirrors = named_mirrors(settings, options.no_index)
        with open_locked_index(lock, settings, progress, only_links=options.no_index) as index:
            report = Transaction(lock, plan, environment, index, knowledge, settings, options, progress, mirrors).run()
    return path, report._replace(findings=(*findings, *report.findings))


def named_mirrors(settings: Settings, only_links: bool = False) -> Mirrors:
    return Mirrors(settings.index_url is not None, settings.torch_index_url != PYTORCH_INDEX, only_links)


def locked_indexes(lock: Lock) -> Inputs:
    return Inputs(
        index_url=lock.index_url,
        extra_index_urls=lock.extra_index_urls,
        find_links=lock.find_links,
        no_index=lock.no_index,
    )


def open_locked_index(lock: Lock, settings: Settings, progress: Progress, *, only_links: bool = False) -> PackageIndex:
    inputs = locked_indexes(lock)
    if only_links:
        inputs = Inputs(find_links=() if settings.find_links else lock.find_links, no_index=True)
        if not (settings.find_links or lock.find_links):
            raise InputError("--no-index leaves nowhere to install from", "name a folder with --find-links DIR")
    return open_index(_as_locked(settings, lock), lock.target, progress, inputs)


def candidate_locks(named: str | None, flags: Mapping[str, Any], settings: Settings) -> list[Path]:
    if named:
        return [Path(named)]
    if flags.get("profile"):
        own = [lock_path(settings.output_file, profile) for profile in flags["profile"]]
        return [path for path in own if path.is_file()] or own
    if settings.output_file:
        own = [lock_path(settings.output_file, profile) for profile in (None, *settings.profile)]
        return [path for path in own if path.is_file()] or own[:1]
    default = lock_path(None, None)
    found = find_locks() or [path for path in (default, Path("pylock.toml")) if path.is_file()]
    if not found:
        raise InputError(f"there is no {default} or pylock.toml here", "run `accelres lock` first, or name the lock")
    return found


def _this_machine(flags: Mapping[str, Any], settings: Settings) -> Target:
    """A project's settings say what a lock is for, not what is here, so only flags outrank detection.

    `ACCELRES_GPU` speaks for a machine that shows no GPU, such as an image build.
    """
    python = sys.executable
    stated = Settings(python=python)._replace(**{name: getattr(settings, name) for name in HARDWARE if name in flags})
    from_variables = {name: getattr(settings, name) for name in HARDWARE if from_environment(name)}
    if "gpu" in from_variables and "gpu" not in flags:
        with suppress(HostError):
            seen = choose_target(Settings(python=python)).target
            if seen.gpus:
                return choose_target(stated).target
        stated = stated._replace(**from_variables)
    return choose_target(stated).target


def _destination(existing: Interpreter | None, lock: Lock, settings: Settings) -> Environment:
    """Its packages are not read yet."""
    interpreter = existing or base_interpreter(lock, settings.python, Path())
    # What a lock expects to be provided can only be in the image's own Python.
    if existing or needs_image(lock):
        return Environment(interpreter, {})
    series = python_series(lock.target.python)
    is_for_here = lock.target.platform.key == interpreter.platform.key
    if is_for_here and not settings.python and python_series(interpreter.python) != series:
        hint = f"install one, as with `accelres uv python install {series}`, or name it with --python"
        raise RefusalError(f"the lock needs Python {series}, and none was found to create {VENV_NAME} with", hint)
    return Environment(interpreter._replace(externally_managed=False), {}, new_venv=Path(VENV_NAME).absolute())


def caveats(lock: Lock, path: Path, settings: Settings) -> list[Finding]:
    findings = []
    if not lock.hashed and settings.require_hashes:
        raise RefusalError(f"{path} holds no hashes", "relock with --require-hashes, or with -o pylock.toml")
    if not lock.hashed:
        cause = "the lock holds no hashes, so files are checked only against those that their index publishes"
        findings.append(Finding("no-hashes", "note", cause, place=Place(str(path))))
    if was_edited(read_text(path)):
        cause = "the lock was edited after it was written, and is installed as it stands"
        findings.append(Finding("lock-edited", "warning", cause, "accelres check", Place(str(path))))
    # An image build often has the lock without the files that it was made from.
    has_sources = all(
        Path(source.partition("[")[0]).exists() for source in recorded_options(lock, path).get("sources", ())
    )
    if has_sources and (reason := stale_reason(lock, path)):
        cause = f"the lock is installed as it stands, though {reason}"
        findings.append(Finding("lock-stale", "warning", cause, "run: accelres lock", Place(str(path))))
    return findings


def _as_locked(settings: Settings, lock: Lock) -> Settings:
    """Settings under which the indexes list every locked file."""
    settings = settings._replace(exclude_newer=None, only_binary=())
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
