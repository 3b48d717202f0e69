"""The ranges of torch and torchvision that code needs, read without running it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from accelres.model.demand import TorchBound
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.model.progress import SILENT, Progress
from accelres.scan.files import code_files
from accelres.scan.sources import Source, parse, read_source, unreadable

if TYPE_CHECKING:
    from accelres.scan.tracking import Uses

FEATURE_NAMES = {"resume_from_checkpoint": "checkpoint-resume"} | dict.fromkeys(
    ("Seq2SeqTrainingArguments", "SFTTrainer", "DPOTrainer", "GRPOTrainer", "TrainingArguments"), "trainer"
)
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
    scanner = _Scanner(files)
    parse_all = sum(len(source.text) for source in scanner.sources) < PARSE_ALL_BELOW
    with progress.task("scanning the code", len(scanner.sources)) as advance:
        for source in scanner.sources:
            if scanner.may_add_to_answer(source.text, sieve=not parse_all):
                scanner.add(source)
            elif parse_all:
                scanner.findings += parse(source)[1]
            advance(1)
    supplied = tuple(f"{name}." for name in scanner.supplied)
    bounds = [bound for bound in scanner.bounds.values() if not f"{bound.what}.".replace("(", ".").startswith(supplied)]
    bounds.sort(key=lambda bound: (_descending_floor(bound), bound.place, bound.what))
    return ScanResult(tuple(bounds), scanner.features, tuple(dict.fromkeys(scanner.findings)), len(files))


class _Scanner:
    def __init__(self, files: list[str]) -> None:
        self.sources: list[Source] = []
        self.findings: list[Finding] = []
        self.bounds: dict[str, TorchBound] = {}
        self.features: dict[str, Place] = {}
        self.supplied: set[str] = set()
        self._uses: dict[str, Uses] = {}
        self._import_lines: list[str] = []
        for file in files:
            try:
                self.sources.append(read_source(file))
            except InputError as error:
                self.findings.append(unreadable(Place(file), error.message, error.hint))

    def may_add_to_answer(self, text: str, *, sieve: bool) -> bool:
        if any(name in text for name, feature in FEATURE_NAMES.items() if feature not in self.features):
            return True
        if "torch" not in text or not sieve:
            return "torch" in text
        from accelres.scan.sieve import candidates

        return any(name not in self.bounds for name in candidates(text))

    def add(self, source: Source) -> None:
        uses = self._read(source)
        self.supplied |= uses.supplied
        for name, line in uses.mentions.items():
            self.features.setdefault(FEATURE_NAMES[name], source.place(line))
        new = [bound for bound in _bounds(source, uses) if bound.what not in self.bounds]
        if new and not self._is_imported_only_under_guards(source):
            self.bounds |= {bound.what: bound for bound in reversed(new)}

    def _read(self, source: Source) -> Uses:
        from accelres.scan.uses import find_uses

        if source.file not in self._uses:
            body, findings = parse(source)
            self.findings += findings
            try:
                self._uses[source.file] = find_uses(body, source.text, FEATURE_NAMES)
            except RecursionError:
                self.findings.append(unreadable(Place(source.file), "nested too deeply", None))
                self._uses[source.file] = find_uses([], "", ())
        return self._uses[source.file]

    def _is_imported_only_under_guards(self, module: Source) -> bool:
        """As by `if NEW_TORCH: from . import fsdp2`. Modules are told apart by their last name alone."""
        path = PurePosixPath(module.file)
        name = path.parent.name if path.stem == "__init__" else path.stem
        self._import_lines = self._import_lines or [_import_lines(source.text) for source in self.sources]
        word = re.compile(rf"\b{re.escape(name)}\b")
        pairs = zip(self.sources, self._import_lines, strict=True)
        importers = [source for source, lines in pairs if name in lines and word.search(lines) and source != module]
        seen = False
        for importer in sorted(importers, key=lambda source: (source.file not in self._uses, len(source.text))):
            guarded = self._read(importer).imports.get(name)
            if guarded is False:
                return False
            seen = seen or bool(guarded)
        return seen


def _bounds(source: Source, uses: Uses) -> Iterator[TorchBound]:
    from accelres.scan.needs import keyword_ranges, needed_range, with_keyword

    for (dotted, tried), keyword, line in sorted(uses.uses, key=lambda use: use.line):
        specifier, what = needed_range(dotted)
        if keyword:
            specifier, what = keyword_ranges(dotted).get(keyword, ""), with_keyword(dotted, keyword)
        if specifier and not (tried and needed_range(tried)[0]):
            yield TorchBound(dotted.partition(".")[0], specifier, what, source.place(line))


def _descending_floor(bound: TorchBound) -> tuple[int, ...]:
    floor = re.match(r">=([\d.]+)", bound.specifier)
    return tuple(-int(part) for part in floor[1].split(".")) if floor else (1,)


def _import_lines(text: str) -> str:
    found = re.finditer(r"import (?:\([^)]*\)|.*)", text)
    return "\n".join(text[text.rfind("\n", 0, each.start()) + 1 : each.end()] for each in found)
