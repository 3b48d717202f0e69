"""Open, save and restore the user's files. Every command that edits one goes through this module."""

import codecs
import difflib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.files import write_atomically
from accelres.support.process import termination_as_interrupt
from accelres.support.text import decode_exactly, read_bytes

_LINE_END = re.compile(r"(\r\n|\r|\n)")


class UserFile:
    """A file that is read once, edited through `text`, and saved in its own encoding and with its own line ends."""

    def __init__(self, path: str | Path) -> None:
        self.name, self.path = str(path), Path(path)
        self.original = contents(self.path)
        """The bytes that the file had when it was opened, or None if it did not exist."""
        self._saved = self.original

    @cached_property
    def text(self) -> str:
        """The text with `\\n` line ends. Assign to it to edit the file."""
        return editable_text(self.original or b"")

    @property
    def is_changed(self) -> bool:
        """Whether what was saved differs from what was opened."""
        return self._saved != self.original

    @property
    def is_damaged(self) -> bool:
        """Whether some of its bytes could not be written back, as in UTF-16 with a line appended in UTF-8."""
        data = self.original or b""
        return _encoded(data, decode_exactly(data)) != data

    def save(self) -> None:
        """Write `text`, unless the file already has it."""
        if self.text == editable_text(self._saved or b""):
            return
        if self.is_damaged:
            raise InputError("part of this file is not valid text", "check it, and save it as UTF-8", Place(self.name))
        self.write(encoded_like(self.original or b"", self.text))

    def write(self, data: bytes | None, *, allowed: int = 0o7777) -> None:
        """Replace the file atomically, keeping those of its permissions that are `allowed`. None deletes it."""
        if data is None:
            self.path.unlink(missing_ok=True)
        else:
            write_atomically(self.path, data, allowed=allowed)
        self._saved = data

    def restore(self) -> None:
        """Put the file back as it was opened, whichever code has written to it since."""
        if contents(self.path) != self.original:
            self.write(self.original)


class UserFiles:
    """The files that one command has opened."""

    def __init__(self) -> None:
        self._opened: dict[str, UserFile] = {}

    def open(self, path: str | Path) -> UserFile:
        """Return the same object for every path to one file. A file that other code will write is opened first."""
        real = os.path.realpath(path)
        if real not in self._opened:
            self._opened[real] = UserFile(path)
        return self._opened[real]

    @property
    def changed(self) -> tuple[str, ...]:
        return tuple(file.name for file in self._opened.values() if file.is_changed)

    def save(self) -> None:
        for file in self._opened.values():
            file.save()

    def restore(self) -> None:
        for file in self._opened.values():
            file.restore()


@contextmanager
def all_or_nothing() -> Iterator[UserFiles]:
    """Restore every opened file if the block fails. A request to terminate, or a lost terminal, counts as Ctrl-C."""
    files = UserFiles()
    with termination_as_interrupt():
        try:
            yield files
        except BaseException:
            files.restore()
            raise


def contents(path: Path) -> bytes | None:
    """Return the bytes of a file, or None if there is no such file."""
    return read_bytes(path.absolute()) if path.is_file() else None


def editable_text(data: bytes) -> str:
    return _LINE_END.sub("\n", decode_exactly(data))


def encoded_like(original: bytes, text: str) -> bytes:
    """Encode an edited text with the encoding, the byte order mark and the line ends of the original."""
    return _encoded(original, _with_line_ends(decode_exactly(original), text))


def _encoded(original: bytes, text: str) -> bytes:
    encoding = json.detect_encoding(original)
    if encoding in ("utf-16", "utf-32"):  # These codecs would write in this machine's byte order.
        return f"\ufeff{text}".encode(f"{encoding}-{'le' if original.startswith(codecs.BOM_UTF16_LE) else 'be'}")
    return text.encode(encoding, "surrogateescape")


def _with_line_ends(original: str, text: str) -> str:
    """Give each line that was kept its own line end, since a file may mix them, and each new line its neighbour's."""
    pieces = _LINE_END.split(original)
    old_lines, old_ends, lines = pieces[::2], pieces[1::2] or ["\n"], text.split("\n")
    ends = []
    for tag, old_start, _, start, stop in difflib.SequenceMatcher(None, old_lines, lines).get_opcodes():
        for offset in range(stop - start):
            position = old_start + offset if tag == "equal" else max(old_start - (tag == "insert"), 0)
            ends.append(old_ends[min(position, len(old_ends) - 1)])
    return "".join(line + end for line, end in zip(lines, [*ends[:-1], ""], strict=True))


def with_final_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
