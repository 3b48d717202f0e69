"""A lock as a requirements file that pip 23 and uv install with no flags."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from accelres.lock.formats.header import COMPILED_NOTE, with_header
from accelres.lock.formats.pinning import can_hold_hashes, needs_exact_pin
from accelres.lock.formats.safety import check_package, comment, local_path, relative, safe_url, saved_location
from accelres.model.lock import Lock, LockedPackage
from accelres.model.release import Direct

_PLAIN_PATH = r"(?:[A-Za-z0-9._/+:-]|\$\{[A-Z0-9_]+\})+"


def render_requirements(lock: Lock, folder: Path) -> str:
    packages = sorted((package for package in lock.packages if not package.provided), key=lambda each: each.name)
    for package in packages:
        check_package(package)
    lock = lock._replace(hashed=lock.hashed and all(map(can_hold_hashes, packages)))
    options = "".join(f"{line}\n" for line in _options(lock, packages, folder))
    entries = "".join(_entry(package, lock) for package in packages)
    return with_header(lock, f"{options}\n{entries}" if options else entries)


def _options(lock: Lock, packages: list[LockedPackage], folder: Path) -> Iterator[str]:
    if lock.no_index:
        yield "--no-index"
    if lock.index_url:
        yield f"--index-url {_option_value(lock.index_url, Path())}"
    for url in lock.extra_index_urls:
        yield f"--extra-index-url {_option_value(url, Path())}"
    for location in lock.find_links:
        # Of all paths in a requirements file, installers take only these from the file's own folder.
        yield f"--find-links {_option_value(location, folder)}"
    for package in packages:
        if package.find_links:
            yield f"--find-links {_option_value(package.find_links, folder)}  # for {package.name}"


def _option_value(location: str, folder: Path) -> str:
    saved = saved_location(location, folder)
    if "://" in saved or re.fullmatch(_PLAIN_PATH, saved):
        return saved
    return f'"{saved}"' if re.fullmatch(r"[\w ./+:()-]+", saved) else f"file:{quote(saved, errors='replace')}"


def _entry(package: LockedPackage, lock: Lock) -> str:
    name = f"{package.name}[{','.join(package.extras)}]" if package.extras else package.name
    notes = []
    if package.direct:
        line = _direct_line(name, package.direct)
        notes.append(f"is {name}=={package.version}")
    else:
        line = f"{name}{'===' if needs_exact_pin(package, lock) else '=='}{package.version}"
    if lock.hashed:
        digests = dict.fromkeys(file.sha256 for file in package.files if file.sha256)
        line += "".join(f" \\\n    --hash=sha256:{digest}" for digest in digests)
    if package.compiled:
        notes.append(COMPILED_NOTE)
    if len(package.via) == 1:
        notes.append(f"via {comment(package.via[0])}")
    elif package.via:
        notes += ["via", *(f"  {comment(source)}" for source in package.via)]
    return "\n    # ".join([line, *notes]) + "\n"


def _direct_line(name: str, direct: Direct) -> str:
    fragment = f"#subdirectory={quote(direct.subdirectory, errors='replace')}" if direct.subdirectory else ""
    if direct.kind == "git":
        url = Path(direct.location).absolute().as_uri() if direct.is_local else direct.location.removeprefix("git+")
        revision = f"@{quote(direct.revision, errors='replace')}" if direct.revision else ""
        return f"{name} @ git+{safe_url(url)}{revision}{fragment}"
    path = local_path(direct.location)
    if path is None:
        return (
            f"-e {safe_url(direct.location)}" if direct.editable else f"{name} @ {safe_url(direct.location)}{fragment}"
        )
    if direct.kind == "directory" and direct.subdirectory:
        path, fragment = f"{path}/{direct.subdirectory}", ""
    path = relative(path, Path())
    if fragment or not re.fullmatch(_PLAIN_PATH, path):
        # The one spelling of an awkward path that pip and uv agree on.
        path = f"file:{quote(path, errors='replace')}{fragment}"
    return f"-e {path}" if direct.editable else path
