"""The members of a wheel or an sdist. A zip file's can be read without downloading it."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from accelres.index import limits
from accelres.index.addresses import cannot_read, is_remote, local_path
from accelres.index.archives import tars, zips
from accelres.index.archives.downloads import Downloads
from accelres.index.archives.ranges import HeldBytes, LocalBytes, NoRangesError, RemoteBytes
from accelres.index.http.network import Network
from accelres.model.errors import BadMetadataError, NetworkError
from accelres.model.release import DistFile
from accelres.support.names import normalise
from accelres.support.parallel import in_threads
from accelres.support.untrusted import one_line

_GAP_WORTH_READING = 2**18
_LONGEST_RUN = 2**24
_PARALLEL_RUNS = 6


class Archive(ABC):
    """A wheel or an sdist. An absent member raises KeyError, and damage or excessive size BadMetadataError."""

    def __init__(self, location: str) -> None:
        self.location = location

    @abstractmethod
    def names(self) -> list[str]:
        """Return the names of its files as stored. Those of an sdist begin with its top folder."""

    @abstractmethod
    def size(self, member: str) -> int:
        """Return a member's unpacked size."""

    def crc(self, member: str) -> int:
        """Return the CRC-32 of a member, which a zip file states without being read."""
        return zlib.crc32(self.read(member))

    @abstractmethod
    def entries(self) -> Iterator[tars.Entry]:
        """Yield every file in turn."""

    @abstractmethod
    def stream(self, member: str) -> Iterator[bytes]: ...

    @abstractmethod
    def _read_many(self, members: list[str]) -> dict[str, bytes]: ...

    def read(self, member: str) -> bytes:
        return self.read_many([member])[member]

    def read_many(self, members: Iterable[str]) -> dict[str, bytes]:
        wanted = list(dict.fromkeys(members))
        with reading(self.location):
            if sum(map(self.size, wanted)) > limits.IN_MEMORY_BYTES:
                raise ValueError(f"the members to read exceed {limits.IN_MEMORY_BYTES // limits.MIB} MiB")
            return self._read_many(wanted)


class ZipArchive(Archive):
    def __init__(self, source: LocalBytes | RemoteBytes, location: str) -> None:
        super().__init__(location)
        self._source = source
        with reading(location):
            self._directory = zips.locate_directory(source)

    def names(self) -> list[str]:
        return [name for name in self._members if not name.endswith("/")]

    def size(self, member: str) -> int:
        return self._members[member].size

    def crc(self, member: str) -> int:
        return self._members[member].crc

    def stream(self, member: str) -> Iterator[bytes]:
        with reading(self.location):
            yield from zips.contents(self._source, self._members[member], limits.WHEEL_BYTES)

    def entries(self) -> Iterator[tars.Entry]:
        return (tars.Entry(name, self.size(name), self.stream(name)) for name in sorted(self.names()))

    def wheel_metadata(self, name: str) -> bytes:
        """Return the METADATA of the project's own `.dist-info`, and not that of something it bundles."""
        start, end = self._directory
        with reading(self.location):
            # `.dist-info` is usually listed last, in the part of the directory that has been fetched already.
            for first in (max(start, end - zips.END_SEARCH_BYTES // 2), start):
                found = zips.members_ending(self._source.read(first, end), ".dist-info/METADATA")
                top = [member for member in found if member.name.count("/") == 1]
                own = [member for member in top if normalise(member.name).startswith(f"{name}-")]
                if own:
                    break
            if len(own or top) != 1:
                raise ValueError(f"it has {len(own or top) or 'no'} .dist-info/METADATA files")
            return b"".join(zips.contents(self._source, (own or top)[0], limits.METADATA_BYTES))

    @cached_property
    def _members(self) -> dict[str, zips.ArchiveMember]:
        with reading(self.location):
            found = zips.members(self._source.read(*self._directory))
            if sum(member.size for member in found.values()) > limits.WHEEL_BYTES:
                raise ValueError(f"it unpacks to more than {limits.WHEEL_BYTES // limits.MIB} MiB")
            return found

    def _read_many(self, members: list[str]) -> dict[str, bytes]:
        runs: list[list[zips.ArchiveMember]] = []
        for member in sorted((self._members[name] for name in members), key=lambda member: member.start):
            is_near = runs and member.start - runs[-1][-1].end < _GAP_WORTH_READING
            if is_near and member.end - runs[-1][0].start < _LONGEST_RUN:
                runs[-1].append(member)
            else:
                runs.append([member])
        is_parallel = len(runs) > 1 and isinstance(self._source, RemoteBytes)
        read = in_threads(self._read_run, runs, _PARALLEL_RUNS) if is_parallel else map(self._read_run, runs)
        return {name: data for run in read for name, data in run.items()}

    def _read_run(self, run: list[zips.ArchiveMember]) -> dict[str, bytes]:
        start = run[0].start
        held = HeldBytes(self._source, start, min(run[-1].end, start + _LONGEST_RUN, self._source.size))
        return {member.name: b"".join(zips.contents(held, member, limits.IN_MEMORY_BYTES)) for member in run}


class TarArchive(Archive):
    def __init__(self, path: Path, location: str) -> None:
        super().__init__(location)
        self._path = path

    def names(self) -> list[str]:
        return list(self._sizes)

    def size(self, member: str) -> int:
        return self._sizes[member]

    def entries(self) -> Iterator[tars.Entry]:
        with reading(self.location), self._path.open("rb") as file:
            yield from tars.entries(file)

    def stream(self, member: str) -> Iterator[bytes]:
        with reading(self.location):
            for entry in self.entries():
                if entry.name == member:
                    yield from entry.pieces
                    return
        raise KeyError(member)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return {entry.name: entry.size for entry in self.entries()}

    def _read_many(self, members: list[str]) -> dict[str, bytes]:
        wanted, found = set(members), {}
        for entry in self.entries():
            if entry.name in wanted and entry.size == self._sizes[entry.name]:
                found[entry.name] = b"".join(entry.pieces)
            if len(found) == len(wanted):
                break
        return found


def open_archive(file: DistFile, network: Network, downloads: Downloads, most_whole: int | None = None) -> Archive:
    if file.filename.endswith((".whl", ".zip")):
        return open_zip(file, network, downloads, most_whole)
    _refuse_whole(file, file.size, most_whole)
    return TarArchive(downloads.path(file), file.url)


def open_local(path: Path, location: str = "") -> Archive:
    opener = _open_local_zip if path.name.endswith((".whl", ".zip")) else TarArchive
    return opener(path, location or str(path))


def open_zip(file: DistFile, network: Network, downloads: Downloads, most_whole: int | None = None) -> ZipArchive:
    if not is_remote(file.url):
        return _open_local_zip(local_path(file.url), file.url)
    if not network.offline:
        try:
            return ZipArchive(RemoteBytes(network, file), file.url)
        except NoRangesError as refusal:
            # A wheel without a published hash has to be downloaded in any case.
            is_torch = file.filename.startswith("torch-") and file.sha256
            _refuse_whole(file, refusal.size or file.size, limits.WHOLE_TORCH_BYTES if is_torch else most_whole)
    return _open_local_zip(downloads.path(file), file.url)


def _refuse_whole(file: DistFile, size: int | None, most: int | None) -> None:
    if most and size and size > most:
        hint = "use a mirror that answers range requests or serves .metadata files"
        raise NetworkError(f"{file.url} can only be downloaded whole, and is too large for that", hint) from None


def unpack(path: Path, folder: Path) -> Path:
    """Unpack a source archive into `folder`, leaving out links and devices, and return the project's folder."""
    folder.mkdir(parents=True, exist_ok=True)
    total = 0
    with reading(path.name):
        for entry in open_local(path, path.name).entries():
            if (total := total + entry.size) > limits.SDIST_BYTES:
                raise ValueError(f"it unpacks to more than {limits.SDIST_BYTES >> 30} GiB")
            _write(entry.name, entry.pieces, folder.resolve())
    inside = list(folder.iterdir())
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


@contextmanager
def reading(location: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:
        hint = "exclude this version, or tell its publisher"
        raise BadMetadataError(f"cannot read {location}: {one_line(str(error))[:300]}", hint) from None


def _open_local_zip(path: Path, location: str) -> ZipArchive:
    try:
        return ZipArchive(LocalBytes(path), location)
    except OSError as error:
        raise cannot_read(location, error) from None


def _write(name: str, pieces: Iterable[bytes], folder: Path) -> None:
    path = (folder / name.replace("\\", "/")).resolve()
    if folder not in path.parents:
        raise ValueError(f"its member {name!r} lies outside it")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as file:
        file.writelines(pieces)
        file.seek(0)
        is_script = file.read(2) == b"#!"
    if is_script:
        path.chmod(0o755)
