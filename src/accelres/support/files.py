"""Find the cache folder, and write any file whole or not at all."""

import contextlib
import os
import sys
import time
from pathlib import Path

from accelres.model.errors import HostError
from accelres.support.process import find_program


def default_cache_dir() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local") / "accelres" / "cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "accelres"


def uv_binary() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        found = find_program("uv")
    if found is None:
        raise HostError("uv is not installed", "reinstall accelres, which depends on it")
    return found


def write_atomically(path: Path, data: bytes, *, durable: bool = True, allowed: int = 0o7777) -> None:
    """Write a file so that a reader, or a crash, finds either the old bytes or the new.

    A cache can be rebuilt, so it passes `durable=False` and skips the wait for the disk. The file keeps its owner,
    and those of its permissions that are `allowed`, which are in force before any byte is written.
    """
    real = Path(os.path.realpath(path))
    scratch = real.with_name(f".{real.name}.{os.urandom(4).hex()}.tmp")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        old = real.stat() if real.exists() else None
        mode = old.st_mode & allowed if old else None
        first_mode = 0o666 & (allowed if mode is None else mode)
        with open(scratch, "wb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
            if old and sys.platform != "win32":
                with contextlib.suppress(OSError):  # Only root can give a file away, but others may set its group.
                    os.fchown(file.fileno(), -1, old.st_gid)
                    os.fchown(file.fileno(), old.st_uid, -1)
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            scratch.chmod(mode)
        rename_over(scratch, real)
    except BaseException as error:
        with contextlib.suppress(OSError):
            scratch.unlink()
        if isinstance(error, OSError):
            hint = "check free space and permissions; the file is as it was"
            raise HostError(f"cannot write {path}: {error.strerror or error}", hint) from None
        raise


def rename_over(source: Path, target: Path) -> None:
    """Rename a file over another. Windows refuses while another program has either open, so this waits a little."""
    for pause in (0.01, 0.05, 0.25, 0.5, 1, 2) if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def hash_file(path: Path) -> str:
    import hashlib  # `run` loads this module and hashes nothing.

    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            hasher.update(chunk)
    return hasher.hexdigest()
