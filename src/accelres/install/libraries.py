"""Find the libraries that torch pins, and their twins: packages of another name that install the same files."""

import re

from accelres.environment import dist_info
from accelres.install.environment import Environment
from accelres.knowledge.vocabulary import TORCH, TRITON, is_triton
from accelres.model.release import Dependency


def twin_key(name: str) -> str:
    """Return a key that twins share, such as all tritons, or `nvidia-cublas-cu11` and `nvidia-cublas-cu12`."""
    return TRITON if is_triton(name) else re.sub(r"^(nvidia-.*)-cu\d+$", r"\1", name)


def pinned_libraries(environment: Environment) -> dict[str, str]:
    """Map each installed package that torch pins, directly or through another such package, to that pin."""
    installed = environment.packages
    # A vendor's torch need not declare the triton that came with it.
    pins = {name: "" for name in installed if environment.is_vendor_torch and is_triton(name) and name != TRITON}
    waiting = [Dependency(TORCH)] if environment.torch else []
    for parent in waiting:
        for need in environment.needs_of(installed[parent.name], parent.extras):
            if need.specifier.startswith(("==", "~=")) and need.name in installed and need not in waiting:
                pins[need.name] = need.specifier
                waiting.append(need)
    pins.pop(TORCH, None)
    return pins


def ranged_needs(environment: Environment) -> dict[str, str]:
    """Collect the ranges that torch and its libraries put on other installed packages, such as typing-extensions."""
    installed, libraries = environment.packages, pinned_libraries(environment)
    ranges: dict[str, str] = {}
    waiting = [Dependency(TORCH)] if environment.torch else []
    for parent in waiting:
        for need in environment.needs_of(installed[parent.name], parent.extras):
            if need.name in libraries:
                waiting += [need] * (need not in waiting)
            # torch imports without setuptools, and a range on it would reach isolated builds.
            elif need.specifier and need.name in installed and need.name not in (TORCH, "setuptools"):
                clauses = (*ranges.get(need.name, "").split(","), *need.specifier.split(","))
                ranges[need.name] = ",".join(dict.fromkeys(filter(None, clauses)))
    return ranges


def installed_twins(environment: Environment) -> dict[str, str]:
    """Map each installed twin to the library of torch's that it duplicates."""
    libraries = pinned_libraries(environment)
    by_key = {twin_key(name): name for name in libraries}
    others = (name for name in environment.packages if name not in libraries)
    return {name: by_key[twin_key(name)] for name in others if twin_key(name) in by_key}


def overwritten_libraries(environment: Environment) -> dict[str, str]:
    """Map each of torch's libraries whose files a twin has overwritten to that twin."""
    installed = environment.packages
    twins = installed_twins(environment).items()
    return {library: twin for twin, library in twins if dist_info.is_overwritten(installed[library], installed[twin])}
