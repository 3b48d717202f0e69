"""Read a module or a notebook as Python text, and parse it."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.support.text import read_text

_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "writefile", "px")
# This matches lines such as `!pip install`, `%env`, `files = !ls` and `torch.load?`, with their continuations.
_IPYTHON_LINE = re.compile(r"(?m)^([ \t]*)(?:(?:[\w, ]+= *)?(?:!(?!=)|%+[A-Za-z])(?:.*\\\n)*.*|\?+[\w.]+|[\w.]+\?+)$")
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"(?P<is_key>\s*:)?')
_TIMED_LINE = re.compile(r"(?m)^([ \t]*)%time(?:it)? +(?=\w)")


class CodeFile(NamedTuple):
    file: str
    cells: tuple[str, ...]
    """The code of each cell. A module counts as one cell."""
    file_lines: tuple[int, ...] = ()
    """For each line of a notebook's code, this is the line of the file that holds it."""

    @property
    def text(self) -> str:
        return "\n".join(self.cells)

    def place(self, line: int) -> Place:
        return Place(self.file, self.file_lines[min(line, len(self.file_lines)) - 1] if self.file_lines else line)

    def parse(self) -> tuple[list[ast.stmt], list[Finding]]:
        """Return the statements of the cells that parse, numbered as in `text`, and a warning for each other cell."""
        body: list[ast.stmt] = []
        findings = []
        lines_before = 0
        for cell in self.cells:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    tree = ast.parse(cell)
                body += (ast.increment_lineno(tree, lines_before) if lines_before else tree).body
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                place = self.place(lines_before + (getattr(error, "lineno", None) or 1))
                reason = getattr(error, "msg", None) or str(error) or "nested too deeply"
                fix = "correct it, or run accelres on a Python that has this syntax"
                findings.append(unreadable(place, reason, fix))
            lines_before += cell.count("\n") + 1
        return body, findings


def unreadable(place: Place, reason: str, fix: str | None) -> Finding:
    return Finding("scan-unreadable", "warning", f"not scanned: {reason}", fix, place)


def read_code(file: str) -> CodeFile:
    text = read_text(file)
    return _notebook(file, text) if file.endswith(".ipynb") and text.strip() else CodeFile(file, (text,))


def _notebook(file: str, text: str) -> CodeFile:
    cells: list[str] = []
    file_lines: list[int] = []
    for pieces in _code_cells(file, text):
        cells.append(_as_python("".join(piece for _, piece in pieces)))
        file_lines += [line for line, piece in pieces for _ in range(piece.count("\n"))]
        file_lines.append(pieces[-1][0])
    return CodeFile(file, tuple(cells), tuple(file_lines))


def _code_cells(file: str, text: str) -> Iterator[list[tuple[int, str]]]:
    """Yield the strings that make up each code cell, with the line of the file that holds each string."""
    try:
        notebook = json.loads(text)
        if "python" not in notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python").lower():
            return
        # The JSON parser gives no line numbers, so parse a copy that has the line number in place of each string.
        numbered = "\n".join(
            _STRING.sub(partial(_numbered, number), line) for number, line in enumerate(text.split("\n"), 1)
        )
        for cell, lines in zip(_cells(notebook), _cells(json.loads(numbered)), strict=True):
            key = "source" if "source" in cell else "input"
            if cell["cell_type"] == "code" and cell.get(key):
                pairs = (
                    [(lines[key], cell[key])] if isinstance(cell[key], str) else zip(lines[key], cell[key], strict=True)
                )
                yield [(line, re.sub(r"\r\n?", "\n", piece)) for line, piece in pairs]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        place = Place(file, getattr(error, "lineno", None))
        raise InputError("it is not a valid notebook", "save it again from Jupyter", place) from None


def _cells(notebook: Any) -> Any:
    return notebook["worksheets"][0]["cells"] if "worksheets" in notebook else notebook["cells"]


def _numbered(line: int, string: re.Match[str]) -> str:
    return string[0] if string["is_key"] else str(line)


def _as_python(code: str) -> str:
    """Remove IPython's own syntax from a cell, keeping every line in its place."""
    magic = re.match(r"\s*%%(\w+)", code)
    if magic and magic[1] not in _PYTHON_CELL_MAGICS:
        return "\n" * code.count("\n")
    return _IPYTHON_LINE.sub(lambda line: f"{line[1]}pass" + "\n" * line[0].count("\n"), _TIMED_LINE.sub(r"\1", code))
