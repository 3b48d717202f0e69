"""How the user's pip and uv get through to an index: certificates, proxy, trusted hosts and keyring."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from accelres.inputs.installers.files import pip_settings
from accelres.inputs.installers.indexes import ConfiguredIndex
from accelres.inputs.installers.table import PIP_SPELLINGS
from accelres.inputs.installers.terms import Terms
from accelres.model.errors import InputError
from accelres.support.names import variable_for

PIP_KEYS = ("cert", "client-cert", "proxy", "trusted-host", "keyring-provider", "timeout", "default-timeout", "retries")

# These are public buckets, which answer 403 for a key that they lack.
_BUCKETS = re.compile(r"download(-r2)?\.pytorch\.org|(.+\.)?(amd|radeon)\.com|(.+\.)?s3([.-][\w.-]+)?\.amazonaws\.com")
_CODE_ARTIFACT = re.compile(r".+\.d\.codeartifact\.[\w-]+\.amazonaws\.com")


class Access:
    def __init__(self, terms: Terms, trusted_hosts: Iterable[str] = ()) -> None:
        self._indexes = terms.indexes
        self.own = terms.of_user
        """Only the user's settings may name a proxy or a certificate, since those see the user's logins."""
        hosts = (*trusted_hosts, *terms.texts("allow-insecure-host"))
        self.trusted_hosts = tuple(dict.fromkeys(map(_host_and_port, hosts)))
        """The hosts whose certificates are not checked, as `HOST` or `HOST:PORT`."""
        self.uses_keyring = terms.text("keyring-provider") != "disabled"

    @property
    def client_certificate(self) -> str | None:
        return self.own.text("client-cert") or os.environ.get("SSL_CLIENT_CERT")

    @property
    def authorities(self) -> dict[str, str]:
        """The files and folders of authorities to trust, by the setting that names each."""
        variables = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        named = {name: os.environ.get(name) for name in variables} | {"pip's `cert`": self.own.text("cert")}
        return {setting: os.path.expanduser(path) for setting, path in named.items() if path}  # noqa: PTH111

    def proxy_for(self, origin: str) -> str:
        """Return an origin's proxy. httpx's own reading of the variables fails on entries meant for other hosts."""
        import urllib.request

        scheme, _, host = origin.partition("://")
        if (of_pip := self.own.text("proxy")) or self.own.is_on("no-proxy-env"):
            return of_pip
        if of_uv := self.own.text(f"{scheme}-proxy"):
            spared = {"no": ",".join(self.own.texts("no-proxy"))}
            return "" if urllib.request.proxy_bypass_environment(host, spared) else of_uv  # type: ignore[attr-defined]
        proxies = urllib.request.getproxies()
        address = proxies.get(scheme) or proxies.get("all")
        return "" if not address or urllib.request.proxy_bypass(host) else address

    def trusts(self, origin: str) -> bool:
        """Whether an `https` origin is a trusted host. A host without a port is trusted on every port."""
        authority = origin.partition("://")[2]
        host = re.sub(r":\d+$", "", authority)
        return bool({"*", host, f"{host}:443" if host == authority else authority} & set(self.trusted_hosts))

    def means_absent(self, url: str, status: int) -> bool:
        if status == 403 and _BUCKETS.fullmatch(urlsplit(url).hostname or ""):
            return True
        return any(status in index.ignored_statuses for index in self._holding(url))

    def authentication(self, url: str) -> str:
        """Return `always` or `never` if the index of this URL says when a login is to be sent."""
        # CodeArtifact serves nobody without a login, and its 404 would let a public package win.
        usual = "always" if _CODE_ARTIFACT.fullmatch(urlsplit(url).hostname or "") else ""
        return next((index.authenticate for index in self._holding(url) if index.authenticate), usual)

    def _holding(self, url: str) -> list[ConfiguredIndex]:
        return [index for index in self._indexes if url.startswith(_folder_of(index.url))]


def adopt_pip_settings(prefix: Path) -> None:
    """Apply an environment's pip.conf, although that environment is not active. The wrapper reads the other keys."""
    usual = pip_settings()
    for key, value in pip_settings(prefix).items():
        if key in PIP_KEYS or (key in PIP_SPELLINGS and "constraint" not in key and value != usual.get(key)):
            os.environ.setdefault(variable_for("pip", key), value)


def _host_and_port(written: str) -> str:
    """Return the `HOST` or `HOST:PORT` of a trusted host, which uv also accepts as a whole URL."""
    match = re.fullmatch(r"(?:https?://)?(?:[^/]*@)?(\*|(?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?)(?:/.*)?", written.lower())
    if not match:
        raise InputError(f"the trusted host {written!r} is not a host", "write HOST or HOST:PORT")
    return match[1]


def _folder_of(index: str) -> str:
    return re.sub(r"://[^/]*@", "://", index).partition("?")[0].rstrip("/") + "/"
