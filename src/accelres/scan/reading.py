"""A module or a notebook as Python text, and its syntax tree."""

from __future__ import annotations

import ast
import json
import re
import warnings
from typing import Any, NamedTuple

from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.support.text import read_text

_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "writefile", "px")
# `!pip install`, `%env`, `files = !ls` and `torch.load?`, with any lines that they continue on.
_IPYTHON_LINE = re.compile(r"(?m)^([ \t]*)(?:(?:[\w, ]+= *)?(?:!(?!=)|%+[A-Za-z])(?:.*\\\n)*.*|\?+[\w.]+|[\w.]+\?+)$")
_TIMED_LINE = re.compile(r"(?m)^([ \t]*)%time(?:it)? +(?=\w)")


class CodeFile(NamedTuple):
    file: str
    cells: tuple[str, ...]
    """A module is one cell."""
    file_lines: tuple[int, ...] = ()
    """For a notebook: the line of the file that holds each line of its code."""

    @property
    def text(self) -> str:
        return "\n".join(self.cells)

    def place(self, line: int) -> Place:
        return Place(self.file, self.file_lines[min(line, len(self.file_lines)) - 1] if self.file_lines else line)

    def parse(self) -> tuple[list[ast.stmt], list[Finding]]:
        """The statements of every cell that parses, numbered as in `text`, and a warning for each other."""
        body: list[ast.stmt] = []
        findings = []
        lines_before = 0
        for cell in self.cells:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    body += ast.parse("\n" * lines_before + cell).body
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                place = self.place(getattr(error, "lineno", None) or lines_before + 1)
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
    position, line = 0, 1
    for code in _code_cells(file, text):
        for written in code.split("\n"):
            found = text.find(json.dumps(written, ensure_ascii=False)[1:-1], position) if written else -1
            if found >= 0:
                line += text.count("\n", position, found)
                position = found + 1
            file_lines.append(line)
        cells.append(_as_python(code))
    return CodeFile(file, tuple(cells), tuple(file_lines))


def _code_cells(file: str, text: str) -> list[str]:
    try:
        notebook: Any = json.loads(text)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = notebook["worksheets"][0]["cells"] if "worksheets" in notebook else notebook["cells"]
        code = [cell.get("source", cell.get("input", "")) for cell in cells if cell["cell_type"] == "code"]
        return [re.sub(r"\r\n?", "\n", "".join(lines)) for lines in code] if "python" in language.lower() else []
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        place = Place(file, getattr(error, "lineno", None))
        raise InputError("it is not a valid notebook", "save it again from Jupyter", place) from None


def _as_python(code: str) -> str:
    """The cell without IPython's own syntax, on the same lines."""
    magic = re.match(r"\s*%%(\w+)", code)
    if magic and magic[1] not in _PYTHON_CELL_MAGICS:
        return "\n" * code.count("\n")
    return _IPYTHON_LINE.sub(lambda line: f"{line[1]}pass" + "\n" * line[0].count("\n"), _TIMED_LINE.sub(r"\1", code))
