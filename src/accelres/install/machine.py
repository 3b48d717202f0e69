"""Check that a lock is for this machine, and choose among several."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from accelres.environment.interpreter import python_series
from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, companion_findings
from accelres.knowledge.fit import fit
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.target import Target

_RELOCK = "install the lock that was made for this machine, or make one: accelres lock --gpu auto --python PYTHON"


def check_machine(lock: Lock, path: Path, machine: Target, knowledge: Knowledge) -> list[Finding]:
    """Raise RefusalError if the lock cannot run here, and return any lesser findings."""
    if misfit := _misfit(lock, machine, knowledge):
        series, hint = python_series(lock.target.python), _RELOCK
        if lock.target.platform.key == machine.platform.key and series != python_series(machine.python):
            hint = f"name an environment of Python {series} with --python, or lock again for this one"
        raise RefusalError(f"{path} does not fit this machine: {misfit}", hint)
    build = lock.build
    if build is None or (build.family == "cpu" and machine.vendor in (None, "apple")):
        return []
    if not machine.gpus:
        cause = (
            f"no GPU is visible here, so torch {build} is installed unchecked; the lock is for {lock.target.hardware}"
        )
        return [Finding("no-gpu", "note", cause)]
    if build.family == "cpu":
        cause = f"{path} holds torch {build}, a CPU build, which cannot use this machine's {machine.gpus[0]}"
        fix = "to use the GPU: accelres lock --gpu auto --allow-torch-change"
        if lock.is_guess:
            hint = f"{fix}\nto keep the CPU build: accelres lock --gpu none"
            raise RefusalError(f"{cause}; it was locked where no GPU was seen", hint)
        return [Finding("cpu-lock", "warning", cause, fix)]
    return list(fit(knowledge, build, machine).warnings)


def require_profile(locks: Mapping[Path, Lock], machines: Mapping[Path, Target], knowledge: Knowledge) -> None:
    """Raise RefusalError, with the lines of a new profile, unless a lock runs here and uses the GPU if there is one."""
    reasons = ""
    for path, lock in locks.items():
        machine, reason = machines[path], _misfit(lock, machines[path], knowledge)
        if not reason and machine.vendor not in (None, "apple"):
            has_cpu_build = lock.build is not None and lock.build.family == "cpu"
            reason = f"torch {lock.build} would not use the {machine.gpus[0]}" if has_cpu_build else None
        if not reason:
            return
        reasons += f"\n{path}: {reason}"
    hint = ["add these lines to pyproject.toml, and run `accelres sync`:", *_profile_lines(machine)]
    hint.append("or name a profile with --profile, to install it all the same")
    raise RefusalError(f"no profile fits this machine ({machine.hardware}):{reasons}", "\n".join(hint))


def _profile_lines(machine: Target) -> Iterator[str]:
    gpus = [gpu.arch or ("xpu" if gpu.vendor == "intel" else gpu.vendor) for gpu in machine.gpus] or ["none"]
    label = "-".join(filter(None, (gpus[0] if machine.gpus else "cpu", (machine.driver or "").partition(".")[0])))
    yield f"  [tool.accelres.profiles.{label}]"
    yield f"  gpu = {json.dumps(gpus if len(gpus) > 1 else gpus[0])}"
    stated = {"driver": machine.driver, "rocm": machine.rocm, "python-platform": str(machine.platform)}
    yield from (f'  {key} = "{value}"' for key, value in stated.items() if value)


def choose_lock(
    locks: Mapping[Path, Lock], machines: Mapping[Path, Target], gpu_site: str | None, knowledge: Knowledge
) -> Path:
    """Choose the lock that fits best. `machines` has this machine with the Python that each lock would get.

    `gpu_site` is a sign that it prepares work for GPUs that it cannot see.
    """
    misfits = {path: misfit for path, lock in locks.items() if (misfit := _misfit(lock, machines[path], knowledge))}
    scores = {path: _closeness(lock, machines[path], knowledge) for path, lock in locks.items() if path not in misfits}
    if not scores:
        reasons = "".join(f"\n{path}: {misfit}" for path, misfit in misfits.items())
        raise RefusalError(f"none of the locks fits this machine:{reasons}", _RELOCK)
    is_blind = gpu_site is not None and not any(machine.gpus for machine in machines.values())
    best = [path for path, score in scores.items() if is_blind or score == max(scores.values())]
    if len({(locks[path].target, locks[path].build, locks[path].inputs_digest) for path in best}) > 1:
        why = f"no GPU is visible, yet {gpu_site}" if is_blind else "they fit this machine equally well"
        hint = f"name one, as in `accelres install {best[0]}`, or describe the machine with --gpu"
        raise InputError(f"cannot choose among {', '.join(map(str, best))}: {why}", hint)
    return best[0]


def _misfit(lock: Lock, machine: Target, knowledge: Knowledge) -> str | None:
    target = lock.target
    if target.platform.key != machine.platform.key:
        return f"it is for {target.platform}, and this is {machine.platform}"
    if python_series(target.python) != python_series(machine.python):
        return f"it is for Python {python_series(target.python)}, and the environment has {machine.python}"
    if lock.build is None or lock.build.family == "cpu" or not machine.gpus:
        return None
    if misfit := fit(knowledge, lock.build, machine).misfit:
        return f"torch {lock.build} {misfit} (here: {machine.hardware})"
    here, there = (
        {finding.rule: finding for finding in companion_findings(knowledge, stack) if finding.severity == "error"}
        for stack in (Stack(lock.pins, lock.build, machine), Stack(lock.pins, lock.build, target))
    )
    # What was already so on the lock's own target was accepted when it was made.
    return next((finding.cause for rule, finding in here.items() if rule not in there), None)


def _closeness(lock: Lock, machine: Target, knowledge: Knowledge) -> tuple[bool, ...]:
    archs, locked = ({gpu.arch for gpu in target.gpus} for target in (machine, lock.target))
    warned = bool(machine.gpus and lock.build and fit(knowledge, lock.build, machine).warnings)
    same_driver = (lock.target.driver, lock.target.rocm) == (machine.driver, machine.rocm)
    return lock.target.vendor == machine.vendor, archs <= locked, not warned, archs == locked, same_driver
