"""Tiny distributions, and package indexes on the loopback address that serve them, well or badly.

with serve({"simple": [Wheel("app", "1.0", ["lib>=2"]), Wheel("lib", "2.0")]}) as server:
    server.fail("/simple/lib/", status(503), times=2)
    lock_against(f"{server.url}/simple")
"""

import base64
import gzip
import hashlib
import io
import json
import re
import socket
import struct
import tarfile
import threading
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from packaging.utils import canonicalize_name

JSON_TYPE = "application/vnd.pypi.simple.v1+json"


@dataclass
class Distribution:
    name: str
    version: str
    requires: Sequence[str] = ()
    tag: str = "py3-none-any"
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    """Members to add, or to put in place of the generated ones."""
    extras: Sequence[str] = ()
    requires_python: str | None = None
    yanked: bool | str = False
    uploaded: str | None = None
    """A date or a time."""

    @property
    def module(self):
        return canonicalize_name(self.name).replace("-", "_")

    @cached_property
    def sha256(self):
        return hashlib.sha256(self.content).hexdigest()

    @property
    def metadata(self):
        return self.describe("2.2", self.requires)

    def describe(self, standard, requires):
        fields = [("Metadata-Version", standard), ("Name", self.name), ("Version", self.version)]
        fields += [("Requires-Python", self.requires_python)] if self.requires_python else []
        fields += [("Provides-Extra", extra) for extra in self.extras]
        fields += [("Requires-Dist", line) for line in requires]
        return "".join(f"{key}: {value}\n" for key, value in fields).encode()

    def save(self, folder):
        path = Path(folder) / self.filename
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.content)
        return path


class Wheel(Distribution):
    """Installable. A build tag goes in front of `tag`: `2-py3-none-any`."""

    @property
    def filename(self):
        return f"{self.module}-{self.version}-{self.tag}.whl"

    @cached_property
    def content(self):
        info = f"{self.module}-{self.version}.dist-info"
        tag = "-".join(self.tag.split("-")[-3:])
        members = _as_bytes({f"{self.module}/__init__.py": f'__version__ = "{self.version}"\n', **self.files})
        members.setdefault(f"{info}/METADATA", self.metadata)
        members.setdefault(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n".encode())
        rows = [f"{path},sha256={_record_digest(data)},{len(data)}\n" for path, data in members.items()]
        return zip_of({**members, f"{info}/RECORD": "".join(rows) + f"{info}/RECORD,,\n"})


@dataclass
class Sdist(Distribution):
    """`states` says where its requirements can be read: "PKG-INFO", "egg-info", or None for nowhere.

    Add a setup.py or a pyproject.toml to `files` to make it buildable.
    """

    states: str | None = "PKG-INFO"
    ending: str = ".tar.gz"

    @property
    def filename(self):
        return f"{self.module}-{self.version}{self.ending}"

    @cached_property
    def content(self):
        members = {"PKG-INFO": self.metadata if self.states == "PKG-INFO" else self.describe("1.1", ())}
        if self.states == "egg-info":
            listed = {"PKG-INFO": members["PKG-INFO"]}
            listed |= {"requires.txt": "\n".join(self.requires)} if self.requires else {}
            listed = {f"{self.module}.egg-info/{name}": data for name, data in listed.items()}
            members |= {**listed, f"{self.module}.egg-info/SOURCES.txt": "\n".join(listed)}
        members |= {f"{self.module}/__init__.py": "", **self.files}
        pack = zip_of if self.ending == ".zip" else tar_of
        return pack({f"{self.module}-{self.version}/{path}": data for path, data in members.items()})


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in members.items():
            archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, data in _as_bytes(members).items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mtime = len(data), 1_600_000_000
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)


def _as_bytes(members):
    return {path: data.encode() if isinstance(data, str) else data for path, data in members.items()}


def _record_digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


# A fault takes the request's handler and the healthy answer. It returns another answer, or None to hang up.


def status(code, body=b"", **headers):
    """`status(429, retry_after="1")`, `status(302, location=url)`, `status(200, "<html>...")`."""
    named = {key.replace("_", "-").title(): value for key, value in headers.items()}
    return lambda handler, healthy: Answer(code, body.encode() if isinstance(body, str) else body, named)


login_page = status(200, '<html><body><form><input type="password"></form></body></html>', content_type="text/html")


def reset(handler, healthy):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.connection.close()


def stall(handler, healthy):
    """Say nothing until the server stops. Set ACCELRES_HTTP_TIMEOUT low."""
    handler.server.stopping.wait()


def truncate(handler, healthy):
    handler.send(healthy, healthy.body[: len(healthy.body) // 2])


def corrupt(handler, healthy):
    return Answer(healthy.status, healthy.body[::-1], healthy.headers)


@dataclass
class Server:
    """Each folder is an index: `/FOLDER/PROJECT/` is a page, `/FOLDER/` a find-links page, `/FOLDER/FILE` a file."""

    folders: dict
    missing: int = 404
    """The status for an unknown path."""
    json: bool = False
    hashes: bool = True
    sidecars: str | None = None
    """`announced`, `unannounced` or None."""
    ranges: str | None = "all"
    """`all`, `explicit` (no suffix ranges) or None (the header is ignored)."""
    login: str | None = None
    """`user:password`, demanded of every request."""
    url: str = ""
    requests: list = field(default_factory=list)
    """The path of each request, unquoted."""
    headers: list = field(default_factory=list)
    """The headers of each request."""
    bytes_sent: int = 0
    faults: list = field(default_factory=list)

    def add(self, folder, *distributions):
        self.folders.setdefault(folder, []).extend(distributions)
        self.__dict__.pop("_paths", None)

    def fail(self, pattern, fault, times=None):
        """Apply the fault to paths in which the regular expression is found: always, or so many times."""
        self.faults.append([pattern, fault, float("inf") if times is None else times])

    def heal(self):
        self.faults.clear()

    def take_fault(self, path):
        for entry in self.faults:
            if entry[2] > 0 and re.search(entry[0], path):
                entry[2] -= 1
                return entry[1]
        return None

    def answer(self, path, headers):
        if self.login and headers.get("Authorization") != f"Basic {base64.b64encode(self.login.encode()).decode()}":
            return Answer(401, headers={"WWW-Authenticate": 'Basic realm="index"'})
        pages, files = self._paths
        if path.rstrip("/") in pages:
            answer = self._page(*pages[path.rstrip("/")], self.json and JSON_TYPE in headers.get("Accept", ""))
        elif path in files:
            answer = Answer(200, files[path].content, {"Content-Type": "application/octet-stream"})
        elif self.sidecars and path.endswith(".whl.metadata") and path.removesuffix(".metadata") in files:
            answer = Answer(200, files[path.removesuffix(".metadata")].metadata)
        else:
            return Answer(self.missing)
        answer.headers["ETag"] = f'"{hashlib.sha256(answer.body).hexdigest()[:16]}"'
        if headers.get("If-None-Match") == answer.headers["ETag"]:
            return Answer(304)
        return self._part(answer, headers.get("Range", "")) if self.ranges else answer

    @cached_property
    def _paths(self):
        pages, files = {}, {}
        for folder, distributions in self.folders.items():
            for distribution in distributions:
                files[f"/{folder}/{distribution.filename}"] = distribution
                for page in (f"/{folder}", f"/{folder}/{canonicalize_name(distribution.name)}"):
                    pages.setdefault(page, (folder, []))[1].append(distribution)
        return pages, files

    def _page(self, folder, distributions, as_json):
        entries = [self._entry(folder, distribution) for distribution in distributions]
        if as_json:
            name = canonicalize_name(distributions[0].name)
            body = json.dumps({"meta": {"api-version": "1.1"}, "name": name, "files": entries})
            return Answer(200, body.encode(), {"Content-Type": JSON_TYPE})
        body = "\n".join(["<!DOCTYPE html><html><body>", *map(_anchor, entries), "</body></html>"])
        return Answer(200, body.encode(), {"Content-Type": "text/html"})

    def _entry(self, folder, distribution):
        entry = {
            "filename": distribution.filename,
            "url": quote(f"/{folder}/{distribution.filename}"),
            "hashes": {"sha256": distribution.sha256} if self.hashes else {},
            "requires-python": distribution.requires_python,
            "size": len(distribution.content),
            "yanked": distribution.yanked,
        }
        if moment := distribution.uploaded:
            entry["upload-time"] = moment if "T" in moment else f"{moment}T12:00:00Z"
        if self.sidecars == "announced" and isinstance(distribution, Wheel):
            entry["core-metadata"] = {"sha256": hashlib.sha256(distribution.metadata).hexdigest()}
        return entry

    def _part(self, whole, header):
        whole.headers["Accept-Ranges"] = "bytes"
        if not header.startswith("bytes="):
            return whole
        size = len(whole.body)
        left, right = header.removeprefix("bytes=").split("-")
        if not left and self.ranges == "explicit":
            return Answer(416)
        part = range(size)[int(left) : int(right or size) + 1] if left else range(size)[-int(right) :]
        described = {"Content-Range": f"bytes {part.start}-{part.stop - 1}/{size}"}
        return Answer(206, whole.body[part.start : part.stop], whole.headers | described)


def _anchor(entry):
    attributes = {
        "href": entry["url"] + "".join(f"#{kind}={digest}" for kind, digest in entry["hashes"].items()),
        "data-requires-python": entry["requires-python"],
        "data-upload-time": entry.get("upload-time"),
        "data-yanked": {True: "", False: None}.get(entry["yanked"], entry["yanked"]),
        "data-core-metadata": entry.get("core-metadata") and f"sha256={entry['core-metadata']['sha256']}",
    }
    written = " ".join(f'{key}="{escape(value)}"' for key, value in attributes.items() if value is not None)
    return f"<a {written}>{escape(entry['filename'])}</a>"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        index, path = self.server.index, unquote(urlsplit(self.path).path)
        with self.server.lock:
            index.requests.append(path)
            index.headers.append(self.headers)
            fault = index.take_fault(path)
        answer = index.answer(path, self.headers)
        answer = fault(self, answer) if fault else answer
        if answer:
            self.send(answer, answer.body)
        else:
            self.close_connection = True

    def do_HEAD(self):
        self.do_GET()

    def send(self, answer, body):
        self.send_response(answer.status)
        for key, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            if value is not None:
                self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.index.bytes_sent += len(body)
            self.wfile.write(body)

    def handle(self):
        with suppress(OSError, ValueError):  # The client, or a fault, hung up.
            super().handle()

    def log_message(self, *arguments):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serve(folders, missing=404, *, tls=None, kind=Server, **options):
    """Yield a running `Server`, whose fields are the options. `tls` is a server's SSL context."""
    index = kind({folder: list(members) for folder, members in folders.items()}, missing, **options)
    with _Listener(("127.0.0.1", 0), _Handler) as listener:
        listener.index, listener.lock, listener.stopping = index, threading.Lock(), threading.Event()
        if tls:
            listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        index.url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, kwargs={"poll_interval": 0.005}, daemon=True).start()
        try:
            yield index
        finally:
            listener.stopping.set()
            listener.shutdown()
