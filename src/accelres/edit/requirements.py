"""Add and remove lines of a requirements file, keeping its comments and order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from accelres.edit.files import UserFile, with_final_newline
from accelres.edit.requirement import NewRequirement
from accelres.inputs.lines import Line, logical_lines
from accelres.inputs.locations import relative_path
from accelres.model.demand import MAIN, Part
from accelres.model.errors import InputError

_EDITABLE = re.compile(r"(?:-e|--editable)[=\s]\s*")
_OPTION_START = re.compile(r"\s+(?=--[A-Za-z]|-[A-Za-z](?:\s|$))")


class _Entry(NamedTuple):
    requirement: str
    """The line without its options."""
    options: Sequence[str]
    """Each option that follows the requirement, with its value."""
    is_editable: bool
    rows: range


class RequirementsEditor:
    """Edits a requirements file, whose only part is the main one.

    Paths start at `base`, the project's folder, because pip reads them from where it runs and not from the file.
    """

    def __init__(self, file: UserFile, base: Path) -> None:
        self.file, self._base = file, base

    def listed(self) -> set[tuple[str, Part]]:
        return {(name, MAIN) for name in self._entries()}

    def add(self, wanted: Sequence[NewRequirement], part: Part) -> None:
        entries, lines = self._entries(), self.file.text.split("\n")
        first_free = len(lines)
        # Rows are replaced and not deleted, so that the other entries keep their numbers.
        rows: dict[int, str] = dict(enumerate(lines))
        added: dict[int, str] = {}
        for new in wanted:
            own = entries.setdefault(new.name, [])
            old = next((entry for entry in own if new.replaces(entry.requirement)), None)
            if old is None and not new.marker:
                # A line that is a path or a URL alone cannot be merged with a new one.
                old = next((entry for entry in own if ";" not in entry.requirement), None)
                if old and new.is_bare and new.extras:
                    message = f"{new.name} is listed as `{old.requirement}`, where extras cannot be added by name"
                    raise InputError(message, "add its path or URL with the extras, as in ./lib[extra]", self.file.name)
                if old and new.is_bare:
                    continue
            row = old.rows[0] if old else first_free + len(added)
            entry = self._entry(new, old, own, range(row, row + 1))
            if old and (entry.requirement, entry.is_editable) == (old.requirement, old.is_editable):
                continue
            line = " ".join([*["-e"] * entry.is_editable, entry.requirement, *entry.options])
            if old and row < first_free:
                comment = re.search(r"\s+#.*", [rows.pop(each) for each in old.rows][-1])
                rows[row] = line + (comment[0] if comment else "")
            else:
                added[row] = line
            own[:] = [*(each for each in own if each is not old), entry]
        text = "\n".join(rows[row] for row in sorted(rows))
        self.file.text = with_final_newline(text) + "\n".join([*added.values(), ""]) if added else text

    def remove(self, names: Sequence[str], part: Part) -> None:
        entries = self._entries()
        gone = {row for name in names for entry in entries.get(name, ()) for row in entry.rows}
        self.file.text = "\n".join(line for row, line in enumerate(self.file.text.split("\n")) if row not in gone)

    def _entry(self, new: NewRequirement, old: _Entry | None, others: Sequence[_Entry], rows: range) -> _Entry:
        """Make the entry for a requirement. It takes over the package's options, which may bind it to an index."""
        if new.folder:
            return _Entry(_path_line(new, self._base), (), new.editable, rows)
        if old and new.is_bare:
            return old._replace(requirement=new.line(old.requirement), rows=rows)
        line = new.line(old.requirement if old and new.replaces(old.requirement) else None)
        options = old.options if old else others[0].options if others else ()
        # The hashes are those of the release that was there.
        return _Entry(line, [option for option in options if not option.startswith("--hash")], False, rows)

    def _entries(self) -> dict[str, list[_Entry]]:
        rows = self.file.text.split("\n")
        entries: dict[str, list[_Entry]] = {}
        for text, place in logical_lines(self.file.text, self.file.name):
            editable = _EDITABLE.match(text)
            requirement, *options = _OPTION_START.split(text[editable.end() if editable else 0 :])
            first = last = (place.line or 1) - 1
            while last + 1 < len(rows) and re.split(r"(?:^|\s)#", rows[last])[0].rstrip().endswith("\\"):
                last += 1
            with suppress(InputError):  # An option, or a mistake that locking will report.
                name = NewRequirement.parse(Line(requirement, place), self._base).name
                entry = _Entry(requirement, options, bool(editable), range(first, last + 1))
                entries.setdefault(name, []).append(entry)
        return entries


def _path_line(new: NewRequirement, base: Path) -> str:
    """Write a path as both pip and uv read it. After `-e`, pip splits it as a shell would, and uv takes no quotes."""
    path = relative_path(new.folder or "", base)
    extras = f"[{','.join(new.extras)}]" if new.extras else ""
    if new.editable:
        line = (f"file:{quote(path)}" if re.search(r"""[\s"';\[$]""", path) else path) + extras
    else:
        line = f"{new.name}{extras} @ file:{quote(path)}" if re.search(r"\s[#-]|[;\[$]", path) else path + extras
    return f"{line} ; {new.marker}" if new.marker else line
