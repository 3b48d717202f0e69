"""Builds packages against the environment's own torch, and keeps the wheels for that torch."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from accelres.host.probes.machine import Machine
from accelres.host.probes.nvidia import cuda_toolkit
from accelres.index.cache import Cache
from accelres.index.client import PackageIndex
from accelres.install.artifacts import Artifact
from accelres.install.installer import Installer, InstallerError
from accelres.install.machine import python_series
from accelres.install.plan import Plan
from accelres.knowledge.rules import Compiled
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.model.errors import HostError, InputError
from accelres.model.release import DistFile
from accelres.model.target import Target
from accelres.support.files import uv_binary
from accelres.support.names import normalise
from accelres.support.text import decode, parse_toml, read_text
from accelres.support.versions import matches

# Before this release setuptools needs `wheel` to build one.
_SELF_SUFFICIENT_SETUPTOOLS = ">=70.1"
# setuptools 82 removed pkg_resources.
_LAST_WITH_PKG_RESOURCES, _WITH_PKG_RESOURCES = "81.0.0", "setuptools<82"
_BUILD_FILES = ("pyproject.toml", "setup.py")
_PEP_517_DEFAULT = ("setuptools>=40.8",)


class BuildNeeds(NamedTuple):
    """What a source package needs in order to be built, read without running it."""

    requires: tuple[Requirement, ...]
    needs_torch: bool
    constraints: tuple[str, ...] = ()
    """Bounds on the build's tools, without which it is known to fail."""


def read_build_needs(artifact: Artifact, index: PackageIndex) -> BuildNeeds:
    texts = _build_files(artifact, index)
    where = f"{artifact.package.name}'s pyproject.toml"
    try:
        system = parse_toml(texts.get("pyproject.toml", ""), where).get("build-system", {})
        requires = tuple(map(Requirement, system.get("requires", _PEP_517_DEFAULT)))
    except (AttributeError, TypeError, InvalidRequirement):
        raise InputError("`build-system.requires` is not a list of requirements", "tell its authors", where) from None
    ranges = {normalise(each.name): str(each.specifier) for each in requires}
    script = texts.get("setup.py", "")
    constraints = []
    if _imports(script, "pkg_resources") and matches(ranges.get("setuptools", ""), _LAST_WITH_PKG_RESOURCES):
        constraints.append(_WITH_PKG_RESOURCES)
    return BuildNeeds(requires, TORCH in ranges or _imports(script, TORCH), tuple(constraints))


def _imports(script: str, module: str) -> bool:
    return (
        re.search(rf"(?m)(?:^|[;:])[ \t]*(?:import[ \t]+(?:[\w. ]+,[ \t]*)*|from[ \t]+){module}\b", script) is not None
    )


def _build_files(artifact: Artifact, index: PackageIndex) -> dict[str, str]:
    if artifact.file is None:
        return {name: read_text(artifact.path / name) for name in _BUILD_FILES if (artifact.path / name).is_file()}
    direct = artifact.package.direct
    inside = f"{direct.subdirectory}/" if direct and direct.subdirectory else ""
    archive = index.open_archive(artifact.file._replace(url=artifact.path.as_uri()))
    wanted = {f"{inside}{name}": name for name in _BUILD_FILES}
    below_top = {member: member.removeprefix("./").partition("/")[2] for member in archive.names()}
    contents = archive.read_many(member for member, name in below_top.items() if name in wanted)
    return {wanted[below_top[member]]: decode(data) for member, data in contents.items()}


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
        """HostError if this machine cannot compile the package against the torch."""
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
        """Build requirements go into a folder of their own, so that the environment holds only the lock."""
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
        installer.run(command, f"fetch the build requirements of {self.artifact.package.name}")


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


def _has_compiler() -> bool:
    named = os.environ.get("CXX", "").split()[:1]
    # setuptools finds Visual Studio by itself, off PATH.
    return sys.platform == "win32" or any(map(shutil.which, named or ("c++", "g++", "clang++")))
