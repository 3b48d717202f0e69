"""Packages held in memory, and tiny shared libraries, for the import analysis."""

import struct
from textwrap import dedent

from accelres.knowledge.database import Knowledge
from accelres.model.target import Platform, Target
from accelres.verify.files.distribution import Distribution
from accelres.verify.files.site import Site
from accelres.verify.packages import verify_packages


class MemoryFiles:
    def __init__(self, files):
        self.files = {name: dedent(data).encode() if isinstance(data, str) else data for name, data in files.items()}
        self.batches = []

    def names(self):
        return list(self.files)

    def size(self, member):
        return len(self.files[member])

    def read_many(self, members):
        self.batches.append(members)
        return {member: self.files[member] for member in members}

    def stream(self, member):
        data = self.files[member]
        return (data[start : start + 100] for start in range(0, len(data), 100))


def package(name, files, version="1.0", requires=(), **options):
    """`files` is a dict, or the text of the package's `__init__.py`."""
    files = {f"{name}/__init__.py": files} if isinstance(files, str) else files
    metadata = {f"{name}.dist-info/METADATA": "".join(f"Requires-Dist: {line}\n" for line in requires)}
    return Distribution(name, version, lambda: MemoryFiles(files | metadata), **options)


def site_of(*packages, python="3.12", platform="linux", **target):
    return Site(packages, Target(python, Platform.parse(platform), **target))


def report_of(site, requested=()):
    return verify_packages(site, Knowledge(), requested)


def errors(*packages, **target):
    """What is missing, for each break that fails an import."""
    return [fault.missing for fault in report_of(site_of(*packages, **target)).breaks if fault.is_error]


def shared_library(needed=(), imports=(), exports=(), weak=(), *, gnu_hash=False):
    """An ELF file that holds a dynamic section, its tables, and nothing else."""
    names = [*needed, *imports, *weak, *exports]
    strings = b"\0" + b"".join(name.encode() + b"\0" for name in names)
    at = {name: strings.index(b"\0" + name.encode() + b"\0") + 1 for name in names}
    rows = [(0, 0, 0), *((at[name], 0x12, 0) for name in imports), *((at[name], 0x22, 0) for name in weak)]
    first_export = len(rows)
    rows += [(at[name], 0x12, 1) for name in exports]
    symbols = b"".join(struct.pack("<IBxH16x", *row) for row in rows)
    if gnu_hash:
        chain = b"".join(struct.pack("<I", name == exports[-1]) for name in exports)
        hashes = struct.pack("<IIIIQI", 1, first_export, 1, 0, 0, first_export if exports else 0) + chain
    else:
        hashes = struct.pack("<II", 0, len(rows))
    start = 64 + 2 * 56
    tags = [(0x6FFFFEF5 if gnu_hash else 4, start), (6, start + len(hashes)), (10, len(strings))]
    tags += [(5, start + len(hashes) + len(symbols)), *((1, at[name]) for name in needed), (0, 0)]
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in tags)
    tables = hashes + symbols + strings
    end = start + len(tables)
    header = b"\x7fELF\x02\x01".ljust(32, b"\0") + struct.pack("<Q16xH6x", 64, 2)
    segments = struct.pack("<I4xQQ8xQ16x", 1, 0, 0, end) + struct.pack("<I4xQQ8xQ16x", 2, end, end, len(dynamic))
    return header + segments + tables + dynamic
