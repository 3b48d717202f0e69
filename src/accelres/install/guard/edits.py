"""Changes to the user's files that can be taken back byte for byte."""

from __future__ import annotations

import difflib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from accelres.support.text import decode_exactly, encode_like, read_bytes

Rewrite = Callable[[str], str]


class ReversibleEdit(NamedTuple):
    """Holds only the lines that were replaced, never the whole file, which may have passwords in it."""

    created: bool
    digest: str
    """Of the file as it was written."""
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


def contents(path: Path) -> bytes | None:
    return read_bytes(path) if path.is_file() else None


def rewritten(data: bytes | None, rewrite: Rewrite) -> bytes:
    """`rewrite` sees `\\n` line ends; the file keeps its own, and its encoding."""
    data = data or b""
    text = decode_exactly(data)
    plain = text.replace("\r\n", "\n")
    changed = rewrite(plain)
    if changed == plain:
        return data
    return encode_like(data, changed.replace("\n", "\r\n") if "\r\n" in text else changed)


def reverted(data: bytes | None, edit: ReversibleEdit | None, take_out: Rewrite) -> bytes | None:
    """The file without our change; None if it should not exist. `take_out` serves when it has changed since."""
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


def with_final_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
