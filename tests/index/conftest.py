import os
import re
from contextlib import ExitStack

import pytest
from kit.index import serve

from accelres.index.client import IndexConfig, PackageIndex
from accelres.model.target import Platform, Target


@pytest.fixture
def isolated(monkeypatch, tmp_path):
    """No installer settings, proxies or netrc of this machine, and short pauses between retries."""
    for name in list(os.environ):
        if re.match(r"(?i)PIP_|UV_|ACCELRES_|VIRTUAL_ENV|CONDA_|\w+_PROXY", name):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr("accelres.index.http.network._FIRST_PAUSE_SECONDS", 0)


@pytest.fixture
def host():
    """Start a server whose `/simple` index has these distributions."""
    with ExitStack() as stack:
        yield lambda *simple, folders=None, **options: stack.enter_context(
            serve(folders or {"simple": simple}, **options)
        )


@pytest.fixture
def client(isolated, tmp_path):
    """Open a PackageIndex on a server or a URL. Each is a new run, and all share one cache."""
    with ExitStack() as stack:

        def open_client(where, python="3.12", platform="linux", **options):
            url = f"{where.url}/simple" if hasattr(where, "url") else where
            config = IndexConfig(url, **{"cache_dir": tmp_path / "cache", **options})
            return stack.enter_context(PackageIndex(config, Target(python, Platform.parse(platform))))

        yield open_client


@pytest.fixture
def needs():
    """What the newest release of a project requires, as text."""

    def read(index, name="app"):
        listing = index.listing(name)
        return list(map(str, index.metadata(name, listing.versions[0], listing.files(0)[0]).dependencies))

    return read
