"""Read the code cells of a Jupyter notebook, with the lines of the file that hold them."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from accelres.model.errors import InputError
from accelres.model.finding import Place

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"(?P<is_key>\s*:)?')


def code_cells(file: str, text: str) -> Iterator[list[tuple[int, str]]]:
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
