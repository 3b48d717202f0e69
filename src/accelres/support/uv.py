"""The uv executable that is installed with accelres."""

from __future__ import annotations

from accelres.model.errors import HostError


def uv_binary() -> str:
    import shutil

    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        found = shutil.which("uv")
    if found is None:
        raise HostError("uv is not installed", "reinstall accelres, which depends on it")
    return found
