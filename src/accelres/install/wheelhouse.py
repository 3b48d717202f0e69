"""Place and find what no index would list in a wheelhouse: files that a lock names by URL, and git commits."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from accelres.index.addresses import is_remote, local_path
from accelres.inputs.locations import file_name
from accelres.model.errors import NetworkError
from accelres.model.lock import LockedPackage
from accelres.support.untrusted import without_credentials

REFILL_HINT = "run `accelres download` for this lock where there is a network, and copy its folder here"


def is_elsewhere(package: LockedPackage) -> bool:
    """Tell whether the lock names the package by an address that cannot be reached without a network."""
    return package.direct is not None and (package.direct.kind == "git" or is_remote(package.direct.location))


def place_of(package: LockedPackage) -> str:
    """Return the package's path in a wheelhouse. Sources get a folder each, since two may both be `main.zip`."""
    direct = package.direct
    assert direct is not None
    if direct.kind == "git":
        return f"sources/{package.name}/{direct.revision}"
    name = file_name(direct.location)
    return name if name.endswith(".whl") else f"sources/{package.name}/{name}"


def find(package: LockedPackage, locations: Iterable[str]) -> str:
    """Return the package's URL in the first folder that has it, or else at a remote location, which is not checked."""
    place, locations = place_of(package), sorted(locations, key=is_remote)
    for location in locations:
        if is_remote(location):
            if package.direct and package.direct.kind != "git":
                return f"{location.rstrip('/')}/{quote(place)}"
        elif (path := local_path(location) / place).exists():
            return path.absolute().as_uri()
    raise NetworkError(f"{place} is not in {' or '.join(locations) or 'any --find-links folder'}", REFILL_HINT)


def copy_checkout(source: Path, target: Path) -> None:
    """Copy a checkout with its history and submodules, which builds need, but without git's copies of a password."""
    partial = target.with_name(f".{target.name}.tmp")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(source, partial, symlinks=True)
    for head in list((partial / ".git").rglob("HEAD")):
        if (settings := head.with_name("config")).is_file():
            settings.write_text(without_credentials(settings.read_text("utf-8")), "utf-8")
            shutil.rmtree(head.with_name("logs"), ignore_errors=True)
            head.with_name("FETCH_HEAD").unlink(missing_ok=True)
    shutil.rmtree(target, ignore_errors=True)
    partial.replace(target)
