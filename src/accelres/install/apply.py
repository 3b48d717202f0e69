"""Makes an environment hold a lock and guards its torch: the part that `install` and the wrappers share."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from accelres.host.interpreter import read_interpreter
from accelres.index.client import PackageIndex
from accelres.index.configuration import pip_settings
from accelres.inputs.settings import load_knowledge
from accelres.install.ambient import pip_setting
from accelres.install.environment import Environment, create_venv
from accelres.install.fetching import Fetcher, Mirrors
from accelres.install.guard.command import guard_on, held_from
from accelres.install.guard.record import Guard
from accelres.install.guard.status import inspect
from accelres.install.guard.switching import arm, disarm
from accelres.install.installers import Installer, Tool
from accelres.install.plan import Plan
from accelres.install.transaction import Transaction
from accelres.model.errors import HostError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.support.names import is_on


class Manner(NamedTuple):
    """How to install, as opposed to what."""

    tool: Tool = "uv"
    options: tuple[str, ...] = ()
    """Handed on to the installer."""
    dry_run: bool = False
    exact: bool = False
    reinstall: Collection[str] = ()
    """Names, or `:all:`; likewise below."""
    without_isolation: Collection[str] = ()
    guard: bool = True
    system: bool = False
    """Whether the system's Python is meant, rather than a venv."""
    break_system_packages: bool = False
    echo: Callable[[str], None] | None = None
    """Takes the installer's output, which is otherwise shown only when it fails."""


class Applied(NamedTuple):
    plan: Plan
    prefix: Path
    findings: tuple[Finding, ...] = ()
    created: bool = False
    compiled: tuple[str, ...] = ()
    guard: Guard | None = None


class Destination(NamedTuple):
    environment: Environment
    new_venv: Path | None = None
    """A folder to create, in which case `environment` is an empty stand-in on the base Python."""

    @property
    def prefix(self) -> Path:
        return self.new_venv or self.environment.interpreter.prefix


def named_in(names: Collection[str], lock: Lock) -> Collection[str]:
    return lock.pins if ":all:" in names else names


def apply_plan(
    plan: Plan,
    lock: Lock,
    destination: Destination,
    index: PackageIndex,
    mirrors: Mirrors,
    settings: Settings,
    manner: Manner,
    progress: Progress,
) -> Applied:
    applied = Applied(plan, destination.prefix, plan.findings, created=destination.new_venv is not None)
    if manner.dry_run:
        return applied
    interpreter, knowledge = destination.environment.interpreter, load_knowledge(settings).whole()
    if (plan.install or plan.remove) and not destination.new_venv:
        _check_environment(destination.environment, manner)
    with TemporaryDirectory(prefix="accelres-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        installer = Installer(
            manner.tool, interpreter, scratch, index.config, manner.echo or progress.status, manner.options
        )
        transaction = Transaction(plan, installer, index, progress)
        machine = lock.target._replace(python=interpreter.python, platform=interpreter.platform)
        transaction.prepare(
            Fetcher(lock, index, machine, scratch, mirrors),
            knowledge,
            lock.target,
            rebuild=named_in(manner.reinstall, lock),
            in_place=named_in(manner.without_isolation, lock),
        )
        if destination.new_venv:
            progress.status(f"creating {destination.new_venv}")
            interpreter = create_venv(interpreter, destination.new_venv)
        transaction.install_base(interpreter)
        environment = Environment.read(read_interpreter(interpreter.executable), knowledge)
        _confirm(plan, environment, transaction.compiled)
        # Before the long builds: if one fails, the guard must not be left holding the old torch.
        guard, findings = _guard(environment, transaction, index, mirrors, settings, manner, progress)
        transaction.install_compiled()
    return applied._replace(findings=(*applied.findings, *findings), compiled=transaction.compiled, guard=guard)


def _check_environment(environment: Environment, manner: Manner) -> None:
    interpreter = environment.interpreter
    if manner.tool == "pip" and "pip" not in environment.packages:
        hint = f"use uv, or add pip with `{interpreter.executable} -m ensurepip`"
        raise HostError(f"there is no pip in {interpreter.prefix}", hint)
    if interpreter.externally_managed and not manner.break_system_packages:
        of_pip = pip_setting(pip_settings(interpreter.prefix), "break-system-packages")
        if not (is_on(of_pip) or is_on(os.environ.get("UV_BREAK_SYSTEM_PACKAGES"))):
            hint = "use a virtual environment, or add --break-system-packages"
            raise RefusalError(f"the packages of {interpreter.executable} are managed by the system", hint)


def _confirm(plan: Plan, environment: Environment, later: Collection[str]) -> None:
    """Read back what the installer did."""
    prefix, torch = environment.interpreter.prefix, environment.torch
    names = [change.package.name for change in plan.install]
    if absent := [name for name in names if name not in environment.packages and name not in later]:
        hint = "check the installer's settings for a `target`, `prefix` or `dry-run`"
        raise HostError(f"the installer succeeded, yet {prefix} lacks {', '.join(absent)}", hint)
    if plan.torch is None or "torch" not in names:
        return
    assert torch is not None
    if plan.torch.origin == "direct":
        is_right = torch.release == plan.torch.release
    else:
        is_right = torch.version == plan.torch.version and environment.has_backend(plan.torch.backend)
    if not is_right:
        hint = "check that no other torch comes first on PYTHONPATH, and that the index serves PyTorch's own wheels"
        raise HostError(f"torch {plan.torch} was to be installed, but {prefix} has torch {torch}", hint)


def _guard(
    environment: Environment,
    transaction: Transaction,
    index: PackageIndex,
    mirrors: Mirrors,
    settings: Settings,
    manner: Manner,
    progress: Progress,
) -> tuple[Guard | None, list[Finding]]:
    """A guard that is already on follows torch, even with `--no-guard`."""
    was_on = Guard.load(environment.interpreter.prefix) is not None
    if environment.torch is None and was_on:
        disarm(environment.interpreter)
    if environment.torch is None or not (manner.guard or was_on):
        return None, []
    fetched = transaction.artifacts.get("torch")
    try:
        if fetched and fetched.file and fetched.package.find_links:
            page = index.torch_page("torch", environment.torch.backend) if mirrors.torch else fetched.package.find_links
            guard = arm(environment, held_from(environment.torch, fetched.file, page, index))
        else:
            guard = guard_on(environment, settings, progress)
    except HostError as error:
        fix = "install through `accelres pip install`, which holds torch without it"
        return None, [Finding("guard-unarmed", "warning", f"the guard is not on: {error}", fix)]
    return guard, inspect(guard, environment)
