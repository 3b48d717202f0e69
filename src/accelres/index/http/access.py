"""How the user's pip and uv get through to an index: certificates, proxy, trusted hosts and keyring."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from accelres.index.configuration import pip_settings, uv_settings
from accelres.model.errors import InputError
from accelres.support.names import variable_for

PIP_KEYS = ("cert", "client-cert", "proxy", "trusted-host", "keyring-provider", "timeout", "default-timeout", "retries")

# These are public buckets, which answer 403 for a key that they lack.
_BUCKETS = re.compile(r"download(-r2)?\.pytorch\.org|(.+\.)?(amd|radeon)\.com|(.+\.)?s3([.-][\w.-]+)?\.amazonaws\.com")


class Access(NamedTuple):
    trusted_hosts: tuple[str, ...] = ()
    """The hosts whose certificates are not checked, as `HOST` or `HOST:PORT`."""
    pip: Mapping[str, str] = {}
    """The values of `PIP_KEYS` that are set."""
    uses_keyring: bool = True
    ignored_statuses: tuple[tuple[str, int], ...] = ()
    """An index, and a status by which it says that it lacks a project."""

    @classmethod
    def read(
        cls, trusted_hosts: Iterable[str] = (), ignored_statuses: Iterable[tuple[str, int]] = (), root: Path = Path()
    ) -> Access:
        """Read the installers' settings, and add them to those that accelres was given."""
        files, uv = pip_settings(), uv_settings(root)
        pip = {key: value for key in PIP_KEYS if (value := os.environ.get(variable_for("pip", key)) or files.get(key))}
        ambient = f"{pip.get('trusted-host', '')} {os.environ.get('UV_INSECURE_HOST', '')}".split()
        hosts = (*trusted_hosts, *ambient, *(host for layer in uv for host in layer.trusted_hosts))
        return cls(
            tuple(dict.fromkeys(map(_host_and_port, hosts))),
            pip,
            "disabled" not in (pip.get("keyring-provider"), os.environ.get("UV_KEYRING_PROVIDER")),
            (*ignored_statuses, *(pair for layer in uv for pair in layer.ignored_statuses)),
        )

    @property
    def client_certificate(self) -> str | None:
        return self.pip.get("client-cert") or os.environ.get("SSL_CLIENT_CERT")

    def trusts(self, origin: str) -> bool:
        """Whether an `https` origin is a trusted host. A host without a port is trusted on every port."""
        authority = origin.partition("://")[2]
        host = re.sub(r":\d+$", "", authority)
        return bool({"*", host, f"{host}:443" if host == authority else authority} & set(self.trusted_hosts))

    def means_absent(self, url: str, status: int) -> bool:
        if status == 403 and _BUCKETS.fullmatch(urlsplit(url).hostname or ""):
            return True
        return any(status == code and url.startswith(_folder_of(index)) for index, code in self.ignored_statuses)

    def installer_variables(self) -> dict[str, str]:
        """Return the variables that give a child pip or uv the same access. uv reads none of pip's settings."""
        proxy = self.pip.get("proxy")
        variables = {
            **dict.fromkeys(("PIP_TRUSTED_HOST", "UV_INSECURE_HOST"), " ".join(self.trusted_hosts)),
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy),
            "SSL_CERT_FILE": os.environ.get("SSL_CERT_FILE") or self.pip.get("cert"),
            "SSL_CLIENT_CERT": self.client_certificate,
            "UV_KEYRING_PROVIDER": "subprocess" if self.pip.get("keyring-provider") == "subprocess" else None,
        }
        return {name: os.path.expanduser(value) for name, value in variables.items() if value}  # noqa: PTH111


def adopt_pip_access(prefix: Path) -> None:
    """Apply the access settings in an environment's pip.conf, although that environment is not active."""
    for key, value in pip_settings(prefix).items():
        if key in PIP_KEYS:
            os.environ.setdefault(variable_for("pip", key), value)


def _host_and_port(written: str) -> str:
    """Return the `HOST` or `HOST:PORT` of a trusted host, which uv also accepts as a whole URL."""
    match = re.fullmatch(r"(?:https?://)?(?:[^/]*@)?(\*|(?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?)(?:/.*)?", written.lower())
    if not match:
        raise InputError(f"the trusted host {written!r} is not a host", "write HOST or HOST:PORT")
    return match[1]


def _folder_of(index: str) -> str:
    return re.sub(r"://[^/]*@", "://", index).partition("?")[0].rstrip("/") + "/"
