"""A lock as PEP 751's `pylock.toml`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from packaging.pylock import Pylock, PylockValidationError
from packaging.utils import parse_sdist_filename
from packaging.version import Version

from accelres.lock.formats.header import with_header
from accelres.lock.formats.pinning import needs_exact_pin
from accelres.lock.formats.safety import check_package, comment, local_path, saved_location
from accelres.model.errors import BadMetadataError, InputError
from accelres.model.lock import Lock, LockedPackage
from accelres.model.release import Direct, DistFile

Table = dict[str, Any]


def render_pylock(lock: Lock, folder: Path) -> str:
    markers = lock.target.markers()
    environment = " and ".join(f"{key} == '{markers[key]}'" for key in ("sys_platform", "platform_machine"))
    document: Table = {
        "lock-version": "1.0",
        "environments": [environment],
        "requires-python": f"=={markers['python_version']}.*",
        "created-by": "accelres",
    }
    ordered = sorted(lock.packages, key=lambda package: package.name)
    packages = [_package(package, lock, folder) for package in ordered if not package.provided]
    try:
        Pylock.from_dict(document | {"packages": packages})
    except PylockValidationError as error:
        hint = "an index lists a file that PEP 751 does not allow; try another version, or use requirements.lock"
        raise BadMetadataError(f"cannot write a valid pylock file: {error}", hint) from None
    tables = [_table(document), *(f"[[packages]]\n{_table(package)}" for package in packages)]
    body = "\n".join(tables) if packages else _table(document | {"packages": []})
    indexes = {
        "index-url": lock.index_url and saved_location(lock.index_url, folder),
        "extra-index-urls": [saved_location(url, folder) for url in lock.extra_index_urls],
        "find-links": [saved_location(location, folder) for location in lock.find_links],
        "no-index": lock.no_index,
    }
    return with_header(lock._replace(hashed=True), body, _without_blanks(indexes))


def _package(package: LockedPackage, lock: Lock, folder: Path) -> Table:
    check_package(package)
    table: Table = {"name": package.name, "version": package.version}
    ours: Table = {}
    direct = package.direct
    if direct and direct.kind != "archive":
        # The specification forbids a version beside a source tree, which may come to hold another.
        ours["version"] = table.pop("version")
        table["vcs" if direct.kind == "git" else "directory"] = _source_tree(direct, folder)
    else:
        files = _hashed_files(package)
        wheels = [file for file in files if file.is_wheel]
        sdist = next((file for file in files if _is_standard_sdist(file, package)), None)
        if direct or needs_exact_pin(package, lock) or not (wheels or sdist):
            # Only an `archive` entry makes pip replace another build of the same version.
            archive = _file(files[0]._replace(url=direct.location) if direct else files[0], folder)
            del archive["name"]
            table["archive"] = _without_blanks(archive | {"subdirectory": direct and direct.subdirectory})
            ours["from-index"] = not direct
        else:
            table |= {"sdist": sdist and _file(sdist, folder), "wheels": [_file(file, folder) for file in wheels]}
    ours |= {
        "extras": list(package.extras),
        "find-links": package.find_links and saved_location(package.find_links, folder),
        "compiled": package.compiled,
        "via": [comment(source) for source in package.via],
    }
    return _without_blanks(table | {"tool": _without_blanks({"accelres": _without_blanks(ours)})})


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


def _file(file: DistFile, folder: Path) -> Table:
    described = {"name": file.filename, **_where(file.url, folder), "size": file.size}
    return {key: value for key, value in described.items() if value is not None} | {"hashes": {"sha256": file.sha256}}


def _where(location: str, folder: Path) -> Table:
    return {"url" if local_path(location) is None else "path": saved_location(location, folder)}


def _without_blanks(table: Table) -> Table:
    return {key: value for key, value in table.items() if value}


def _table(table: Table) -> str:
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
