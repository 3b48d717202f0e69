"""Describe an environment as an install finds it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from accelres.environment.dist_info import is_incomplete
from accelres.environment.interpreter import Interpreter
from accelres.environment.packages import installed_packages, installed_torch, is_vendor_build
from accelres.inputs.evaluate import evaluate_metadata
from accelres.install.state import Unfinished, journaled_packages
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.build import Backend, Build
from accelres.model.release import Dependency, Installed
from accelres.support.versions import has_label


class Environment(NamedTuple):
    interpreter: Interpreter
    packages: Mapping[str, Installed]
    torch: Build | None = None
    is_vendor_torch: bool = False
    unfinished: Unfinished = Unfinished()
    new_venv: Path | None = None
    """If set, this venv is still to be created, and `interpreter` is its base Python."""

    @classmethod
    def read(cls, interpreter: Interpreter, knowledge: Knowledge) -> Environment:
        packages, torch = installed_packages(interpreter), installed_torch(interpreter)
        is_vendor = torch is not None and is_vendor_build(torch, packages)
        if torch and not is_vendor and not has_label(torch.version) and not _states_backend(packages[TORCH]):
            torch = torch._replace(backend=knowledge.catalogue.pypi_build(torch.version, interpreter.platform).backend)
        unfinished = Unfinished.load(interpreter.prefix)
        unfinished = unfinished._replace(install=unfinished.install | journaled_packages(interpreter.prefix))
        return cls(interpreter, packages, torch, is_vendor_torch=is_vendor, unfinished=unfinished)

    @property
    def prefix(self) -> Path:
        return self.new_venv or self.interpreter.prefix

    @property
    def has_partial_torch(self) -> bool:
        """Tell whether an installer was stopped while it wrote or removed torch."""
        present = self.packages.get(TORCH)
        return TORCH in self.unfinished.install or (present is not None and is_incomplete(present))

    def has_backend(self, backend: Backend) -> bool:
        """Tell whether the installed torch has this backend. One whose files name none is assumed to."""
        return self.torch is not None and (self.torch.backend == backend or not _states_backend(self.packages[TORCH]))

    def owns(self, package: Installed) -> bool:
        """Tell whether pip or uv put the package here, rather than conda, the system or a parent environment."""
        is_here = Path(package.path).parent in self.interpreter.site_packages[:2]
        is_inside = self.interpreter.prefix in Path(package.path).parents
        return is_here and is_inside and package.installer not in ("conda", "debian", "rpm")

    def closure(self, names: Iterable[str]) -> set[str]:
        """Return the installed packages among these, and all that they need."""
        seen: set[Dependency] = set()
        waiting = [Dependency(name) for name in names]
        while waiting:
            wanted = waiting.pop()
            if wanted not in seen and wanted.name in self.packages:
                seen.add(wanted)
                waiting += self.needs_of(self.packages[wanted.name], wanted.extras)
        return {dependency.name for dependency in seen}

    def needs_of(self, package: Installed, extras: tuple[str, ...] = ()) -> tuple[Dependency, ...]:
        """Return the package's dependencies here, or none if its metadata cannot be read."""
        target = self.interpreter.target()
        try:
            metadata = evaluate_metadata(
                package.name, package.version, package.requires_dist, package.extras, "", target
            )
        except ValueError:
            return ()
        return (*metadata.dependencies, *(need for extra in extras for need in metadata.extras.get(extra, ())))


def _states_backend(torch: Installed) -> bool:
    return (Path(torch.path).parent / "torch" / "version.py").is_file()
