"""Makes an environment hold a lock, and guards its torch. All that can fail is done first, as far as it can be."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from accelres.host.interpreter import read_interpreter
from accelres.host.packages import installed_packages
from accelres.index.client import PackageIndex
from accelres.index.configuration import pip_settings
from accelres.install import dist_info
from accelres.install.ambient import pip_setting
from accelres.install.artifacts import Artifact, Fetcher, Mirrors
from accelres.install.compilation import Compilation, read_build_needs
from accelres.install.destination import create_venv
from accelres.install.environment import Environment
from accelres.install.guard.command import guard_on, held_from
from accelres.install.guard.record import Guard
from accelres.install.guard.status import inspect
from accelres.install.guard.switch import arm, disarm
from accelres.install.installer import Installer, InstallerError, InstallOptions
from accelres.install.plan import Plan
from accelres.install.state import Unfinished, record_bytes
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.errors import HostError, RefusalError
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.support.names import is_on, normalise

_CONFIG_SETTINGS = ("-C", "--config-setting", "--global-option", "--install-option")


class InstallReport(NamedTuple):
    """What an install did, or would do."""

    plan: Plan
    prefix: Path
    findings: tuple[Finding, ...] = ()
    created: bool = False
    compiled: tuple[str, ...] = ()
    guard: Guard | None = None


def named_in(names: Collection[str], lock: Lock) -> Collection[str]:
    return lock.pins if ":all:" in names else names


@dataclass
class Transaction:
    lock: Lock
    plan: Plan
    environment: Environment
    index: PackageIndex
    knowledge: Knowledge
    settings: Settings
    options: InstallOptions
    progress: Progress
    mirrors: Mirrors

    def run(self) -> InstallReport:
        plan, options, new_venv = self.plan, self.options, self.environment.new_venv
        report = InstallReport(plan, self.environment.prefix, plan.findings, created=new_venv is not None)
        if options.dry_run:
            return report
        if (plan.install or plan.remove) and not new_venv:
            _check_environment(self.environment, options)
        with TemporaryDirectory(prefix="accelres-", ignore_cleanup_errors=True) as scratch:
            interpreter, echo = self.environment.interpreter, options.echo or self.progress.status
            installer = Installer(options.tool, interpreter, Path(scratch), self.index.config, echo, options.words)
            artifacts = self._fetch(installer)
            compilations = self._compilations(artifacts, installer)
            if new_venv:
                self.progress.status(f"creating {new_venv}")
                installer = installer._replace(interpreter=create_venv(interpreter, new_venv))
            self._install(artifacts, compilations, installer)
            environment = Environment.read(read_interpreter(installer.interpreter.executable), self.knowledge)
            _confirm(plan, environment, compilations)
            # Before the long builds: if one fails, the guard must not be left holding the old torch.
            guard, findings = self._guard(environment, artifacts.get(TORCH))
            for name, compilation in compilations.items():
                self.progress.status(f"building {name}")
                compilation.install(installer)
                self._record([compilation.artifact], installer, is_compiled=True)
        findings += [warning for warning in self.index.warnings if warning.rule == "yanked"]
        return report._replace(findings=(*plan.findings, *findings), compiled=tuple(compilations), guard=guard)

    def _fetch(self, installer: Installer) -> dict[str, Artifact]:
        interpreter = installer.interpreter
        machine = self.lock.target._replace(python=interpreter.python, platform=interpreter.platform)
        fetcher = Fetcher(self.lock, self.index, machine, installer.scratch, self.mirrors)
        located = fetcher.locate([change.package for change in self.plan.install], self.progress)
        for artifact in located:
            if artifact.package.compiled and not artifact.is_wheel:
                self._compilation(artifact).check_toolchain()
        return {artifact.package.name: artifact for artifact in fetcher.fetch(located, self.progress)}

    def _compilation(self, artifact: Artifact) -> Compilation:
        name = artifact.package.name
        cache = None if any(word.startswith(_CONFIG_SETTINGS) for word in self.options.words) else self.index.cache
        compilation = Compilation(artifact, self.knowledge.compiled(name), self.plan, self.lock.target, cache)
        if name in named_in(self.options.reinstall, self.lock):
            compilation.forget()
        return compilation

    def _compilations(self, artifacts: Mapping[str, Artifact], installer: Installer) -> dict[str, Compilation]:
        """The sources to build without isolation, in the order of building. Their build tools are fetched now."""
        compilations, needed = {}, {}
        for name, artifact in artifacts.items():
            if artifact.is_wheel:
                continue
            needs = read_build_needs(artifact, self.index)
            against_torch = self.plan.torch and name != TORCH and (artifact.package.compiled or needs.needs_torch)
            if against_torch or name in named_in(self.options.without_isolation, self.lock):
                compilations[name] = self._compilation(artifact)
                if not compilations[name].cached:
                    compilations[name].fetch_tools(needs, installer)
                needed[name] = {normalise(requirement.name) for requirement in needs.requires}
                needed[name] |= {other for other, each in artifacts.items() if name in each.package.via}
        return {name: compilations[name] for name in _needed_first(needed)}

    def _install(self, artifacts: Mapping[str, Artifact], later: Collection[str], installer: Installer) -> None:
        """Sources go first, since installers build all of them before they change anything and a build may fail."""
        prefix = installer.interpreter.prefix
        base = [artifact for name, artifact in artifacts.items() if name not in later]
        sources = [artifact for artifact in base if not artifact.is_wheel]
        going = frozenset(package.name for package in self.plan.remove)
        earlier = Unfinished.load(prefix)
        dist_info.clear_remains(installer.interpreter.site_packages[0], artifacts.keys() | earlier.remove | going)

        self.progress.status("building")
        earlier._replace(install=earlier.install | {artifact.package.name for artifact in sources}).save(prefix)
        try:
            installer.install(sources)
        except InstallerError:
            earlier.save(prefix)
            raise

        self.progress.status("installing")
        Unfinished(earlier.install | frozenset(artifacts), going).save(prefix)
        installer.uninstall(sorted(going))
        installer.install([artifact for artifact in base if artifact.is_wheel])
        self._record(base, installer, is_compiled=False)

    def _record(self, artifacts: Sequence[Artifact], installer: Installer, *, is_compiled: bool) -> None:
        """Installers note that they took a file from our cache. Put there where it really came from."""
        interpreter = read_interpreter(installer.interpreter.executable)
        installed = installed_packages(interpreter) if artifacts else {}
        for artifact in (artifact for artifact in artifacts if artifact.package.name in installed):
            package, direct = installed[artifact.package.name], artifact.package.direct
            if direct is None or direct.kind != "directory":
                origin = direct and dist_info.origin_record(direct, artifact.file and artifact.file.sha256)
                dist_info.write_note(package, dist_info.ORIGIN, origin)
            if is_compiled and self.plan.torch and package.path.endswith(".dist-info"):
                dist_info.write_note(package, dist_info.BUILT_FOR, record_bytes({"torch": str(self.plan.torch)}))
        left = Unfinished.load(interpreter.prefix).install - {artifact.package.name for artifact in artifacts}
        Unfinished(left & frozenset(self.plan.pins)).save(interpreter.prefix)

    def _guard(self, environment: Environment, fetched: Artifact | None) -> tuple[Guard | None, list[Finding]]:
        """A guard that is already on follows torch, even with `--no-guard`."""
        torch, was_on = environment.torch, Guard.load(environment.prefix) is not None
        if torch is None and was_on:
            disarm(environment.interpreter)
        if torch is None or not (self.options.guard or was_on):
            return None, []
        try:
            if fetched and fetched.file and fetched.package.find_links:
                page = self.index.torch_page(TORCH, torch.backend) if self.mirrors.torch else fetched.package.find_links
                guard = arm(environment, held_from(torch, fetched.file, page, self.index))
            else:
                guard = guard_on(environment, self.settings, self.progress)
        except HostError as error:
            fix = "install through `accelres pip install`, which holds torch without it"
            return None, [Finding("guard-unarmed", "warning", f"the guard is not on: {error}", fix)]
        return guard, inspect(guard, environment)


def _check_environment(environment: Environment, options: InstallOptions) -> None:
    interpreter = environment.interpreter
    if options.tool == "pip" and "pip" not in environment.packages:
        hint = f"use uv, or add pip with `{interpreter.executable} -m ensurepip`"
        raise HostError(f"there is no pip in {interpreter.prefix}", hint)
    if interpreter.externally_managed and not options.break_system_packages:
        of_pip = pip_setting(pip_settings(interpreter.prefix), "break-system-packages")
        if not (is_on(of_pip) or is_on(os.environ.get("UV_BREAK_SYSTEM_PACKAGES"))):
            hint = "use a virtual environment, or add --break-system-packages"
            raise RefusalError(f"the packages of {interpreter.executable} are managed by the system", hint)


def _confirm(plan: Plan, environment: Environment, later: Collection[str]) -> None:
    """Read back what the installer did."""
    prefix, torch = environment.prefix, environment.torch
    names = [change.package.name for change in plan.install]
    if absent := [name for name in names if name not in environment.packages and name not in later]:
        hint = "check the installer's settings for a `target`, `prefix` or `dry-run`"
        raise HostError(f"the installer succeeded, yet {prefix} lacks {', '.join(absent)}", hint)
    if plan.torch is None or TORCH not in names:
        return
    assert torch is not None
    if plan.torch.origin == "direct":
        is_right = torch.release == plan.torch.release
    else:
        is_right = torch.version == plan.torch.version and environment.has_backend(plan.torch.backend)
    if not is_right:
        hint = "check that no other torch comes first on PYTHONPATH, and that the index serves PyTorch's own wheels"
        raise HostError(f"torch {plan.torch} was to be installed, but {prefix} has torch {torch}", hint)


def _needed_first(needs: Mapping[str, set[str]]) -> Iterator[str]:
    """A build may import what it needs. A cycle is broken by name."""
    waiting = set(needs)
    while waiting:
        name = min(waiting, key=lambda name: (bool(needs[name] & waiting - {name}), name))
        waiting.remove(name)
        yield name
