"""Build packages against the environment's own torch, and cache the wheels for that torch."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from accelres.environment.interpreter import python_series
from accelres.host.probes.machine import Machine
from accelres.host.probes.nvidia import cuda_toolkit
from accelres.index.cache import Cache
from accelres.install.artifacts import Artifact
from accelres.install.build_needs import BuildNeeds
from accelres.install.installer import Installer, InstallerError
from accelres.install.plan import Plan
from accelres.knowledge.rules import Compiled
from accelres.knowledge.vocabulary import in_family
from accelres.model.errors import HostError
from accelres.model.release import DistFile
from accelres.model.target import Target
from accelres.support.files import uv_binary
from accelres.support.names import normalise
from accelres.support.versions import matches

# Before this release setuptools needs `wheel` to build one.
_SELF_SUFFICIENT_SETUPTOOLS = ">=70.1"


class Compilation:
    """One package that is built last, without isolation. `target` names the GPUs to build for.

    `cache` is None for a build with settings that the cache's key does not cover.
    """

    def __init__(self, artifact: Artifact, known: Compiled | None, plan: Plan, target: Target, cache: Cache | None):
        self.artifact = artifact
        self._known = known
        self._plan = plan
        self._target = target
        self._variables = arch_variables(known, target)
        self._cache_folder: Path | None = None
        direct, file = artifact.package.direct, artifact.file
        source = (file.sha256 or file.url) if file else direct and direct.kind == "git" and direct.revision
        if cache and source and not (direct and direct.subdirectory and file):
            key = [source, plan.torch, python_series(target.python), target.platform, *sorted(self._variables.items())]
            self._cache_folder = Path(cache.location("built", " ".join(map(str, [artifact.package.name, *key]))))

    def forget(self) -> None:
        if self._cache_folder:
            shutil.rmtree(self._cache_folder, ignore_errors=True)

    @property
    def cached(self) -> Path | None:
        return min(self._cache_folder.glob("*.whl"), default=None) if self._cache_folder else None

    def check_toolchain(self) -> None:
        """Raise HostError if this machine cannot compile the package against the torch."""
        name, compiled, torch = self.artifact.package.name, self._known, self._plan.torch
        if torch is None or self.cached:
            return
        instead = f"or require a prebuilt wheel of {name} by its URL"
        if not _has_compiler():
            hint = f"install one (build-essential, gcc-c++ or the Xcode tools) or set CXX, {instead}"
            raise HostError(f"{name} must be compiled, and there is no C++ compiler here", hint)
        if compiled is None or not compiled.needs_toolkit:
            return
        if torch.family == "cuda":
            major, found = torch.backend.major, cuda_toolkit(Machine())
            if found is None or found.partition(".")[0] != str(major):
                has = f"nvcc here is CUDA {found}" if found else "there is no nvcc here"
                toolkit = f"a CUDA {major} toolkit"
                hint = f"install {toolkit} (a `devel` image has one) and set CUDA_HOME, {instead}"
                raise HostError(f"{name} must be compiled with {toolkit} for torch {torch}, and {has}", hint)
        elif torch.family == "rocm":
            home = os.environ.get("ROCM_HOME") or os.environ.get("ROCM_PATH") or "/opt/rocm"
            if not (shutil.which("hipcc") or shutil.which("hipcc", path=Path(home, "bin"))):
                hint = f"install ROCm's development packages and set ROCM_PATH, {instead}"
                message = f"{name} must be compiled with ROCm for torch {torch}, and there is no hipcc here"
                raise HostError(message, hint)

    def fetch_tools(self, needs: BuildNeeds, installer: Installer) -> None:
        """Fetch build requirements into a folder of their own, so that the environment holds only the lock."""
        self._fetch(list(self._missing((*needs.requires, *map(Requirement, needs.constraints)))), installer)
        # What is known of other releases may be of no use to this one, so the build gets its chance without.
        with contextlib.suppress(InstallerError):
            known = tuple(map(Requirement, self._known.build_requires if self._known else ()))
            self._fetch(list(self._missing(known)), installer)

    def install(self, installer: Installer) -> None:
        tools = self._tools(installer)
        search = (tools / "bin", tools / "Scripts", installer.interpreter.scripts, os.environ.get("PATH"))
        variables = self._variables | {
            "PYTHONPATH": os.pathsep.join(map(str, filter(None, (tools, os.environ.get("PYTHONPATH"))))),
            "PATH": os.pathsep.join(map(str, filter(None, search))),
        }
        if self._cache_folder is None:
            installer.install([self.artifact], variables)
            return
        wheel = self.cached or self._build(installer, variables, self._cache_folder)
        package = self.artifact.package._replace(direct=None)
        installer.install([Artifact(package, DistFile(wheel.name, ""), wheel)])

    def _build(self, installer: Installer, variables: dict[str, str], folder: Path) -> Path:
        name = self.artifact.package.name
        out = installer.scratch / "built" / name
        command = [uv_binary(), "build", "--wheel", "--no-build-isolation", "--no-cache", *installer.uv_context]
        installer.run([*command, "--out-dir", str(out), str(self.artifact.path)], f"build {name}", variables)
        wheel = min(out.glob("*.whl"))
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            Path(shutil.copyfile(wheel, folder / f"{os.urandom(8).hex()}.tmp")).replace(folder / wheel.name)
        return wheel

    def _tools(self, installer: Installer) -> Path:
        return installer.scratch / "tools" / self.artifact.package.name

    def _missing(self, requires: tuple[Requirement, ...]) -> Iterator[str]:
        pins, direct = self._plan.pins, self.artifact.package.direct
        for requirement in requires:
            name = normalise(requirement.name)
            if requirement.marker and not requirement.marker.evaluate(self._target.markers()):
                continue
            if name not in pins or not (in_family(name) or matches(str(requirement.specifier), pins[name])):
                yield str(requirement)
            # Backends ask for these two only at run time, which a build without isolation skips.
            if name == "setuptools" and "wheel" not in pins and name in pins:
                if not matches(_SELF_SUFFICIENT_SETUPTOOLS, pins[name]):
                    yield "wheel"
            elif name == "hatchling" and direct and direct.editable:
                yield "editables"

    def _fetch(self, requirements: list[str], installer: Installer) -> None:
        if not requirements:
            return
        excluded = installer.scratch / "excluded.txt"
        excluded.write_text("torch\n" if self._plan.torch else "", encoding="ascii")
        command = [*installer.pip_command("uv", "install"), *installer.network_flags("uv", needs_index=True)]
        command += ["--target", str(self._tools(installer)), "--excludes", str(excluded), "--", *requirements]
        installer.run(command, f"fetch the build requirements of {self.artifact.package.name}", fetches=True)


def arch_variables(compiled: Compiled | None, target: Target) -> dict[str, str]:
    """Set each variable that the build reads to the target's architectures. A value that the user has set wins."""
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


def _has_compiler() -> bool:
    named = os.environ.get("CXX", "").split()[:1]
    # setuptools finds Visual Studio by itself, off PATH.
    return sys.platform == "win32" or any(map(shutil.which, named or ("c++", "g++", "clang++")))
