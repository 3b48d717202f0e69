"""Whole files: downloaded, hashed and checked."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from accelres.index import limits
from accelres.index.addresses import cannot_read, is_remote, local_path
from accelres.index.cache import ABANDONED_SECONDS, Cache, Once, lazy
from accelres.index.http.network import Network
from accelres.index.http.replies import DamagedReplyError, Reply
from accelres.model.errors import HostError, InputError, NetworkError
from accelres.model.progress import Progress
from accelres.model.release import DistFile
from accelres.support.files import hash_file
from accelres.support.untrusted import one_line

_BAR_FROM_BYTES = 2**20


class Downloads:
    def __init__(self, network: Network, cache: Cache, progress: Progress) -> None:
        self._network = network
        self._cache = cache
        self._progress = progress
        self._paths: Once[Path] = Once()
        self._digests: Once[str] = Once()
        self._partials: set[Path] = set()

    def close(self) -> None:
        """Remove partial downloads, since the daemon threads that write them will not get to."""
        for partial in self._partials.copy():
            _discard(partial)
        if "_scratch" in vars(self):
            self._scratch.cleanup()

    @lazy
    def _scratch(self) -> TemporaryDirectory[str]:
        """A temporary folder for downloads that the cache cannot hold."""
        return TemporaryDirectory(prefix="accelres-")

    def sha256(self, file: DistFile) -> str:
        return file.sha256 or self._digests.get(file, lambda: self._known_digest(file) or self._hash(file))

    def path(self, file: DistFile) -> Path:
        """Return a local copy of the file, with its hash checked. It may be the cache's, so do not change it."""
        return self._paths.get(file, lambda: self._obtain(file))

    def place(self, file: DistFile, digest: str | None) -> Path:
        """Return where the cache keeps the file that has this hash."""
        return Path(self._cache.location("files", digest or "")) / _plain_name(file)

    def _obtain(self, file: DistFile) -> Path:
        if not is_remote(file.url):
            check_digest(file, self.sha256(file._replace(sha256=None)))
            return local_path(file.url)
        digest = file.sha256 or self._known_digest(file)
        kept = self.place(file, digest)
        # It is read again only if its size or its times have changed since it was hashed.
        with contextlib.suppress(InputError):
            if digest and (self._known_digest(_on_disk(kept)) or self._hash(_on_disk(kept))) == digest:
                return kept
        self._cache.mark()
        try:
            return self._download(file, kept.parent.parent)
        except OSError:
            try:
                return self._download(file, Path(self._scratch.name))
            except OSError as error:
                message = f"cannot write {file.filename}: {error.strerror or error}"
                raise HostError(message, "check free space and permissions") from None

    def _download(self, file: DistFile, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        stem = f".{Path(self._cache.location('files', file.url)).name}"
        partial = folder / f"{stem}.{os.urandom(8).hex()}.tmp"
        self._partials.add(partial)
        try:
            with partial.open("wb") as sink:
                digest = self._network.request(file.url, lambda reply: self._receive(file, reply, sink))
            path = folder / Path(self._cache.location("files", digest)).name / _plain_name(file)
            path.parent.mkdir(exist_ok=True)
            try:
                partial.replace(path)
            except FileNotFoundError:
                path.stat()  # Another run finished the same file first, and swept ours away.
        finally:
            _discard(partial)
        self._remember(_on_disk(path), digest)
        _sweep(folder, stem)
        return path

    def _hash(self, file: DistFile) -> str:
        if is_remote(file.url):
            return self._network.request(file.url, lambda reply: self._receive(file, reply, None))
        try:
            digest = hash_file(local_path(file.url))
        except OSError as error:
            raise cannot_read(file.url, error) from None
        self._remember(file, digest)
        return digest

    def _remember(self, local: DistFile, digest: str) -> None:
        self._cache.put("digests", self._network.addresses.cache_key(local), (digest, "", 0.0))

    def _known_digest(self, file: DistFile) -> str | None:
        """Return a file's cached digest.

        An old one is confirmed by the headers, since the file may have been replaced.
        """
        key = self._network.addresses.cache_key(file)
        entry: Any = self._cache.get("digests", key)
        if not entry:
            return None
        digest, validator, checked = entry
        if is_remote(file.url) and not self._cache.is_fresh(checked):
            if not validator or validator != self._network.request(file.url, _validator, method="HEAD"):
                return None
            self._cache.put("digests", key, (digest, validator, time.time()))
        return str(digest)

    def _receive(self, file: DistFile, reply: Reply, sink: BinaryIO | None) -> str:
        if reply.status != 200:
            raise reply.refusal()
        if sink:
            sink.seek(0)
            sink.truncate()
        watch_end = file.is_wheel and not reply.is_delimited
        hasher, size, ending = hashlib.sha256(), 0, b""
        for chunk in self._with_bar(file, reply):
            hasher.update(chunk)
            size, ending = size + len(chunk), ending[-(2**16) :] + chunk if watch_end else b""
            if sink:
                sink.write(chunk)
        if not size or (watch_end and b"PK\x05\x06" not in ending) or (not file.sha256 and size < (file.size or 0)):
            raise DamagedReplyError("the file is cut short")
        digest = hasher.hexdigest()
        check_digest(file, digest)
        if not file.sha256:
            self._cache.put(
                "digests", self._network.addresses.cache_key(file), (digest, _validator(reply), time.time())
            )
        return digest

    def _with_bar(self, file: DistFile, reply: Reply) -> Iterable[bytes]:
        total = reply.length or file.size
        progress = self._progress if (total or _BAR_FROM_BYTES) >= _BAR_FROM_BYTES else Progress()
        with progress.task(file.filename, total, in_bytes=True) as advance:
            for chunk in reply.chunks(limits.DOWNLOAD_BYTES):
                advance(len(chunk))
                yield chunk


def _on_disk(path: Path) -> DistFile:
    return DistFile(path.name, path.as_uri())


def _sweep(folder: Path, finished: str) -> None:
    """Remove what killed runs left: parts of the file that is now whole, and parts that stopped growing long ago."""
    for partial in folder.glob(".*.tmp"):
        with contextlib.suppress(OSError):
            if partial.name.startswith(finished) or time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                partial.unlink()


def _discard(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def check_digest(file: DistFile, digest: str) -> None:
    if file.sha256 and file.sha256 != digest:
        message = f"{file.url} has the SHA-256 hash {digest}, not the expected {file.sha256}"
        raise NetworkError(message, "the file was damaged or replaced; try again, then tell the index's owner")


def _plain_name(file: DistFile) -> str:
    if file.filename.strip(".") == "" or any(character in file.filename for character in "/\\:\0"):
        raise NetworkError(f"{one_line(file.filename)!r} is not a plain file name", "check where it comes from")
    return file.filename


def _validator(reply: Reply) -> str:
    marks = reply.headers.get("etag") or reply.headers.get("last-modified")
    return f"{marks} {reply.length}" if marks and reply.status == 200 else ""
