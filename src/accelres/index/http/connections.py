"""Open connections, with the user's proxies and certificates."""

from __future__ import annotations

import os
import ssl
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from accelres.index.once import Once
from accelres.model.errors import HostError

_SHORT_RECORD_BYTES = 4096


class _BatchingSocket(ssl.SSLSocket):
    """Reads every TLS record that has arrived, not just one: httpx's cost per read far exceeds that of decrypting."""

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        records = [super().recv(buflen, flags)]
        if len(records[0]) < _SHORT_RECORD_BYTES:
            return records[0]
        timeout, room = self.gettimeout(), buflen - len(records[0])
        self.settimeout(0)
        with suppress(ssl.SSLWantReadError):
            while room > 0 and records[-1]:
                records.append(super().recv(room))
                room -= len(records[-1])
        self.settimeout(timeout)
        return b"".join(records)

    def settimeout(self, value: float | None) -> None:
        if value != self.gettimeout():
            super().settimeout(value)


class Connections:
    """One httpx transport per connection: a shared pool rescans all its connections, under a lock, per request."""

    def __init__(self) -> None:
        self._idle: dict[str, list[httpx.HTTPTransport]] = {}
        self._certificates: Once[ssl.SSLContext] = Once()
        self._proxies: Once[str | None] = Once()
        self.closed = False

    @contextmanager
    def borrow(self, origin: str) -> Iterator[httpx.HTTPTransport]:
        idle = self._idle.setdefault(origin, [])
        try:
            transport = idle.pop()
        except IndexError:
            transport = self._open(origin)
        try:
            yield transport
        finally:
            idle.append(transport)
            if self.closed:
                transport.close()

    def close(self) -> None:
        self.closed = True
        for idle in tuple(self._idle.values()):
            for transport in tuple(idle):
                transport.close()

    def _open(self, origin: str) -> httpx.HTTPTransport:
        address = self._proxies.get(origin, lambda: _proxy_for(origin))
        secure_proxy = (address or "").startswith("https:")
        if origin.startswith("https:") or secure_proxy:
            context = self._certificates.get("", lambda: _shareable(_trusted_certificates()))
        else:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Never used, and spares loading certificates.
        try:
            proxy = httpx.Proxy(address, ssl_context=context if secure_proxy else None) if address else None
            return httpx.HTTPTransport(verify=context, proxy=proxy)
        except (ValueError, ImportError, httpx.InvalidURL):
            hint = "set HTTPS_PROXY to http://HOST:PORT; a SOCKS proxy needs the socksio package"
            raise HostError(f"cannot use the proxy that is set for {origin}", hint) from None


def _proxy_for(origin: str) -> str | None:
    scheme, _, host = origin.partition("://")
    proxies = urllib.request.getproxies()
    address = proxies.get(scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(host):
        return None
    return address if "://" in address else f"http://{address}"


def _shareable(context: ssl.SSLContext) -> ssl.SSLContext:
    """httpx sets the protocols for each connection, which frees a list that another thread may be copying."""
    context.set_alpn_protocols(["http/1.1"])
    context.set_alpn_protocols = lambda alpn_protocols: None  # type: ignore[method-assign]
    return context


def _trusted_certificates() -> ssl.SSLContext:
    named = [name for name in ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE") if os.environ.get(name)]
    file, folder = os.environ[named[0]] if named else None, os.environ.get("SSL_CERT_DIR") or None
    if file or folder:
        try:
            return _context(file, folder)
        except OSError as error:
            variable = named[0] if named else "SSL_CERT_DIR"
            message = f"cannot load certificates from {file or folder}: {error.strerror or error}"
            raise HostError(message, f"point {variable} at PEM certificates, or unset it") from None
    if sys.platform == "linux":
        # truststore would load these same certificates again for every connection.
        context = _context(None, None)
        if context.cert_store_stats()["x509_ca"]:
            return context
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _context(file: str | None, folder: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=file, capath=folder)
    context.sslsocket_class = _BatchingSocket
    return context
