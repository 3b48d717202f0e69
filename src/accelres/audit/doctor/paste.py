"""Text from a terminal, a job log or a bug report, without what was wrapped around each line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from accelres.model.finding import Place

_LONGEST_MESSAGE = 2000
_QUOTES = str.maketrans({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'})
# Colour codes, also as they look once the escape character has been spelled out or lost.
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?:\\x1b|\\u001b|\\033|#033|\^\[|[\u241b\ufffd])?\[[0-9;]{1,20}m")
_WRAPPERS = (
    r"\[(?:rank|default) ?\d+\]:",  # torchrun
    r"\([^()\n]{0,100}\bpid=\d+[^()\n]{0,100}\)",  # Ray, vllm
    r"\[\d+,\d+\]<std(?:out|err)>:",  # mpirun
    r"\d{1,5}:(?= )",  # srun --label
    r"#\d+ \d+\.\d+",  # docker build
    r"\d{4}-\d\d-\d\dT[\d:.]+Z",  # CI
    r"(?:ERROR|WARNING|INFO) \d\d-\d\d [\d:]+ \[?[\w./]+:\d+\]",  # vllm
    r"E(?=   )",  # pytest
    r">(?= )",  # a quotation
    r"[\u2502|](?= )",  # a box drawn around it
)
_PREFIX = re.compile(rf"(?:[ \t]*(?:{'|'.join(_WRAPPERS)})){{0,6}}[ \t]*")
_REPEAT_NOTICE = re.compile(r"\[repeated \d+x across cluster\].*")


class Paste:
    """Lines keep their numbers, so that a finding can point into the user's file."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        plain = _REPEAT_NOTICE.sub("", _COLOUR.sub("", text.translate(_QUOTES)))
        self.lines = [_PREFIX.sub("", line, count=1).rstrip(" \t|\u2502") for line in plain.split("\n")]

    @cached_property
    def text(self) -> str:
        """For matching messages, which are never as long as a flattened freeze."""
        return "\n".join(line[:_LONGEST_MESSAGE] for line in self.lines)

    @cached_property
    def is_uv_log(self) -> bool:
        """uv marks what it removed with `-` and what it installed with `+`."""
        return re.search(r"(?m)^(?:(?:Uni|I)nstalled \d+ packages? in|\+ [\w.-]+==\d)", self.text) is not None

    def matches(self, pattern: str) -> Iterator[tuple[re.Match[str], int]]:
        """Each distinct match and its line number. Workers repeat one error many times."""
        seen, line, counted = set(), 1, 0
        for match in re.finditer(pattern, self.text, re.MULTILINE):
            if match.groups() not in seen:
                seen.add(match.groups())
                line += self.text.count("\n", counted, match.start())
                counted = match.start()
                yield match, line

    def before(self, line: int, count: int) -> str:
        return "\n".join(text[:_LONGEST_MESSAGE] for text in self.lines[max(0, line - 1 - count) : line - 1])

    def place(self, line: int) -> Place:
        return Place(self.name, line)
