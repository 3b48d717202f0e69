"""What the guard allows of the packages around torch."""

from collections.abc import Iterator, Mapping

from accelres.install.environment import Environment
from accelres.install.libraries import pinned_libraries, ranged_needs, twin_key
from accelres.knowledge.constraints import Constraints
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import in_family, is_triton, triton_names
from accelres.model.build import Build
from accelres.support.versions import matches

_NO_VERSION = "<0"


def library_versions(environment: Environment) -> dict[str, str]:
    """Return the installed versions of torch's libraries. A lock may have overridden torch's pins on purpose."""
    return {name: environment.packages[name].version for name in sorted(pinned_libraries(environment))}


def limits(environment: Environment, libraries: Mapping[str, str], knowledge: Knowledge) -> dict[str, str]:
    """Return ranges for torch's other needs, its libraries' twins and its companions. Each admits what is installed."""
    installed, torch = environment.packages, environment.torch
    assert torch is not None
    found = {name: each for name, each in ranged_needs(environment).items() if matches(each, installed[name].version)}
    for twin in sorted({twin for name in libraries for twin in _twins(name, knowledge)} - libraries.keys()):
        found[twin] = f"==={installed[twin].version}" if twin in installed else _NO_VERSION
    constraints = Constraints(knowledge, environment.interpreter.target())
    for name in filter(constraints.has_table, knowledge.companions.names):
        allowed = _fitting_range(name, torch, constraints)
        if name in installed and in_family(name) and environment.is_vendor_torch:
            found[name] = f"==={installed[name].version}"  # No index has a vendor's build.
        elif allowed and (name not in installed or matches(allowed, installed[name].version)):
            found[name] = allowed
    return found


def _twins(name: str, knowledge: Knowledge) -> Iterator[str]:
    if is_triton(name):
        yield from triton_names()
    elif twin_key(name) != name:
        majors = {backend.major for backend in knowledge.catalogue.backends if backend.family == "cuda"}
        # NVIDIA's libraries have been on PyPI since CUDA 11.
        yield from (f"{twin_key(name)}-cu{major}" for major in majors if major >= 11)


def _fitting_range(name: str, torch: Build, constraints: Constraints) -> str:
    """Return a range of the releases that run on this torch. It is open at the top if the newest known one runs."""
    knowledge, target = constraints.knowledge, constraints.target
    assert target is not None
    versions = [version for version in knowledge.companions.versions(name) if constraints.companion(name, version)]
    made_for = [version for version in versions if _is_made_for(name, version, torch, constraints)]
    fitting = [version for version in made_for if _suits_build(name, version, torch, constraints)]
    if made_for and not fitting and in_family(name) and torch.is_labelled:
        # PyPI's wheel is for another backend, and only the label tells the PyTorch index's from it.
        is_labelled = knowledge.catalogue.is_labelled(name, made_for[-1], torch.backend, target.platform)
        if is_labelled:
            return f"=={made_for[-1]}+{torch.backend}"
        fitting = made_for
    if not fitting:
        return f">{versions[-1]}" if versions else ""
    first, last = versions.index(fitting[0]), versions.index(fitting[-1])
    clauses = [f"!={version}" for version in versions[first:last] if version not in fitting]
    if first or not _is_made_for(name, "0", torch, constraints):
        clauses.insert(0, f">={fitting[0]}")
    return ",".join(clauses + [f"<{version}" for version in versions[last + 1 :][:1]])


def _is_made_for(name: str, version: str, torch: Build, constraints: Constraints) -> bool:
    companion = constraints.companion(name, version)
    bound = constraints.torch_range(name, companion) if companion else None
    return bound is None or matches(bound.needs, torch.version)


def _suits_build(name: str, version: str, torch: Build, constraints: Constraints) -> bool:
    need = constraints.wheel_need(name, constraints.companion(name, version))
    return need is None or need.obstacle(torch) is None
