"""Add and remove lines of a requirements file, keeping its comments and order."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from accelres.edit.files import UserFile, with_final_newline
from accelres.edit.requirement import NewRequirement
from accelres.inputs.lines import Line, logical_lines
from accelres.inputs.locations import relative_path
from accelres.model.demand import MAIN, Part
from accelres.model.errors import InputError


class _Entry(NamedTuple):
    name: str
    requirement: str
    """The line without its options, such as hashes."""
    rows: slice


class RequirementsEditor:
    """Edits a requirements file, whose only part is the main one.

    Paths start at `base`, the project's folder, because pip reads them from where it runs and not from the file.
    """

    def __init__(self, file: UserFile, base: Path) -> None:
        self.file, self._base = file, base

    def names(self) -> list[str]:
        return [entry.name for entry in self._entries()]

    def parts_with(self, name: str) -> list[Part]:
        return [MAIN] if any(self._entries_for(name)) else []

    def add(self, new: NewRequirement, part: Part) -> None:
        rows = self.file.text.split("\n")
        entries = list(self._entries_for(new.name))
        old = next((entry for entry in entries if new.replaces(entry.requirement)), None)
        line = _path_line(new, self._base) if new.folder else new.line(old.requirement if old else None)
        if old is None and entries and not new.marker:
            # A line that is a path or a URL alone cannot be merged with a new one.
            old = next((entry for entry in entries if ";" not in entry.requirement), None)
            if old and new.is_bare:
                return
        if old is None:
            self.file.text = f"{with_final_newline(self.file.text)}{line}\n"
        elif line != old.requirement:
            comment = re.search(r"\s+#.*", rows[old.rows][-1])
            rows[old.rows] = [line + (comment[0] if comment else "")]
            self.file.text = "\n".join(rows)

    def remove(self, name: str, part: Part) -> None:
        rows = self.file.text.split("\n")
        for entry in reversed(list(self._entries_for(name))):
            del rows[entry.rows]
        self.file.text = "\n".join(rows)

    def _entries_for(self, name: str) -> Iterator[_Entry]:
        return (entry for entry in self._entries() if entry.name == name)

    def _entries(self) -> Iterator[_Entry]:
        rows = self.file.text.split("\n")
        for text, place in logical_lines(self.file.text, self.file.name):
            requirement = re.split(r"\s--[a-z]", re.sub(r"^(-e|--editable)[=\s]\s*", "", text))[0].strip()
            first = last = (place.line or 1) - 1
            while last + 1 < len(rows) and re.split(r"(?:^|\s)#", rows[last])[0].rstrip().endswith("\\"):
                last += 1
            with suppress(InputError):  # An option, or a mistake that locking will report.
                name = NewRequirement.parse(Line(requirement, place), self._base).name
                yield _Entry(name, requirement, slice(first, last + 1))


def _path_line(new: NewRequirement, base: Path) -> str:
    path = relative_path(new.folder or "", base)
    extras = f"[{','.join(new.extras)}]" if new.extras else ""
    return f"{'-e ' * new.editable}{path}{extras}{f' ; {new.marker}' if new.marker else ''}"
