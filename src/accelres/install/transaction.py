"""Carries out a plan: all that can fail is done first, and the environment is touched last."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from accelres.host.interpreter import Interpreter, read_interpreter
from accelres.host.packages import installed_packages
from accelres.index.client import PackageIndex
from accelres.install import records
from accelres.install.build_needs import read_build_needs
from accelres.install.compiling import Compilation
from accelres.install.fetching import Artifact, Fetcher
from accelres.install.installers import Installer, InstallerError
from accelres.install.plan import Plan
from accelres.install.state import Unfinished, record_bytes
from accelres.knowledge.database import Knowledge
from accelres.model.progress import Progress
from accelres.model.target import Target
from accelres.support.names import normalise

_CONFIG_SETTINGS = ("-C", "--config-setting", "--global-option", "--install-option")


class Transaction:
    """Call `prepare`, then `install_base`, then `install_compiled`."""

    def __init__(self, plan: Plan, installer: Installer, index: PackageIndex, progress: Progress) -> None:
        self._plan = plan
        self._installer = installer
        self._index = index
        self._progress = progress
        self._compilations: dict[str, Compilation] = {}
        self.artifacts: dict[str, Artifact] = {}

    @property
    def compiled(self) -> tuple[str, ...]:
        return tuple(self._compilations)

    def prepare(
        self,
        fetcher: Fetcher,
        knowledge: Knowledge,
        target: Target,
        *,
        rebuild: Collection[str],
        in_place: Collection[str],
    ) -> None:
        """Fetch and verify everything. `in_place` names more packages to build without isolation."""
        plan = self._plan

        def compilation(artifact: Artifact) -> Compilation:
            name = artifact.package.name
            made = Compilation(artifact, knowledge.compiled(name), plan, target, self._index.cache)
            if name in rebuild:
                made.forget()
            if any(option.startswith(_CONFIG_SETTINGS) for option in self._installer.options):
                made.bypass_cache()
            return made

        located = fetcher.locate([change.package for change in plan.install], self._progress)
        for artifact in located:
            if artifact.package.compiled and not artifact.is_wheel:
                compilation(artifact).check_toolchain()
        self.artifacts = {artifact.package.name: artifact for artifact in fetcher.fetch(located, self._progress)}
        needed: dict[str, set[str]] = {}
        for name, artifact in self.artifacts.items():
            if artifact.is_wheel:
                continue
            needs = read_build_needs(artifact, self._index)
            if name in in_place or (
                plan.torch and name != "torch" and (artifact.package.compiled or needs.needs_torch)
            ):
                self._compilations[name] = compilation(artifact)
                if not self._compilations[name].cached:
                    self._compilations[name].fetch_tools(needs, self._installer)
                needed[name] = {normalise(requirement.name) for requirement in needs.requires}
                needed[name] |= {other for other, each in self.artifacts.items() if name in each.package.via}
        self._compilations = {name: self._compilations[name] for name in _needed_first(needed)}

    def install_base(self, interpreter: Interpreter) -> None:
        """Sources go first, since installers build all of them before they change anything and a build may fail."""
        self._installer = installer = self._installer._replace(interpreter=interpreter)
        prefix, plan = interpreter.prefix, self._plan
        base = [artifact for name, artifact in self.artifacts.items() if name not in self._compilations]
        sources = [artifact for artifact in base if not artifact.is_wheel]
        going = frozenset(package.name for package in plan.remove)
        earlier = Unfinished.load(prefix)
        records.clear_remains(interpreter.site_packages[0], self.artifacts.keys() | earlier.remove | going)

        self._progress.status("building")
        earlier._replace(install=earlier.install | {artifact.package.name for artifact in sources}).save(prefix)
        try:
            installer.install(sources)
        except InstallerError:
            earlier.save(prefix)
            raise

        self._progress.status("installing")
        Unfinished(earlier.install | frozenset(self.artifacts), going).save(prefix)
        installer.uninstall(sorted(going))
        installer.install([artifact for artifact in base if artifact.is_wheel])
        self._record(base)

    def install_compiled(self) -> None:
        for name, compilation in self._compilations.items():
            self._progress.status(f"building {name}")
            compilation.install(self._installer)
            self._record([compilation.artifact])

    def _record(self, artifacts: Sequence[Artifact]) -> None:
        """Installers note that they took a file from our cache. Put there where it really came from."""
        interpreter = read_interpreter(self._installer.interpreter.executable)
        installed = installed_packages(interpreter) if artifacts else {}
        for artifact in (artifact for artifact in artifacts if artifact.package.name in installed):
            name, direct = artifact.package.name, artifact.package.direct
            if direct is None:
                records.write_note(installed[name], records.ORIGIN, None)
            elif direct.kind != "directory":
                origin = records.origin_record(direct, artifact.file.sha256 if artifact.file else None)
                records.write_note(installed[name], records.ORIGIN, origin)
            if name in self._compilations and self._plan.torch and installed[name].path.endswith(".dist-info"):
                records.write_note(installed[name], records.BUILT_FOR, record_bytes({"torch": str(self._plan.torch)}))
        left = Unfinished.load(interpreter.prefix).install - {artifact.package.name for artifact in artifacts}
        Unfinished(left & frozenset(self._plan.pins)).save(interpreter.prefix)


def _needed_first(needs: Mapping[str, set[str]]) -> Iterator[str]:
    """A build may import what it needs. A cycle is broken by name."""
    waiting = set(needs)
    while waiting:
        name = min(waiting, key=lambda name: (bool(needs[name] & waiting - {name}), name))
        waiting.remove(name)
        yield name
