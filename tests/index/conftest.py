import os
import re
import shutil
import ssl
import subprocess
from contextlib import ExitStack

import pytest
from kit.index import Wheel, serve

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


@pytest.fixture
def tls(tmp_path):
    """A server's context. Its certificate is in `cert.pem`, and with its key in `both.pem`."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "both.pem").write_bytes((tmp_path / "cert.pem").read_bytes() + (tmp_path / "key.pem").read_bytes())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "both.pem")
    return context


@pytest.fixture
def user(project, host):
    """A project whose default index is `.server`, and whose `.lock()` is for a CPU."""
    project.server = host(Wheel("app", "1", ["lib"]), Wheel("lib", "1"))
    project.use_index(f"{project.server.url}/simple")
    project.env["ACCELRES_GPU"] = "none"

    def lock(requirements, options=""):
        project.write("requirements.in", requirements)
        return project.run(f"lock requirements.in {options}")

    project.lock = lock
    return project
