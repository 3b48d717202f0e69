"""Read a module or a notebook as Python text, and parse it."""

import ast
import re
import warnings
from typing import NamedTuple

from accelres.model.finding import Finding, Place
from accelres.support.notebooks import code_cells
from accelres.support.text import read_text

_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "writefile", "px")
# This matches lines such as `!pip install`, `%env`, `files = !ls` and `torch.load?`, with their continuations.
_IPYTHON_LINE = re.compile(
    r"(?m)^([ \t]*)(?:(?:[\w, ]+= *)?(?:!(?!=)|%+[A-Za-z]|pip install )(?:.*\\\n)*.*|\?+[\w.]+|[\w.]+\?+)$"
)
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
    return _notebook(file, text) if file.lower().endswith(".ipynb") and text.strip() else CodeFile(file, (text,))


def _notebook(file: str, text: str) -> CodeFile:
    cells: list[str] = []
    file_lines: list[int] = []
    for pieces in code_cells(file, text):
        cells.append(_as_python("".join(piece for _, piece in pieces)))
        file_lines += [line for line, piece in pieces for _ in range(piece.count("\n"))]
        file_lines.append(pieces[-1][0])
    return CodeFile(file, tuple(cells), tuple(file_lines))


def _as_python(code: str) -> str:
    """Remove IPython's own syntax from a cell, keeping every line in its place."""
    magic = re.match(r"\s*%%(\w+)", code)
    if magic and magic[1] not in _PYTHON_CELL_MAGICS:
        return "\n" * code.count("\n")
    return _IPYTHON_LINE.sub(lambda line: f"{line[1]}pass" + "\n" * line[0].count("\n"), _TIMED_LINE.sub(r"\1", code))
