"""Plain data on disk, in a form that loads without parsing."""

from __future__ import annotations

import contextlib
import marshal
import os
import zlib
from hashlib import blake2b
from pathlib import Path

from accelres import __version__
from accelres.model.errors import HostError
from accelres.support.files import write_atomically

FORMAT = "v1"
_MARSHAL_VERSION = 4
_CHECKSUM_BYTES = 4


def pack(value: object) -> bytes:
    """Bytes for `marshal.loads` on every supported Python."""
    return marshal.dumps(value, _MARSHAL_VERSION)  # type: ignore[arg-type]


class Cache:
    """Damage is a miss, and a cache that cannot be written is no error. Keys are stored only as digests."""

    def __init__(self, directory: Path | str) -> None:
        # Entries hold conclusions as well as facts, so each release of accelres keeps its own.
        self._root = str(Path(directory).absolute() / f"{FORMAT}-{__version__}")

    def get(self, kind: str, key: str) -> object | None:
        try:
            with open(self.location(kind, key), "rb", buffering=0) as file:  # noqa: PTH123 (Path is slower)
                data = memoryview(file.read())
            body = data[_CHECKSUM_BYTES:]
            if _checksum(body) != data[:_CHECKSUM_BYTES]:
                return None
            value: object = marshal.loads(body)
        except (OSError, ValueError, EOFError, TypeError):
            return None
        return value

    def put(self, kind: str, key: str, value: object) -> None:
        body = pack(value)
        with contextlib.suppress(HostError):
            write_atomically(Path(self.location(kind, key)), _checksum(body) + body, durable=False)

    def location(self, kind: str, key: str) -> str:
        digest = blake2b(key.encode(errors="backslashreplace"), digest_size=16).hexdigest()
        return f"{self._root}{os.sep}{kind}{os.sep}{digest}"


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
