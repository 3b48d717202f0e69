"""An sdist's requirements, without running any of its code."""

from __future__ import annotations

from collections.abc import Iterable

from accelres.index import limits
from accelres.index.archives.tars import Entry
from accelres.index.metadata.core import CoreMetadata, parse_core_metadata
from accelres.model.errors import InputError
from accelres.support.names import normalise
from accelres.support.text import decode, parse_toml


def search_sdist(name: str, entries: Iterable[Entry]) -> CoreMetadata | None:
    """None if only a build can tell. It reads no further than the answer."""
    stated: CoreMetadata | None = None
    egg_info: dict[str, bytes] = {}
    pyproject = b""
    for entry in entries:
        *folders, filename = entry.name.split("/")
        if _is_own_egg_info(folders, name):
            if filename in ("PKG-INFO", "requires.txt", "SOURCES.txt"):
                egg_info[filename] = _read(entry)
        elif len(folders) == 1 and filename == "PKG-INFO":
            stated = parse_core_metadata(_read(entry))
            if stated.is_static or stated.requires_dist:
                return stated
        elif found := _from_egg_info(egg_info, stated, complete=False):
            return found
        elif len(folders) == 1 and filename == "pyproject.toml":
            pyproject = _read(entry)
    return _from_egg_info(egg_info, stated, complete=True) or (stated and _from_pyproject(pyproject, stated))


def _is_own_egg_info(folders: list[str], name: str) -> bool:
    """Deeper ones, and those of other projects, are bundled code or test data."""
    return 1 < len(folders) < 5 and folders[-1].endswith(".egg-info") and normalise(folders[-1][:-9]) == name


def _read(entry: Entry) -> bytes:
    if entry.size > limits.METADATA_BYTES:
        raise ValueError(f"{entry.name} is larger than {limits.METADATA_BYTES // limits.MIB} MiB")
    return b"".join(entry.pieces)


def _from_egg_info(files: dict[str, bytes], stated: CoreMetadata | None, *, complete: bool) -> CoreMetadata | None:
    # setuptools writes no requires.txt when nothing is required, and then does not list one either.
    needs_nothing = (
        b".egg-info/requires.txt" not in files["SOURCES.txt"] if "SOURCES.txt" in files else complete and bool(files)
    )
    if "requires.txt" not in files and not needs_nothing:
        return None
    stated = stated or (parse_core_metadata(files["PKG-INFO"]) if "PKG-INFO" in files else None)
    if stated is None:
        return None
    requirements, extras = parse_requires_txt(decode(files.get("requires.txt", b"")))
    extras = tuple(dict.fromkeys(stated.extras + extras))
    return stated._replace(requires_dist=requirements or stated.requires_dist, extras=extras, is_static=False)


def parse_requires_txt(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Requirements and extras, from sections such as `[extra]`, `[:marker]` and `[extra:marker]`."""
    requirements, extras = [], []
    extra = marker = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("[") and line.endswith("]"):
            extra, _, marker = line[1:-1].partition(":")
            extras += [extra] if extra else []
        elif line and not line.startswith("#"):
            requirements.append(_conditional(line, marker, extra))
    return tuple(requirements), tuple(extras)


def _conditional(line: str, marker: str, extra: str) -> str:
    requirement, _, own = line.partition(" ;" if "://" in line else ";")
    conditions = [f"({text.strip()})" for text in (own, marker) if text] + ([f'extra == "{extra}"'] if extra else [])
    return f"{requirement.strip()} ; {' and '.join(conditions)}" if conditions else line


def _from_pyproject(data: bytes, stated: CoreMetadata) -> CoreMetadata | None:
    try:
        project = parse_toml(decode(data), "pyproject.toml")["project"]
        if {"dependencies", "optional-dependencies"} & set(project.get("dynamic", ())):
            return None
        groups = {"": project.get("dependencies", ()), **project.get("optional-dependencies", {})}
        lines = tuple(_conditional(line, "", extra) for extra, group in groups.items() for line in group)
    except (InputError, KeyError, TypeError, AttributeError):
        return None
    return stated._replace(requires_dist=lines, extras=tuple(filter(None, groups)), is_static=True)
