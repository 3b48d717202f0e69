"""What a shared library was compiled for, read from its first megabytes.

A library's imports lie at its start and its first GPU kernel soon after, so the rest is never fetched.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accelres.index.archives.archive import Archive
from accelres.knowledge.tables import Numbers

_HEAD_BYTES = 6 * 2**20
_OVERLAP_BYTES = 1024
_MOST_LIBRARIES = 12
# Extensions on torch's stable ABI show no C++ ABI at all, so the search for one ends early.
_LIBRARIES_FOR_ABI = 5

_TORCH_SYMBOL = re.compile(rb"_ZNK?(?:3c10|2at|5torch)(?!6stable|10headeronly)\w+")
_CUDA_IMPORT = re.compile(rb"lib(?:torch|c10)_cuda")
_CUDA_LIBRARY = re.compile(rb"lib(?:cudart|nvrtc)[-.\w]*?\.so\.(\d+)")
_TOOLKIT = re.compile(rb"Cuda compilation tools, release (\d+)\.(\d+)")
# Before CUDA 13, a kernel image is an ELF file for machine 190 whose version field is the toolkit: 121 for 12.1.
_CUBIN = re.compile(rb"(?s)\x7fELF\x02\x01\x01\x33\x07.{9}\xbe\x00(.)\x00")
# Nothing marks its start: the compiler lays it directly after other text.
_ARCH_FLAGS = re.compile(rb"((?:sm_\d+[a-z]?|gfx\d[0-9a-f]+)(?:[ ;](?:sm_|compute_|gfx)[0-9a-z]+)+)\0")


class LibraryFacts(NamedTuple):
    links_cuda: bool = False
    cuda: Numbers | None = None
    cxx11_abi: bool | None = None


def read_extensions(archive: Archive, members: Iterable[str]) -> LibraryFacts:
    """Reads the smallest libraries first, until nothing more is to be learnt."""
    links_cuda, major, toolkit, abi = False, None, None, None
    for count, member in enumerate(sorted(members, key=lambda name: (archive.size(name), name)), 1):
        for window in _windows(archive, member, _HEAD_BYTES):
            links_cuda = links_cuda or _CUDA_IMPORT.search(window) is not None
            if major is None and (library := _CUDA_LIBRARY.search(window)):
                major = (int(library[1]),)
            toolkit = toolkit or _toolkit(window)
            abi = _cxx11_abi(window) if abi is None else abi
            if toolkit:
                break
        enough = abi is not None or count >= _LIBRARIES_FOR_ABI
        if (toolkit and enough) or count == _MOST_LIBRARIES:
            break
    return LibraryFacts(links_cuda or major is not None, toolkit or major, abi)


def read_torch_library(archive: Archive, member: str, *, has_gpu: bool) -> tuple[tuple[str, ...], bool | None]:
    """Returns the architectures that `torch.cuda.get_arch_list()` would name, and the C++ ABI."""
    archs: tuple[str, ...] = ()
    abi = None
    for window in _windows(archive, member, archive.size(member)):
        abi = _cxx11_abi(window) if abi is None else abi
        if has_gpu and not archs and (b"sm_" in window or b"gfx" in window):
            flags = _ARCH_FLAGS.search(window)
            archs = _archs(re.split("[ ;]", flags[1].decode())) if flags else ()
        if abi is not None and (archs or not has_gpu):
            break
    return archs, abi


def _windows(archive: Archive, member: str, limit: int) -> Iterator[bytes]:
    """Yields a member in overlapping pieces, so that no name is cut in two."""
    previous, seen = b"", 0
    for piece in archive.stream(member):
        yield previous + piece
        previous, seen = (previous + piece)[-_OVERLAP_BYTES:], seen + len(piece)
        if seen >= limit:
            return


def _toolkit(window: bytes) -> Numbers | None:
    if named := _TOOLKIT.search(window):
        return int(named[1]), int(named[2])
    cubin = _CUBIN.search(window)
    return divmod(cubin[1][0], 10) if cubin else None


def _cxx11_abi(window: bytes) -> bool | None:
    """Tells the C++ ABI by how torch's functions spell `std::string`."""
    for symbol in _TORCH_SYMBOL.finditer(window):
        if b"St7__cxx11" in symbol[0]:
            return True
        if b"RKSs" in symbol[0]:
            return False
    return None


def _archs(flags: list[str]) -> tuple[str, ...]:
    """Converts compiler flags to architectures: `sm_86 sm_90 compute_90` gives 8.6 and 9.0+PTX."""
    archs: dict[str, str] = {}
    for flag in flags:
        cuda = re.fullmatch(r"(sm|compute)_(\d+)(\d[a-z]?)", flag)
        arch = f"{cuda[2]}.{cuda[3]}" if cuda else flag
        archs[arch] = f"{arch}+PTX" if cuda and cuda[1] == "compute" else archs.get(arch, arch)
    return tuple(archs.values())
