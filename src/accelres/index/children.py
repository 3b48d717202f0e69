"""Give a uv or pip that accelres starts the indexes, the access and the limits that accelres itself has."""

import os
import ssl
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from accelres.index.addresses import Addresses, is_remote, local_path
from accelres.index.configuration import IndexConfig
from accelres.index.http.access import Access
from accelres.index.http.keyrings import keyring_programs
from accelres.index.http.network import Network
from accelres.inputs.installers.indexes import with_login
from accelres.model.cutoff import NO_LIMIT, Cutoff
from accelres.model.errors import NetworkError


def child_variables(config: IndexConfig, scratch: Path, *, fetches: bool = True) -> dict[str, str]:
    """Return the variables for a child, which gets no index unless it `fetches`. An empty one is to be left unset.

    URLs go in variables, since anyone can read a command line.
    """
    with closing(Network(Addresses(config.logins, config.own_hosts), config)) as network:
        variables = _access_variables(network.access, scratch)
        if not fetches:
            return variables | {"UV_FIND_LINKS": "", "PIP_FIND_LINKS": ""}
        default = _reachable(config.index_url, network) if config.index_url else ""
        extra = [_reachable(url, network) for url in config.extra_index_urls]
        links = [_reachable(url, network) for url in config.find_links]
    # A date that only fixes a lock's day does not bind the tools of a build. The user's own limit still does.
    limit = config.installers.of_user.exclude_newer if config.spares_undated else config.exclude_newer
    limit = _instant(limit) if limit else ""
    variables |= {
        **dict.fromkeys(("UV_DEFAULT_INDEX", "PIP_INDEX_URL"), default),
        **dict.fromkeys(("UV_INDEX", "PIP_EXTRA_INDEX_URL"), " ".join(extra)),
        **dict.fromkeys(("UV_INDEX_URL", "UV_EXTRA_INDEX_URL"), ""),
        "UV_FIND_LINKS": ",".join(links),
        "PIP_FIND_LINKS": " ".join(links),
        "UV_EXCLUDE_NEWER": limit or NO_LIMIT,
        "PIP_UPLOADED_PRIOR_TO": limit,
    }
    if extra and config.of_pip.issuperset(config.extra_index_urls) and not (limit and any(map(is_remote, extra))):
        # pip's extra index is often a partial mirror, which lacks the version that a build asks for.
        variables["UV_INDEX_STRATEGY"] = "unsafe-first-match"
    if config.installers.is_on("require-build-hashes"):
        variables["UV_REQUIRE_BUILD_HASHES"] = "1"
    return variables


def child_flags(config: IndexConfig, tool: str, built: Sequence[str] = ()) -> list[str]:
    """Return the limits that have no variable, for a child that fetches what the `built` packages need."""
    flags = [f"--only-binary={name}" for name in config.installers.only_binary]
    flags += [f"--no-binary={name}" for name in built if flags]
    if tool == "uv":
        limits = config.exclude_newer_package.items()
        flags += [f"--exclude-newer-package={name}={_instant(limit)}" for name, limit in limits]
    return flags


def _instant(limit: str) -> str:
    return limit if limit == NO_LIMIT else f"{Cutoff.parse(limit).text}Z"


def _reachable(written: str, network: Network) -> str:
    """Return a location with its secrets, and with the login that accelres would send there."""
    addresses = network.addresses
    url = addresses.admit(written)
    if not is_remote(url):
        return local_path(url).as_uri()
    real = addresses.reveal(url)
    has_password = bool((addresses.login(real) or ("", ""))[1])
    if not has_password and network.access.uses_keyring and keyring_programs():
        # A refusal of this request makes the network ask the keyring. uv would do so only for some URLs.
        with suppress(NetworkError):
            network.request(f"{url.rstrip('/')}/setuptools/", lambda _: None, optional=True)
    login = addresses.login(real)
    return with_login(real, *login) if login else real


def _access_variables(access: Access, scratch: Path) -> dict[str, str]:
    """Spell the access for both tools. uv reads none of pip's settings, nor the system's authorities on Linux."""
    variables = {
        **dict.fromkeys(("PIP_TRUSTED_HOST", "UV_INSECURE_HOST"), " ".join(access.trusted_hosts)),
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), access.own.text("proxy")),
        "SSL_CLIENT_CERT": os.path.expanduser(access.client_certificate or ""),  # noqa: PTH111
    }
    named = access.authorities
    files = [path for path in map(Path, named.values()) if path.is_file()]
    if named.keys().isdisjoint(("SSL_CERT_FILE", "SSL_CERT_DIR")) and (named or sys.platform == "linux"):
        import certifi

        files += map(Path, filter(None, (ssl.get_default_verify_paths().cafile, certifi.where())))
    if files:
        bundle = scratch / "authorities.pem"
        bundle.write_bytes(b"\n".join(file.read_bytes() for file in dict.fromkeys(files)))
        variables |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), str(bundle))
    variables["SSL_CERT_DIR"] = os.pathsep.join(path for path in named.values() if Path(path).is_dir())
    return {name: value for name, value in variables.items() if value}
