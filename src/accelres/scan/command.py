"""Work out which releases of torch and torchvision some code needs, without running it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from types import MappingProxyType
from typing import NamedTuple

from accelres.knowledge.database import Knowledge
from accelres.model.demand import TorchBound
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.model.progress import SILENT, Progress
from accelres.scan.files import find_files
from accelres.scan.ranges import Ranges
from accelres.scan.reading import CodeFile, read_code, unreadable
from accelres.scan.sieve import candidates
from accelres.scan.uses import UseCollector, Uses

PARSE_ALL_BELOW = 2**17
"""Up to this many characters of code, every file is parsed. Above it, only files that can change the answer are."""


class ScanResult(NamedTuple):
    bounds: tuple[TorchBound, ...] = ()
    """There is one bound for each name, placed at its first use. The highest floor comes first."""
    features: Mapping[str, Place] = MappingProxyType({})
    findings: tuple[Finding, ...] = ()
    files: int = 0


def scan(paths: Iterable[str | Path], knowledge: Knowledge, progress: Progress = SILENT) -> ScanResult:
    files = find_files(paths)
    scanner = _Scanner(files, knowledge)
    parse_all = sum(len(code.text) for code in scanner.code_files) < PARSE_ALL_BELOW
    with progress.task("scanning the code", len(scanner.code_files)) as advance:
        for code in scanner.code_files:
            if scanner.may_add_to_answer(code.text, sieve=not parse_all):
                scanner.add(code)
            elif parse_all:
                _, unparsed = code.parse()
                scanner.findings += unparsed
            advance(1)
    supplied = tuple(f"{name}." for name in scanner.supplied)
    bounds = [bound for bound in scanner.bounds.values() if not f"{bound.what}.".replace("(", ".").startswith(supplied)]
    bounds.sort(key=lambda bound: (_descending_floor(bound), bound.place, bound.what))
    return ScanResult(tuple(bounds), scanner.features, tuple(dict.fromkeys(scanner.findings)), len(files))


class _Scanner:
    def __init__(self, files: list[str], knowledge: Knowledge) -> None:
        self._ranges = Ranges(knowledge)
        self._watched = {name: feature.id for feature in knowledge.features.values() for name in feature.uses}
        self.code_files: list[CodeFile] = []
        self.findings: list[Finding] = []
        self.bounds: dict[str, TorchBound] = {}
        self.features: dict[str, Place] = {}
        self.supplied: set[str] = set()
        self._uses: dict[str, Uses] = {}
        self._import_lines: list[str] = []
        for file in files:
            try:
                self.code_files.append(read_code(file))
            except InputError as error:
                self.findings.append(unreadable(Place(file), error.message, error.hint))

    def may_add_to_answer(self, text: str, *, sieve: bool) -> bool:
        unseen = (name for name, feature in self._watched.items() if feature not in self.features)
        if any(all(word in text for word in name.split(".")) for name in unseen):
            return True
        if "torch" not in text or not sieve:
            return "torch" in text
        return any(name not in self.bounds for name in candidates(text, self._ranges))

    def add(self, code: CodeFile) -> None:
        uses = self._read(code)
        self.supplied |= uses.supplied
        for name, line in uses.mentions.items():
            self.features.setdefault(self._watched[name], code.place(line))
        new = [bound for bound in self._bounds(code, uses) if bound.what not in self.bounds]
        if new and not self._is_imported_only_under_guards(code):
            self.bounds |= {bound.what: bound for bound in reversed(new)}

    def _bounds(self, code: CodeFile, uses: Uses) -> Iterator[TorchBound]:
        for (dotted, tried), keyword, line in sorted(uses.uses, key=lambda use: use.line):
            need = self._ranges.of_keywords(dotted).get(keyword) if keyword else self._ranges.of_name(dotted)
            if need and need.specifier and not (tried and self._ranges.of_name(tried).specifier):
                yield TorchBound(dotted.partition(".")[0], need.specifier, need.what, code.place(line))

    def _read(self, code: CodeFile) -> Uses:
        if code.file not in self._uses:
            body, findings = code.parse()
            self.findings += findings
            try:
                self._uses[code.file] = UseCollector(code.text, self._watched).collect(body)
            except RecursionError:
                self.findings.append(unreadable(Place(code.file), "nested too deeply", None))
                self._uses[code.file] = UseCollector("", ()).collect([])
        return self._uses[code.file]

    def _is_imported_only_under_guards(self, module: CodeFile) -> bool:
        """Tell whether every import of the module is guarded, as in `if NEW_TORCH: from . import fsdp2`.

        Only the last part of a module's name is compared.
        """
        path = PurePosixPath(module.file)
        name = path.parent.name if path.stem == "__init__" else path.stem
        self._import_lines = self._import_lines or [_import_lines(code.text) for code in self.code_files]
        word = re.compile(rf"\b{re.escape(name)}\b")
        pairs = zip(self.code_files, self._import_lines, strict=True)
        importers = [code for code, lines in pairs if name in lines and word.search(lines) and code != module]
        seen = False
        for importer in sorted(importers, key=lambda code: (code.file not in self._uses, len(code.text))):
            guarded = self._read(importer).imports.get(name)
            if guarded is False:
                return False
            seen = seen or bool(guarded)
        return seen


def _descending_floor(bound: TorchBound) -> tuple[int, ...]:
    floor = re.match(r">=([\d.]+)", bound.specifier)
    return tuple(-int(part) for part in floor[1].split(".")) if floor else (1,)


def _import_lines(text: str) -> str:
    found = re.finditer(r"import (?:\([^)]*\)|.*)", text)
    return "\n".join(text[text.rfind("\n", 0, each.start()) + 1 : each.end()] for each in found)
