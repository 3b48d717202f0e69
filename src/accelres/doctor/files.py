"""Find installed packages whose files are gone, or were overwritten by a twin."""

import re
from collections.abc import Iterator
from pathlib import Path

from accelres.environment import dist_info
from accelres.install.environment import Environment
from accelres.knowledge.database import Knowledge
from accelres.model.finding import Finding
from accelres.model.release import Installed

_CODE = re.compile(r"\.(?:py|pyd|dll|dylib|so(?:\.\d+)*)$")
# Slim images delete these on purpose, and `..` leads to scripts, which no import needs.
_SPARE_FOLDERS = {"..", "test", "tests", "docs", "examples"}


def file_findings(environment: Environment, knowledge: Knowledge) -> Iterator[Finding]:
    for name, gone in missing_files(environment).items():
        package, more = environment.packages[name], f" and {len(gone) - 1} more" * (len(gone) > 1)
        fix = f'run: accelres pip install --force-reinstall --no-deps "{name}=={package.version}"'
        yield Finding("files-gone", "error", f"{name} {package.version} has lost {gone[0]}{more}", fix)
    for lesser, fuller in hiding_twins(environment, knowledge).items():
        cause = f"{lesser} has overwritten {fuller}, so what only {fuller} holds is gone"
        yield Finding("files-overwritten", "error", cause, f"uninstall both, and reinstall {fuller}")


def missing_files(environment: Environment) -> dict[str, list[str]]:
    """Map each package to the code files that it recorded and that are not there."""
    gone = {name: _gone(package) for name, package in environment.packages.items() if environment.owns(package)}
    return {name: files for name, files in gone.items() if files}


def hiding_twins(environment: Environment, knowledge: Knowledge) -> dict[str, str]:
    """Map each package that has overwritten a fuller twin to that twin."""
    installed = environment.packages
    return {
        lesser: fuller
        for overlap in knowledge.overlaps
        for fuller in installed.keys() & overlap.fuller
        for lesser in (installed.keys() & overlap.packages).difference(overlap.fuller)
        if knowledge.heeds(overlap.id) and dist_info.is_overwritten(installed[fuller], installed[lesser])
    }


def _gone(package: Installed) -> list[str]:
    site = Path(package.path).parent
    code = (path for path in dist_info.files_of(package) if _CODE.search(path))
    needed = (path for path in code if _SPARE_FOLDERS.isdisjoint(path.split("/")))
    # Some images keep only the bytecode.
    return sorted(path for path in needed if not (site / path).exists() and not (site / f"{path}c").exists())
