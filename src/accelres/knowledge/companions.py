"""Whether a compiled companion works beside a torch build."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from accelres.knowledge.catalogue import catalogue
from accelres.knowledge.companion_table import Companion, Companions, companions
from accelres.knowledge.drivers import driver_need, driver_supports
from accelres.knowledge.fit import FAMILY_NAMES, ptx_warning
from accelres.knowledge.publishers import own_build_line
from accelres.knowledge.tables import dotted
from accelres.model.build import Build, family_of, is_backend, runtime_of
from accelres.model.finding import Finding
from accelres.model.target import Target
from accelres.support.versions import matches

__all__ = [
    "Companion",
    "Companions",
    "companion_findings",
    "companions",
    "is_foreign",
    "label_backend",
    "label_mismatch",
    "mismatch",
    "own_build_line",
]


def mismatch(name: str, companion: Companion, build: Build) -> str | None:
    """Why the wheel fails beside this backend, completing "vllm 0.20.0 ...". The torch range is not tested."""
    if companion.family and companion.family != build.family:
        own, other = FAMILY_NAMES[companion.family], FAMILY_NAMES[build.family]
        return f"is built for {own} only, not for {other}"
    if build.origin == "pypi" and build.assumed_from:
        return None  # Its CUDA version and ABI are a neighbour's, and prove nothing.
    if companion.libraries and (reason := _library_mismatch(companion, build)):
        return reason
    if companion.family == "cuda" and companion.cuda and companion.match != "any":
        needed = companion.cuda[: 1 if companion.match == "major" else 2]
        if runtime_of(build.backend)[: len(needed)] != needed:
            return f"needs a torch built for CUDA {dotted(needed)}"
    if None not in (companion.cxx11_abi, build.cxx11_abi) and companion.cxx11_abi != build.cxx11_abi:
        return f"needs a torch built with the {'C++11' if companion.cxx11_abi else 'pre-C++11'} ABI"
    return None


def label_backend(version: str) -> str | None:
    """The backend that a version's label names. vllm writes ROCm 7.2.1 as `rocm721`."""
    label = version.partition("+")[2]
    if short := re.fullmatch(r"rocm(1\d|\d)(\d)\d?", label):
        return f"rocm{short[1]}.{short[2]}"
    return label if is_backend(label) else None


def label_mismatch(name: str, version: str, build: Build) -> str | None:
    """Like `mismatch`, for a wheel whose label says what it was built for."""
    backend = label_backend(version)
    if backend is None or backend == build.backend:
        return None
    if catalogue().in_family(name) or family_of(backend) != build.family:
        return f"is built for {backend}, not {build.backend}"
    cuda = runtime_of(backend) if build.family == "cuda" else None
    return mismatch(name, Companion(family=build.family, cuda=cuda, match="major"), build)


def companion_findings(pins: Mapping[str, str], build: Build | None, target: Target | None) -> list[Finding]:
    torch = pins.get("torch") or (build.version if build else None)
    findings: list[Finding] = []
    for name in companions().names:
        version = pins.get(name)
        if version is None or is_foreign(name, version):
            continue
        if torch and (finding := _range_finding(name, version, torch, target)):
            findings.append(finding)
        elif build:
            findings.extend(_backend_findings(name, version, build, target))
    return findings


def is_foreign(name: str, version: str) -> bool:
    """Built by someone else, or for a torch of the publisher's own, so that the table does not describe it."""
    backend = label_backend(version)
    if backend is None:
        return "+" in version
    return family_of(backend) != "cuda" and not catalogue().in_family(name)


def _library_mismatch(companion: Companion, build: Build) -> str | None:
    if build.family == "cpu":
        return None
    own = [runtime_of(backend) for backend in companion.libraries if family_of(backend) == build.family]
    if not own:
        kinds = " and ".join(dict.fromkeys(FAMILY_NAMES[family_of(backend)] for backend in companion.libraries))
        return f"has libraries for {kinds} only, none for {FAMILY_NAMES[build.family]}"
    if build.family == "rocm" and runtime_of(build.backend)[0] > max(own)[0]:
        return None  # Libraries are named for HIP's version, which parted from ROCm's after 7.
    shared = {"any": 0, "major": 1, "minor": 2}[companion.match]
    needed = runtime_of(build.backend)[:shared]
    if all(runtime[:shared] != needed for runtime in own):
        return f"has no library for {FAMILY_NAMES[build.family]} {dotted(needed)}"
    return None


def _range_finding(name: str, version: str, torch: str, target: Target | None) -> Finding | None:
    companion = companions().lookup(name, version, target.platform if target else None)
    if companion is None or matches(companion.torch, torch):
        return None
    verb = "needs" if companion.torch == companion.pin else "was built for"
    fitting = companions().built_for(name, torch)
    alternative = f"{name}=={fitting[-1]}, or " if fitting else ""
    cause = f"{name} {version} {verb} torch{companion.torch}, not {torch}"
    return Finding(f"{name}-torch", "error", cause, f"use {alternative}torch{companion.torch}")


def _backend_findings(name: str, version: str, build: Build, target: Target | None) -> Iterator[Finding]:
    rule, subject = f"{name}-backend", f"{name} {version}"
    backend = label_backend(version)
    if backend:
        reason = label_mismatch(name, version, build)
        cuda = runtime_of(backend) if family_of(backend) == "cuda" else None
    elif target and not _may_be_from_index(name, version, build, target):
        companion = companions().lookup(name, version, target.platform) or Companion()
        reason = mismatch(name, companion, build)
        cuda = companion.cuda if companion.family == "cuda" else None
    else:
        return
    if reason:
        yield Finding(rule, "error", f"{subject} {reason}; torch is {build}", _remedy(name, version, build, target))
    elif cuda and target and target.vendor == "nvidia":
        support = driver_supports(cuda, target)
        if support == "no":
            cause = f"{subject} is built for CUDA {dotted(cuda)} and needs {driver_need(cuda, target)}"
            yield Finding(rule, "error", cause, "update the driver, or lock again for this one")
        elif support == "minor" and driver_supports(runtime_of(build.backend), target) == "native":
            # Torch's own warning covers a driver below both, and its family has kernels wherever torch has.
            yield from () if catalogue().in_family(name) else [ptx_warning(rule, subject, cuda, target)]


def _may_be_from_index(name: str, version: str, build: Build, target: Target) -> bool:
    """Some of the index's wheels have no label, so that their version does not tell them from PyPI's."""
    known = catalogue()
    unlabelled = known.in_family(name) and not known.is_labelled(name, version, build.backend, target.platform)
    return unlabelled and build.family != "cpu"


def _remedy(name: str, version: str, build: Build, target: Target | None) -> str:
    if catalogue().in_family(name):
        return f"take {name} {version.partition('+')[0]} from the same backend as torch, {build.backend}"
    line = own_build_line(name, version, build, target) if target else None
    return f"use the publisher's build:\n{line}" if line else f"use a release or build of {name} made for this torch"
