"""What torch's compiled libraries say about the names they define. Their stubs lag behind them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

# The argument parser keeps each overload as text: `sum(Tensor input, *, ScalarType? dtype=None)`.
_SIGNATURE = re.compile(r"(\w+)\(((?:\*|[A-Za-z][\w:?\[\]<>]* \w+(?:=[^ ]+)?)(?:, .*)?)\)(?:\|\w+)?")
_PARAMETER = re.compile(r"(?:^|, )[A-Za-z][\w:?\[\]<>]* (\w+)")
_NUMPY_SPELLINGS = {"dim": ("axis",), "keepdim": ("keepdims",), "input": ("x", "a", "x1"), "other": ("x2",)}


def read_strings(libraries: Iterable[bytes]) -> dict[str, Any]:
    """The words that end a C string, and the keywords of each native function."""
    words: set[str] = set()
    signatures: dict[str, set[str]] = {}
    for library in libraries:
        for piece in set(library.split(b"\0")):
            if piece.startswith(b"_Z") or not piece.isascii():
                piece = b"" if piece.startswith(b"_Z") else re.split(rb"[^ -~]", piece[-80:])[-1]
            text = piece.decode()
            if signature := _SIGNATURE.fullmatch(text):
                keywords = _PARAMETER.findall(signature[2])
                keywords += [spelling for keyword in keywords for spelling in _NUMPY_SPELLINGS.get(keyword, ())]
                signatures.setdefault(signature[1], set()).update(keywords)
            elif word := re.match(r"\w+", text[:-81:-1]):
                words.add(word[0])
    return {"reversed": sorted(words), "signatures": {name: sorted(found) for name, found in signatures.items()}}


class Binary:
    def __init__(self, strings: dict[str, Any]) -> None:
        self._reversed: list[str] = strings["reversed"]
        self.signatures: dict[str, list[str]] = strings["signatures"]

    def __contains__(self, name: str) -> bool:
        """The linker stores a string as the tail of a longer one where it can, so a tail counts."""
        backwards = name[::-1]
        position = bisect_left(self._reversed, backwards)
        return position < len(self._reversed) and self._reversed[position].startswith(backwards)
