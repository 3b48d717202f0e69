"""Paths and URLs in requirements: what they point at, and what their file names tell."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from accelres.model.release import Direct
from accelres.support.names import is_name, normalise, split_extras

ARCHIVE_SUFFIXES = ".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar"
PROJECT_FILES = "pyproject.toml", "setup.py", "setup.cfg"

_SCHEME = r"(?i)([a-z][a-z0-9+]+):"
_GIT_TRANSPORTS = "https", "http", "ssh", "git", "file"


class UrlError(ValueError):
    """A URL is written wrongly, so the advice about names and ranges does not apply."""


class Located(NamedTuple):
    direct: Direct
    name: str = ""
    """The package's name, if `#egg=` or a wheel's file name gives it."""
    extras: tuple[str, ...] = ()
    hashes: tuple[str, ...] = ()


class WheelRelease(NamedTuple):
    name: str
    version: str


def is_url(text: str) -> bool:
    return re.match(_SCHEME, text) is not None or text.startswith(("${", "git+"))


def relative_path(path: str | Path, start: Path = Path()) -> str:
    """Write a path relative to `start`, in the form that a lock holds: `./app`, `../lib` or `.`."""
    try:
        relative = Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # On another Windows drive.
        return Path(path).as_posix()
    return relative if relative.partition("/")[0] in (".", "..") else f"./{relative}"


def path_of(location: str) -> Path:
    """Return the path that a plain path or a `file:` URL names."""
    if not unquote(location).isprintable():
        return Path(quote(location, errors="replace"))  # No such path is meant, and the system would choke on it.
    if not location.lower().startswith("file:"):
        return Path(os.path.expanduser(location))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    path = unquote(re.sub(r"(?i)^file:(//(localhost(?=/))?)?", "", location))
    return Path(path[1:] if re.match(r"/[A-Za-z]:[/\\]", path) else path)


def has_file(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113 (Path.is_file raises for a name that is too long)


def is_project(folder: Path) -> bool:
    return any(has_file(folder, name) for name in PROJECT_FILES)


def file_name(location: str) -> str:
    last = location.partition("?")[0].rstrip("/").rpartition("/")[2]
    return unquote(last) if is_url(location) else last


def wheel_release(filename: str) -> WheelRelease | None:
    parts = filename.removesuffix(".whl").split("-")
    if filename.endswith(".whl") and len(parts) in (5, 6) and is_name(parts[0]):
        return WheelRelease(normalise(parts[0]), parts[1])
    return None


def locate(text: str, *, editable: bool = False, base: Path = Path()) -> Located:
    """Parse a URL, or a path relative to `base`. Raise ValueError if nothing could be fetched from it."""
    if not text.isprintable():
        raise ValueError("it contains a control character")
    location, _, fragment = text.partition("#") if is_url(text) or "#egg=" in text else (text, "", "")
    fields = {key: unquote(value) for key, _, value in (field.partition("=") for field in fragment.split("&"))}
    direct = _direct(location, base)._replace(subdirectory=_subdirectory(fields.get("subdirectory", "")))
    if editable and direct.kind == "archive":
        raise UrlError("only a folder or a git URL can be editable")
    egg = re.match(r"([\w.-]*?)(?:-\d+\.[\w.]*)?(?:\[([\w.,\s-]*)\]|$|(?=[<>=!~]))", fields.get("egg", ""))
    name, extras = (normalise(egg[1]), split_extras(egg[2] or "")) if egg and is_name(egg[1]) else ("", ())
    if direct.kind == "archive" and file_name(direct.location).endswith(".whl") and "${" not in file_name(location):
        release = wheel_release(file_name(direct.location))
        if not release:
            raise ValueError("a wheel's file name has the form name-version-python-abi-platform.whl")
        name = release.name
    hashes = (fields["sha256"].lower(),) if re.fullmatch(r"[0-9a-fA-F]{64}", fields.get("sha256", "")) else ()
    return Located(direct._replace(editable=editable), name, extras, hashes)


def requirement_url(direct: Direct) -> str:
    """Return a URL that `locate` reads back as the same place from any working directory."""
    is_path = direct.is_local and "${" not in direct.location
    url = Path(direct.location).resolve().as_uri() if is_path else direct.location
    revision = f"@{quote(direct.revision, safe='/${}')}" if direct.revision else ""
    subdirectory = f"#subdirectory={quote(direct.subdirectory)}" if direct.subdirectory else ""
    return f"{'git+' if direct.kind == 'git' else ''}{url}{revision}{subdirectory}"


def _direct(location: str, base: Path) -> Direct:
    match = re.match(_SCHEME, location)
    scheme = match[1].lower() if match else ""
    if location.lower().startswith(("git+", "git://")):
        return _git(location)
    if scheme in ("http", "https") and re.match(r"\w+://[^/]", location):
        return Direct("archive", location.replace(" ", "%20"))
    if scheme not in ("", "file"):
        raise UrlError(f"only http(s), file and git URLs are supported, not `{scheme}:`")
    has_suffix = file_name(location).lower().endswith(ARCHIVE_SUFFIXES)
    if "${" in location and is_url(location):
        return Direct("archive" if has_suffix else "directory", location)
    path = base / path_of(location)
    return Direct("archive" if has_suffix else "directory", relative_path(path))


def _git(location: str) -> Direct:
    url = location[4:] if location.lower().startswith("git+") else location
    if scp := re.fullmatch(r"(?:ssh://)?([\w.-]+@[\w.-]+):(?!\d+/)/?(.*)", url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    match = re.fullmatch(r"((\w+)://[^/]*|\$\{\w+\})([^@]*)(?:@(.*))?", url)
    if not match or (match[2] and match[2].lower() not in _GIT_TRANSPORTS):
        raise UrlError("a git URL starts with git+https://, git+ssh:// or git+file://")
    if match[4] == "":
        raise ValueError("no revision follows the `@`")
    return Direct("git", match[1] + match[3], revision=unquote(match[4]) if match[4] else None)


def _subdirectory(text: str) -> str | None:
    parts = [part for part in text.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts or ":" in text or not text.isprintable():
        raise ValueError("its subdirectory lies outside the project")
    return "/".join(parts) or None
