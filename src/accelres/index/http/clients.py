"""httpx clients, set up with the user's proxy and certificates."""

from __future__ import annotations

import os
import ssl
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from accelres.index.cache import lazy
from accelres.model.errors import HostError


class Clients:
    """Each client serves one request at a time, since a shared one polls all its connections for every request."""

    def __init__(self) -> None:
        self._idle: dict[str, list[httpx.Client]] = {}
        self.closed = False

    @contextmanager
    def borrow(self, origin: str) -> Iterator[httpx.Client]:
        idle = self._idle.setdefault(origin, [])
        try:
            client = idle.pop()
        except IndexError:
            client = self._open(origin)
        try:
            yield client
        finally:
            idle.append(client)
            if self.closed:
                self.close()

    def close(self) -> None:
        self.closed = True
        for idle in tuple(self._idle.values()):
            with suppress(IndexError):
                while True:
                    idle.pop().close()

    def _open(self, origin: str) -> httpx.Client:
        """Every setting of the connections to an origin is chosen here."""
        address = _proxy_for(origin)
        secure_proxy = address.startswith("https:")
        # Plain HTTP never uses its context, so it gets an empty one and no certificates are loaded.
        context = self._tls if origin.startswith("https:") or secure_proxy else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            proxy = httpx.Proxy(address, ssl_context=context if secure_proxy else None) if address else None
            return httpx.Client(verify=context, proxy=proxy, trust_env=False)
        except (ValueError, ImportError, httpx.InvalidURL):
            hint = "set HTTPS_PROXY to http://HOST:PORT; a SOCKS proxy needs the socksio package"
            raise HostError(f"cannot use the proxy that is set for {origin}", hint) from None

    @lazy
    def _tls(self) -> ssl.SSLContext:
        context = _trusted_certificates()
        # httpx sets the protocols for each connection, which frees a list that another thread may be copying.
        context.set_alpn_protocols(["http/1.1"])
        context.set_alpn_protocols = lambda alpn_protocols: None  # type: ignore[method-assign]
        return context


def _proxy_for(origin: str) -> str:
    """httpx can read these variables too, but then fails on a proxy or a NO_PROXY entry that is for another host."""
    scheme, _, host = origin.partition("://")
    proxies = urllib.request.getproxies()
    address = proxies.get(scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(host):
        return ""
    return address if "://" in address else f"http://{address}"


def _trusted_certificates() -> ssl.SSLContext:
    variable = next(filter(os.environ.get, ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE")), "")
    file, folder = os.environ.get(variable), os.environ.get("SSL_CERT_DIR") or None
    if file or folder:
        try:
            return ssl.create_default_context(cafile=file, capath=folder)
        except OSError as error:
            message = f"cannot load certificates from {file or folder}: {error.strerror or error}"
            raise HostError(message, f"point {variable or 'SSL_CERT_DIR'} at PEM certificates, or unset it") from None
    # On Linux, truststore would load these same certificates again for every connection.
    if sys.platform == "linux" and (context := ssl.create_default_context()).cert_store_stats()["x509_ca"]:
        return context
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
