"""httpx clients, set up with the user's proxy and certificates."""

import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from accelres.index.cache import lazy
from accelres.index.http.access import Access
from accelres.model.errors import HostError


class Clients:
    """A pool of clients. Each serves one request at a time, since a shared one polls all its connections for each."""

    def __init__(self, access: Access) -> None:
        self._access = access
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
        """Open a client for an origin, with its proxy and certificates."""
        address = self._access.proxy_for(origin)
        address = address if not address or "://" in address else f"http://{address}"
        if origin.startswith("https:"):
            context = self._unchecked if self._access.trusts(origin) else self._checked
        else:
            # Plain HTTP never uses its context, so it gets an empty one and no certificates are loaded.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            secure = self._checked if address.startswith("https:") else None
            proxy = httpx.Proxy(address, ssl_context=secure) if address else None
            return httpx.Client(verify=context, proxy=proxy, trust_env=False)
        except (ValueError, ImportError, httpx.InvalidURL):
            hint = "set HTTPS_PROXY, or pip's `proxy`, to http://HOST:PORT; a SOCKS proxy needs the socksio package"
            raise HostError(f"cannot use the proxy that is set for {origin}", hint) from None

    @lazy
    def _checked(self) -> ssl.SSLContext:
        context = _trusted_certificates(self._access.authorities)
        # Python 3.13 would refuse the many company authorities that state no key usage. pip accepts them.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return self._prepared(context)

    @lazy
    def _unchecked(self) -> ssl.SSLContext:
        return self._prepared(httpx.create_ssl_context(verify=False))

    def _prepared(self, context: ssl.SSLContext) -> ssl.SSLContext:
        if file := self._access.client_certificate:
            try:
                # With a password given, OpenSSL does not prompt for one.
                context.load_cert_chain(Path(file).expanduser(), password="")
            except OSError as error:
                hint = "point pip's `client-cert` or SSL_CLIENT_CERT at one PEM file with the certificate and plain key"
                raise HostError(f"cannot load the client certificate {file}: {error.strerror}", hint) from None
        # httpx sets the protocols for each connection, which frees a list that another thread may be copying.
        context.set_alpn_protocols(["http/1.1"])
        context.set_alpn_protocols = lambda alpn_protocols: None  # type: ignore[method-assign]
        return context


def _trusted_certificates(named: dict[str, str]) -> ssl.SSLContext:
    """Load the certificates to trust. OpenSSL's two variables replace the system's, and other settings add to them."""
    is_replaced = "SSL_CERT_FILE" in named or "SSL_CERT_DIR" in named
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_replaced else _system_certificates()
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    for path, setting in {path: setting for setting, path in reversed(named.items())}.items():
        is_folder = setting == "SSL_CERT_DIR" or Path(path).is_dir()
        try:
            context.load_verify_locations(*((None, path) if is_folder else (path, None)))
        except OSError as error:
            message = f"cannot load certificates from {path}: {error.strerror or error}"
            raise HostError(message, f"point {setting} at PEM certificates, or unset it") from None
    return context


def _system_certificates() -> ssl.SSLContext:
    # On Linux, truststore would load these same certificates again for every connection.
    if sys.platform == "linux" and (context := ssl.create_default_context()).cert_store_stats()["x509_ca"]:
        return context
    import certifi
    import truststore

    system = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # A slim image has no certificates, and pip works there with these.
    system.load_verify_locations(certifi.where())
    return system
