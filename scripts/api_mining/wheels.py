"""Read one release from its wheel, fetching and summarising each distinct file once."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from api_mining import binary, summary
from api_mining.linking import Release, Source

if TYPE_CHECKING:
    from accelres.index.archives.archive import Archive
    from accelres.index.cache import Cache

# Listed as modules, but not read: torch's own tests, generated patterns and copies of other projects.
_UNREAD = re.compile(
    r"/(testing/_internal|serialized_patterns|_vendor|autoheuristic/artifacts|db/examples)/(?!__init__)"
)
_LIBRARIES = ("torch/lib/libtorch_python.so", "torch/lib/libc10.so")


def _edition(module_file: str) -> str:
    """Part of each cache key, so that a change to the code that makes an entry discards it."""
    return hashlib.sha256(Path(module_file).read_bytes()).hexdigest()[:12]


class WheelReader:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._summary_edition = _edition(summary.__file__)
        self._binary_edition = _edition(binary.__file__)
        self._recent: dict[str, Any] = {}

    def read(self, package: str, archive: Archive) -> Release:
        members = _modules(package, archive.names())
        summaries = self._summaries(archive, [member for member in members.values() if not _UNREAD.search(member)])
        sources = {
            module: Source(summaries.get(member), "/__init__.py" in member, member.endswith(".pyi"))
            for module, member in members.items()
        }
        for module in members:
            while "." in module:  # folders without __init__.py are packages too
                module = module.rpartition(".")[0]
                sources.setdefault(module, Source(summary.summarise(""), is_package=True))
        if package != "torch":
            return Release(package, sources)
        return Release(package, sources, self._binary(archive), _dtypes(archive))

    def _summaries(self, archive: Archive, members: list[str]) -> dict[str, Any]:
        keys = {member: _content_key(archive, member) for member in members}
        known = {
            key: self._recent.get(key) or self.cache.get("api-summary", f"{self._summary_edition}-{key}")
            for key in keys.values()
        }
        texts = {member: self.cache.get("api-source", key) for member, key in keys.items() if known[key] is None}
        for member, data in archive.read_many([member for member, text in texts.items() if text is None]).items():
            texts[member] = data.decode("utf-8-sig")
            self.cache.put("api-source", keys[member], texts[member])
        for member, text in texts.items():
            try:
                known[keys[member]] = summary.summarise(str(text))
            except SyntaxError as error:
                print(f"  {member} is left open: {error}")
            else:
                self.cache.put("api-summary", f"{self._summary_edition}-{keys[member]}", known[keys[member]])
        self._recent = known
        return {member: known[key] for member, key in keys.items()}

    def _binary(self, archive: Archive) -> binary.Binary:
        key = "-".join([self._binary_edition, *(_content_key(archive, library) for library in _LIBRARIES)])
        strings: Any = self.cache.get("api-binary", key)
        if strings is None:
            strings = binary.read_strings(map(archive.read, _LIBRARIES))
            self.cache.put("api-binary", key, strings)
        return binary.Binary(strings)


def _dtypes(archive: Archive) -> list[str]:
    """The sized dtypes in the C++ enumeration, `_(c10::dummy_int1_7_t<1>, Int1)`. The stubs never list some."""
    headers = archive.read_many(name for name in archive.names() if name.endswith("/core/ScalarType.h"))
    names = re.findall(r"\b_\([\w:<>]+, (\w*\d\w*)\)", b"".join(headers.values()).decode())
    return sorted({name.lower() for name in names if not name.isupper()})


def _content_key(archive: Archive, member: str) -> str:
    return f"{archive.crc(member):08x}-{archive.size(member)}"


def _modules(package: str, names: list[str]) -> dict[str, str]:
    """Module name -> file. A package wins over a module of the same name, and code over its stub."""
    files = [name for name in names if re.fullmatch(rf"{package}(/\w+)+\.pyi?", name)]
    files.sort(key=lambda name: (name.endswith(".py"), "/__init__." in name))
    return {name.rpartition(".")[0].removesuffix("/__init__").replace("/", "."): name for name in files}
