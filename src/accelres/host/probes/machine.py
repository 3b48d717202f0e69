"""Give probes access to a machine's files, commands and variables, which tests can replace."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from accelres.model.errors import HostError
from accelres.model.finding import Finding
from accelres.model.target import Gpu
from accelres.support.process import ChildError, ChildTimeoutError, Completed, find_program, run_child

NAME_IT = "or name the target yourself: --gpu NAME (--gpu none for the CPU), or --profile FILE"


class Detection(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    cuda_compat: str | None = None
    rocm: str | None = None
    cuda_toolkit: str | None = None
    jetpack: str | None = None
    source: str = ""
    """This names the probe that answered."""
    findings: tuple[Finding, ...] = ()
    driver_cuda: str | None = None


class Machine(NamedTuple):
    root: Path = Path("/")
    system: str = sys.platform
    variables: Mapping[str, str] = os.environ
    time_limit: float = 20
    """The limit is in seconds. A cold nvidia-smi on a node with eight GPUs takes several."""

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def read(self, name: str | Path) -> str:
        try:
            return (self.path(name) if isinstance(name, str) else name).read_text("utf-8", errors="replace")
        except OSError:
            return ""

    def glob(self, pattern: str) -> list[Path]:
        try:
            return sorted(self.root.glob(pattern.lstrip("/")))
        except OSError:
            return []

    def find(self, command: str, *folders: str) -> str | None:
        """Find a tool on PATH, or else in one of `folders`."""
        places = [self.variables.get("PATH", ""), *(str(self.path(folder)) for folder in folders if folder)]
        return find_program(command, path=os.pathsep.join(filter(None, places)))

    def run(self, *command: str) -> Completed:
        """Run a tool with both streams merged, since tools differ in where they complain."""
        try:
            return run_child(command, variables=self.variables, time_limit=self.time_limit, stderr="merged")
        except ChildTimeoutError:
            message = f"{Path(command[0]).name} gave no answer in {self.time_limit:g} s; the GPU driver may be stuck"
            raise HostError(message, f"check the driver, {NAME_IT}") from None
        except ChildError as error:
            return Completed(127, f"cannot start: {error.reason}")
