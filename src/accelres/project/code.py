"""Decide which code is the user's, for every command that reads it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from accelres.knowledge.database import Knowledge
from accelres.model.demand import Inputs
from accelres.model.progress import SILENT, Progress
from accelres.model.settings import Settings
from accelres.scan.command import ScanResult, scan
from accelres.scan.files import find_files

if TYPE_CHECKING:
    from accelres.scan.imports import Imports

_SIDE_FOLDER = re.compile(
    r"(?i)(.+[-_])?(tests?|examples?)|testing|unittests?|docs?|documentation|tutorials?|demos|samples|notebooks"
    r"|benchmarks|third[-_]?party|3rdparty|vendor"
)
_SIDE_FILE = re.compile(r"(test_.*|.*_tests?|conftest|setup|noxfile|versioneer|examples?(_.*)?)\.py")
_TOOLS = {"dev", "develop", "development", "test", "tests", "testing", "doc", "docs", "lint", "ci", "build", "typing"}
_OWN_REQUIREMENTS = ("pyproject.toml", "setup.py", "requirements.txt", "requirements.in", "environment.yml")


class Code:
    """The files and folders that hold the user's code. They are walked and read at most once.

    What the `named` code needs is required. The code that is `found` around a requirements file has not been vouched
    for, so its needs are preferences, which give way to a requirement or a locked pin.
    """

    def __init__(self, named: tuple[str, ...] = (), found: tuple[str, ...] = ()) -> None:
        self.named, self.found = named, found
        self._scan = cache(scan)

    @classmethod
    def of(cls, settings: Settings, inputs: Inputs) -> Code:
        """Take what `--scan` names, the projects that are locked or required, and the code of a requirements file."""
        named = cls.named_by(settings, inputs)
        if settings.no_scan or settings.scan or inputs.projects:
            return named
        return cls(named.named, tuple(_around(settings, inputs)))

    @classmethod
    def named_by(cls, settings: Settings, inputs: Inputs) -> Code:
        if settings.no_scan:
            return cls()
        directs = (demand.direct for demand in (*inputs.requirements, *inputs.constraints, *inputs.overrides))
        required = [each.location for each in directs if each and each.kind == "directory"]
        return cls(tuple(dict.fromkeys((*settings.scan, *inputs.projects, *filter(os.path.isdir, required)))))

    @cached_property
    def files(self) -> list[str]:
        """The modules and notebooks whose needs shape a lock."""
        return sorted({*self._named_files, *self._found_files})

    @cached_property
    def imports(self) -> Imports:
        """The imports of the code, apart from its tests, docs and examples."""
        from accelres.scan.imports import Imports  # A project without code has no use for it.

        counted = {file for path in self._below for file in self._main_files(path)}
        return Imports(sorted(counted), [file for files in self._below.values() for file in files])

    def needs(self, knowledge: Knowledge, progress: Progress = SILENT) -> ScanResult:
        """Return what the named code needs of torch."""
        return self._scan(self._named_files, knowledge, progress) if self.named else ScanResult()

    def wishes(self, knowledge: Knowledge, progress: Progress = SILENT) -> ScanResult:
        """Return what the found code needs of torch."""
        return self._scan(self._found_files, knowledge, progress) if self._found_files else ScanResult()

    @cached_property
    def _below(self) -> dict[str, list[str]]:
        return {path: find_files([path]) for path in (*self.named, *self.found)}

    @cached_property
    def _named_files(self) -> tuple[str, ...]:
        return tuple(sorted({file for path in self.named for file in self._below[path]}))

    @cached_property
    def _found_files(self) -> tuple[str, ...]:
        return tuple(sorted({file for path in self.found for file in self._main_files(path)} - {*self._named_files}))

    def _main_files(self, path: str) -> list[str]:
        """Leave out a folder's tests, docs and examples, its inner projects, and its notebooks if it has modules."""
        if not Path(path).is_dir():
            return self._below[path]

        @cache
        def is_aside(folder: str) -> bool:
            parts = PurePosixPath(Path(os.path.relpath(folder or ".", path)).as_posix()).parts
            inner = (Path(path, *parts[:length]) for length in range(1, len(parts) + 1))
            return any(map(_SIDE_FOLDER.fullmatch, parts)) or any(map(_is_project_of_its_own, inner))

        split = ((file, *file.rpartition("/")[::2]) for file in self._below[path])
        main = [file for file, folder, name in split if not (_SIDE_FILE.fullmatch(name) or is_aside(folder))]
        return [file for file in main if file.endswith(".py")] or main


def _is_project_of_its_own(folder: Path) -> bool:
    return not (folder / "__init__.py").exists() and any((folder / name).exists() for name in _OWN_REQUIREMENTS)


def _around(settings: Settings, inputs: Inputs) -> Iterator[str]:
    """Yield the folder of the code that the requirements belong to. A list of tools, such as docs.txt, has none."""
    if inputs.imported is not None:
        yield inputs.root
        return
    limits = {*settings.constraint, *settings.override}
    lists = [Path(file) for file in inputs.files if file not in limits and Path(file).is_file()]
    root = Path(inputs.root).resolve()
    own = next((file for file in lists if not _lists_tools(file.resolve(), root)), None)
    if own is None:
        return
    # From `requirements/base.txt` or `docker/requirements.txt`, the code lies further up.
    folder = own.parent.resolve()
    while not (folder / ".git").exists() and (
        folder.name == "requirements" or (root in folder.parents and not holds_code(folder))
    ):
        folder = folder.parent
    if not _is_shared(folder):
        yield os.path.relpath(folder) if folder.drive == root.drive else str(folder)


def _lists_tools(file: Path, root: Path) -> bool:
    folder = file.parent.name if root in file.parent.parents else ""
    return not _TOOLS.isdisjoint([folder.lower(), *re.split(r"[-_.]", file.stem.lower())])


def holds_code(folder: Path) -> bool:
    return not _is_shared(folder.resolve()) and bool(find_files([folder]))


def _is_shared(folder: Path) -> bool:
    """Tell whether this is a home, root or temporary folder, which holds only a great many unrelated files."""
    return folder in (Path.home(), folder.parent, Path(os.environ.get("TMPDIR", "/tmp")).resolve())
