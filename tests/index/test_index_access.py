"""Where pip gets through to an index, so does accelres."""

import os
import socket
import ssl
import subprocess
import sys
import time

import pytest
from kit.index import Answer, Wheel, status
from kit.project import closed_port

from accelres.index.children import child_variables
from accelres.index.configuration import IndexConfig
from accelres.index.http.access import Access
from accelres.inputs.installers.entries import entries_of
from accelres.inputs.installers.terms import Terms
from accelres.inputs.toml_nodes import Node
from accelres.model.errors import HostError, InputError, NetworkError, UnreachableError

APP = Wheel("app", "1", ["lib"])
DEVPI = {"X-DEVPI-SERVER-VERSION": "6.22.0"}
posix = pytest.mark.skipif(os.name != "posix", reason="uses a shell")


@pytest.fixture
def pip_conf(isolated, tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return lambda lines: (tmp_path / "pip.conf").write_text(f"[global]\n{lines}\n")


def test_pips_authority_and_client_certificate(host, client, needs, tls, pip_conf, tmp_path):
    tls.load_verify_locations(tmp_path / "cert.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    server = host(APP, tls=tls)
    pip_conf(f"cert = {tmp_path}/cert.pem")
    with pytest.raises(NetworkError):
        needs(client(server))
    pip_conf(f"cert = {tmp_path}/cert.pem\nclient-cert = {tmp_path}/key.pem")
    with pytest.raises(HostError, match="client certificate"):
        needs(client(server))
    pip_conf(f"cert = {tmp_path}/cert.pem\nclient-cert = {tmp_path}/both.pem")
    assert needs(client(server)) == ["lib"]


def test_only_a_trusted_host_goes_unchecked(host, client, needs, tls, pip_conf):
    server = host(APP, tls=tls)
    pip_conf("trusted-host =\n  elsewhere.example\n  127.0.0.1:1")
    with pytest.raises(UnreachableError, match="CERTIFICATE"):
        needs(client(server))
    assert needs(client(server, trusted_hosts=(server.url,))) == ["lib"]
    pip_conf("trusted-host =\n  elsewhere.example\n  127.0.0.1")
    assert needs(client(server, refresh=True)) == ["lib"]
    with pytest.raises(InputError, match="not a host"):
        needs(client(server, refresh=True, trusted_hosts=("a b",)))


def test_pips_proxy_carries_requests_and_reaches_uv(host, client, needs, pip_conf, tmp_path):
    proxy = host(APP)
    pip_conf(f"proxy = {proxy.url}\ntrusted-host = a.example")
    assert needs(client(f"{closed_port()}/simple")) == ["lib"]
    variables = child_variables(IndexConfig(None), tmp_path)
    assert (variables["HTTPS_PROXY"], variables["UV_INSECURE_HOST"]) == (proxy.url, "a.example")


@posix
@pytest.mark.parametrize("user_name", ["", "me@"])
def test_the_keyring_is_asked_once_after_a_401(host, client, needs, pip_conf, tmp_path, monkeypatch, user_name):
    server = host(APP, login="me:s3cret")
    script = tmp_path / "keyring"
    answers = """--mode*) echo '{"username": "me", "password": "s3cret"}';; get) echo s3cret;;"""
    script.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\ncase $1 in {answers} esac\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    url = f"{server.url}/simple".replace("://", f"://{user_name}")
    assert needs(client(url)) == ["lib"]
    (asked,) = (tmp_path / "asked").read_text().splitlines()
    assert f"{server.url}/simple/" in asked
    pip_conf("keyring-provider = disabled")
    with pytest.raises(NetworkError, match="401"):
        needs(client(url, refresh=True))


def test_403_means_absent_only_where_that_is_known(host, client):
    bucket, public = host(missing=403), host(APP)
    extra = (f"{bucket.url}/simple",)
    with pytest.raises(UnreachableError) as failure:
        client(public, extra_index_urls=extra).listing("app")
    assert "ignore-error-codes" in failure.value.hint
    table = Node.parse(f"[[index]]\nurl = '{extra[0]}'\nignore-error-codes = [403]", "uv.toml")
    assert client(public, extra_index_urls=extra, terms=Terms(entries_of(table, "user"))).listing("app").versions
    known = ["https://repo.amd.com/a/", "https://wheels.s3.us-east-2.amazonaws.com/a/", "https://notamd.com/a/"]
    assert [Access(Terms()).means_absent(url, 403) for url in known] == [True, True, False]


def test_only_a_dispensable_index_is_passed_over(host, client):
    dead, broken, public = f"{closed_port()}/simple", host(), host(APP, Wheel("lib", "1"))
    broken.fail("", status(503))
    extra = frozenset({dead, f"{broken.url}/simple"})
    index = client(public, extra_index_urls=tuple(extra), ambient=extra, dispensable=extra)
    assert [len(index.listing(name).versions) for name in ("app", "lib")] == [1, 1]
    assert [warning.rule for warning in index.warnings] == ["dead-index"] * 2
    with pytest.raises(UnreachableError):
        client(public, extra_index_urls=(dead,), ambient=frozenset({dead})).listing("app")


def test_pips_no_index_leaves_its_find_links(user, tmp_path):
    Wheel("local", "1").save(tmp_path / "wheels")
    del user.env["UV_DEFAULT_INDEX"]
    user.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path / "wheels")}
    user.lock("local").expect(0)
    user.lock("app").expect(1, "no-index")
    assert not user.server.requests


def test_a_requirements_file_can_trust_a_host(user, host, tls):
    user.lock(f"-i {host(Wheel('lib', '7'), tls=tls).url}/simple\n--trusted-host 127.0.0.1\nlib").expect(0)
    assert user.pins == {"lib": "7"}


def test_a_feed_that_refuses_head_and_redirects_to_storage(host, client, needs):
    """As Azure Artifacts does. GitLab and CodeArtifact also redirect to storage that must not see the login."""
    feed, storage = host(APP, login="me:token", hashes=False), host(APP, ranges="explicit")
    moved = Answer(303, headers={"Location": f"{storage.url}/simple/{APP.filename}?sig=a%2Bb"})
    feed.fail(r"\.whl$", lambda handler, healthy: Answer(405) if handler.command == "HEAD" else moved)
    index = client(f"{feed.url}/simple".replace("://", "://me:token@"))
    file = index.listing("app").files(0)[0]
    assert (needs(index), index.sha256(file), index.size(file)) == (["lib"], APP.sha256, None)
    assert file.url.startswith(feed.url)
    assert not any("Authorization" in headers for headers in storage.headers)


def test_a_registry_that_hides_or_forwards_projects(user, host, tmp_path):
    """As GitLab does: without a login a project is not found, and one that it lacks is sent on to the public index."""
    folder = "api/v4/projects/1/packages/pypi/simple"
    registry = host(folders={folder: [Wheel("app", "7", ["lib"])]})
    registry.fail("/lib/", status(302, location=f"{user.server.url}/simple/lib/"))
    registry.fail("", lambda handler, healthy: healthy if "Authorization" in handler.headers else Answer(404))
    user.env["NETRC"] = str(tmp_path / "netrc")
    user.lock("app", f"--index-url {registry.url}/{folder}").expect(1, "login is missing or has expired")
    (tmp_path / "netrc").write_text("machine localhost login me password token\n")
    user.lock("app", f"--index-url {registry.url.replace('127.0.0.1', 'localhost')}/{folder}").expect(0)
    assert user.pins == {"app": "7", "lib": "1"}
    assert not any("Authorization" in headers for headers in user.server.headers)


def test_devpis_short_address(host, client, needs):
    """As devpi-server 6.22 answers a client that is not named pip or uv."""
    server = host(folders={"team/dev/+simple": [APP]})
    server.fail("", lambda handler, answer: Answer(answer.status, answer.body, answer.headers | DEVPI))
    index = client(f"{server.url}/team/dev")
    assert needs(index) == ["lib"] and not index.listing("absent").versions


def test_a_real_pypiserver(user, tmp_path):
    for wheel in (Wheel("My.App", "1", ["lib"]), Wheel("lib", "2+local")):
        wheel.save(tmp_path / "served")
    url = closed_port()
    port = url.rpartition(":")[2]
    command = [sys.executable, "-m", "pypiserver", "run", "-i", "127.0.0.1", "-p", port, "--disable-fallback"]
    with subprocess.Popen([*command, tmp_path / "served"], stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", int(port))) == 0:
                        break
                time.sleep(0.05)
            user.lock("my-app", f"--index-url {url}/simple").expect(0)
        finally:
            server.terminate()
    assert user.pins == {"my-app": "1", "lib": "2+local"}


@pytest.mark.parametrize(
    "words",
    [
        "lock --indx=https://me:s3/cret@h/simple",
        "https://me:s3cret@h",
        "pip install a --format me:s3cret@h",
        "db list --password=s3cret",
    ],
)
def test_a_mistyped_command_does_not_echo_a_password(project, words):
    assert "cret" not in project.run(words).expect(2, "error:").text


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("mebibytes", [60, 400])
def test_a_limit_on_address_space(user, host, tls, tmp_path, mebibytes):
    names = [f"lib{number}" for number in range(40)]
    user.use_index(f"{host(*(Wheel(name, '1') for name in names), tls=tls).url}/simple")
    user.env["SSL_CERT_FILE"] = str(tmp_path / "cert.pem")
    user.write("requirements.in", "\n".join(names))
    outcome = user.call("sh", "-c", f"ulimit -v {mebibytes << 10}; {sys.executable} -m accelres lock requirements.in")
    outcome.expect(*((0,) if mebibytes > 100 else (3, "memory ran out")))
