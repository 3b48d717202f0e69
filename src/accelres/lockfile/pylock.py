"""Read any PEP 751 `pylock.toml`, and write a lock as one."""

import re
from pathlib import Path
from typing import Any

from packaging.pylock import Package, PackageArchive, PackageSdist, PackageWheel, Pylock, PylockValidationError
from packaging.utils import parse_sdist_filename
from packaging.version import Version

from accelres.inputs.locations import file_name
from accelres.lockfile.header import RELOCK, strings, with_header
from accelres.lockfile.parts import locked_extras, locked_groups
from accelres.lockfile.safety import (
    check_package,
    comment,
    loaded_location,
    local_path,
    needs_exact_pin,
    saved_location,
)
from accelres.model.demand import MAIN, Part, extra_part, group_part
from accelres.model.errors import BadMetadataError, InputError
from accelres.model.finding import Place
from accelres.model.lock import Lock, LockedPackage, Via
from accelres.model.release import Direct, DistFile
from accelres.model.target import Target
from accelres.support.text import parse_toml

Table = dict[str, Any]

# PEP 751 has no default extras. This group stands for every part, so that a plain installer takes the whole file.
_WHOLE_LOCK = "whole-lock"


def parse_pylock_packages(text: str, file: str, target: Target | None = None) -> tuple[LockedPackage, ...]:
    """Read the packages of a pylock file, except unversioned source trees and those whose marker excludes `target`."""
    try:
        document = Pylock.from_dict(parse_toml(text, file))
    except PylockValidationError as error:
        raise InputError(f"not a valid pylock file: {error}", RELOCK, Place(file)) from None
    groups = {"extras": frozenset[str](), "dependency_groups": frozenset(document.default_groups or ())}
    packages: dict[str, LockedPackage] = {}
    for entry in document.packages:
        try:
            if target and entry.marker and not entry.marker.evaluate({**target.markers(), **groups}, "lock_file"):
                continue
            package = _package(entry, Path(file).parent)
            if package.version:
                check_package(package)
                packages.setdefault(package.name, package)
        except (BadMetadataError, TypeError, ValueError, KeyError, AttributeError):
            raise InputError(f"the entry for {entry.name} is damaged", RELOCK, _place(text, file, entry.name)) from None
    return tuple(packages[name] for name in sorted(packages))


def _place(text: str, file: str, name: str) -> Place:
    position = text.find(f'name = "{name}"')
    return Place(file, text.count("\n", 0, position) + 1 if position >= 0 else None)


def _package(entry: Package, folder: Path) -> LockedPackage:
    ours: dict[str, Any] = (entry.tool or {}).get("accelres", {})
    direct = None
    listed = [*(entry.wheels or ()), entry.sdist, entry.archive]
    files = tuple(_file(file, folder) for file in listed if file)
    if entry.vcs:
        location = entry.vcs.url or (folder / (entry.vcs.path or "")).resolve().as_uri()
        direct = Direct("git", location, revision=entry.vcs.commit_id, subdirectory=entry.vcs.subdirectory)
    elif entry.directory:
        location = loaded_location(entry.directory.path, folder)
        direct = Direct("directory", location, bool(entry.directory.editable), None, entry.directory.subdirectory)
    elif entry.archive and not ours.get("from-index"):
        location = entry.archive.url or loaded_location(entry.archive.path or "", folder)
        direct = Direct("archive", location, subdirectory=entry.archive.subdirectory)
    return LockedPackage(
        name=entry.name,
        version=str(entry.version or ours.get("version", "")),
        files=files,
        via=Via.parse(strings(ours.get("via", []))),
        extras=strings(ours.get("extras", [])),
        direct=direct,
        find_links=loaded_location(ours["find-links"], folder) if "find-links" in ours else None,
        compiled=bool(ours.get("compiled")),
        prebuilt=str(ours.get("prebuilt", "")) or None,
        parts=tuple(map(Part.parse, strings(ours.get("needed-for", [str(MAIN)])))),
    )


def _file(file: PackageWheel | PackageSdist | PackageArchive, folder: Path) -> DistFile:
    url = file.url or (folder / (file.path or "")).resolve().as_uri()
    filename = file_name(url) if isinstance(file, PackageArchive) else file.filename
    return DistFile(filename, url, file.hashes.get("sha256", "").lower() or None, file.size)


def render_pylock(lock: Lock, folder: Path) -> str:
    markers = lock.target.markers()
    environment = " and ".join(f"{key} == '{markers[key]}'" for key in ("sys_platform", "platform_machine"))
    document: Table = {
        "lock-version": "1.0",
        "environments": [environment],
        "requires-python": f"=={markers['python_version']}.*",
        "created-by": "accelres",
    }
    if _part_markers(lock):
        parts = {"extras": list(locked_extras(lock)), "dependency-groups": list(locked_groups(lock))}
        document |= _without_blanks(parts) | {"default-groups": [_WHOLE_LOCK]}
    ordered = sorted(lock.packages, key=lambda package: package.name)
    packages = [_package_table(package, lock, folder) for package in ordered if not package.provided]
    body = render_tables(document, packages)
    indexes = {
        "index-url": lock.index_url and saved_location(lock.index_url, folder),
        "extra-index-urls": [saved_location(url, folder) for url in lock.extra_index_urls],
        "find-links": [saved_location(location, folder) for location in lock.find_links],
        "no-index": lock.no_index,
    }
    return with_header(lock._replace(hashed=True), body, _without_blanks(indexes))


def render_tables(document: Table, packages: list[Table]) -> str:
    """Write the top-level keys and the packages, after checking them against PEP 751."""
    try:
        Pylock.from_dict(document | {"packages": packages})
    except PylockValidationError as error:
        hint = "an index lists a file that PEP 751 does not allow; try another version, or use requirements.lock"
        raise BadMetadataError(f"cannot write a valid pylock file: {error}", hint) from None
    tables = [_table(document), *(f"[[packages]]\n{_table(package)}" for package in packages)]
    return "\n".join(tables) if packages else _table(document | {"packages": []})


def _part_markers(lock: Lock) -> dict[Part, str]:
    markers = {extra_part(extra): f"'{extra}' in extras" for extra in locked_extras(lock)}
    return markers | {group_part(group): f"'{group}' in dependency_groups" for group in locked_groups(lock)}


def source_table(package: LockedPackage, lock: Lock, folder: Path) -> Table:
    """Return the keys that say what a package is and where its files are."""
    check_package(package)
    table: Table = {"name": package.name, "version": package.version}
    direct = package.direct
    if direct and direct.kind != "archive":
        # The specification forbids a version beside a source tree, which may come to hold another.
        del table["version"]
        table["vcs" if direct.kind == "git" else "directory"] = _source_tree(direct, folder)
    else:
        files = _hashed_files(package)
        wheels = [file for file in files if file.is_wheel]
        sdist = next((file for file in files if _is_standard_sdist(file, package)), None)
        if direct or needs_exact_pin(package, lock) or not (wheels or sdist):
            # Only an `archive` entry makes pip replace another build of the same version.
            archive = _file_table(files[0]._replace(url=direct.location) if direct else files[0], folder)
            del archive["name"]
            table["archive"] = _without_blanks(archive | {"subdirectory": direct and direct.subdirectory})
        else:
            table["sdist"] = sdist and _file_table(sdist, folder)
            table["wheels"] = [_file_table(file, folder) for file in wheels]
    return _without_blanks(table)


def _package_table(package: LockedPackage, lock: Lock, folder: Path) -> Table:
    source = source_table(package, lock, folder)
    table: Table = {"name": package.name, "version": source.get("version")}
    parts = {part._replace(member="") for part in package.parts}
    if MAIN not in parts:
        conditions = [marker for part, marker in _part_markers(lock).items() if part in parts]
        table["marker"] = " or ".join([*conditions, f"'{_WHOLE_LOCK}' in dependency_groups"])
    ours: Table = {
        "version": "version" not in source and package.version,
        "from-index": "archive" in source and not package.direct,
        "extras": list(package.extras),
        "find-links": package.find_links and saved_location(package.find_links, folder),
        "compiled": package.compiled,
        "prebuilt": package.prebuilt,
        "needed-for": package.parts != (MAIN,) and list(map(str, package.parts)),
        "via": [comment(source) for source in package.via.lines()],
    }
    return _without_blanks(table | source | {"tool": _without_blanks({"accelres": _without_blanks(ours)})})


def _hashed_files(package: LockedPackage) -> list[DistFile]:
    files = [file for file in package.files if file.sha256 and (file.url or package.direct)]
    if not files:
        raise InputError(
            f"a pylock file must hold the address and hash of every archive, and {package.name} has none",
            "lock without --no-hashes, or write requirements.lock",
        )
    return files


def _is_standard_sdist(file: DistFile, package: LockedPackage) -> bool:
    try:
        return parse_sdist_filename(file.filename) == (package.name, Version(package.version))
    except ValueError:
        return False


def _source_tree(direct: Direct, folder: Path) -> Table:
    if direct.kind == "git":
        source = {"type": "git", **_where(direct.location.removeprefix("git+"), folder), "commit-id": direct.revision}
    else:
        source = {"path": saved_location(direct.location, folder), "editable": direct.editable}
    return _without_blanks(source | {"subdirectory": direct.subdirectory})


def _file_table(file: DistFile, folder: Path) -> Table:
    described = {"name": file.filename, **_where(file.url, folder), "size": file.size}
    return {key: value for key, value in described.items() if value is not None} | {"hashes": {"sha256": file.sha256}}


def _where(location: str, folder: Path) -> Table:
    return {"url" if local_path(location) is None else "path": saved_location(location, folder)}


def _without_blanks(table: Table) -> Table:
    return {key: value for key, value in table.items() if value}


def _table(table: Table) -> str:
    """Write a table in the layout of saved locks.

    tomlkit lays out and escapes otherwise, which would change the bytes and the body digest of every saved lock.
    """
    lines = []
    for key, value in table.items():
        if key == "wheels":
            lines += ["wheels = [", *(f"    {_value(wheel)}," for wheel in value), "]"]
        elif key == "tool":
            lines.append(f"tool.accelres = {_value(value['accelres'])}")
        else:
            lines.append(f"{key} = {_value(value)}")
    return "".join(f"{line}\n" for line in lines)


def _value(value: object) -> str:
    if isinstance(value, str):
        # `#` is escaped too, so that the body digest can tell comments without parsing TOML.
        text = value.encode(errors="replace").decode()
        return '"' + re.sub(r'[^ -~]|["\\#]', lambda match: f"\\U{ord(match[0]):08X}", text) + '"'
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_value(item)}" for key, item in value.items()) + " }"
    return str(value).lower()
