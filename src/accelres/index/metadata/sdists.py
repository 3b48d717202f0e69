"""An sdist's requirements, without running any of its code."""

import re
from collections.abc import Iterable

from accelres.index import limits
from accelres.index.archives.tars import Entry
from accelres.index.metadata.core import CoreMetadata, parse_core_metadata
from accelres.index.metadata.setup_scripts import for_any_platform, literal_requirements
from accelres.model.errors import InputError
from accelres.support.names import normalise
from accelres.support.text import decode, parse_toml

_FURTHER_BYTES = 8 * limits.MIB
"""How far past recorded requirements `setup.py` is looked for."""


def search_sdist(name: str, entries: Iterable[Entry]) -> CoreMetadata | None:
    """Find an sdist's metadata, reading no further than needed. Return None if only a build can tell."""
    stated = recorded = None
    egg_info: dict[str, bytes] = {}
    top: dict[str, bytes] = {}
    further = 0
    for entry in entries:
        *folders, filename = entry.name.split("/")
        if _is_own_egg_info(folders, name):
            if filename in ("PKG-INFO", "requires.txt", "SOURCES.txt"):
                egg_info[filename] = _read(entry)
            continue
        if len(folders) == 1 and filename == "PKG-INFO":
            stated = parse_core_metadata(_read(entry))
            if stated.is_static:
                return stated
            recorded = stated if stated.requires_dist else recorded
        elif len(folders) == 1 and filename in ("pyproject.toml", "setup.py", "setup.cfg"):
            top[filename] = _read(entry)
        recorded = recorded or _from_egg_info(egg_info, stated, complete=False)
        further += entry.size if recorded else 0
        if recorded and ("setup.py" in top or further > _FURTHER_BYTES):
            break
    recorded = recorded or _from_egg_info(egg_info, stated, complete=True)
    if recorded and "setup.py" in top:
        return recorded._replace(requires_dist=for_any_platform(recorded.requires_dist, top["setup.py"]))
    return recorded or (
        stated and (_from_pyproject(top.get("pyproject.toml", b""), stated) or _from_script(top, stated))
    )


def _is_own_egg_info(folders: list[str], name: str) -> bool:
    """Whether this is the project's own `.egg-info`. Deeper ones and other projects' are bundled code or test data."""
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
    """Read the requirements and extras of a requires.txt, with sections such as `[extra]` and `[extra:marker]`."""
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


def _from_script(files: dict[str, bytes], stated: CoreMetadata) -> CoreMetadata | None:
    """Read the requirements from a plain `setup()` call, if no other file adds to them."""
    others = files.get("setup.cfg", b"") + files.get("pyproject.toml", b"")
    if "setup.py" not in files or re.search(rb"install.requires|extras.require|dependencies|requires.dist", others):
        return None
    declared = literal_requirements(files["setup.py"])
    if declared is None:
        return None
    groups = {"": declared.dependencies or (), **(declared.extras or {})}
    lines = tuple(_conditional(line.text, "", extra) for extra, group in groups.items() for line in group)
    python = stated.requires_python or declared.python_range
    return stated._replace(requires_dist=lines, extras=tuple(filter(None, groups)), requires_python=python)
