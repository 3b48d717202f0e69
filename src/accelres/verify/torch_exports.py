"""Which symbols the locked torch exports.

Its tables lie at the end of libraries of hundreds of megabytes, so they are read beside the analysis of Python code.
"""

from __future__ import annotations

import re
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from accelres.model.progress import Progress
from accelres.verify.distribution import Distribution
from accelres.verify.libraries import library_of

TORCH_LIBRARY = re.compile(r"lib(?:c10|torch)(?:_(?:cpu|cuda|cuda_cpp|cuda_cu|hip|xpu|python))?\.so")
_GPU_LIBRARY = re.compile(r"libtorch_(?:cuda|hip|xpu)")
_NEVER_IN_GPU_LIBRARY = re.compile(r"_ZNK?(?:2at4_ops|3c10|5torch3jit)|torch_library")
_PATIENCE_SECONDS = 0.25


class TorchExports:
    def __init__(self, torch: Distribution, progress: Progress) -> None:
        self._read = partial(library_of, torch, progress=progress)
        paths = [path for path in torch.paths if TORCH_LIBRARY.fullmatch(path.removeprefix("torch/lib/"))]
        self._cheapest_first = sorted(paths, key=lambda path: (bool(_GPU_LIBRARY.search(path)), torch.paths[path][1]))
        self._reader = ThreadPoolExecutor(1)
        self._answers: dict[frozenset[str], Future[set[str]]] = {}
        self._assumed: list[Future[set[str]]] = []

    def read_ahead(self) -> None:
        """A failure here is dropped: whoever needs the library will meet it again."""
        for path in self._cheapest_first:
            if not _GPU_LIBRARY.search(path):
                self._reader.submit(self._read, path)

    def missing(self, wanted: set[str]) -> set[str]:
        """Nothing, for now, if the answer is slow to come. `settle` tells whether that was right."""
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
        """Wait for the answers that were assumed. False if one of them was wrong."""
        answers = [answer.result() for answer in self._assumed]
        self._assumed.clear()
        return not any(answers)

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def look_up(self, wanted: set[str]) -> set[str]:
        """`missing`, however long it takes. The vast GPU libraries are read only while the answer depends on them."""
        for path in self._cheapest_first:
            settled = set(filter(_NEVER_IN_GPU_LIBRARY.match, wanted))
            if not wanted or (settled and _GPU_LIBRARY.search(path)):
                return settled
            library = self._read(path)
            if library is None:
                return set()
            wanted = wanted.difference(library.exports)
        return wanted
