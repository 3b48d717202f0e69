"""Locks on disk: finding, reading and rendering them, in whichever format their name selects.

The pylock format is imported on first use, because `packaging.pylock` takes two Python start-ups to load.
"""

import re
from pathlib import Path

from accelres.lockfile.foreign import parse_foreign_pins
from accelres.lockfile.header import body_digest, has_header, parse_header, recorded_body_digest
from accelres.lockfile.other_tools import parse_tool_pins
from accelres.lockfile.requirements import parse_requirements_lock, render_requirements
from accelres.lockfile.safety import loaded_location
from accelres.model.errors import InputError
from accelres.model.lock import Lock, LockedPackage
from accelres.model.target import Target
from accelres.support.text import read_text, reject_merge_markers

DEFAULT_LOCK = "requirements.lock"
TOOL_LOCKS = ("uv.lock", "poetry.lock")


def is_pylock(path: str | Path) -> bool:
    name = Path(path).name.lower()
    return name.startswith("pylock") and name.endswith(".toml")


def is_lock(text: str) -> bool:
    """Whether accelres wrote this text as a lock."""
    return has_header(text)


def is_tool_lock(text: str) -> bool:
    """Whether this text is a lock that uv or Poetry wrote, whatever the file's name."""
    return "[[package]]" in text and re.search(r"(?m)^(version = \d+|\[metadata\])[ \t]*(#.*)?$", text) is not None


def was_edited(text: str) -> bool:
    """Whether anything that an installer reads has changed since accelres wrote it."""
    return recorded_body_digest(text) != body_digest(text)


def read_header(path: str | Path) -> Lock:
    """Read a lock without its packages."""
    return parse_lock(read_text(path), str(path), header_only=True)


def parse_lock(text: str, file: str, *, header_only: bool = False) -> Lock:
    if "<<<<<<<" in text or ">>>>>>>" in text:
        reject_merge_markers(text, file)
    if not _holds_toml(text, file):
        return parse_requirements_lock(text, file, header_only=header_only)
    lock, folder = parse_header(text, file), Path(file).parent
    lock = lock._replace(
        index_url=lock.index_url and loaded_location(lock.index_url, folder),
        extra_index_urls=tuple(loaded_location(url, folder) for url in lock.extra_index_urls),
        find_links=tuple(loaded_location(location, folder) for location in lock.find_links),
    )
    if header_only:
        return lock._replace(packages=())
    from accelres.lockfile.pylock import parse_pylock_packages

    packages = (*lock.packages, *parse_pylock_packages(text, file))
    return lock._replace(packages=tuple(sorted(packages, key=lambda package: package.name)))


def read_pins(path: str | Path, target: Target | None = None) -> tuple[LockedPackage, ...]:
    """Read the packages of our lock, a pinned requirements file, any pylock file, or uv's or Poetry's lock.

    `target` decides the markers in other tools' files. uv's and Poetry's locks cannot be read without it.
    """
    text, file = read_text(path), str(path)
    if is_lock(text):
        return parse_lock(text, file).packages
    if target and is_tool_lock(text):
        return parse_tool_pins(text, file, target)
    if _holds_toml(text, file):
        from accelres.lockfile.pylock import parse_pylock_packages

        return parse_pylock_packages(text, file, target)
    return parse_foreign_pins(text, file, target)


def _holds_toml(text: str, file: str) -> bool:
    return is_pylock(file) or "\nlock-version = " in text


def render_lock(lock: Lock, path: str | Path) -> str:
    if not is_pylock(path):
        return render_requirements(lock, Path(path).parent)
    from accelres.lockfile.pylock import render_pylock

    return render_pylock(lock, Path(path).parent)


def lock_path(output_file: str | None, profile: str | None) -> Path:
    """Return where a lock is written. Pass `profile`, a name or a file, when each of several needs its own lock."""
    path = Path(output_file or DEFAULT_LOCK)
    if not path.name:
        raise InputError(f"{output_file!r} is not a file name", f"name the lock itself, as in -o {DEFAULT_LOCK}")
    if is_pylock(path) and not re.fullmatch(r"pylock(\.[^.]+)?\.toml", path.name):
        raise InputError(f"installers do not accept a lock named {path.name}", "use pylock.toml or pylock.NAME.toml")
    if profile is None:
        return path
    label = re.sub(r"[^\w-]+", "-", Path(profile).stem if Path(profile).is_file() else profile)
    separator = "-" if is_pylock(path) and path.stem != "pylock" else "."
    return path.with_name(f"{path.stem}{separator}{label}{path.suffix}")


def in_other_format(path: Path) -> Path | None:
    """Return the name that a lock with one of the usual names has in the other format."""
    if match := re.fullmatch(r"pylock(\.[^.]+)?\.toml", path.name):
        return path.with_name(f"requirements{match[1] or ''}.lock")
    match = re.fullmatch(r"requirements(\.[^.]+)?\.lock", path.name)
    return path.with_name(f"pylock{match[1] or ''}.toml") if match else None


def find_locks(folder: Path = Path()) -> list[Path]:
    """Find our locks under their usual names, the default name first."""
    patterns = (DEFAULT_LOCK, "requirements*.lock", "pylock.toml", "pylock.*.toml")
    found = dict.fromkeys(path for pattern in patterns for path in sorted(folder.glob(pattern)))
    return [path for path in found if path.is_file() and is_lock(read_text(path))]
