"""The compilers and the architecture variables for building against torch."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from accelres.knowledge.rules import Compiled
from accelres.model.build import Build
from accelres.model.errors import HostError
from accelres.model.target import Target


def arch_variables(compiled: Compiled | None, target: Target) -> dict[str, str]:
    """The target's architectures under each name that the build reads. A value that the user has set wins."""
    archs = sorted({gpu.arch for gpu in target.gpus if gpu.arch}, key=lambda arch: (len(arch), arch))
    own = compiled.arch_variables if compiled else ()
    if target.vendor == "amd":
        variables = dict.fromkeys(("PYTORCH_ROCM_ARCH", *(name for name in own if "CUDA" not in name)), ";".join(archs))
    else:
        capabilities = [divmod(int(arch.removeprefix("sm_").rstrip("af")), 10) for arch in archs]
        variables = {"TORCH_CUDA_ARCH_LIST": ";".join(f"{major}.{minor}" for major, minor in capabilities)}
        # flash-attn knows one architecture for each major version, whose kernels run on all of its minor versions.
        majors = ";".join(dict.fromkeys(f"{major}0" for major, _ in capabilities))
        plain = ";".join(f"{major}{minor}" for major, minor in capabilities)
        for name in (name for name in own if "CUDA" in name and name not in variables):
            variables[name] = majors if name.startswith("FLASH_ATTN") else plain
    return {name: os.environ.get(name) or value for name, value in variables.items() if archs}


def check_toolchain(name: str, compiled: Compiled | None, torch: Build) -> None:
    """HostError if this machine cannot compile the package against that torch."""
    instead = f"or require a prebuilt wheel of {name} by its URL"
    if not _has_compiler():
        hint = f"install one (build-essential, gcc-c++ or the Xcode tools) or set CXX, {instead}"
        raise HostError(f"{name} must be compiled, and there is no C++ compiler here", hint)
    if compiled is None or not compiled.needs_toolkit:
        return
    if torch.family == "cuda":
        from accelres.host.probes.machine import Machine
        from accelres.host.probes.nvidia import cuda_toolkit

        major, found = torch.backend.major, cuda_toolkit(Machine())
        if found is None or found.partition(".")[0] != str(major):
            has = f"nvcc here is CUDA {found}" if found else "there is no nvcc here"
            hint = f"install a CUDA {major} toolkit (a `devel` image has one) and set CUDA_HOME, {instead}"
            raise HostError(f"{name} must be compiled with a CUDA {major} toolkit for torch {torch}, and {has}", hint)
    elif torch.family == "rocm":
        home = os.environ.get("ROCM_HOME") or os.environ.get("ROCM_PATH") or "/opt/rocm"
        if not (shutil.which("hipcc") or shutil.which("hipcc", path=Path(home, "bin"))):
            hint = f"install ROCm's development packages and set ROCM_PATH, {instead}"
            raise HostError(f"{name} must be compiled with ROCm for torch {torch}, and there is no hipcc here", hint)


def _has_compiler() -> bool:
    named = os.environ.get("CXX", "").split()[:1]
    # setuptools finds Visual Studio by itself, off PATH.
    return sys.platform == "win32" or any(map(shutil.which, named or ("c++", "g++", "clang++")))
