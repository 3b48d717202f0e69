"""`accelres check`: sort the files into locks and requirements, judge each, and mend what is safe to mend."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from accelres.check.context import CheckContext
from accelres.check.fault import Fault, RangeEdit
from accelres.check.locks import lock_findings
from accelres.inputs.collector import MISTAKE
from accelres.lockfile.files import find_locks, is_lock, is_pylock, is_tool_lock
from accelres.model.errors import InputError, RemoteIncludeError
from accelres.model.finding import Finding, Place
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.support.text import read_text

if TYPE_CHECKING:
    from accelres.check.judging import Judge

_USUAL_FILES = (
    *("pyproject.toml", "requirements*.txt", "*-requirements.txt", "*.in"),
    *("requirements/*.txt", "requirements/*.in"),
)
# Each round of edits is followed by a fresh reading, so that two edits never contradict each other.
_MOST_ROUNDS = 100


class CheckReport(NamedTuple):
    files: tuple[str, ...]
    findings: tuple[Finding, ...]
    fixed: tuple[RangeEdit, ...]
    fixable: int
    unreadable: bool


def check(project: Project, files: Sequence[str], *, fix: bool = False) -> CheckReport:
    """Judge the files, or else the project's usual ones. This uses no network, no cache and no GPU probe."""
    files = tuple(dict.fromkeys(map(_tidy, files))) or usual_files(project)
    faults = _Checker(project).faults(files)
    fixed: list[RangeEdit] = []
    for _ in range(_MOST_ROUNDS if fix else 0):
        if not (made := _apply_some(faults)):
            break
        fixed += made
        faults = _Checker(project.reread()).faults(files)
    findings = _each_once(faults)
    fixable = 0 if fix else len({_identity(fault.finding) for fault in faults if fault.edit})
    return CheckReport(files, findings, tuple(fixed), fixable, any(f.rule == "unreadable" for f in findings))


def _apply_some(faults: Iterable[Fault]) -> list[RangeEdit]:
    """Apply one round of edits: for one package only and one to a line, since an edit can make another needless."""
    from accelres.check.fixing import apply_edit

    edits = [fault.edit for fault in faults if fault.edit]
    by_line = {edit.demand: edit for edit in reversed(edits) if edit.package == edits[0].package}
    # From the bottom up, so that an added line moves no line that is still to be edited.
    upwards = sorted(by_line.values(), key=lambda edit: _position(edit.demand.place), reverse=True)
    return list(filter(apply_edit, upwards))[::-1]


def _each_once(faults: Iterable[Fault]) -> tuple[Finding, ...]:
    distinct: dict[object, Finding] = {}
    for fault in sorted(faults, key=lambda fault: fault.edit is None):
        distinct.setdefault(_identity(fault.finding), fault.finding)
    return tuple(sorted(distinct.values(), key=lambda finding: _position(finding.place)))


def _identity(finding: Finding) -> object:
    """Return a key under which repeats of a finding are equal, while profiles and a range's two ends stay apart."""
    cause = finding.cause if finding.rule in ("torch-fit", MISTAKE) else None
    return finding.rule, finding.place, finding.severity, cause, finding.change and finding.change.specifier[:1]


def usual_files(project: Project) -> tuple[str, ...]:
    root = project.root
    paths = [path for pattern in _USUAL_FILES for path in sorted(root.glob(pattern)) if _may_hold_requirements(path)]
    return tuple(dict.fromkeys(path.as_posix() for path in (*paths, *project.lock_paths)))


class _Checker:
    def __init__(self, project: Project) -> None:
        self._project, self._context = project, CheckContext(project)

    def faults(self, files: Sequence[str]) -> list[Fault]:
        context = self._context
        return [
            fault
            for file in files
            for fault in self._readable(file)
            if fault.finding.rule not in context.settings.ignore_rule
            and (fault.finding.rule == "unreadable" or not context.silencer.silences(fault))
        ]

    def _readable(self, file: str) -> Iterator[Fault]:
        try:
            yield from self._faults_in(file)
        except InputError as error:
            place = error.place or Place(file)
            if isinstance(error, RemoteIncludeError):
                yield Fault(Finding("unchecked", "warning", error.message, error.hint, place))
            else:
                yield Fault(Finding("unreadable", "error", error.message, error.hint, place))

    def _faults_in(self, file: str) -> Iterator[Fault]:
        if file == "-":
            raise InputError("check reads files, not standard input", "save the text and name the file")
        text = read_text(file)
        if is_lock(text):
            lock = self._project.lock_file(file)
            yield from map(Fault, (*_staleness(lock), *lock_findings(lock)))
            return
        from accelres.check.sources import pin_faults, source_faults, tool_lock_faults

        if is_pylock(file):
            yield from pin_faults(file, self._context)
            return
        if is_tool_lock(text):
            yield from tool_lock_faults(file, text, self._context)
            return
        locks = [lock for lock in self._locks_near(file) if lock.is_made_from(file)]
        yield from source_faults(file, text, self._context, self._judge, is_locked=bool(locks))
        # A commit that changes only the requirements does not name the lock that it outdates.
        for lock in locks:
            yield from map(Fault, _staleness(lock))

    def _locks_near(self, file: str) -> Iterator[LockFile]:
        paths = dict.fromkeys((*self._project.lock_paths, *find_locks(Path(file).parent)))
        return map(self._project.lock_file, paths)

    @cached_property
    def _judge(self) -> Judge:
        from accelres.check.judging import Judge

        return Judge()


def _staleness(lock: LockFile) -> Iterator[Finding]:
    if lock.status.state == "stale":
        yield Finding("stale-lock", "error", lock.status.reason, "run `accelres lock`", Place(lock.path.as_posix(), 1))


def _may_hold_requirements(path: Path) -> bool:
    """Tell requirements from MANIFEST.in and from templates, such as Doxyfile.in and config.h.in."""
    is_template = path.suffix == ".in" and re.search(r"^[A-Z]|^(configure|version)$|\.", path.stem)
    return path.is_file() and ("requirements" in path.as_posix() or not is_template)


def _tidy(file: str) -> str:
    return Path(os.path.normpath(file)).as_posix()


def _position(place: Place | None) -> tuple[str, int]:
    return (place.file, place.line or 0) if place else ("", 0)
