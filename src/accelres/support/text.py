"""Read the user's text files, however they were saved."""

import json
import re
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

from accelres.model.errors import InputError
from accelres.model.finding import Place

MAX_FILE_BYTES = 32 * 2**20
MAX_PYPROJECT_LENGTH = 2**20

# U+DCA0 is the byte that legacy encodings use for a no-break space.
_ODD_SPACES = {**dict.fromkeys("\xa0\udca0\u2007\u2009\u202f\u3000", " "), **dict.fromkeys("\u200b\ufeff", "")}
# A pasted colour code may have had its escape character spelled out or lost.
_COLOUR = r"\x1b\[[0-9;?]*[A-Za-z]|(?:\\x1b|\\u001b|\\033|#033|\^\[|[\u241b\ufffd])?\[[0-9;]{1,20}m"


def read_bytes(path: str | Path, place: Place | None = None) -> bytes:
    """Read a file, or standard input for `-`. An error points to `place`, the line that named the file."""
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


def decode_exactly(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. In UTF-8, other bytes become surrogates, so that an edit can keep them."""
    encoding = json.detect_encoding(data)
    return data.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")


def decode(data: bytes) -> str:
    """Decode text for a parser: with `\\n` line ends, plain spaces and no surrogates, which many parsers refuse."""
    text = decode_exactly(data)
    if not text.isascii():
        for odd, plain in _ODD_SPACES.items():
            text = text.replace(odd, plain)
        text = re.sub("[\udc80-\udcff]", "\ufffd", text)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | Path, place: Place | None = None) -> str:
    return decode(read_bytes(path, place))


def without_colour(text: str) -> str:
    return re.sub(_COLOUR, "", text)


def reject_merge_markers(text: str, file: str) -> None:
    marker = re.search(r"(?m)^(<{7}|>{7})(?: |$)", text)
    if marker:
        place = Place(file, text.count("\n", 0, marker.start()) + 1)
        raise InputError("an unresolved merge conflict", "keep one side and delete the merge markers", place)


def parse_toml(text: str, file: str) -> dict[str, Any]:
    """Parse TOML. Callers with the same text share one result, so they must not change it."""
    if len(text) > MAX_PYPROJECT_LENGTH and Path(file).name == "pyproject.toml":
        raise InputError("the file is larger than 1 MiB", "check that it is the right file", Place(file))
    try:
        return _parsed_toml(text)
    except (ValueError, RecursionError) as error:
        reject_merge_markers(text, file)
        line = re.search(r"at line (\d+)", str(error))
        place = Place(file, int(line[1]) if line else text.rstrip("\n").count("\n") + 1)
        has_odd_space = not _ODD_SPACES.keys().isdisjoint(text.split("\n")[(place.line or 1) - 1])
        hint = "retype that line's spaces: one is a no-break or invisible one" if has_odd_space else "correct that line"
        raise InputError(f"not valid TOML: {error}", hint, place) from None


@lru_cache(maxsize=256)
def _parsed_toml(text: str) -> dict[str, Any]:
    # The import is here because `run` loads this module and parses no TOML.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    return tomllib.loads(text)
