"""Decide which code is the user's, for every command that reads it."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

from accelres.knowledge.database import Knowledge
from accelres.model.demand import Inputs, TorchBound
from accelres.model.progress import SILENT, Progress
from accelres.model.settings import Settings
from accelres.scan.command import ScanResult, scan
from accelres.scan.files import find_files


class Code:
    """The files and folders that hold the user's code. They are walked and scanned at most once."""

    def __init__(self, paths: tuple[str, ...] = (), *, is_binding: bool = True) -> None:
        self.paths = paths
        self.is_binding = is_binding
        """False for code that only lies beside a requirements file. It may be unrelated, so it only warns."""
        self._scans: dict[Knowledge, ScanResult] = {}

    @classmethod
    def of(cls, settings: Settings, inputs: Inputs) -> Code:
        """Take what `--scan` names, the projects among the sources, and the local projects that they require."""
        if settings.no_scan:
            return cls()
        directs = (demand.direct for demand in (*inputs.requirements, *inputs.constraints, *inputs.overrides))
        required = [each.location for each in directs if each and each.kind == "directory"]
        paths = (*settings.scan, *inputs.projects, *filter(os.path.isdir, required))
        if paths:
            return cls(tuple(dict.fromkeys(paths)))
        folders = (Path(file).parent for file in inputs.files[:1] if Path(file).is_file())
        return cls(tuple(str(folder) for folder in folders if _may_hold_code(folder)), is_binding=False)

    @property
    def binding_paths(self) -> tuple[str, ...]:
        return self.paths if self.is_binding else ()

    @cached_property
    def files(self) -> list[str]:
        """The modules and notebooks whose needs bind a lock."""
        return find_files(self.binding_paths)

    def needs(self, knowledge: Knowledge, progress: Progress = SILENT) -> ScanResult:
        """Return what the code that binds a lock needs of torch."""
        return self._scan(knowledge, progress) if self.is_binding else ScanResult()

    def nearby_bounds(self, knowledge: Knowledge, progress: Progress = SILENT) -> tuple[TorchBound, ...]:
        """Return what the code that only warns needs of torch."""
        return () if self.is_binding else self._scan(knowledge, progress).bounds

    def _scan(self, knowledge: Knowledge, progress: Progress) -> ScanResult:
        if self.paths and knowledge not in self._scans:
            self._scans[knowledge] = scan(self.paths, knowledge, progress)
        return self._scans.get(knowledge, ScanResult())


def _may_hold_code(folder: Path) -> bool:
    """Tell whether a folder is worth scanning. A home or root folder holds only a great many unrelated files."""
    real = folder.resolve()
    if real in (Path.home(), real.parent, Path(os.environ.get("TMPDIR", "/tmp")).resolve()):
        return False
    entries = (entry for entry in real.iterdir() if not entry.name.startswith("."))
    return any(entry.suffix in (".py", ".ipynb") or entry.is_dir() for entry in entries)
