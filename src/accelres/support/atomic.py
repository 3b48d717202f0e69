"""Replace a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from accelres.model.errors import HostError


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Readers and crashes see the old bytes or the new. Caches, which can heal, pass `durable=False`."""
    real = Path(os.path.realpath(path))
    scratch = real.with_name(f".{real.name}.{os.urandom(4).hex()}.tmp")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            scratch.chmod(real.stat().st_mode)
        scratch.replace(real)
    except BaseException as error:
        with contextlib.suppress(OSError):
            scratch.unlink()
        if isinstance(error, OSError):
            hint = "check free space and permissions; the file is as it was"
            raise HostError(f"cannot write {path}: {error.strerror or error}", hint) from None
        raise
