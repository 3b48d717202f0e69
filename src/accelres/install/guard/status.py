"""Whether a guard still holds, and whether torch got past it."""

import os
import shlex
from collections.abc import Iterator

from accelres.edit.files import contents
from accelres.inputs.installers.files import pip_setting
from accelres.install.environment import Environment
from accelres.install.guard import pip_config, shells, uv_project
from accelres.install.guard.record import Guard, HeldTorch, constraint_files, pip_config_name
from accelres.install.guard.switch import pip_keys, uv_entries
from accelres.install.libraries import overwritten_libraries, ranged_needs
from accelres.install.state import names_file
from accelres.knowledge.vocabulary import TORCH
from accelres.model.finding import Finding, Place
from accelres.support.names import some_of
from accelres.support.text import decode
from accelres.support.versions import matches


def inspect(guard: Guard, environment: Environment) -> list[Finding]:
    faults = unfinished_install(environment) or list(_drift(guard, environment))
    return [*faults, *_damage(guard, environment), *_stale(guard), *_overrides(guard, environment)]


def unfinished_install(environment: Environment) -> list[Finding]:
    names = environment.unfinished.names or [TORCH] * environment.has_partial_torch
    cause = f"an install was interrupted while changing {some_of(names)}, or is still running"
    return [Finding("install-unfinished", "error", cause, "run: accelres install")] if names else []


def broken_libraries(held: HeldTorch, environment: Environment) -> dict[str, str]:
    """Say what has become of each library of the held torch that is no longer as it was."""
    broken = {name: f"{twin} has overwritten its files" for name, twin in overwritten_libraries(environment).items()}
    for name, version in held.libraries.items():
        present = environment.packages.get(name)
        if present is None or present.version != version:
            broken[name] = f"{present.version} is installed" if present else "it is not installed"
    return broken


def _drift(guard: Guard, environment: Environment) -> Iterator[Finding]:
    held, torch = guard.held, environment.torch
    if torch and torch.version == held.version and environment.has_backend(held.backend):
        installed = environment.packages
        causes = [
            f"torch needs {name} {held.libraries.get(name) or installed[name].version}, but {fate}"
            for name, fate in broken_libraries(held, environment).items()
        ]
        # A range that was unmet when the guard was armed was overridden on purpose, and is not among its limits.
        causes += [
            f"torch needs {name}{allowed}, but {installed[name].version} is installed"
            for name, allowed in ranged_needs(environment).items()
            if name in held.limits and not matches(allowed, installed[name].version)
        ]
        for cause in causes:
            yield Finding(
                "guard-library", "error", cause, "repair it with `accelres install` or `accelres pip install torch`"
            )
        return
    now = f"torch {torch} is installed" if torch else "torch is not installed"
    fix = (
        "put the locked one back with `accelres install --allow-torch-change`, or accept this with `accelres guard on`"
    )
    yield Finding("guard-drift", "error", f"the guard holds torch {held.version} ({held.backend}), but {now}", fix)


def _damage(guard: Guard, environment: Environment) -> Iterator[Finding]:
    prefix = environment.prefix
    files = constraint_files(prefix, guard.held)
    broken = [path for path, text in files.items() if contents(path) != text.encode()]
    settings = decode(contents(prefix / pip_config_name()) or b"")
    for_pip = next(iter(files))
    if not all(names_file(pip_config.own_setting(settings, key) or (), for_pip) for key in pip_keys(environment)):
        broken.append(prefix / pip_config_name())
    scripts = [prefix / name for name in guard.files if "activate" in name.lower() and not name.endswith(".toml")]
    broken += [path for path in scripts if shells.BEGIN not in decode(contents(path) or b"")]
    for path in broken:
        yield Finding("guard-damaged", "error", "the guard's setting is missing", "accelres guard on", Place(str(path)))


def _stale(guard: Guard) -> Iterator[Finding]:
    for path in guard.projects:
        text = decode(contents(path) or b"")
        if any(uv_project.unlisted(text, path, key, lines) for key, lines in uv_entries(guard.held).items()):
            cause = f"the project's uv settings do not hold torch {guard.held.version}"
            yield Finding("guard-project", "warning", cause, "accelres guard on --project", Place(str(path)))


def _overrides(guard: Guard, environment: Environment) -> Iterator[Finding]:
    """Warn of a variable that outranks the environment's pip configuration."""
    interpreter = environment.interpreter
    ours = next(iter(constraint_files(interpreter.prefix, guard.held)))
    variable = next(filter(os.environ.get, ("PIP_CONSTRAINT", "PIP_CONFIG_FILE")), None)
    if variable is None:
        return
    in_force = (pip_setting("constraint", interpreter.prefix) or "").split()
    if not names_file(in_force, ours):
        fix = f"export PIP_CONSTRAINT={shlex.quote(' '.join([*in_force, ours.as_uri()]))}"
        if interpreter.kind != "system" and (variable == "PIP_CONSTRAINT" or not in_force):
            fix = f"activate the environment again, or: {fix}"
        yield Finding("guard-overridden", "warning", f"{variable} is set, so pip ignores the guard in this shell", fix)
