"""Record an edit of a file, so that a later command can take it back byte for byte."""

from __future__ import annotations

import difflib
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

from accelres.edit.files import editable_text, encoded_like

Rewrite = Callable[[str], str]


class ReversibleEdit(NamedTuple):
    """What undoes an edit. It holds only the replaced lines, since the rest of the file may have passwords."""

    created: bool
    digest: str
    """The SHA-256 of the file as it was written."""
    undo: tuple[tuple[int, int, str], ...]
    """Ranges of its lines, each with the bytes (as Latin-1) that stood there."""

    @classmethod
    def between(cls, before: bytes | None, after: bytes) -> ReversibleEdit:
        old, new = (before or b"").splitlines(keepends=True), after.splitlines(keepends=True)
        undo = tuple(
            (start, end, b"".join(old[old_start:old_end]).decode("latin-1"))
            for tag, start, end, old_start, old_end in difflib.SequenceMatcher(None, new, old).get_opcodes()
            if tag != "equal"
        )
        return cls(before is None, hashlib.sha256(after).hexdigest(), undo)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> ReversibleEdit:
        undo = tuple((int(start), int(end), str(text)) for start, end, text in data["undo"])
        return cls(bool(data["created"]), str(data["digest"]), undo)


def rewritten(data: bytes | None, rewrite: Rewrite) -> bytes:
    """Apply `rewrite` to the text of a file, keeping the file's encoding and line ends."""
    data = data or b""
    text = editable_text(data)
    return data if (changed := rewrite(text)) == text else encoded_like(data, changed)


def reverted(data: bytes | None, edit: ReversibleEdit | None, take_out: Rewrite) -> bytes | None:
    """Return the file without the edit, or None if it should not exist.

    If the file has changed since, the record no longer fits it, and `take_out` removes the edit from its text.
    """
    if data is None:
        return None
    if edit and hashlib.sha256(data).hexdigest() == edit.digest:
        lines = data.splitlines(keepends=True)
        for start, end, text in reversed(edit.undo):
            lines[start:end] = [text.encode("latin-1")]
        data = b"".join(lines)
    else:
        data = rewritten(data, take_out)
    return None if edit and edit.created and not data.strip() else data
