"""The ranges of torch and torchvision that code needs, read without running it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from accelres.analysis.scanning.files import code_files
from accelres.analysis.scanning.sources import Source, parse, read_source, unreadable
from accelres.model.demand import TorchBound
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.model.progress import SILENT, Progress

if TYPE_CHECKING:
    from accelres.analysis.scanning.uses import Uses

FEATURE_NAMES = {"resume_from_checkpoint": "checkpoint-resume"}
PARSE_ALL_BELOW = 2**17
"""Characters of code up to which every file is parsed. In more, only those that can change the answer are."""


class ScanResult(NamedTuple):
    bounds: tuple[TorchBound, ...]
    """One for each name, at its first use; the highest floor comes first."""
    features: Mapping[str, Place]
    findings: tuple[Finding, ...]
    files: int


def scan(paths: Iterable[str | Path], progress: Progress = SILENT) -> ScanResult:
    files = code_files(paths)
    reader = _Reader(files)
    parse_all = sum(len(source.text) for source in reader.sources) < PARSE_ALL_BELOW
    with progress.task("scanning the code", len(reader.sources)) as advance:
        for source in reader.sources:
            if _matters(source.text, sieve=not parse_all):
                reader.uses(source)
            elif parse_all:
                reader.findings += parse(source)[1]
            advance(1)

    supplied = {name for uses in reader.read.values() for name in uses.supplied}
    features: dict[str, Place] = {}
    bounds: dict[str, TorchBound] = {}
    for source, uses in list(reader.read.items()):
        for name, line in uses.mentions.items():
            features.setdefault(FEATURE_NAMES[name], source.place(line))
        new = [bound for bound in _bounds(source, uses, supplied) if bound.what not in bounds]
        if new and not reader.is_imported_only_under_guards(source):
            bounds |= {bound.what: bound for bound in reversed(new)}
    ordered = sorted(bounds.values(), key=lambda bound: (_descending_floor(bound), bound.place, bound.what))
    return ScanResult(tuple(ordered), features, tuple(dict.fromkeys(reader.findings)), len(files))


def _matters(text: str, *, sieve: bool) -> bool:
    if any(name in text for name in FEATURE_NAMES):
        return True
    if "torch" not in text or not sieve:
        return "torch" in text
    from accelres.analysis.scanning.sieve import may_bound_torch

    return may_bound_torch(text)


def _bounds(source: Source, uses: Uses, supplied: set[str]) -> Iterator[TorchBound]:
    from accelres.analysis.scanning.needs import keyword_ranges, needed_range

    for (dotted, tried), keyword, line in sorted(uses.uses, key=lambda use: use.line):
        specifier, what = needed_range(dotted)
        if keyword:
            specifier, what = keyword_ranges(dotted).get(keyword, ""), f"{dotted}({keyword}=)"
        if not specifier or (tried and needed_range(tried)[0]):
            continue
        if not any(f"{dotted}.".startswith(f"{name}.") for name in supplied):
            yield TorchBound(dotted.partition(".")[0], specifier, what, source.place(line))


def _descending_floor(bound: TorchBound) -> tuple[int, ...]:
    floor = re.match(r">=([\d.]+)", bound.specifier)
    return tuple(-int(part) for part in floor[1].split(".")) if floor else (1,)


class _Reader:
    def __init__(self, files: list[str]) -> None:
        self.sources: list[Source] = []
        self.findings: list[Finding] = []
        self.read: dict[Source, Uses] = {}
        self._import_lines: dict[Source, str] = {}
        for file in files:
            try:
                self.sources.append(read_source(file))
            except InputError as error:
                self.findings.append(unreadable(Place(file), error.message, error.hint))

    def uses(self, source: Source) -> Uses:
        from accelres.analysis.scanning.uses import find_uses

        if source not in self.read:
            body, findings = parse(source)
            self.findings += findings
            try:
                self.read[source] = find_uses(body, source.text, FEATURE_NAMES)
            except RecursionError:
                self.findings.append(unreadable(Place(source.file), "nested too deeply", None))
                self.read[source] = find_uses([], "", ())
        return self.read[source]

    def is_imported_only_under_guards(self, module: Source) -> bool:
        """As by `if NEW_TORCH: from . import fsdp2`. Modules are told apart by their last name alone."""
        path = PurePosixPath(module.file)
        name = path.parent.name if path.stem == "__init__" else path.stem
        if not self._import_lines:
            self._import_lines = {source: _import_lines(source.text) for source in self.sources}
        word = re.compile(rf"\b{re.escape(name)}\b")
        importers = [source for source, lines in self._import_lines.items() if name in lines and word.search(lines)]
        seen = False
        for importer in importers:
            guarded = self.uses(importer).imports.get(name) if importer is not module else None
            if guarded is False:
                return False
            seen = seen or bool(guarded)
        return seen


def _import_lines(text: str) -> str:
    found = re.finditer(r"import (?:\([^)]*\)|.*)", text)
    return "\n".join(text[text.rfind("\n", 0, each.start()) + 1 : each.end()] for each in found)
