"""Text files as people save them. Every reader of a user's file starts here."""

from __future__ import annotations

import codecs
import re
import sys
from pathlib import Path
from typing import Any

from accelres.model.errors import InputError
from accelres.model.finding import Place

MAX_FILE_BYTES = 32 * 2**20

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_INVISIBLE = {**dict.fromkeys("\xa0\u2007\u2009\u202f\u3000", " "), **dict.fromkeys("\u200b\ufeff", "")}


def read_bytes(path: str | Path, place: Place | None = None) -> bytes:
    """The file, or stdin for `-`. `place` is the line that named it."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}", "check the path", place) from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB", "check that it is the right file", place)
    return data


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark, if any, and the codec for what follows it."""
    for mark, encoding in _BOMS:
        if data.startswith(mark):
            return mark, encoding
    head = data[:200]
    if head.count(0) * 3 > len(head):
        return b"", "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        # Legacy encodings turn up in comments, and Latin-1 carries any byte there and back.
        return b"", "latin-1"
    return b"", "utf-8"


def decode(data: bytes) -> str:
    """Text with `\\n` line ends and plain spaces, whatever was saved."""
    mark, encoding = encoding_of(data)
    if encoding == "latin-1":
        # Often only one comment is in a legacy encoding, and the other lines are UTF-8.
        text = "\n".join(map(_decode_line, data.split(b"\n")))
    else:
        text = data[len(mark) :].decode(encoding, errors="replace")
    if not text.isascii():
        for odd, plain in _INVISIBLE.items():
            text = text.replace(odd, plain)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode_line(line: bytes) -> str:
    try:
        return line.decode("utf-8")
    except UnicodeDecodeError:
        return line.decode("latin-1")


def read_text(path: str | Path, place: Place | None = None) -> str:
    return decode(read_bytes(path, place))


def reject_merge_markers(text: str, file: str) -> None:
    marker = re.search(r"(?m)^(<{7}|>{7})(?: |$)", text)
    if marker:
        place = Place(file, text.count("\n", 0, marker.start()) + 1)
        raise InputError("an unresolved merge conflict", "keep one side and delete the merge markers", place)


def parse_toml(text: str, file: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        reject_merge_markers(text, file)
        line = re.search(r"at line (\d+)", str(error))
        place = Place(file, int(line[1]) if line else text.rstrip("\n").count("\n") + 1)
        raise InputError(f"not valid TOML: {error}", "correct that line", place) from None


def read_toml(path: str | Path, place: Place | None = None) -> dict[str, Any]:
    return parse_toml(read_text(path, place), str(path))
