"""`accelres check`: sort the files into locks and requirements, judge each, and mend what is safe to mend."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from accelres.check.context import CheckContext, same_file
from accelres.check.fault import Fault, RangeEdit
from accelres.inputs.collector import MISTAKE
from accelres.inputs.reading import read_sources
from accelres.knowledge.vocabulary import TORCH
from accelres.lock.freshness import stale_reason
from accelres.lockfile.files import find_locks, is_lock, is_pylock, is_tool_lock, parse_lock, read_header
from accelres.model.errors import InputError, RemoteIncludeError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock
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


def check(files: Sequence[str], flags: Mapping[str, Any], *, fix: bool = False) -> CheckReport:
    """Uses no network, no cache, no ACCELRES_* variable and nothing about this machine's GPU."""
    checker = _Checker(tuple(dict.fromkeys(map(_tidy, files))) or usual_files(), flags)
    faults = checker.faults()
    fixed: list[RangeEdit] = []
    for _ in range(_MOST_ROUNDS if fix else 0):
        if not (made := _apply_some(faults)):
            break
        fixed += made
        faults = checker.faults()
    findings = _each_once(faults)
    fixable = 0 if fix else len({_identity(fault.finding) for fault in faults if fault.edit})
    return CheckReport(checker.files, findings, tuple(fixed), fixable, any(f.rule == "unreadable" for f in findings))


def _apply_some(faults: Iterable[Fault]) -> list[RangeEdit]:
    """One edit can make another needless, so a round takes those for one package only, and one for each line."""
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
    """Extras and markers only repeat one another. Profiles differ in their cause, and a range has two ends."""
    cause = finding.cause if finding.rule in ("torch-fit", MISTAKE) else None
    return finding.rule, finding.place, finding.severity, cause, finding.change and finding.change.specifier[:1]


def usual_files() -> tuple[str, ...]:
    paths = [path for pattern in _USUAL_FILES for path in sorted(Path().glob(pattern)) if _may_hold_requirements(path)]
    return tuple(dict.fromkeys(path.as_posix() for path in (*paths, *find_locks())))


class _Checker:
    def __init__(self, files: tuple[str, ...], flags: Mapping[str, Any]) -> None:
        self.files = files
        self._context = CheckContext(flags)

    def faults(self) -> list[Fault]:
        context = self._context
        context.forget_files()
        return [
            fault
            for file in self.files
            for fault in self._readable(file)
            if fault.finding.rule not in context.settings.ignore_rule
            and (fault.finding.rule == "unreadable" or not context.silencer.silences(fault))
        ]

    def _readable(self, file: str) -> Iterator[Fault]:
        try:
            yield from self._faults_in(file)
        except InputError as error:
            name, _, line = (error.place or file).rpartition(":")
            place = Place(name, int(line)) if name and line.isdigit() else Place(error.place or file)
            if isinstance(error, RemoteIncludeError):
                yield Fault(Finding("unchecked", "warning", error.message, error.hint, place))
            else:
                yield Fault(Finding("unreadable", "error", error.message, error.hint, place))

    def _faults_in(self, file: str) -> Iterator[Fault]:
        if file == "-":
            raise InputError("check reads files, not standard input", "save the text and name the file")
        text = read_text(file)
        if is_lock(text):
            yield from map(Fault, self._lock_findings(parse_lock(text, file), text, file))
            return
        from accelres.check.sources import pin_faults, source_faults, tool_lock_faults

        if is_pylock(file):
            yield from pin_faults(file, self._context)
            return
        if is_tool_lock(text):
            yield from tool_lock_faults(file, text, self._context)
            return
        locks = [(path, lock) for path, lock in self._locks_near(file) if self._feeds(file, lock, path)]
        yield from source_faults(file, text, self._context, self._judge, is_locked=bool(locks))
        # A commit that changes only the requirements does not name the lock that it outdates.
        for path, lock in locks:
            yield from map(Fault, self._staleness(lock, path.as_posix()))

    def _lock_findings(self, lock: Lock, text: str, file: str) -> Iterator[Finding]:
        from accelres.check.locks import lock_findings

        yield from self._staleness(lock, file)
        settings = self._context.settings_of_lock(lock, Path(file))
        projects = [source for source in settings.sources if Path(source).is_dir() or source.endswith(".toml")]
        folders = [source if Path(source).is_dir() else str(Path(source).parent) for source in projects]
        code = self._context.code(settings, folders) if TORCH in lock.pins else None
        features = (*settings.feature, *(code.features if code else ()))
        knowledge = self._context.knowledge(settings)
        yield from lock_findings(lock, text, file, knowledge, features, code.bounds if code else ())

    def _staleness(self, lock: Lock, file: str) -> Iterator[Finding]:
        if reason := stale_reason(lock, Path(file)):
            yield Finding("stale-lock", "error", reason, "run `accelres lock`", Place(file, 1))

    def _feeds(self, file: str, lock: Lock, path: Path) -> bool:
        """Whether the lock is made from the file, or from one that includes it."""
        if _is_source_of(file, lock, path):
            return True
        with suppress(InputError):
            inputs = read_sources(self._context.settings_of_lock(lock, path))
            return any(same_file(file, other) for other in inputs.files)
        return False

    def _locks_near(self, file: str) -> list[tuple[Path, Lock]]:
        folder = Path(file).parent
        return self._locks_here + (_headers(folder) if folder != Path() else [])

    @cached_property
    def _judge(self) -> Judge:
        from accelres.check.judging import Judge

        return Judge()

    @cached_property
    def _locks_here(self) -> list[tuple[Path, Lock]]:
        return _headers(Path())


def _headers(folder: Path) -> list[tuple[Path, Lock]]:
    found = []
    for path in find_locks(folder):
        try:
            found.append((path, read_header(path)))
        except InputError:
            continue  # It is reported when it is checked itself.
    return found


def _is_source_of(file: str, lock: Lock, path: Path) -> bool:
    names = (name for option in ("sources", "constraint", "override") for name in lock.options.get(option, ()))
    sources = (path.parent / name for name in names)
    return any(same_file(file, source) or same_file(file, source / "pyproject.toml") for source in sources)


def _may_hold_requirements(path: Path) -> bool:
    """`*.in` is also the suffix of MANIFEST.in and of templates, such as Doxyfile.in and config.h.in."""
    is_template = path.suffix == ".in" and re.search(r"^[A-Z]|^(configure|version)$|\.", path.stem)
    return path.is_file() and ("requirements" in path.as_posix() or not is_template)


def _tidy(file: str) -> str:
    return Path(os.path.normpath(file)).as_posix()


def _position(place: Place | None) -> tuple[str, int]:
    return (place.file, place.line or 0) if place else ("", 0)
