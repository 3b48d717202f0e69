"""What a distribution's shared libraries take from torch and offer in its name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from accelres.model.progress import Progress
from accelres.verify.distribution import Distribution
from accelres.verify.elf import Library, read_library

SHARED_LIBRARY = re.compile(r"\.so(?:\.[\d.]+)?$")
_TORCH_SYMBOL = re.compile(r"_Z(?:T[VIS])?NK?(?:2at|3c10|4c10d|5torch|6caffe2)|aoti_torch_|torch_[a-z]")


def library_of(owner: Distribution, path: str, progress: Progress) -> Library | None:
    """With torch's symbols only."""

    def summarise() -> tuple[list[str], list[str], list[str]] | None:
        library = read_library(lambda: stream_of(owner, path, progress))
        if library is None:
            return None
        imports, exports = (list(filter(_TORCH_SYMBOL.match, names)) for names in library[1:])
        return library.needed, imports, exports

    saved = owner.remember(f"library {path}", summarise)
    return Library(*saved) if saved else None


def stream_of(owner: Distribution, path: str, progress: Progress) -> Iterator[bytes]:
    label = f"reading {posixpath.basename(path)} of {owner}"
    with progress.task(label, owner.paths[path][1], in_bytes=True) as advance:
        for chunk in owner.stream(path):
            advance(len(chunk))
            yield chunk
