"""Make an edit in a file, changing no other byte of it."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from accelres.check.fault import RangeEdit
from accelres.support.files import write_atomically
from accelres.support.text import decode_exactly, encode_like, read_bytes

_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")
_CLAUSE = r"(?:===?|[<>!~]=|[<>])\s*[\w.*+!-]+"
_COMMENT = re.compile(r"(?:^|\s)#")


def can_apply(edit: RangeEdit) -> bool:
    return _edited_bytes(edit) is not None


def apply_edit(edit: RangeEdit) -> bool:
    """False, with the file untouched, if the line is written in a way that cannot be edited safely."""
    data = _edited_bytes(edit)
    if data is not None:
        write_atomically(Path(edit.demand.place.file), data)
    return data is not None


def _edited_bytes(edit: RangeEdit) -> bytes | None:
    path, number = Path(edit.demand.place.file), edit.demand.place.line
    if not number or path.suffix in (".py", ".cfg") or not os.access(path, os.W_OK):
        return None
    data = read_bytes(path)
    text, lines = _split(data)
    line = lines[number - 1]
    code = _COMMENT.split(line[1].replace("\udca0", " "))[0]  # The byte is a legacy no-break space.
    if code.rstrip().endswith("\\") or encode_like(data, text) != data:
        return None
    editors = (_in_array, _in_poetry_table) if path.suffix == ".toml" else (_on_own_line,)
    site = _Site(text, lines, number, code, is_yaml=path.suffix in (".yml", ".yaml"))
    edited = next(filter(None, (editor(site, edit) for editor in editors)), text)
    return None if edited == text else encode_like(data, edited)


@lru_cache(maxsize=4)
def _split(data: bytes) -> tuple[str, list[re.Match[str]]]:
    text = decode_exactly(data)
    return text, list(_LINE.finditer(text))


class _Site(NamedTuple):
    """The line to edit, in its file."""

    text: str
    lines: list[re.Match[str]]
    number: int
    code: str
    """The line without its comment."""
    is_yaml: bool

    @property
    def line(self) -> re.Match[str]:
        return self.lines[self.number - 1]

    @property
    def ending(self) -> str:
        return self.line[2] or next((other[2] for other in self.lines if other[2]), "\n")

    @property
    def indent(self) -> str:
        return self.code[: len(self.code) - len(self.code.lstrip())]

    def replacing(self, span: tuple[int, int], new: str) -> str:
        start, end = (self.line.start() + offset for offset in span)
        return self.text[:start] + new + self.text[end:]

    def followed_by(self, new: str) -> str:
        return self.replacing((len(self.line[1]),) * 2, f"{self.ending}{self.indent}{new}")


def _on_own_line(site: _Site, edit: RangeEdit) -> str | None:
    """In a requirements file, or in either list of a conda environment."""
    found = _find_requirement(site.code, edit, r"^\s*- +" if site.is_yaml else r"^\s*", "$")
    if found is None:
        return None
    if not edit.adds_line:
        return site.replacing(found.span("clauses"), _with_clause(found["clauses"], edit.clause))
    if not site.is_yaml:
        return site.followed_by(_added(edit))
    above = (line[1] for line in reversed(site.lines[: site.number]))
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
    # Put before its cause, the new entry needs no comma after that.
    quote = found["opening"]
    inner = "'" if quote == '"' else '"'
    entry = f"{quote}{_added(edit).replace(quote, inner)}{quote},"
    if found.start() > len(site.indent):
        return site.replacing((found.start(),) * 2, f"{entry} ")
    number = site.number
    while number > 1 and re.match(r"\s*#.*accelres:", site.lines[number - 2][1]):
        number -= 1
    return site._replace(number=number).replacing((0, 0), f"{site.indent}{entry}{site.ending}")


def _in_poetry_table(site: _Site, edit: RangeEdit) -> str | None:
    """Only `name = "range"`. A table may make the entry optional, or limit it to some machines."""
    entry = rf"""\s*(["']?){_name_pattern(edit.demand.name)}\1\s*=\s*(?P<quote>["'])(?P<range>[^"'|]*)(?P=quote)\s*"""
    found = re.fullmatch(entry, site.code, re.IGNORECASE)
    if found is None:
        return None
    if edit.adds_line:
        if re.search(rf"""(?im)^\s*["']?{_name_pattern(edit.package)}["']?\s*=""", site.text):
            return None  # It may be in this table as optional, and a key cannot be repeated.
        return site.followed_by(f"{edit.package} = {found['quote']}{edit.clause}{found['quote']}")
    old = "" if found["range"].strip() == "*" else found["range"]
    return site.replacing(found.span("range"), _with_clause(old, edit.clause))


def _added(edit: RangeEdit) -> str:
    return f"{edit.package}{edit.clause}" + (f"; {edit.demand.marker}" if edit.demand.marker else "")


def _name_pattern(name: str) -> str:
    return "[-_.]+".join(map(re.escape, name.split("-")))


def _find_requirement(code: str, edit: RangeEdit, opening: str, end: str) -> re.Match[str] | None:
    """The demand's own PEP 508 text, if it stands on the line exactly once."""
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
    """A floor replaces a floor and a cap a cap; otherwise the clause is added."""
    same_side = list(re.finditer(rf"{clause[0]}=?(\s*)[\w.*+!-]+", clauses))
    if len(same_side) == 1:
        old = same_side[0]
        spaced = re.sub(r"^[<>]=?", lambda operator: operator[0] + old[1], clause)
        return clauses[: old.start()] + spaced + clauses[old.end() :]
    return f"{clauses}{', ' if ', ' in clauses else ','}{clause}" if clauses else clause
