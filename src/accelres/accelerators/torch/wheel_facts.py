"""What a wheel of torch or of a companion was built for, read by ranges. Fills the tables, and extends them."""

import re
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from accelres.accelerators.torch.binaries import LibraryFacts, read_extensions, read_torch_library
from accelres.host.readers.torch import backend_of, read_version_file
from accelres.index.archives.archive import Archive, reading
from accelres.index.metadata.core import CoreMetadata, parse_core_metadata
from accelres.knowledge.companions import Companion, Match
from accelres.knowledge.database import Knowledge
from accelres.knowledge.tables import numbers
from accelres.model.build import Backend, Build, Origin, backend_named, backend_of_label
from accelres.model.target import Platform, Target
from accelres.support.versions import matches

Curated = dict[str, Any]

_LINUX = Platform("linux", "x86_64")
_TORCH_LIBRARIES = ("torch/lib/libtorch_python.so", "torch/lib/torch_python.dll")
_BACKEND_LIBRARY = re.compile(r"libbitsandbytes_(?:cuda(\d{3})|rocm(1\d|\d)(\d+)|(xpu))")
_LEGACY_GLIBC = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}


def read_torch_build(archive: Archive, version: str, origin: Origin) -> Build:
    """Reads what a torch wheel was built for. Raises BadMetadataError if it does not say."""
    names = set(archive.names())
    with reading(archive.location):
        if "torch/version.py" not in names:
            raise ValueError("it has no torch/version.py")
        stated = read_version_file(archive.read("torch/version.py").decode(errors="replace"))
    backend = backend_of(stated._replace(torch=version) if backend_of_label(version) else stated)
    library = next((name for name in _TORCH_LIBRARIES if name in names), None)
    has_gpu = backend.family in ("cuda", "rocm")
    if library is None or (library.endswith(".dll") and not has_gpu):
        return Build(version, backend, origin, glibc=glibc_of(archive.location))
    archs, abi = read_torch_library(archive, library, has_gpu=has_gpu)
    return Build(version, backend, origin, archs=archs, cxx11_abi=abi, glibc=glibc_of(archive.location))


def glibc_of(filename: str) -> str | None:
    """Returns the oldest glibc that a wheel's tags claim."""
    tags = filename.rpartition("-")[2]
    claims = [f"{major}.{minor}" for major, minor in re.findall(r"manylinux_(\d+)_(\d+)", tags)]
    claims += [glibc for tag, glibc in _LEGACY_GLIBC.items() if f"{tag}_" in tags]
    return min(claims, key=numbers, default=None)


def read_companion(knowledge: Knowledge, name: str, archive: Archive, platform: Platform = _LINUX) -> Companion:
    """Reads what a wheel for `platform` was built for. `name` must be in `knowledge.companions.names`."""
    curated: Curated = knowledge.tables.load("curated.toml")[name]
    package = curated.get("package", name.replace("-", "_"))
    metadata = read_metadata(archive)
    pin = declared(metadata, "torch", platform)
    override = curated_range(curated, metadata.version, pin)
    companion = Companion(override["torch"] if override else pin or "", pin)
    binaries = _own_binaries(package, archive)
    if not binaries or curated["binding"] == "none":
        return companion
    if curated["binding"] == "libraries":
        libraries = _libraries(binaries)
        return companion._replace(libraries=libraries, match=_match(curated, archive, "any") if libraries else "any")
    compiled = _compiled(package, archive, binaries if platform.system == "linux" else [])
    companion = companion._replace(cxx11_abi=compiled.cxx11_abi)
    if compiled.links_cuda and curated["binding"] != "abi":
        return companion._replace(family="cuda", cuda=compiled.cuda, match=_match(curated, archive, "major"))
    return companion._replace(family="cpu") if curated["binding"] == "tied" else companion


def curated_range(curated: Curated, version: str, pin: str | None) -> Curated | None:
    """Returns the entry that replaces a loose or absent torch requirement."""
    ranges = () if (pin or "").startswith("==") else curated.get("ranges", ())
    return next((entry for entry in ranges if matches(entry["versions"], version)), None)


def is_binary(member: str) -> bool:
    return member.endswith((".so", ".pyd", ".dll", ".dylib"))


def _own_binaries(package: str, archive: Archive) -> list[str]:
    """Returns a package's extensions, without the libraries of others that it bundles."""
    folder = f"{package}/"
    own = (member for member in archive.names() if member.startswith(folder) and "/third_party/" not in member)
    return list(filter(is_binary, own))


def read_metadata(archive: Archive) -> CoreMetadata:
    with reading(archive.location):
        for member in archive.names():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", member):
                return parse_core_metadata(archive.read(member))
        raise ValueError("it has no METADATA")


def declared(metadata: CoreMetadata, name: str, platform: Platform = _LINUX, extra: str = "") -> str | None:
    """Returns the specifier by which the wheel requires a package on a platform, or None if it does not."""
    environment = Target("3.12", platform).markers() | {"extra": extra}
    for line in metadata.requires_dist:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        marker = requirement.marker
        if canonicalize_name(requirement.name) == name and (marker is None or marker.evaluate(environment)):
            return str(requirement.specifier)
    return None


def _compiled(package: str, archive: Archive, binaries: list[str]) -> LibraryFacts:
    """Reads the facts from the Linux libraries, and completes them from any note that the build left."""
    found = read_extensions(archive, binaries)
    backend = _noted_backend(package, archive)
    if backend and backend.family == "cuda" and len(found.cuda or ()) < 2:
        return found._replace(links_cuda=True, cuda=backend.version)
    return found


def _noted_backend(package: str, archive: Archive) -> Backend | None:
    names = archive.names()
    notes = archive.read_many(note for note in (f"{package}/cpp_lib.json", f"{package}/version.py") if note in names)
    label = re.search(rb"\d\+(cu\d+)['\"]", b"".join(notes.values()))
    return backend_named(label[1].decode()) if label else None


def _libraries(binaries: list[str]) -> tuple[Backend, ...]:
    found = filter(None, map(_BACKEND_LIBRARY.search, binaries))
    backends = {f"cu{match[1]}" if match[1] else match[4] or f"rocm{match[2]}.{match[3]}" for match in found}
    return tuple(sorted(map(Backend.parse, backends)))


def _match(curated: Curated, archive: Archive, otherwise: Match) -> Match:
    for check in curated.get("checks", ()):
        files = [member for member in archive.names() if re.fullmatch(check["files"], member)]
        if any(check["text"].encode() in source for source in archive.read_many(files).values()):
            match: Match = check["match"]
            return match
    return otherwise
