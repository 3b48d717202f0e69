import gzip
import json
import random
import time
from email.utils import formatdate

import pytest
from kit.index import Answer, Sdist, Wheel, corrupt, login_page, reset, stall, status, truncate
from kit.project import closed_port

from accelres.index import limits
from accelres.index.pages.parsing import parse_page
from accelres.model.errors import InputError, NetworkError, UnreachableError

APP = Wheel("app", "2", ["lib"])
PAGE, FILE = "/app/$", r"\.(whl|gz)$"


def cut_without_length(handler, healthy):
    handler.send(Answer(200, headers={"Content-Length": None}), healthy.body[:-30])


PASSING = {
    "429": status(429, retry_after="0"),
    "500": status(500),
    "503": status(503),
    "reset": reset,
    "stall": stall,
    "truncated": truncate,
}
LASTING = PASSING | {"401": status(401), "403": status(403), "login": login_page, "garbage": corrupt}


@pytest.fixture
def server(host, isolated, monkeypatch, request):
    if "stall" in request.node.name:
        monkeypatch.setenv("ACCELRES_HTTP_TIMEOUT", "0.3")
        monkeypatch.setenv("ACCELRES_HTTP_RETRIES", "2")
    return host(Wheel("app", "1", ["old"]), APP)


@pytest.mark.parametrize("where", [PAGE, FILE])
@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_changes_nothing(server, client, needs, fault, where):
    server.fail(where, PASSING[fault], times=1 if fault == "stall" else 3)
    assert needs(client(server)) == ["lib"]
    assert server.faults[0][2] == 0


@pytest.mark.parametrize("where", [PAGE, FILE])
@pytest.mark.parametrize("fault", LASTING)
def test_a_lasting_fault_names_the_url_and_is_not_cached(server, client, needs, fault, where):
    server.fail(where, LASTING[fault])
    with pytest.raises(NetworkError, match=f"{server.url}/simple/app") as failure:
        needs(client(server))
    assert (failure.value.exit_code, bool(failure.value.hint)) == (3, True)
    server.heal()
    assert needs(client(server)) == ["lib"]


@pytest.mark.parametrize("fault", [truncate, reset, login_page, status(404)])
def test_an_sdist_that_does_not_arrive_is_not_blamed_on_its_publisher(host, client, needs, fault):
    server = host(Sdist("app", "1", ["lib"]))
    server.fail(FILE, fault)
    with pytest.raises(NetworkError) as failure:
        needs(client(server))
    assert type(failure.value) is NetworkError


@pytest.mark.parametrize("as_json", [False, True])
def test_a_page_cut_short_without_a_length_is_not_a_shorter_page(host, client, as_json):
    server = host(Wheel("app", "1"), APP, json=as_json)
    server.fail(PAGE, cut_without_length, times=1)
    assert list(client(server).listing("app").versions) == ["2", "1"]
    assert len(server.requests) == 2


@pytest.mark.parametrize("fault", [cut_without_length, truncate])
def test_a_file_cut_short_is_not_hashed(host, client, fault):
    server = host(APP, hashes=False)
    server.fail(FILE, fault, times=1)
    index = client(server)
    assert index.sha256(index.listing("app").files(0)[0]) == APP.sha256


def test_retry_after_is_obeyed_within_reason(server, client, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    server.fail(PAGE, status(429, retry_after="7"), times=1)
    server.fail(PAGE, status(503, retry_after=formatdate(time.time() + 3600, usegmt=True)))
    with pytest.raises(NetworkError, match="is busy"):
        client(server).listing("app")
    assert pauses == [7]


def test_an_answer_that_drips_is_given_up(server, client, monkeypatch):
    def drip(handler, healthy):
        handler.send(healthy, b"")
        while not handler.server.stopping.wait(0.02):
            handler.wfile.write(b" ")

    monkeypatch.setenv("ACCELRES_HTTP_TIMEOUT", "0.5")
    monkeypatch.setenv("ACCELRES_HTTP_RETRIES", "0")
    server.fail(PAGE, drip)
    with pytest.raises(NetworkError, match=r"too slowly|timed out"):
        client(server).listing("app")


def test_links_are_relative_to_where_a_redirect_ends(server, host, client, needs):
    front = host()
    front.fail(PAGE, status(301, location=f"{server.url}/simple/app/"))
    assert needs(client(front)) == ["lib"]


@pytest.mark.parametrize("location", ["/simple/app/", "file:///tmp/", "http://[bad"])
def test_a_redirect_that_loops_or_leaves_the_web_is_an_error(server, client, location):
    server.fail(PAGE, status(302, location=location))
    with pytest.raises(NetworkError, match="redirects"):
        client(server).listing("app")


def test_a_closed_port_is_unreachable(client):
    url = closed_port()
    with pytest.raises(UnreachableError, match=f"cannot reach {url}/app/"):
        client(url).listing("app")


def test_a_stalling_torch_index_is_tried_once(server, client):
    server.fail("", stall)
    index = client(None, torch_index_url=f"{server.url}/whl")
    for backend in ("cpu", "cu126"):
        with pytest.raises(UnreachableError):
            index.torch_listing("torch", backend)
    assert len(server.requests) <= 1


def test_a_403_from_the_torch_index_is_not_remembered(host, client):
    server = host(folders={"whl/cpu": [Wheel("torch", "2.6+cpu")]})
    server.fail("", status(403), times=2)  # The project's page, and the flat folder above it.
    assert [client(None, torch_index_url=f"{server.url}/whl").torch_page_exists("cpu") for _ in "12"] == [False, True]


def test_a_proxy_carries_requests_unless_the_host_is_exempt(server, host, client, monkeypatch):
    proxy = host()
    proxy.fail("", status(403))
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    with pytest.raises(UnreachableError, match=f"{server.url}/simple/app/ answered 403"):
        client(server).listing("app")
    assert (len(proxy.requests), server.requests) == (1, [])
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert client(server).listing("app").versions


def test_a_wrong_hash_leaves_no_file(server, client, tmp_path):
    index = client(server)
    file = index.listing("app").files(0)[0]._replace(sha256="0" * 64)
    with pytest.raises(NetworkError, match=f"{APP.sha256}, not the expected 0000"):
        index.path(file)
    assert not [*tmp_path.rglob("*.whl"), *tmp_path.rglob("*.tmp")]


def test_a_server_that_sends_another_range_is_not_believed(host, client):
    server = host(Wheel("app", "1", files={"a": "text", "blob": random.Random(0).randbytes(2**20)}))
    index = client(server)
    archive = index.open_archive(index.listing("app").files(0)[0])
    server.fail(FILE, lambda handler, _: server.answer(handler.path, {"Range": "bytes=5-9"}))
    with pytest.raises(NetworkError, match="another range"):
        archive.read("a")


@pytest.mark.parametrize(
    "page",
    [
        "",
        "Service is starting",
        '{"error": "no"}',
        '{"files": [1]}',
        '{"files": [{"filename": "app-1.tar.gz"}]}',
        '{"files": [{"filename": "app-1.tar.gz", "url": "x", "requires-python": [3]}]}',
        '{"meta": {"api-version": "2.0"}, "files": []}',
        '<meta name="pypi:repository-version" content="2.0"><a href="app-1.tar.gz">',
        '{"files":' + "[" * 100_000,
    ],
    ids=lambda page: page[:40],
)
def test_a_malformed_page_is_an_error(server, client, page):
    server.fail(PAGE, status(200, page))
    with pytest.raises(NetworkError, match=server.url):
        client(server).listing("app")


def test_a_compressed_page_is_read_up_to_the_limit(server, client, monkeypatch):
    page = json.dumps({"files": [{"filename": "app-1.tar.gz", "url": "x"}]}).encode() + b" " * 2**21
    server.fail(PAGE, status(200, gzip.compress(page), content_encoding="gzip"))
    assert list(client(server).listing("app").versions) == ["1"]
    monkeypatch.setattr(limits, "PAGE_BYTES", 2**20)
    with pytest.raises(NetworkError, match="more than the limit of 1 MiB"):
        client(server, refresh=True).listing("app")


def test_a_download_that_announces_too_much_is_refused_at_once(server, client, tmp_path):
    server.fail(FILE, lambda handler, healthy: Answer(200, healthy.body, {"Content-Length": 2**40}))
    index = client(server)
    with pytest.raises(NetworkError, match="more than the limit"):
        index.path(index.listing("app").files(0)[0])


def test_any_text_is_a_page_or_a_value_error():
    pieces = ["<a ", "href=", '"', "'", ">", "<!--", "<base ", "app-1.zip", "#sha256=", "&amp", "{", "http://[", "\0"]
    chance, parsed = random.Random(2), 0
    for _ in range(3000):
        try:
            parsed += isinstance(parse_page("".join(chance.choices(pieces, k=12)).encode()), list)
        except ValueError:
            continue
    assert parsed


def test_a_timeout_that_is_no_number_is_bad_input(server, client, monkeypatch):
    monkeypatch.setenv("ACCELRES_HTTP_TIMEOUT", "soon")
    with pytest.raises(InputError, match="ACCELRES_HTTP_TIMEOUT"):
        client(server).listing("app")
