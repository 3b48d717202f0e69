"""Open, save and restore the user's files. Every command that edits one goes through this module.

A file may be saved from an editor while a command works. That change is never overwritten.
"""

import codecs
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from accelres.edit.differences import merged, steps_between
from accelres.model.errors import AccelresError, InputError, RefusalError
from accelres.model.finding import Place
from accelres.support.files import write_atomically
from accelres.support.process import termination_as_interrupt
from accelres.support.text import decode, decode_exactly, read_bytes

_LINE_END = re.compile(r"(\r\n|\r|\n)")


class UserFile:
    """A file that is read once, edited through `text`, and saved in its own encoding and with its own line ends."""

    def __init__(self, path: str | Path) -> None:
        self.name, self.path = str(path), Path(path)
        self.original = contents(self.path)
        """The bytes that the file has without our edits, or None if it did not exist."""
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

    def save(self) -> bool:
        """Write `text`, together with any change that was saved from elsewhere. Tell whether there was one."""
        had_changed = self._take_in_change()
        if self.text != editable_text(self._saved or b""):
            if self.is_damaged:
                hint = "check it, and save it as UTF-8"
                raise InputError("part of this file is not valid text", hint, Place(self.name))
            self.write(encoded_like(self.original or b"", self.text))
        return had_changed

    def write(self, data: bytes | None, *, allowed: int = 0o7777) -> None:
        """Replace the file atomically, keeping those of its permissions that are `allowed`. None deletes it."""
        if contents(self.path) not in (self._saved, data):
            raise self._changed()
        before, self._saved = self._saved, data
        try:
            if data is None:
                self.path.unlink(missing_ok=True)
            else:
                write_atomically(self.path, data, allowed=allowed)
        except BaseException:
            # An interrupt may come just before the file is replaced, or just after.
            self._saved = data if contents(self.path) == data else before
            raise

    def replace(self, old: str | None, new: str) -> None:
        """Write a generated file in UTF-8, provided that it still holds the text that was read earlier."""
        if (None if self._saved is None else decode(self._saved)) not in (old, new):
            raise self._changed()
        self.write(new.encode())

    def restore(self) -> bool:
        """Take our edits back. Return False, and leave the file, if a change from elsewhere is mixed up with them."""
        if self.is_changed and contents(self.path) != self.original:
            self.text = editable_text(self._saved or b"")
            try:
                self._take_in_change()
                self.write(self.original)
            except RefusalError:
                return False
        return True

    def _take_in_change(self) -> bool:
        """Carry a change from elsewhere into `text` and `original`. Refuse if it touches a line that we edited."""
        now = contents(self.path)
        if now == self._saved:
            return False
        if now is None or self.original is None:
            raise self._changed()
        base, theirs = editable_text(self._saved or b""), editable_text(now)
        text, original = merged(base, self.text, theirs), merged(base, editable_text(self.original), theirs)
        if text is None or original is None:
            raise self._changed()
        self.text, self._saved = text, now
        self.original = now if original == theirs else encoded_like(now, original)
        return True

    def _changed(self) -> RefusalError:
        message = f"{self.name} changed while accelres was working, and was not overwritten"
        return RefusalError(message, "check it, and run the command again")


class UserFiles:
    """The files that one command has opened."""

    def __init__(self) -> None:
        self._opened: dict[str, UserFile] = {}
        self.inner: list[UserFile] = []
        """The files that were written by blocks inside this one."""

    def open(self, path: str | Path) -> UserFile:
        """Return the same object for every path to one file."""
        real = os.path.realpath(path)
        if real not in self._opened:
            self._opened[real] = UserFile(path)
        return self._opened[real]

    def __iter__(self) -> Iterator[UserFile]:
        return iter(self._opened.values())

    @property
    def written(self) -> list[UserFile]:
        return [file for file in (*self, *self.inner) if file.is_changed]

    @property
    def changed(self) -> tuple[str, ...]:
        return tuple(file.name for file in self if file.is_changed)

    def save(self) -> bool:
        """Save every file, and tell whether any had been changed from elsewhere."""
        return sum(file.save() for file in self) > 0


_IN_PROGRESS: ContextVar[UserFiles | None] = ContextVar("files", default=None)
"""The files of the innermost `all_or_nothing` block that is running."""


@contextmanager
def all_or_nothing() -> Iterator[UserFiles]:
    """Restore every opened file if the block fails, or if a block around it fails later.

    A request to terminate, or a lost terminal, counts as Ctrl-C.
    """
    files, outer = UserFiles(), _IN_PROGRESS.get()
    token = _IN_PROGRESS.set(files)
    with termination_as_interrupt():
        try:
            yield files
            if outer:
                outer.inner += files.written
        except BaseException as error:
            left = [file.name for file in reversed(files.written) if not file.restore()]
            if left and isinstance(error, AccelresError):
                note = f"{', '.join(dict.fromkeys(left))} was not put back, because it was edited meanwhile"
                error.hint = "\n".join(filter(None, (error.hint, note)))
            raise
        finally:
            _IN_PROGRESS.reset(token)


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
    if len(set(old_ends)) == 1:
        return old_ends[0].join(lines)
    ends = []
    for tag, old_start, _, start, stop in steps_between(old_lines, lines):
        for offset in range(stop - start):
            position = old_start + offset if tag == "equal" else max(old_start - (tag == "insert"), 0)
            ends.append(old_ends[min(position, len(old_ends) - 1)])
    return "".join(line + end for line, end in zip(lines, [*ends[:-1], ""], strict=True))


def with_final_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
