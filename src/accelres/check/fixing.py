"""Change the range on one line of a file, or add a line beside it, for `check --fix`."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from accelres.check.fault import RangeEdit
from accelres.edit.files import UserFile

_CLAUSE = r"(?:===?|[<>!~]=|[<>])\s*[\w.*+!-]+"
_COMMENT = re.compile(r"(?:^|\s)#")


def can_apply(edit: RangeEdit) -> bool:
    return _edited_file(edit) is not None


def apply_edit(edit: RangeEdit) -> bool:
    """Make the edit. Return False, with the file untouched, if its line cannot be edited safely."""
    if file := _edited_file(edit):
        file.save()
    return file is not None


def _edited_file(edit: RangeEdit) -> UserFile | None:
    """Return the file with the edit made but not saved, or None if it cannot be made."""
    path, number = Path(edit.demand.place.file), edit.demand.place.line
    if not number or path.suffix in (".py", ".cfg", ".ipynb") or not os.access(path, os.W_OK):
        return None
    file = UserFile(path)
    site = _Site(file.text.split("\n"), number - 1, is_yaml=path.suffix in (".yml", ".yaml"))
    if number > len(site.lines) or site.code.rstrip().endswith("\\") or file.is_damaged:
        return None
    editors = (_in_array, _in_poetry_table) if path.suffix == ".toml" else (_on_own_line,)
    edited = next(filter(None, (editor(site, edit) for editor in editors)), file.text)
    if edited == file.text:
        return None
    file.text = edited
    return file


class _Site(NamedTuple):
    """The line to edit, among the lines of its file. The methods that edit it return the file's new text."""

    lines: list[str]
    row: int
    is_yaml: bool

    @property
    def code(self) -> str:
        """The line without its comment."""
        return _COMMENT.split(self.lines[self.row].replace("\udca0", " "))[0]  # The byte is a legacy no-break space.

    @property
    def indent(self) -> str:
        return self.code[: len(self.code) - len(self.code.lstrip())]

    def replacing(self, span: tuple[int, int], new: str) -> str:
        line = self.lines[self.row]
        return "\n".join(
            [*self.lines[: self.row], line[: span[0]] + new + line[span[1] :], *self.lines[self.row + 1 :]]
        )

    def inserting(self, row: int, new: str) -> str:
        return "\n".join([*self.lines[:row], self.indent + new, *self.lines[row:]])

    def followed_by(self, new: str) -> str:
        return self.inserting(self.row + 1, new)


def _on_own_line(site: _Site, edit: RangeEdit) -> str | None:
    """Edit a line of a requirements file, or of either list in a conda environment."""
    found = _find_requirement(site.code, edit, r"^\s*- +" if site.is_yaml else r"^\s*", "$")
    if found is None:
        return None
    if not edit.adds_line:
        return site.replacing(found.span("clauses"), _with_clause(found["clauses"], edit.clause))
    if not site.is_yaml:
        return site.followed_by(_added(edit))
    above = reversed(site.lines[: site.row + 1])
    heading = next((line for line in above if re.match(r"[\s-]*\w+:", line)), "")
    is_pips = re.match(r"\s*- +pip:", heading) and heading.index("-") < len(site.indent)
    # What is added to conda's own list would need conda's name for the package.
    return site.followed_by(f"- {_added(edit)}") if is_pips else None


def _in_array(site: _Site, edit: RangeEdit) -> str | None:
    found = _find_requirement(site.code, edit, r"""(?P<opening>["'])\s*""", r"(?P=opening)(?!\s*=)")
    if found is None or site.code[: found.start()].rstrip().endswith("="):
        return None
    if not edit.adds_line:
        return site.replacing(found.span("clauses"), _with_clause(found["clauses"], edit.clause))
    # The new entry goes first, because the old one may be the last and have no comma after it.
    quote = found["opening"]
    inner = "'" if quote == '"' else '"'
    entry = f"{quote}{_added(edit).replace(quote, inner)}{quote},"
    if found.start() > len(site.indent):
        return site.replacing((found.start(),) * 2, f"{entry} ")
    row = site.row
    while row and re.match(r"\s*#.*accelres:", site.lines[row - 1]):
        row -= 1
    return site.inserting(row, entry)


def _in_poetry_table(site: _Site, edit: RangeEdit) -> str | None:
    """Edit `name = "range"`. An entry that is a table is left, since it may be optional or only for some machines."""
    entry = rf"""\s*(["']?){_name_pattern(edit.demand.name)}\1\s*=\s*(?P<quote>["'])(?P<range>[^"'|]*)(?P=quote)\s*"""
    found = re.fullmatch(entry, site.code, re.IGNORECASE)
    if found is None:
        return None
    if edit.adds_line:
        if re.search(rf"""(?im)^\s*["']?{_name_pattern(edit.package)}["']?\s*=""", "\n".join(site.lines)):
            return None  # It may be in this table as optional, and a key cannot be repeated.
        return site.followed_by(f"{edit.package} = {found['quote']}{edit.clause}{found['quote']}")
    old = "" if found["range"].strip() == "*" else found["range"]
    return site.replacing(found.span("range"), _with_clause(old, edit.clause))


def _added(edit: RangeEdit) -> str:
    return f"{edit.package}{edit.clause}" + (f"; {edit.demand.marker}" if edit.demand.marker else "")


def _name_pattern(name: str) -> str:
    return "[-_.]+".join(map(re.escape, name.split("-")))


def _find_requirement(code: str, edit: RangeEdit, opening: str, end: str) -> re.Match[str] | None:
    """Find the demand's own PEP 508 text, if it stands on the line exactly once."""
    name, closing = _name_pattern(edit.demand.name), rf"(?=\s*\)?\s*(?:;|{end}))"
    clauses = rf"(?:\s*\(?\s*(?={_CLAUSE}))?(?P<clauses>(?:{_CLAUSE}(?:\s*,\s*{_CLAUSE})*)?)"
    wanted = set(filter(None, edit.demand.specifier.split(",")))
    matches = [
        match
        for match in re.finditer(rf"{opening}{name}(?:\s*\[[^\]]*\])?{clauses}{closing}", code, re.IGNORECASE)
        if set(filter(None, "".join(match["clauses"].lower().split()).split(","))) == wanted
    ]
    return matches[0] if len(matches) == 1 else None


def _with_clause(clauses: str, clause: str) -> str:
    """Add a clause to a range. A floor replaces the old floor, and a cap the old cap."""
    same_side = list(re.finditer(rf"{clause[0]}=?(\s*)[\w.*+!-]+", clauses))
    if len(same_side) == 1:
        old = same_side[0]
        spaced = re.sub(r"^[<>]=?", lambda operator: operator[0] + old[1], clause)
        return clauses[: old.start()] + spaced + clauses[old.end() :]
    return f"{clauses}{', ' if ', ' in clauses else ','}{clause}" if clauses else clause
