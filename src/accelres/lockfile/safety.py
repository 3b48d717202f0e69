"""What may enter a lock, in either form: nothing that an installer could misread, no secret and no absolute path."""

import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from accelres.inputs.locations import relative_path
from accelres.knowledge.vocabulary import in_family
from accelres.model.errors import BadMetadataError
from accelres.model.lock import Lock, LockedPackage
from accelres.support.names import NAME
from accelres.support.untrusted import one_line, without_credentials
from accelres.support.versions import has_label

VERSION = (
    r"(?:[0-9]+!)?[0-9]+(?:\.[0-9]+)*(?:[-_.]?(?:a|b|c|rc|alpha|beta|pre|preview)[-_.]?[0-9]*)?"
    r"(?:-[0-9]+|[-_.]?(?:post|rev|r)[-_.]?[0-9]*)?(?:[-_.]?dev[-_.]?[0-9]*)?(?:\+[A-Za-z0-9]+(?:[-_.][A-Za-z0-9]+)*)?"
)
_SHA256 = r"[0-9a-f]{64}"
_UNSAFE_IN_URL = r"[^A-Za-z0-9._~%:/?@!$&()*+,=\[\]{}-]+"


def check_package(package: LockedPackage) -> None:
    """Refuse a name, version or hash that an installer could read as anything else."""
    checks = [
        ("name", NAME, package.name),
        ("version", VERSION, package.version),
        *(("extra", NAME, extra) for extra in package.extras),
        *(("SHA-256 digest", _SHA256, file.sha256) for file in package.files if file.sha256),
    ]
    for what, pattern, text in checks:
        if not re.fullmatch(pattern, text):
            raise BadMetadataError(
                f"{text!r} is not a valid {what}, so {package.name!r} cannot be locked",
                "the index or the package's metadata is damaged; try another version or index",
            )


def comment(text: str) -> str:
    return text if text.isprintable() and "@" not in text else one_line(text.encode(errors="replace").decode())


def safe_url(url: str) -> str:
    """Quote a URL so that it is one word, without credentials, a fragment or anything that ends a requirement."""
    return re.sub(_UNSAFE_IN_URL, lambda match: quote(match[0], safe="", errors="replace"), without_credentials(url))


def local_path(location: str) -> str | None:
    """Return the path that a location names, or None for a remote one. A URL with `${VAR}` counts as remote."""
    if "://" not in location:
        return location
    if location.startswith("file://") and "${" not in location:
        path = unquote(urlsplit(location).path)
        return path[1:] if re.match(r"/[A-Za-z]:", path) else path
    return None


def relative(path: str | Path, start: Path) -> str:
    """Return a POSIX path from `start`. It begins with a dot, so that it cannot be read as a name or an option."""
    return str(path) if str(path).startswith("${") else relative_path(path, start)


def saved_location(location: str, folder: Path) -> str:
    """Return a URL or path as a lock in `folder` holds it."""
    path = local_path(location)
    return safe_url(location) if path is None else relative(path, folder)


def loaded_location(location: str, folder: Path) -> str:
    """Turn a location saved in a lock in `folder` into one relative to the working directory."""
    return location if "://" in location or location.startswith("${") else relative(folder / location, Path())


def needs_exact_pin(package: LockedPackage, lock: Lock) -> bool:
    """Whether the pin needs `===`. With `torch==2.2.1`, installers would keep an installed `2.2.1+cu118`."""
    return bool(lock.build) and in_family(package.name) and not (package.direct or has_label(package.version))


def is_source_tree(package: LockedPackage) -> bool:
    return package.direct is not None and package.direct.kind != "archive"


def lacks_no_hash(package: LockedPackage) -> bool:
    """Whether the package has a hash, or else has no file to hash."""
    return package.provided or is_source_tree(package) or any(file.sha256 for file in package.files)
