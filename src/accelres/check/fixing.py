"""Make an edit in a file, changing no other byte of it."""

from __future__ import annotations

import re
from pathlib import Path

from accelres.check.fault import RangeEdit
from accelres.support.files import write_atomically
from accelres.support.text import decode_exactly, encode_like, read_bytes

_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")
_CLAUSE = r"(?:===?|[<>!~]=|[<>])\s*[\w.*+!-]+"
_COMMENT = re.compile(r"(?:^|\s)#")


def apply_edit(edit: RangeEdit) -> bool:
    """False, with the file untouched, if the line is written in a way that cannot be edited safely."""
    path, number = Path(edit.demand.place.file), edit.demand.place.line
    if not number or path.suffix in (".py", ".cfg", ".yml", ".yaml"):
        return False
    data = read_bytes(path)
    text = decode_exactly(data)
    edited = edited_text(text, number, edit, is_toml=path.suffix == ".toml")
    if edited is None or edited == text or encode_like(data, text) != data:
        return False
    write_atomically(path, encode_like(data, edited))
    return True


def edited_text(text: str, number: int, edit: RangeEdit, *, is_toml: bool) -> str | None:
    lines = list(_LINE.finditer(text))
    line = lines[number - 1]
    code = _COMMENT.split(line[1].replace("\udca0", " "))[0]  # The byte is a legacy no-break space.
    found = _find_requirement(code, edit, is_toml=is_toml)
    if found is None or code.rstrip().endswith("\\"):
        return None
    if not edit.adds_line:
        start, end = (line.start() + offset for offset in found.span("clauses"))
        return text[:start] + _with_clause(found["clauses"], edit.clause) + text[end:]
    marker = edit.demand.marker
    added = f"{edit.package}{edit.clause}" + (f"; {marker}" if marker else "")
    ending = line[2] or next((other[2] for other in lines if other[2]), "\n")
    indent = code[: len(code) - len(code.lstrip())]
    if not is_toml:
        return f"{text[: line.end(1)]}{ending}{indent}{added}{text[line.end(1) :]}"
    # Put before its cause, the new entry needs no comma after that.
    quote = found["opening"]
    inner = "'" if quote == '"' else '"'
    entry = f"{quote}{added.replace(quote, inner)}{quote},"
    at = line.start() + found.start()
    if found.start() > len(indent):
        return f"{text[:at]}{entry} {text[at:]}"
    while number > 1 and "accelres:" in lines[number - 2][1] and lines[number - 2][1].lstrip().startswith("#"):
        number -= 1
    at = lines[number - 1].start()
    return f"{text[:at]}{indent}{entry}{ending}{text[at:]}"


def _find_requirement(code: str, edit: RangeEdit, *, is_toml: bool) -> re.Match[str] | None:
    """The demand's own text: in TOML a PEP 508 string, which Poetry's tables are not."""
    name = "[-_.]+".join(map(re.escape, edit.demand.name.split("-")))
    opening = r"""(?P<opening>["'])\s*""" if is_toml else r"^\s*"
    closing = r"""(?=\s*\)?\s*(?:;|(?P=opening)(?!\s*=)))""" if is_toml else r"(?=\s*\)?\s*(?:;|$))"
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
