"""Which of the user's code is scanned for a solve."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelres.knowledge.database import Knowledge
from accelres.model.demand import Inputs, TorchBound
from accelres.model.finding import Finding, Place
from accelres.model.progress import Progress
from accelres.model.settings import Settings


class CodeNeeds:
    """What the user's code needs of torch."""

    def __init__(
        self, inputs: Inputs, settings: Settings, folders: list[str], knowledge: Knowledge, progress: Progress
    ) -> None:
        self.bounds: tuple[TorchBound, ...] = ()
        self.nearby: tuple[TorchBound, ...] = ()
        self.features: Mapping[str, Place] = {}
        self.findings: Sequence[Finding] = ()
        if settings.no_scan or not (knowledge.enabled or settings.scan):
            return
        paths = list(dict.fromkeys((*settings.scan, *inputs.projects, *folders)))
        beside = [] if paths else [folder for folder in _folders_of(inputs.files[:1]) if _may_hold_code(folder)]
        if paths or beside:
            from accelres.scan.command import scan

            found = scan(paths or beside, knowledge, progress)
            if paths:
                self.bounds, self.features, self.findings = found.bounds, found.features, found.findings
            else:
                self.nearby = found.bounds


def _folders_of(files: Sequence[str]) -> list[str]:
    return [str(Path(file).parent) for file in files if Path(file).is_file()]


def _may_hold_code(folder: str) -> bool:
    """A file in a home or root folder has no project around it, only a great many unrelated files."""
    real = Path(folder).resolve()
    if real in (Path.home(), real.parent, Path(os.environ.get("TMPDIR", "/tmp")).resolve()):
        return False
    entries = (entry for entry in real.iterdir() if not entry.name.startswith("."))
    return any(entry.suffix in (".py", ".ipynb") or entry.is_dir() for entry in entries)
