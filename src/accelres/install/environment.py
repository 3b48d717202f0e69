"""An environment as an install finds it."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from accelres.host.interpreter import Interpreter, read_interpreter
from accelres.host.packages import installed_packages, installed_torch, is_vendor_build
from accelres.inputs.evaluate import evaluate_metadata
from accelres.install.state import Unfinished
from accelres.knowledge.database import Knowledge
from accelres.model.build import Backend, Build
from accelres.model.errors import HostError
from accelres.model.release import Dependency, Installed
from accelres.model.target import Target
from accelres.support.files import uv_binary


class Environment(NamedTuple):
    interpreter: Interpreter
    packages: Mapping[str, Installed]
    torch: Build | None = None
    is_vendor_torch: bool = False
    unfinished: Unfinished = Unfinished()

    @classmethod
    def read(cls, interpreter: Interpreter, knowledge: Knowledge) -> Environment:
        packages, torch = installed_packages(interpreter), installed_torch(interpreter)
        is_vendor = torch is not None and is_vendor_build(torch, packages)
        if torch and not is_vendor and "+" not in torch.version and not _states_backend(packages["torch"]):
            torch = torch._replace(backend=knowledge.catalogue.pypi_build(torch.version, interpreter.platform).backend)
        return cls(interpreter, packages, torch, is_vendor, Unfinished.load(interpreter.prefix))

    def has_backend(self, backend: Backend) -> bool:
        """Also true of a torch whose files do not say."""
        return self.torch is not None and (self.torch.backend == backend or not _states_backend(self.packages["torch"]))

    def owns(self, package: Installed) -> bool:
        """Whether pip or uv put it here, rather than conda, the system or a parent environment."""
        is_here = Path(package.path).parent in self.interpreter.site_packages[:2]
        is_inside = self.interpreter.prefix in Path(package.path).parents
        return is_here and is_inside and package.installer not in ("conda", "debian", "rpm")

    def needs_of(self, package: Installed) -> tuple[Dependency, ...]:
        """Without extras; none if the metadata cannot be read."""
        return self._metadata(package, ())

    def closure(self, names: Iterable[str]) -> set[str]:
        """The installed packages among these, and all that they need."""
        seen: set[Dependency] = set()
        waiting = [Dependency(name) for name in names]
        while waiting:
            wanted = waiting.pop()
            if wanted not in seen and wanted.name in self.packages:
                seen.add(wanted)
                waiting += self._metadata(self.packages[wanted.name], wanted.extras)
        return {dependency.name for dependency in seen}

    def _metadata(self, package: Installed, extras: tuple[str, ...]) -> tuple[Dependency, ...]:
        target = Target(self.interpreter.python, self.interpreter.platform)
        try:
            metadata = evaluate_metadata(
                package.name, package.version, package.requires_dist, package.extras, "", target
            )
        except ValueError:
            return ()
        return (*metadata.dependencies, *(need for extra in extras for need in metadata.extras.get(extra, ())))


def _states_backend(torch: Installed) -> bool:
    return (Path(torch.path).parent / "torch" / "version.py").is_file()


def create_venv(base: Interpreter, folder: Path) -> Interpreter:
    """With pip where Python has it, so that `pip` in the activated environment is not the system's."""
    with_pip = [str(base.executable), "-m", "venv", str(folder)]
    without_pip = [uv_binary(), "venv", "--allow-existing", "--no-project", "-p", str(base.executable), str(folder)]
    for command in (with_pip, without_pip):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            return read_interpreter(
                folder / ("Scripts/python.exe" if base.platform.system == "windows" else "bin/python")
            )
    raise HostError(f"cannot create {folder}: {done.stderr.strip()}", "create an environment and name it with --python")
