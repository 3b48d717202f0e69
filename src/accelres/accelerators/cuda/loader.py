"""Finds the folders that must be on the loader's path, because a wheel opens their libraries by name alone."""

from collections.abc import Collection, Iterator, Mapping

from accelres.environment.interpreter import Interpreter
from accelres.knowledge.cuda_findings import CudaStack
from accelres.knowledge.database import Knowledge
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.target import Platform, Target


def loader_variable(platform: Platform) -> str:
    return "PATH" if platform.system == "windows" else "LD_LIBRARY_PATH"


def library_folders(knowledge: Knowledge, pins: Mapping[str, str], platform: Platform) -> list[str]:
    """Returns the folders, below site-packages, to put in the `loader_variable`."""
    return _each_once(CudaStack(knowledge, pins, None, Target("3", platform)).loader_folders())


def loader_paths(knowledge: Knowledge, pins: Mapping[str, str], interpreter: Interpreter) -> dict[str, list[str]]:
    """Returns the variable to extend for an environment with these pins, with its folders, if any are needed."""
    below = library_folders(knowledge, pins, interpreter.platform)
    folders = [str(path) for folder in below for site in interpreter.site_packages if (path := site / folder).is_dir()]
    return {loader_variable(interpreter.platform): folders} if folders else {}


def loader_notes(knowledge: Knowledge, lock: Lock, asked: Collection[str]) -> Iterator[Finding]:
    """Notes the folders to put on the loader's path, except for an unlisted package that uses torch's libraries."""
    stack = CudaStack(knowledge, lock.pins, lock.build, lock.target)
    found = stack.loader_folders() if lock.target.vendor == "nvidia" else {}
    folders = {name: own for name, own in found.items() if name in asked or not stack.shares_with_torch(name)}
    if folders:
        cause = f"the CUDA libraries of {' and '.join(folders)} must be on the loader's path"
        cause += ", unless torch is imported first" if all(map(stack.shares_with_torch, folders)) else ""
        variable = loader_variable(lock.target.platform)
        fix = f"start with `accelres run`, or add these folders of site-packages to {variable}: "
        yield Finding("loader-path", "note", cause, fix + ", ".join(_each_once(folders)))


def _each_once(folders: Mapping[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(folder for own in folders.values() for folder in own))
