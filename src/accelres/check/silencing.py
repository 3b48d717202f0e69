"""Read the `# accelres: ignore[ID]` comments that silence findings."""

import re
from pathlib import Path

from accelres.check.fault import Fault
from accelres.model.finding import Place
from accelres.support.text import read_text

_IGNORE = re.compile(r"#\s*accelres:\s*ignore(?:\s*\[([^\]]*)\]|(?![\w\[-]))")


class Silencer:
    """Finds ignore comments. One counts on any line that a fault concerns, or alone on the line above it."""

    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {}

    def silences(self, fault: Fault) -> bool:
        places = filter(None, (fault.finding.place, *fault.related))
        comments = (_IGNORE.search(line) for place in places for line in self._lines_at(place))
        return any(
            comment[1] is None or fault.finding.rule in re.split(r"[,\s]+", comment[1].lower())
            for comment in comments
            if comment
        )

    def _lines_at(self, place: Place) -> list[str]:
        if place.file not in self._lines:
            self._lines[place.file] = read_text(place.file).split("\n") if Path(place.file).is_file() else []
        lines = self._lines[place.file]
        if not place.line or place.line > len(lines):
            return []
        start, end = place.line - 1, place.line
        while end < len(lines) and lines[end - 1].rstrip().endswith("\\"):
            end += 1
        above = start > 0 and lines[start - 1].lstrip().startswith("#")
        return lines[start - above : end]
