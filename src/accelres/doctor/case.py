"""Hold what is known about the environment that is being examined."""

from typing import NamedTuple

from accelres.environment.packages import is_vendor_build
from accelres.knowledge.constraints import backend_rule
from accelres.knowledge.cuda import GpuPackage
from accelres.knowledge.database import Knowledge
from accelres.knowledge.findings import Stack, evaluate_installed
from accelres.knowledge.vocabulary import TORCH, is_gpu_package
from accelres.model.build import CPU, Build
from accelres.model.finding import Finding
from accelres.support.versions import has_label

# A Target needs a Python. Rules that depend on it are set aside when the paste names none.
UNSTATED_PYTHON = "3.12"


class Case(NamedTuple):
    knowledge: Knowledge
    stack: Stack
    vendor_torch: bool = False
    not_from_index: frozenset[str] = frozenset()
    """The packages from conda, a local build or a URL, which the tables of PyPI's wheels do not describe."""
    python_known: bool = True
    is_complete: bool = False
    """Whether a package that is not in the stack is known to be absent."""
    python: str = UNSTATED_PYTHON

    @property
    def has_gpu(self) -> bool:
        return bool(self.stack.target and self.stack.target.gpus)

    @property
    def torch(self) -> str | None:
        return self.stack.pins.get(TORCH)

    def findings(self) -> list[Finding]:
        """Judge the packages by the knowledge, leaving out findings that depend on something unknown here."""
        unfounded = {backend_rule(name) for name in self.not_from_index if not has_label(self.stack.pins.get(name, ""))}
        if built := list(filter(is_gpu_package, self.not_from_index)):
            unfounded.update(GpuPackage(self.knowledge, name).rule for name in built)
        if not self.has_gpu:
            unfounded.add("torch-fit")
        stack = self.stack._replace(is_complete=self.is_complete)
        found = evaluate_installed(self.knowledge, stack, python_known=self.python_known)
        return [finding for finding in found if finding.rule not in unfounded]


def is_vendor_version(version: str) -> bool:
    return is_vendor_build(Build(version, CPU, "environment"), {})
