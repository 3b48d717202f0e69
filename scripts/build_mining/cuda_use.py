"""What a Linux wheel asks of CUDA: the libraries that it links or opens, and the kernels that it holds."""

from __future__ import annotations

import ast
import re
import struct
from collections import Counter
from collections.abc import Iterator
from typing import Any

from accelres.index.archives.archive import Archive

_LIBRARY = re.compile(
    rb"lib(cudart|cublas|cudnn|cufft|curand|cusolver|cusparse|nvrtc)(?:Lt|_[a-z_]+|-[0-9a-f]{8})?\.so\.(\d+)"
)
_FATBIN = b"\x50\xed\x55\xba\x01\x00\x10\x00"
# Kind, header size, payload size, the code's minor and major version, architecture.
_ENTRY = struct.Struct("<H2xIQ8xHHI")
_PTX = 1
# Names and strings lie before the kernels, so a sample of those is enough.
_KERNEL_BYTES = 48 * 2**20
# PTX ISA 7 came with CUDA 11, 8 with CUDA 12, and 9 with CUDA 13.
_CUDA_AHEAD_OF_PTX = 4


def read_cuda_use(archive: Archive, members: str) -> dict[str, Any]:
    """`members` is a pattern for the files that tell."""
    libraries: dict[str, int] = {}
    arch_lists: Counter[tuple[str, ...]] = Counter()
    majors: Counter[int] = Counter()
    for member in filter(re.compile(members).search, archive.names()):
        if member.endswith("build_info.py"):
            return _of_build_info(archive.read(member).decode())
        data = _head(archive, member)
        for name, version in _LIBRARY.findall(data):
            libraries[name.decode()] = max(int(version), libraries.get(name.decode(), 0))
        for entries in _fatbins(data):
            arch_lists[_archs(entries)] += 1
            majors.update(major + _CUDA_AHEAD_OF_PTX for kind, major, _ in entries if kind == _PTX)
    named = (libraries[name] for name in ("cudart", "cublas", "nvrtc") if name in libraries)
    facts = {
        "cuda": next(named, None) or max(majors, default=None),
        "libraries": dict(sorted(libraries.items())),
        # A few kernels are for one GPU only, so the list that most have is the one that counts.
        "archs": " ".join(arch_lists.most_common(1)[0][0]) if arch_lists else None,
    }
    return {key: value for key, value in facts.items() if value}


def _head(archive: Archive, member: str) -> bytearray:
    data, first_kernel = bytearray(), -1
    for piece in archive.stream(member):
        data += piece
        if first_kernel < 0:
            first_kernel = data.find(_FATBIN, max(0, len(data) - len(piece) - len(_FATBIN)))
        elif len(data) > first_kernel + _KERNEL_BYTES:
            break
    return data


def _fatbins(data: bytearray) -> Iterator[list[tuple[int, int, int]]]:
    """For each compiled source file, the kind, major version and architecture of every image."""
    for found in re.finditer(re.escape(_FATBIN) + b"(.{8})", data, re.DOTALL):
        at, end, entries = found.end(), found.end() + int.from_bytes(found[1], "little"), []
        while at + _ENTRY.size <= end <= len(data):
            kind, header, payload, _, major, arch = _ENTRY.unpack_from(data, at)
            if header < _ENTRY.size:
                break
            entries.append((kind, major, arch))
            at += header + payload
        if entries:
            yield entries


def _archs(entries: list[tuple[int, int, int]]) -> tuple[str, ...]:
    with_ptx = {arch for kind, _, arch in entries if kind == _PTX}
    archs = sorted({arch for _, _, arch in entries})
    return tuple(f"{arch // 10}.{arch % 10}{'+PTX' if arch in with_ptx else ''}" for arch in archs)


def _of_build_info(source: str) -> dict[str, Any]:
    """TensorFlow states how it was built, and opens its libraries by names that it puts together."""
    literal = re.search(r"OrderedDict\((.*)\)", source, re.DOTALL)
    info = dict(ast.literal_eval(literal[1])) if literal else {}
    if not info.get("cuda_version"):
        return {}
    archs = (re.fullmatch(r"(sm|compute)_(\d+)(\d)", flag) for flag in info.get("cuda_compute_capabilities", ()))
    facts = {
        "cuda": int(info["cuda_version"].partition(".")[0]),
        "libraries": {"cudnn": int(info["cudnn_version"].partition(".")[0])},
        "archs": " ".join(f"{arch[2]}.{arch[3]}{'+PTX' * (arch[1] == 'compute')}" for arch in archs if arch),
    }
    return {key: value for key, value in facts.items() if value}
