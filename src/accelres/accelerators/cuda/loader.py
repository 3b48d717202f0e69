"""Libraries that a wheel opens by name alone are found only if their folder is on the loader's path."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from accelres.knowledge.cuda_findings import CudaStack
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.target import Platform, Target


def loader_variable(platform: Platform) -> str:
    return "PATH" if platform.system == "windows" else "LD_LIBRARY_PATH"


def library_folders(knowledge: Knowledge, pins: Mapping[str, str], platform: Platform) -> list[str]:
    """The folders, below site-packages, to put in the `loader_variable`."""
    return _each_once(_by_package(knowledge, pins, platform))


def loader_notes(knowledge: Knowledge, lock: Lock) -> Iterator[Finding]:
    folders = _by_package(knowledge, lock.pins, lock.target.platform) if lock.target.vendor == "nvidia" else {}
    if folders:
        names, variable = " and ".join(folders), loader_variable(lock.target.platform)
        cause = f"the CUDA libraries of {names} must be on the loader's path"
        cause += ", unless torch has loaded them first" if TORCH in lock.pins else ""
        fix = f"start with `accelres run`, or add these folders of site-packages to {variable}: "
        yield Finding("loader-path", "note", cause, fix + ", ".join(_each_once(folders)))


def _by_package(knowledge: Knowledge, pins: Mapping[str, str], platform: Platform) -> dict[str, list[str]]:
    return CudaStack(knowledge, pins, None, Target("3", platform)).loader_folders()


def _each_once(folders: Mapping[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(folder for own in folders.values() for folder in own))
