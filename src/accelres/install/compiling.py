"""Builds packages against the environment's own torch, and keeps the wheels for that torch."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

from accelres.index.cache import Cache
from accelres.install.build_needs import BuildNeeds
from accelres.install.fetching import Artifact
from accelres.install.installers import Installer, InstallerError
from accelres.install.plan import Plan
from accelres.install.suitability import python_series
from accelres.install.toolchain import arch_variables, check_toolchain
from accelres.knowledge.rules import Compiled
from accelres.knowledge.vocabulary import in_family
from accelres.model.release import DistFile
from accelres.model.target import Target
from accelres.support.files import uv_binary
from accelres.support.names import normalise
from accelres.support.versions import matches

# Before this release setuptools needs `wheel` to build one.
_SELF_SUFFICIENT_SETUPTOOLS = ">=70.1"


class Compilation:
    """One package that is built last, without isolation. `target` names the GPUs to build for."""

    def __init__(self, artifact: Artifact, known: Compiled | None, plan: Plan, target: Target, cache: Cache) -> None:
        self.artifact = artifact
        self._known = known
        self._plan = plan
        self._target = target
        self._variables = arch_variables(known, target)
        direct, file = artifact.package.direct, artifact.file
        source = (file.sha256 or file.url) if file else direct and direct.kind == "git" and direct.revision
        key = [source, plan.torch, python_series(target.python), target.platform, *sorted(self._variables.items())]
        is_fixed = source and not (direct and direct.subdirectory and file)
        self._shelf = (
            Path(cache.location("built", f"{artifact.package.name} {' '.join(map(str, key))}")) if is_fixed else None
        )

    @property
    def cached(self) -> Path | None:
        return min(self._shelf.glob("*.whl"), default=None) if self._shelf else None

    def bypass_cache(self) -> None:
        """For a build whose settings the cache key does not cover."""
        self._shelf = None

    def forget(self) -> None:
        if self._shelf:
            shutil.rmtree(self._shelf, ignore_errors=True)

    def check_toolchain(self) -> None:
        if self._plan.torch and not self.cached:
            check_toolchain(self.artifact.package.name, self._known, self._plan.torch)

    def fetch_tools(self, needs: BuildNeeds, installer: Installer) -> None:
        """Build requirements go into a folder of their own, so that the environment holds only the lock."""
        self._fetch(list(self._missing(needs.requires)), installer)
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
        if self._shelf is None:
            installer.install([self.artifact], variables)
            return
        wheel = self.cached or self._build(installer, variables, self._shelf)
        package = self.artifact.package._replace(direct=None)
        installer.install([Artifact(package, DistFile(wheel.name, ""), wheel)])

    def _build(self, installer: Installer, variables: dict[str, str], shelf: Path) -> Path:
        name = self.artifact.package.name
        out = installer.scratch / "built" / name
        command = [uv_binary(), "build", "--wheel", "--no-build-isolation", "--no-cache", *installer.uv_context]
        installer.run([*command, "--out-dir", str(out), str(self.artifact.path)], f"build {name}", variables)
        wheel = min(out.glob("*.whl"))
        with contextlib.suppress(OSError):
            shelf.mkdir(parents=True, exist_ok=True)
            Path(shutil.copyfile(wheel, shelf / f"{os.urandom(8).hex()}.tmp")).replace(shelf / wheel.name)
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
