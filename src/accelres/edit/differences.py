"""Compare and combine versions of a text, line by line."""

from collections.abc import Sequence
from typing import NamedTuple


class _Hunk(NamedTuple):
    """A range of the old lines, and the lines that take its place."""

    start: int
    end: int
    lines: Sequence[str]

    def meets(self, other: "_Hunk") -> bool:
        return self[:2] == other[:2] or (self.start < other.end and other.start < self.end)


def steps_between(old: Sequence[str], new: Sequence[str]) -> Sequence[tuple[str, int, int, int, int]]:
    """Return the steps that lead from the old lines to the new, as difflib's opcodes."""
    import difflib  # Every lock is written through this package, and few are compared.

    return difflib.SequenceMatcher(None, old, new).get_opcodes()


def merged(base: str, ours: str, theirs: str) -> str | None:
    """Combine two edits of one text. Return None if both touch the same line."""
    lines = base.split("\n")
    own, other = _hunks(lines, ours), _hunks(lines, theirs)
    if any(one.meets(another) for one in own for another in other):
        return None
    for hunk in sorted((*own, *other), reverse=True):
        lines[hunk.start : hunk.end] = hunk.lines
    return "\n".join(lines)


def _hunks(old: Sequence[str], text: str) -> list[_Hunk]:
    new = text.split("\n")
    steps = steps_between(old, new)
    return [_Hunk(start, end, new[first:last]) for tag, start, end, first, last in steps if tag != "equal"]
