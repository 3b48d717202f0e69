"""Judge whether a Linux extension that links torch will load beside the locked build."""

import posixpath
import re
from collections.abc import Iterator

from accelres.knowledge.vocabulary import TORCH
from accelres.model.progress import Progress
from accelres.support.versions import label_of, release_of
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.site import Site
from accelres.verify.native.elf import Library
from accelres.verify.native.symbols import SHARED_LIBRARY, TORCH_LIBRARY, TorchExports, library_of, stream_of, words_in
from accelres.verify.report import Break

MAX_IDLE_BYTES = 32 * 2**20
"""A library that no import loads is read only up to this size."""
_RUNTIME = re.compile(r"(libcudart|libamdhip64)[-.\w]*\.so(?:\.(\d+))?")
_SYSTEM_LIBRARY = re.compile(
    r"ld-linux|lib(?:c|m|dl|rt|pthread|util|gomp|gcc_s|stdc\+\+|python.*|(?:cu|nv|nccl).*)\.so"
)
_REQUIRES_TORCH = re.compile(r"torch\b(?![-_.])[ (]*(?:===?([^\s,;)*]+)(?=[\s;)]|$))?")


class NativeCheck:
    def __init__(self, site: Site, progress: Progress) -> None:
        self._site = site
        self._progress = progress
        self._torch = site.distributions.get(TORCH) or Distribution(TORCH, "0")
        self._has_libraries = "torch/lib/libc10.so" in self._torch.paths
        self._verdicts: dict[tuple[str, str], Break | None] = {}
        self._exports = TorchExports(self._torch, progress)
        self.checked = 0
        self.pinned = 0

    def read_ahead(self) -> None:
        """Start to read torch's exports in the background, if some extension is likely to need them."""
        others = (each for each in self._site.distributions.values() if each.name != TORCH)
        paths = (path for each in others if not self._is_pinned(each) for path in each.paths)
        if self._has_libraries and any(TORCH in path and path.endswith(".so") for path in paths):
            self._exports.read_ahead()

    def settle(self) -> bool:
        """Wait for torch's exports. Return False if a verdict given without them was wrong, so all must be redone."""
        if self._exports.settle():
            return True
        self._verdicts.clear()
        self.checked = self.pinned = 0
        return False

    def close(self) -> None:
        self._exports.close()

    def load(self, owner: Distribution, path: str, *, imports_torch: bool) -> Break | None:
        """Return the break that stops this library from loading, if one can be found."""
        if owner is self._torch or not self._has_libraries or path.endswith(".pyd"):
            return None
        if not (imports_torch or _torch_requirements(owner)):
            return None
        if (owner.name, path) not in self._verdicts:
            pinned = self._is_pinned(owner)
            self.pinned += pinned
            self._verdicts[owner.name, path] = None if pinned else self._examine(owner, path)
        return self._verdicts[owner.name, path]

    def idle_breaks(self, owner: Distribution, *, imports_torch: bool) -> Iterator[Break]:
        """Yield the breaks in libraries that no import was seen to load.

        A library that comes in variants, such as one for each CUDA, is skipped, since only one is picked at run time.
        """
        variants: dict[str, list[str]] = {}
        for path, size in owner.paths.items():
            if SHARED_LIBRARY.search(path) and size <= MAX_IDLE_BYTES and ".libs/" not in path:
                variants.setdefault(re.sub(r"\d+|cpu|cuda|rocm", "", path), []).append(path)
        for paths in variants.values():
            if len(paths) == 1 and (fault := self.load(owner, paths[0], imports_torch=imports_torch)):
                yield fault

    def numpy_break(self) -> Break | None:
        """Return a break if torch was built against NumPy 1 and so looks for its C API where NumPy 2 has none."""
        numpy, torch, path = self._site.distributions.get("numpy"), self._torch, "torch/lib/libtorch_python.so"
        if not numpy or path not in torch.paths or numpy.version.startswith("1."):
            return None
        old, new = "numpy.core._multiarray_umath", "numpy._core._multiarray_umath"
        spelled = torch.remember("numpy abi", lambda: words_in(stream_of(torch, path, self._progress), (old, new)))
        if list(spelled) != [old]:
            return None
        return Break("numpy-abi", TORCH, path, line=None, missing="_ARRAY_API", provider="numpy")

    def _is_pinned(self, owner: Distribution) -> bool:
        """Tell whether the package was built for the locked torch. A pin like `==2.5.1` also needs equal labels."""
        release, label = release_of(self._torch.version), label_of(self._torch.version)
        pins = {match[1] for match in _torch_requirements(owner)}
        return self._torch.version in pins or (release in pins and label_of(owner.version) == label)

    def _examine(self, owner: Distribution, path: str) -> Break | None:
        libraries = self._with_siblings(owner, path)
        needed = {name for library in libraries.values() for name in library.needed}
        if not any(map(TORCH_LIBRARY.fullmatch, needed)):
            return None
        self.checked += 1
        needed -= {posixpath.basename(sibling) for sibling in libraries}
        for name in sorted(needed):
            if self._is_lacking(name):
                unsure = self._site.is_installed and _RUNTIME.match(name) is not None
                return Break("library", owner.name, path, line=None, missing=name, provider=TORCH, unsure=unsure)
        known = (TORCH_LIBRARY, _RUNTIME, _SYSTEM_LIBRARY)
        if not all(any(pattern.match(name) for pattern in known) for name in needed):
            return None  # Some other library may define the symbols.
        wanted = {symbol for library in libraries.values() for symbol in library.imports}
        wanted -= {symbol for library in libraries.values() for symbol in library.exports}
        missing = self._exports.missing(wanted)
        if not missing:
            return None
        others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        return Break("symbol", owner.name, path, line=None, missing=min(missing), provider=TORCH, detail=others)

    def _with_siblings(self, owner: Distribution, path: str) -> dict[str, Library]:
        """Read the library, and the libraries of the same wheel that it links."""
        by_name = {posixpath.basename(other): other for other in owner.paths if SHARED_LIBRARY.search(other)}
        libraries: dict[str, Library] = {}
        waiting = [path]
        while waiting:
            current = waiting.pop()
            library = None if current in libraries else library_of(owner, current, self._progress)
            if library:
                libraries[current] = library
                waiting += [by_name[name] for name in library.needed if name in by_name]
        return libraries

    def _is_lacking(self, name: str) -> bool:
        if TORCH_LIBRARY.fullmatch(name):
            return f"torch/lib/{name}" not in self._torch.paths
        wanted = _RUNTIME.match(name)
        if not wanted or (self._site.target.cuda_toolkit or "").partition(".")[0] == wanted[2]:
            return False
        files = (path for owner in self._site.distributions.values() for path in owner.paths if wanted[1] in path)
        majors = {found[2] for path in files if (found := _RUNTIME.match(posixpath.basename(path)))}
        if majors:
            return not majors & {wanted[2], None}
        # A torch with no runtime beside it takes the system's, unless it is not built for this kind of GPU at all.
        kind = "cuda" if wanted[1] == "libcudart" else "hip"
        return f"torch/lib/libc10_{kind}.so" not in self._torch.paths


def _torch_requirements(owner: Distribution) -> list[re.Match[str]]:
    return [match for line in owner.requirements if "extra" not in line and (match := _REQUIRES_TORCH.match(line))]
