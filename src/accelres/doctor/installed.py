"""Find the faults that only a real environment shows: unmet requirements, stray torches and drift from the lock."""

from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

from accelres.environment.packages import every_distribution
from accelres.install.environment import Environment
from accelres.install.guard.record import Guard
from accelres.install.guard.status import inspect, unfinished_install
from accelres.knowledge.vocabulary import TORCH
from accelres.model.finding import Finding, Place, VersionChange
from accelres.model.lock import Lock
from accelres.model.release import Installed
from accelres.support.versions import matches, parse_version

_NAMES_SHOWN = 8


def unmet_requirements(environment: Environment, left_out: Container[str]) -> Iterator[Finding]:
    """Report unmet requirements as `pip check` does. The packages that are `left_out` are absent on purpose."""
    installed = environment.packages
    for package in installed.values():
        for needed in environment.needs_of(package):
            provider = installed.get(needed.name)
            if provider is None and needed.name in left_out:
                continue
            if provider is None or not matches(needed.specifier, provider.version):
                state = f"{needed.name} is {provider.version}" if provider else "that is not installed"
                cause = f"{package.name} {package.version} requires {needed}, and {state}"
                change = VersionChange(needed.name, needed.specifier)
                fix = f"use {change}" if needed.specifier else f"install {change}"
                yield Finding(f"{package.name}-{needed.name}", "error", cause, fix, change=change)


def upkeep(environment: Environment) -> Iterator[Finding]:
    """Report what earlier installs left behind, and whether the guard still holds."""
    interpreter = environment.interpreter
    yield from _stray_torches([one for one in every_distribution(interpreter, TORCH) if one.name == TORCH])
    guard = Guard.load(interpreter.prefix)
    yield from inspect(guard, environment) if guard else unfinished_install(environment)


def _stray_torches(copies: Sequence[Installed]) -> Iterator[Finding]:
    """Report each torch that is mixed with or hidden by the first of `copies`, which are in import order."""
    for other in copies[1:]:
        used, folder = copies[0], Path(other.path).parent
        if folder == Path(used.path).parent:
            cause = f"torch {used.version} and {other.version} are both recorded in {folder}, so their files are mixed"
            fix = "run `pip uninstall -y torch` until none is left, then install it again"
            yield Finding("two-torches", "error", cause, fix)
        elif other.version != used.version:
            cause = f"torch {used.version} in {Path(used.path).parent} hides torch {other.version} in {folder}"
            yield Finding("two-torches", "warning", cause, "if the hidden one is meant, run: pip uninstall torch")


def drift(lock: Lock, file: str, installed: Mapping[str, Installed]) -> Iterator[Finding]:
    changes = []
    for package in sorted(lock.packages, key=lambda package: package.name != TORCH):
        present = installed.get(package.name)
        # A working copy's version moves with its commits.
        has_fixed_version = package.version and not (package.direct and package.direct.kind == "directory")
        if present is None:
            changes.append(f"{package.name} is missing")
        elif has_fixed_version and parse_version(present.version) != parse_version(package.version):
            changes.append(f"{package.name} is {present.version}, not {package.version}")
    if changes:
        more = f"; and {len(changes) - _NAMES_SHOWN} more" if len(changes) > _NAMES_SHOWN else ""
        cause = f"the environment differs from the lock: {'; '.join(changes[:_NAMES_SHOWN])}{more}"
        yield Finding("lock-drift", "error", cause, f"run: accelres install {file}", Place(file))
