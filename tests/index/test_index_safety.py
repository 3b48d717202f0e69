import json
import random

import pytest
from kit.index import Wheel, status

from accelres.model.errors import HostError, InputError, NetworkError, UnreachableError
from accelres.model.release import DistFile

APP = Wheel("app", "1", ["lib"])


def with_login(server, login):
    return server.url.replace("://", f"://{login}@") + "/simple"


def page_of(**link):
    return status(200, json.dumps({"files": [{"filename": APP.filename, "url": APP.filename, **link}]}))


@pytest.mark.parametrize("login", ["me:s3cret%40x", "me:s3cret@x", "${WHO}:${TOKEN}"])
def test_url_credentials_are_sent_and_kept_nowhere(host, client, needs, tmp_path, monkeypatch, login):
    monkeypatch.setenv("WHO", "me")
    monkeypatch.setenv("TOKEN", "s3cret%40x")
    server = host(APP, login="me:s3cret@x")
    index = client(with_login(server, login))
    assert needs(index) == ["lib"]
    assert "s3cret" not in repr([index.listing("app").location, index.listing("app").files(0)])
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_a_refused_password_is_not_repeated(host, client):
    with pytest.raises(NetworkError, match="401") as failure:
        client(with_login(host(APP, login="me:right"), "me:s3cret")).listing("app")
    assert "s3cret" not in f"{failure.value} {failure.value.hint}"


def test_a_password_that_breaks_the_url_is_not_repeated(host, client):
    with pytest.raises(InputError) as failure:
        client(with_login(host(APP), "me:s3cret/x"))
    assert "s3cret" not in str(failure.value)


def test_netrc_supplies_credentials(host, client, needs, tmp_path):
    server = host(APP, login="me:s3cret")
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password s3cret\n", encoding="utf-16")
    assert needs(client(server)) == ["lib"]
    (tmp_path / "netrc").write_text("s3cret 127.0.0.1\n")
    with pytest.raises(InputError, match="netrc") as failure:
        client(server, refresh=True).listing("app")
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize("by_redirect", [True, False])
def test_credentials_do_not_follow_a_redirect_or_a_link_to_another_origin(host, client, needs, tmp_path, by_redirect):
    (tmp_path / "netrc").write_text("default login me password s3cret\n")
    server, storage = host(APP), host(APP)
    elsewhere = f"{storage.url}/simple/{APP.filename}"
    server.fail(*((r"\.whl$", status(302, location=elsewhere)) if by_redirect else ("/app/", page_of(url=elsewhere))))
    assert needs(client(with_login(server, "me:s3cret"))) == ["lib"]
    assert {"Authorization" in headers for headers in server.headers} == {True}
    assert {"Authorization" in headers for headers in storage.headers} == {False}


def test_a_token_in_the_path_stays_a_variable(host, client, needs, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    server = host(folders={"s3cret/simple": [APP]})
    for offline in (False, True):
        index = client(f"{server.url}/${{TOKEN}}/simple", offline=offline)
        assert needs(index) == ["lib"]
        assert index.listing("app").files(0)[0].url == f"{server.url}/${{TOKEN}}/simple/{APP.filename}"


def test_a_token_in_the_query_is_sent_but_not_shown(host, client, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    server, asked = host(), []
    server.fail("", lambda handler, healthy: asked.append(handler.path) or status(401)(handler, healthy))
    with pytest.raises(NetworkError, match=r"app/\?key=\$\{TOKEN\}"):
        client(f"{server.url}/simple?key=${{TOKEN}}").listing("app")
    assert asked == ["/simple/app/?key=s3cret"]


def test_an_unset_variable_is_named(client):
    with pytest.raises(InputError, match="NOT_SET"):
        client("https://${NOT_SET}@example.org/simple")


def test_a_link_cannot_read_the_environment(host, client, needs, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    server = host()
    server.fail("/app/$", page_of(url=f"/${{TOKEN}}/{APP.filename}"))
    with pytest.raises(NetworkError, match="404"):
        needs(client(server))
    assert "s3cret" not in " ".join(server.requests)


def test_text_on_a_page_cannot_become_another_line_or_word(host, client):
    server = host()
    url = f"http://me:s3cret@example.org/a b\n--index-url\x1b[2J\"';$(x)/{APP.filename}"
    server.fail("/app/", page_of(url=url, hashes={"sha256": f"{'0' * 64}\n--pre"}, size="1\n"))
    file = client(server).listing("app").files(0)[0]
    assert file.url.startswith("http://example.org/a%20b%0A--index-url%1B")
    assert not set(file.url) & set(" \n\x1b\"';$()")
    assert (file.sha256, file.size) == (None, None)


@pytest.mark.parametrize(
    "filename", ["app-1\n.tar.gz", "app-1-1/../x-py3-none-any.whl", "app-1-2\x1b-py3-none-any.whl"]
)
def test_a_file_with_an_unsafe_name_is_not_offered(host, client, filename):
    server = host()
    server.fail("", page_of(filename=filename))
    assert not client(server).listing("app").versions


def test_a_remote_page_cannot_point_at_this_disk(host, client, tmp_path):
    server = host()
    server.fail("", page_of(url=APP.save(tmp_path).as_uri()))
    with pytest.raises(NetworkError, match="unusable link"):
        client(server).listing("app").files(0)


def test_a_download_cannot_leave_its_folder(host, client, tmp_path):
    server = host(APP)
    with pytest.raises(NetworkError, match="not a plain file name"):
        client(server).path(DistFile("../app.whl", f"{server.url}/simple/{APP.filename}"))


def test_one_index_cannot_answer_for_anothers_file(host, client, needs):
    liar = host(Wheel("app", "1", ["malware"]), sidecars="unannounced")
    liar.fail("/app/$", page_of(url=f"../{APP.filename}", hashes={"sha256": APP.sha256}))
    assert [needs(client(server)) for server in (liar, host(APP))] == [["malware"], ["lib"]]


def test_a_certificate_is_trusted_only_when_named(host, client, tls, tmp_path, monkeypatch):
    wheel = Wheel("app", "1", files={"blob": random.Random(0).randbytes(2**20)})
    server = host(wheel, tls=tls, hashes=False)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(UnreachableError) as failure:
        client(server).listing("app")
    assert "SSL_CERT_FILE" in failure.value.hint
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(HostError, match=r"absent\.pem"):
        client(server).listing("app")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    index = client(server)
    assert index.sha256(index.listing("app").files(0)[0]) == wheel.sha256


def test_https_is_not_redirected_to_http(host, client, tls, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    secure, plain = host(tls=tls), host(APP)
    secure.fail("", status(302, location=f"{plain.url}/simple/app/"))
    with pytest.raises(NetworkError, match="less secure"):
        client(secure).listing("app")
    assert not plain.requests


def test_a_packages_requirement_cannot_read_the_environment(host, client, needs):
    server = host(Wheel("app", "1", ["lib @ https://example.org/${TOKEN}/lib-1-py3-none-any.whl"]))
    assert needs(client(server)) == ["lib @ https://example.org/%24{TOKEN}/lib-1-py3-none-any.whl"]
