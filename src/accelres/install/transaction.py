"""Make an environment hold a lock, and guard its torch. After any failure the environment is as it was."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from accelres.environment import dist_info
from accelres.environment.interpreter import read_interpreter
from accelres.environment.state import record_bytes
from accelres.environment.venv import new_venv
from accelres.index.addresses import is_remote
from accelres.index.client import PackageIndex
from accelres.inputs.installers.files import pip_setting
from accelres.install.artifacts import Artifact, Fetcher, Mirrors
from accelres.install.build_needs import BuildNeeds, read_build_needs
from accelres.install.compilation import Compilation
from accelres.install.environment import Environment
from accelres.install.guard.command import find_torch, held_from, with_surroundings
from accelres.install.guard.record import Guard, HeldTorch
from accelres.install.guard.status import inspect, unfinished_install
from accelres.install.guard.switch import arm, disarm
from accelres.install.installer import Installer, InstallOptions
from accelres.install.libraries import overwritten_libraries, pinned_libraries, twin_key
from accelres.install.plan import Plan
from accelres.install.staging import Staging, can_stage
from accelres.install.state import Unfinished
from accelres.install.swap import Swap
from accelres.install.tally import Tally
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

    @property
    def exit_code(self) -> int:
        """Return 1 if torch is left incomplete or differs from what the guard holds."""
        faults = ("install-unfinished", "guard-drift", "guard-library")
        return int(any(finding.rule in faults and finding.severity == "error" for finding in self.findings))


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
        plan, options, to_create = self.plan, self.options, self.environment.new_venv
        report = InstallReport(plan, self.environment.prefix, plan.findings, created=to_create is not None)
        if options.dry_run:
            return report._replace(findings=(*plan.findings, *unfinished_install(self.environment)))
        if (plan.install or plan.remove) and not to_create:
            _check_environment(self.environment, options)
        with TemporaryDirectory(prefix="accelres-", ignore_cleanup_errors=True) as scratch, ExitStack() as stack:
            interpreter, echo = self.environment.interpreter, options.echo or self.progress.status
            installer = Installer(
                options.tool, interpreter, Path(scratch), indexes=self.index.config, report=echo, options=options.words
            )
            machine, tally = interpreter.target(self.lock.target), Tally(self.progress)
            fetcher = Fetcher(self.lock, self.index, machine, installer.scratch, self.mirrors)
            artifacts = self._locate(fetcher)
            sources = fetcher.fetch([each for each in artifacts.values() if not each.is_wheel], self.progress, tally)
            artifacts |= _by_name(sources)
            needs = {each.package.name: read_build_needs(each, self.index) for each in sources}
            compilations = self._compilations(artifacts, needs, installer)
            if to_create:
                self.progress.status(f"creating {to_create}")
                created = stack.enter_context(new_venv(interpreter.executable, to_create))
                installer = installer._replace(interpreter=created)
            with Swap(self.environment._replace(interpreter=installer.interpreter), installer) as swap:
                artifacts |= self._ready_wheels(swap, artifacts, fetcher, tally)
                self._install(swap, artifacts, {name: needs[name] for name in needs if name not in compilations})
                _confirm(plan, self._read(installer), compilations)
                for name, compilation in compilations.items():
                    self.progress.status(f"building {name}")
                    swap.make_room([name])
                    compilation.install(installer)
                environment = self._read(installer)
                self._record(artifacts.values(), compilations, environment)
                held = self._torch_to_hold(environment, artifacts.get(TORCH))
        environment.unfinished.save(environment.prefix)
        guard, findings = self._guard(environment, held)
        findings += [warning for warning in self.index.warnings if warning.rule == "yanked"]
        return report._replace(findings=(*plan.findings, *findings), compiled=tuple(compilations), guard=guard)

    def _read(self, installer: Installer) -> Environment:
        """Read the environment as this transaction has left it so far."""
        environment = self.environment
        if self.plan.install or self.plan.remove or environment.new_venv:
            environment = Environment.read(read_interpreter(installer.interpreter.executable), self.knowledge)
        left = self.environment.unfinished.install - {change.package.name for change in self.plan.install}
        return environment._replace(unfinished=Unfinished(left & frozenset(self.plan.pins)))

    def _locate(self, fetcher: Fetcher) -> dict[str, Artifact]:
        located = fetcher.locate([change.package for change in self.plan.install], self.progress)
        for artifact in located:
            if artifact.package.compiled and not artifact.is_wheel:
                self._compilation(artifact).check_toolchain()
        return _by_name(located)

    def _ready_wheels(
        self, swap: Swap, artifacts: Mapping[str, Artifact], fetcher: Fetcher, tally: Tally
    ) -> dict[str, Artifact]:
        """Download every wheel, and stage those that can be. Return the ones that are files on this disk."""
        wheels = {name: each for name, each in artifacts.items() if each.is_wheel}
        # The order in which twins are written matters, so they are left to the installer.
        candidates = wheels.keys() - _twins(wheels) if can_stage(swap.installer) else set()
        staged = sorted(filter(swap.can_set_aside, candidates))
        staging = Staging(swap.installer, self.index, tally)
        self.progress.status("unpacking")
        by_uv = _by_name(staging.download([wheels[name] for name in staged])) if staged else {}
        files = _by_name(fetcher.fetch([wheels[name] for name in wheels if name not in by_uv], self.progress, tally))
        tally.close()
        swap.expect(files, staged)
        staging.unpack([files[name] for name in staged if name in files])
        return files

    def _compilation(self, artifact: Artifact) -> Compilation:
        name = artifact.package.name
        is_typed = any(word.startswith(_CONFIG_SETTINGS) for word in self.options.words)
        cache = None if is_typed or self.index.config.installers.has_build_settings(name) else self.index.cache
        compilation = Compilation(artifact, self.knowledge.compiled(name), self.plan, self.lock.target, cache)
        if name in named_in(self.options.reinstall, self.lock):
            compilation.forget()
        return compilation

    def _compilations(
        self, artifacts: Mapping[str, Artifact], sources: Mapping[str, BuildNeeds], installer: Installer
    ) -> dict[str, Compilation]:
        """Order the sources that are built without isolation, and fetch their build tools."""
        compilations, needed = {}, {}
        for name, needs in sources.items():
            artifact = artifacts[name]
            against_torch = self.plan.torch and name != TORCH and (artifact.package.compiled or needs.needs_torch)
            is_asked = name in named_in(self.options.without_isolation, self.lock)
            if against_torch or is_asked or self.index.config.installers.is_built_in_place(name):
                compilations[name] = self._compilation(artifact)
                if not compilations[name].cached:
                    compilations[name].fetch_tools(needs, installer)
                needed[name] = {normalise(requirement.name) for requirement in needs.requires}
                needed[name] |= {other for other, each in artifacts.items() if name in each.package.via.packages}
        return {name: compilations[name] for name in _needed_first(needed)}

    def _install(self, swap: Swap, artifacts: Mapping[str, Artifact], sources: Mapping[str, BuildNeeds]) -> None:
        """Install sources and then wheels, since a build is the likeliest failure and the quickest to undo."""
        self.progress.status("building")
        for constraints in sorted({needs.constraints for needs in sources.values()}):
            names = [name for name, needs in sources.items() if needs.constraints == constraints]
            swap.make_room(names)
            swap.installer.install([artifacts[name] for name in names], build_constraints=constraints)

        self.progress.status("installing")
        wheels = [name for name, artifact in artifacts.items() if artifact.is_wheel]
        swap.make_room(wheels, [package.name for package in self.plan.remove])
        # Of twins that arrive together, torch's own must be written last, and which that is shows only afterwards.
        twins = _twins(wheels)
        swap.installer.install([artifacts[name] for name in wheels if name not in (*twins, *swap.staged)])
        for name in twins:
            swap.installer.install([artifacts[name]])
        if twins:
            own = overwritten_libraries(self._read(swap.installer))
            swap.installer.install([artifacts[name] for name in twins if name in own])
        if wheels or self.plan.remove:
            changed = {*artifacts, *(package.name for package in self.plan.remove)}
            swap.keep(pinned_libraries(self.environment).keys() - changed)

    def _record(self, artifacts: Iterable[Artifact], compiled: Collection[str], environment: Environment) -> None:
        """Record where each package really came from, since installers note only the file in our cache."""
        has_own_torch = any(package.name == TORCH and package.prebuilt for package in self.lock.packages)
        for artifact in (artifact for artifact in artifacts if artifact.package.name in environment.packages):
            package, direct = environment.packages[artifact.package.name], artifact.package.direct
            if direct is None or direct.kind != "directory":
                origin = direct and dist_info.origin_record(direct, artifact.file and artifact.file.sha256)
                dist_info.write_note(package, dist_info.ORIGIN, origin)
            if package.name in compiled and self.plan.torch and package.path.endswith(".dist-info"):
                dist_info.write_note(package, dist_info.BUILT_FOR, record_bytes({"torch": str(self.plan.torch)}))
            # A source that also holds torch has no wheels for any other, so its packages cannot follow one.
            if artifact.package.prebuilt and self.plan.torch and not has_own_torch:
                dist_info.write_note(package, dist_info.PREBUILT, record_bytes({"source": artifact.package.prebuilt}))

    def _torch_to_hold(self, environment: Environment, fetched: Artifact | None) -> HeldTorch | None:
        """Choose the torch for the guard to hold. A guard that is already on follows it even with `--no-guard`."""
        torch, prefix = environment.torch, environment.prefix
        if torch is None or environment.has_partial_torch or not (self.options.guard or Guard.load(prefix)):
            return None
        if fetched and fetched.file and (fetched.package.find_links or not is_remote(fetched.file.url)):
            page = fetched.package.find_links or ""
            if self.mirrors.only_links:
                page = fetched.file.url
            elif self.mirrors.torch:
                page = self.index.torch_page(TORCH, torch.backend)
            held = held_from(torch, fetched.file, page, self.index, prefix)
        elif fetched and not fetched.package.direct:
            held = HeldTorch(torch.version, torch.backend)  # The default index has it.
        else:
            settings = self.settings._replace(offline=self.settings.offline or self.options.no_index)
            held = find_torch(environment, settings, self.progress)
        accepted = {package.name for package in self.lock.packages if not package.provided}
        accepted |= {package.name for package in self.plan.remove}
        return with_surroundings(held, environment, self.settings, accepted)

    def _guard(self, environment: Environment, held: HeldTorch | None) -> tuple[Guard | None, list[Finding]]:
        if self.plan.old_torch and not self.plan.torch:
            disarm(environment.interpreter)
        try:
            guard = arm(environment, held) if held else Guard.load(environment.prefix)
        except HostError as error:
            fix = "install through `accelres pip install`, which holds torch without it"
            return None, [Finding("guard-unarmed", "warning", f"the guard is not on: {error}", fix)]
        findings = inspect(guard, environment) if guard else unfinished_install(environment)
        # Without a torch, nothing that was just installed can be at fault.
        return guard, findings if environment.torch else [each._replace(severity="warning") for each in findings]


def _by_name(artifacts: Iterable[Artifact]) -> dict[str, Artifact]:
    return {artifact.package.name: artifact for artifact in artifacts}


def _twins(names: Collection[str]) -> list[str]:
    keys = Counter(map(twin_key, names))
    return [name for name in names if keys[twin_key(name)] > 1]


def _check_environment(environment: Environment, options: InstallOptions) -> None:
    interpreter = environment.interpreter
    if options.tool == "pip" and "pip" not in environment.packages:
        hint = f"use uv, or add pip with `{interpreter.executable} -m ensurepip`"
        raise HostError(f"there is no pip in {interpreter.prefix}", hint)
    if interpreter.externally_managed and not options.break_system_packages:
        of_pip = pip_setting("break-system-packages", interpreter.prefix)
        if not (is_on(of_pip) or is_on(os.environ.get("UV_BREAK_SYSTEM_PACKAGES"))):
            hint = "use a virtual environment, or add --break-system-packages"
            raise RefusalError(f"the packages of {interpreter.executable} are managed by the system", hint)


def _confirm(plan: Plan, environment: Environment, later: Collection[str]) -> None:
    """Check that the installer really put the planned packages and torch into the environment."""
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
    """Order builds so that each follows those that it may import. A cycle is broken by name."""
    waiting = set(needs)
    while waiting:
        name = min(waiting, key=lambda name: (bool(needs[name] & waiting - {name}), name))
        waiting.remove(name)
        yield name
