"""Decide what a command is for: options, then a profile, then the lock's record, then this machine."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from accelres.environment.choosing import usual_python
from accelres.environment.interpreter import Interpreter
from accelres.host.probes.machine import Detection
from accelres.host.profile import (
    OPTION_VENDORS,
    QUERY,
    VENDOR_NAMES,
    VERSION_FIELDS,
    Profile,
    checked_version,
    named_gpus,
    one_fleet,
)
from accelres.host.profile_files import read_profile
from accelres.knowledge.database import Knowledge
from accelres.knowledge.drivers import jetpack_with_driver
from accelres.knowledge.gpus import is_jetson, needs_arm
from accelres.model.errors import InputError
from accelres.model.finding import Finding
from accelres.model.options import flag_of
from accelres.model.settings import Settings
from accelres.model.target import Gpu, Platform, Target
from accelres.support.process import find_program

_SITE_VARIABLES = (
    *("NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "CUDA_VERSION", "CUDA_HOME", "CUDA_PATH"),
    *("TORCH_CUDA_ARCH_LIST", "ROCM_PATH", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "PYTORCH_ROCM_ARCH"),
    *("SLURM_JOB_ID", "SLURM_CONF", "PBS_JOBID", "LSF_ENVDIR"),
)
_SITE_COMMANDS = {
    "nvcc": "a CUDA toolkit",
    "hipcc": "a ROCm toolkit",
    **dict.fromkeys(("sbatch", "qsub", "bsub"), "a batch scheduler"),
}


class ChosenTarget(NamedTuple):
    target: Target
    findings: tuple[Finding, ...] = ()
    detected: bool = False
    """Whether the hardware is this machine's."""
    source: str = ""
    """Where the hardware came from: `--gpu`, a file, `the lock`, or the probe that answered."""


def choose_target(settings: Settings, *, profile: str | None = None, recorded: Target | None = None) -> ChosenTarget:
    return _Choice(settings, profile, recorded).make()


def looks_like_gpu_site() -> str | None:
    """Look for a sign that this machine prepares work for GPUs, and word it as a clause: `CUDA_HOME is set`."""
    for variable in _SITE_VARIABLES:
        if os.environ.get(variable, "").lower() not in ("", "-1", "void", "none"):
            return f"{variable} is set"
    for command, what in _SITE_COMMANDS.items():
        if find_program(command):
            return f"{what} is installed ({command})"
    toolkit = next((folder for folder in ("/usr/local/cuda", "/opt/rocm") if Path(folder).is_dir()), None)
    return f"a GPU toolkit is installed ({toolkit})" if toolkit else None


class _Choice:
    def __init__(self, settings: Settings, file: str | None, recorded: Target | None) -> None:
        self.settings = settings
        self.file = file
        self.recorded = recorded
        self.profile = Profile()
        if file:
            self.profile = read_profile(file)
        self.findings: list[Finding] = []
        self.detected = False

    def make(self) -> ChosenTarget:
        options = {
            field: checked_version(field, value, flag_of(field))
            for field in OPTION_VENDORS
            if (value := getattr(self.settings, field)) is not None
        }
        hardware, source = self._hardware()
        gpus = hardware.gpus or ()
        versions: dict[str, Any] = {field: getattr(hardware, field) if gpus else None for field in VERSION_FIELDS}
        versions |= self._applicable(options, gpus)
        if versions["driver"] != hardware.driver:
            versions["driver_cuda"] = None
        if self.recorded and self.recorded.driver == versions["driver"] and not self.settings.upgrade:
            # Which drivers the tables lack changes with accelres, and that must not make a lock stale.
            versions["driver_cuda"] = self.recorded.driver_cuda
        if versions["driver"] and any(map(is_jetson, gpus)):
            # A Jetson's driver is numbered apart from the others, and says only which JetPack it is.
            versions |= {"driver": None, "jetpack": jetpack_with_driver(Knowledge(), versions["driver"])}
        if not gpus and (self.detected or (hardware.pasted and not self.settings.gpu)):
            self._warn_of_no_gpu()
        target = Target(self._python(), self._platform(gpus), gpus, **versions)
        return ChosenTarget(target, tuple(self.findings), self.detected, source)

    def _hardware(self) -> tuple[Profile, str]:
        named = named_gpus(self.settings.gpu)
        if named is not None:
            vendors = {gpu.vendor for gpu in (*named, *(self.profile.gpus or ()))}
            return (self.profile if len(vendors) == 1 else Profile())._replace(gpus=named), "--gpu"
        if self.file and not self.settings.gpu:
            self._require_architectures()
            return self.profile, self.file
        if self.recorded and not self.settings.gpu:
            return _hardware_of(self.recorded), "the lock"
        return self._detect()

    def _detect(self) -> tuple[Profile, str]:
        from accelres.host.detection import detect  # A lock that records its target does not load the probes.

        found = detect()
        self.detected = True
        self.findings += found.findings
        platform = self._platform(())
        if found.gpus and (found.gpus[0].vendor == "apple") != (platform.key == "macos_arm64"):
            cause = f"passed over this machine's {found.gpus[0]}, which a Python for {platform} cannot use"
            self.findings.append(Finding("gpu-unused", "note", cause))
            return Profile(()), found.source
        return _hardware_of(found._replace(gpus=one_fleet(found.gpus, None))), found.source

    def _require_architectures(self) -> None:
        hint = f"add --gpu NAME, or paste the output of rocminfo or of: {QUERY}"
        if self.profile.gpus is None:
            raise InputError("it does not say which GPU the machine has", hint, self.file)
        for gpu in self.profile.gpus:
            if gpu.vendor in ("nvidia", "amd") and not gpu.arch:
                name = repr(gpu.name) if gpu.name else "its GPU"
                raise InputError(f"it does not give the architecture of {name}", hint, self.file)

    def _applicable(self, options: dict[str, str], gpus: tuple[Gpu, ...]) -> dict[str, str]:
        for field in options:
            vendors = OPTION_VENDORS[field]
            if gpus and gpus[0].vendor in vendors:
                continue
            meant = f"{flag_of(field)} describes an {VENDOR_NAMES[vendors[0]]} machine"
            if gpus:
                raise InputError(f"{meant}, but the GPU is {gpus[0]}", f"drop {flag_of(field)}, or change --gpu")
            if self.detected:
                raise InputError(f"{meant}, but no GPU was seen here", "name the GPU too, with --gpu")
            self.findings.append(Finding("target-option", "warning", f"{meant}; with no GPU it is ignored"))
        return options if gpus else {}

    def _warn_of_no_gpu(self) -> None:
        backend = self.settings.torch_backend
        if backend == "cpu":
            return
        outcome = "the target is the CPU" if backend in ("auto", "pypi") else f"{backend} is not checked against one"
        cause = f"no GPU was seen {'on this machine' if self.detected else f'in {self.file}'}, so {outcome}"
        if self.detected and (sign := looks_like_gpu_site()):
            cause += f"; yet {sign}, as on a login node or in an image build"
        fix = "name the GPU that this will run on (--gpu h100), or confirm the CPU with --gpu none"
        self.findings.append(Finding("no-gpu", "warning", cause, fix))

    @cached_property
    def _active(self) -> Interpreter:
        return usual_python(self.settings.python, self.settings.root)

    def _python(self) -> str:
        if self.settings.python_version is not None:
            return checked_version("python", self.settings.python_version, "--python-version")
        stated = self.profile.python or (self.recorded and self.recorded.python)
        if stated and not self.settings.python:
            return checked_version("python", stated, self.file)
        return checked_version("python", self._active.python, self._active.executable)

    def _platform(self, gpus: tuple[Gpu, ...]) -> Platform:
        if self.settings.python_platform is not None:
            return self._stated(Platform.parse(self.settings.python_platform), gpus)
        if self.detected:
            here, before = self._active.platform, self.recorded and self.recorded.platform
            return before if before and before.key == here.key else here
        if self.profile.platform and not self.settings.gpu:
            return self._stated(self.profile.platform, gpus)
        if self.recorded and not self.file and not self.settings.gpu:
            return self.recorded.platform
        default = self.profile.platform or (self.recorded.platform if self.recorded else self._active.platform)
        # Only Linux drivers are numbered in three parts.
        from_linux = default.system == "windows" and (self.profile.driver or "").count(".") == 2
        implied = _platform_for(gpus, Platform("linux", "x86_64") if from_linux else default)
        if implied != default:
            subject = f"driver {self.profile.driver}" if from_linux else gpus[0]
            cause = f"{subject} does not run on {default}, so the platform is taken to be {implied}"
            self.findings.append(Finding("platform-implied", "note", cause, "name another with --python-platform"))
        return implied

    def _stated(self, platform: Platform, gpus: tuple[Gpu, ...]) -> Platform:
        usual = _platform_for(gpus, platform)
        if usual == platform:
            return platform
        message, hint = f"{gpus[0]} does not run on {platform}", f"use --python-platform {usual}, or change --gpu"
        if "macos" in (usual.system, platform.system):
            raise InputError(message, hint)
        self.findings.append(Finding("platform-unusual", "warning", message, hint))
        return platform


def _platform_for(gpus: tuple[Gpu, ...], default: Platform) -> Platform:
    """Return `default` if these GPUs exist on that platform, and otherwise the platform on which they do."""
    if not gpus:
        return default
    if gpus[0].vendor == "apple":
        wanted = Platform("macos", "aarch64")
    elif all(map(needs_arm, gpus)):
        wanted = Platform("linux", "aarch64")
    else:
        return Platform("linux", "x86_64") if default.system == "macos" else default
    return default if default.key == wanted.key else wanted


def _hardware_of(described: Target | Detection) -> Profile:
    return Profile(described.gpus, **{field: getattr(described, field) for field in VERSION_FIELDS})
