"""Clean up text that was pasted from a terminal, a job log or a bug report, and search it."""

import re
from collections.abc import Iterator
from functools import cached_property

from accelres.model.finding import Place
from accelres.support.names import normalise
from accelres.support.tracebacks import StackFrame, last_frames, plain_lines

_LONGEST_MESSAGE = 2000
# Between the call and the error there may be a line of carets and the callee's own frame.
_CALL_LINES = 2
_NOTEBOOK_CONTEXT = 12
_MARKED_SOURCE = re.compile(r"(?m)^(?:-+>|\u2771) ?\d+ (.*)")
_QUOTES = str.maketrans({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'})
# A quote takes these forms inside a repr, a JSON log or a web page.
_ESCAPED_QUOTE = re.compile(r"\\+'|&#(?:39|x27);|&apos;|\\u0027")


class Paste:
    """A pasted text as plain lines. They keep their numbers, so that a finding can point into the user's file."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.lines = plain_lines(_ESCAPED_QUOTE.sub("'", text.translate(_QUOTES)))

    @cached_property
    def text(self) -> str:
        """The text in which to search for messages. Very long lines are cut, since no message is that long."""
        return "\n".join(line[:_LONGEST_MESSAGE] for line in self.lines)

    @cached_property
    def is_uv_log(self) -> bool:
        """Tell whether this is a log of uv's, which marks what it removed with `-` and what it installed with `+`."""
        return re.search(r"(?m)^(?:(?:Uni|I)nstalled \d+ packages? in|\+ [\w.-]+==\d)", self.text) is not None

    @cached_property
    def package_folders(self) -> set[str]:
        """The normalised names of the folders in site-packages that the text shows."""
        return set(map(normalise, re.findall(r"(?:site|dist)-packages[/\\]+(\w+)", self.text)))

    def matches(self, pattern: str) -> Iterator[tuple[re.Match[str], int]]:
        """Yield each match with its line number. Repeats are skipped, since workers print one error many times."""
        seen, line, counted = set(), 1, 0
        for match in re.finditer(pattern, self.text, re.MULTILINE):
            if match.groups() not in seen:
                seen.add(match.groups())
                line += self.text.count("\n", counted, match.start())
                counted = match.start()
                yield match, line

    def messages(self, pattern: str) -> Iterator[tuple[re.Match[str], int]]:
        """Search as `matches` does, for a sentence that a terminal may have wrapped at any space."""
        return self.matches(pattern.replace(" ", r"\s"))

    def before(self, line: int, count: int) -> str:
        """Return the `count` lines above that line."""
        return "\n".join(text[:_LONGEST_MESSAGE] for text in self.lines[max(0, line - 1 - count) : line - 1])

    def frames_above(self, line: int, count: int) -> list[StackFrame]:
        """Return the frames within `count` lines above the error on that line, innermost first."""
        return last_frames(self.before(line, count).split("\n"))[::-1]

    def call_before(self, line: int) -> str:
        """Return the source that raised the error on that line. A notebook marks it with an arrow."""
        marked = _MARKED_SOURCE.findall(self.before(line, _NOTEBOOK_CONTEXT))
        return marked[-1] if marked else self.before(line, _CALL_LINES)

    def classes_called_before(self, line: int) -> list[str]:
        """Return the classes that the failing source calls. Before Python 3.10, an error names only `__init__`."""
        return re.findall(r"\b([A-Z]\w*)\(", self.call_before(line))

    def place(self, line: int) -> Place:
        return Place(self.name, line)
