"""Read the symbols that shared libraries take from torch, and those that the locked torch exports."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from accelres.model.progress import Progress
from accelres.support.parallel import result_of
from accelres.verify.files.distribution import Distribution
from accelres.verify.native.elf import Library, read_library

SHARED_LIBRARY = re.compile(r"\.so(?:\.[\d.]+)?$")
_TORCH_SYMBOL = re.compile(r"_Z(?:T[VIS])?NK?(?:2at|3c10|4c10d|5torch|6caffe2)|aoti_torch_|torch_[a-z]")
TORCH_LIBRARY = re.compile(r"lib(?:c10|torch)(?:_(?:cpu|cuda|cuda_cpp|cuda_cu|hip|xpu|python))?\.so")
_GPU_LIBRARY = re.compile(r"libtorch_(?:cuda|hip|xpu)")
_NEVER_IN_GPU_LIBRARY = re.compile(r"_ZNK?(?:2at4_ops|3c10|5torch3jit)|torch_library")
_PATIENCE_SECONDS = 0.25


def library_of(owner: Distribution, path: str, progress: Progress) -> Library | None:
    """Read the library's dynamic tables, keeping only the symbols in torch's namespaces."""

    def summarise() -> tuple[list[str], list[str], list[str]] | None:
        library = read_library(lambda: stream_of(owner, path, progress))
        if library is None:
            return None
        imports, exports = (list(filter(_TORCH_SYMBOL.match, names)) for names in (library.imports, library.exports))
        return library.needed, imports, exports

    saved = owner.remember(f"library {path}", summarise)
    return Library(*saved) if saved else None


def stream_of(owner: Distribution, path: str, progress: Progress) -> Iterator[bytes]:
    label = f"reading {posixpath.basename(path)} of {owner}"
    with progress.task(label, owner.paths[path], in_bytes=True) as advance:
        for chunk in owner.stream(path):
            advance(len(chunk))
            yield chunk


def words_in(chunks: Iterable[bytes], words: Collection[str]) -> list[str]:
    """Return those of the words that occur in the stream."""
    wanted = {word.encode() for word in words}
    overlap = max(map(len, wanted))
    tail = b""
    for chunk in chunks:
        window = tail + chunk
        wanted = {word for word in wanted if word not in window}
        if not wanted:
            break
        tail = window[-overlap:]
    return sorted(word for word in words if word.encode() not in wanted)


class TorchExports:
    """Looks up torch's symbols in a thread, since their tables lie at the end of very large libraries."""

    def __init__(self, torch: Distribution, progress: Progress) -> None:
        self._read = partial(library_of, torch, progress=progress)
        paths = [path for path in torch.paths if TORCH_LIBRARY.fullmatch(path.removeprefix("torch/lib/"))]
        self._cheapest_first = sorted(paths, key=lambda path: (bool(_GPU_LIBRARY.search(path)), torch.paths[path]))
        self._reader = ThreadPoolExecutor(1)
        self._answers: dict[frozenset[str], Future[set[str]]] = {}
        self._assumed: list[Future[set[str]]] = []

    def read_ahead(self) -> None:
        """Start to read the CPU libraries.

        An error is ignored here, and raised by the look-up that needs the library.
        """
        for path in self._cheapest_first:
            if not _GPU_LIBRARY.search(path):
                self._reader.submit(self._read, path)

    def missing(self, wanted: set[str]) -> set[str]:
        """Return the symbols that torch lacks. If the answer is slow, assume that there are none until `settle`."""
        key = frozenset(wanted)
        if key not in self._answers:
            self._answers[key] = self._reader.submit(self.look_up, wanted)
        answer = self._answers[key]
        if all(earlier.done() for earlier in self._assumed):
            wait([answer], _PATIENCE_SECONDS)
        if answer.done():
            return answer.result()
        self._assumed.append(answer)
        return set()

    def settle(self) -> bool:
        """Wait for the answers that were assumed, and tell whether all were right."""
        answers = [result_of(answer) for answer in self._assumed]
        self._assumed.clear()
        return not any(answers)

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def look_up(self, wanted: set[str]) -> set[str]:
        """Return the symbols that torch lacks, reading the large GPU libraries only if the answer depends on them."""
        for path in self._cheapest_first:
            settled = set(filter(_NEVER_IN_GPU_LIBRARY.match, wanted))
            if not wanted or (settled and _GPU_LIBRARY.search(path)):
                return settled
            library = self._read(path)
            if library is None:
                return set()
            wanted = wanted.difference(library.exports)
        return wanted
