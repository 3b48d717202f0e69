"""Read OSV records from a folder or a zip, as JSON or as YAML."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

import yaml

from accelres.index.advisories.records import OsvRecord, read_record
from accelres.model.errors import HostError, InputError
from accelres.support.text import MAX_FILE_BYTES, decode, read_bytes

DUMP = "https://storage.googleapis.com/osv-vulnerabilities/PyPI/all.zip"
"""OSV's own zip of every record about PyPI."""
_FETCH_AGAIN = f"OSV publishes its records as {DUMP}"
_SUFFIXES = (".json", ".yaml", ".yml")


def read_path(path: Path) -> dict[str, list[OsvRecord]]:
    """Return the records of each package in a folder, a zip or a single file."""
    if path.is_dir():
        files = (file for file in sorted(path.rglob("*")) if _is_record(file.relative_to(path)) and file.is_file())
        return _by_package(((str(file), read_bytes(file)) for file in files), str(path))
    if path.suffix.lower() in _SUFFIXES:
        return _by_package([(str(path), read_bytes(path))], str(path))
    return read_zip(path, str(path))


def read_zip(source: Path | io.BytesIO, name: str) -> dict[str, list[OsvRecord]]:
    try:
        with zipfile.ZipFile(source) as archive:
            return _by_package(_members(archive, name), name)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        message = f"cannot read advisories from {name}: {getattr(error, 'strerror', None) or error}"
        raise InputError(message, f"name a folder or a zip; {_FETCH_AGAIN}") from None


def _members(archive: zipfile.ZipFile, name: str) -> Iterator[tuple[str, bytes]]:
    for member in archive.infolist():
        if _is_record(PurePath(member.filename)):
            if member.file_size > MAX_FILE_BYTES:
                raise InputError(f"{member.filename} in {name} is larger than {MAX_FILE_BYTES >> 20} MiB", _FETCH_AGAIN)
            yield f"{name}/{member.filename}", archive.read(member)


def _is_record(path: PurePath) -> bool:
    return path.suffix.lower() in _SUFFIXES and not any(part.startswith(".") for part in path.parts)


def _by_package(files: Iterable[tuple[str, bytes]], source: str) -> dict[str, list[OsvRecord]]:
    records: dict[str, list[OsvRecord]] = {}
    for name, data in files:
        try:
            for record in _read(decode(data), is_json=name.lower().endswith(".json")):
                records.setdefault(record.package, []).append(record)
        except (ValueError, RecursionError, yaml.YAMLError) as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(f"{name} is not an OSV record: {reason}", "mend it, or fetch it again") from None
    if not records:
        raise HostError(f"{source} holds no advisory about a package of PyPI", _FETCH_AGAIN)
    return records


def _read(text: str, *, is_json: bool) -> list[OsvRecord]:
    # The base loader keeps a version such as 1.10 as text.
    document = json.loads(text) if is_json else yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return [record for each in (document if isinstance(document, list) else [document]) for record in read_record(each)]
