import errno
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kit.index import Sdist, Wheel, stall, status

from accelres.index.cache import Cache
from accelres.model.errors import NetworkError
from accelres.model.release import NO_RELEASES, Dependency

APP = Wheel("app", "1", ["lib"], uploaded="2020-01-01")
RUN = """
import sys, threading
from accelres.index.client import IndexConfig, PackageIndex
from accelres.model.target import Platform
from accelres.model.release import Dependency
from accelres.model.target import Target

with PackageIndex(IndexConfig(sys.argv[1], cache_dir=sys.argv[2]), Target("3.12", Platform.parse("linux"))) as index:
    index.prefetch(map(Dependency, sys.argv[3:]))
    file = index.listing("app").files(0)[0]
    index.prefetch_metadata("app", "1", file)
    print(*index.metadata("app", "1", file).dependencies)
    fetching = {f"accelres.index.{name}" for name in ("archives", "http", "metadata", "pages", "prefetch")}
    print(threading.active_count(), *{"httpx", "ssl", *fetching} & set(sys.modules))
"""


@pytest.fixture
def wait(monkeypatch):
    """Move the clock on."""

    def advance(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return advance


@pytest.fixture
def command(isolated, tmp_path):
    return lambda server, *more: [sys.executable, "-c", RUN, f"{server.url}/simple", str(tmp_path / "cache"), *more]


def output(command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=25).stdout.splitlines()


def test_a_warm_run_makes_no_request_and_loads_nothing_heavy(host, command):
    server = host(APP)
    output(command(server))
    server.requests.clear()
    assert (output(command(server, "app")), server.requests) == (["lib", "1"], [])


def test_a_stale_page_is_revalidated(host, client, wait):
    server = host(APP)
    client(server).listing("app")
    wait(700)
    assert list(client(server).listing("app").versions) == ["1"]
    assert ["If-None-Match" in headers for headers in server.headers] == [False, True]
    server.add("simple", Wheel("app", "2"))
    assert list(client(server).listing("app").versions) == ["1"]
    assert list(client(server, refresh=True).listing("app").versions) == ["2", "1"]


@pytest.mark.parametrize(("cutoff", "requests"), [("2021-01-01", 1), ("2999-01-01", 2)])
def test_a_page_fetched_after_the_cut_off_stays_fresh_longer(host, client, wait, cutoff, requests):
    server = host(APP)
    client(server, exclude_newer=cutoff).listing("app")
    wait(7200)
    client(server, exclude_newer=cutoff).listing("app")
    assert len(server.requests) == requests


def test_a_stale_page_does_not_stand_in_for_a_failed_fetch(host, client, wait):
    server = host(APP)
    client(server).listing("app")
    wait(700)
    server.fail("", status(500))
    with pytest.raises(NetworkError):
        client(server).listing("app")


def test_a_project_that_was_absent_is_asked_for_again(host, client):
    server = host()
    assert client(server).listing("app") is NO_RELEASES
    assert client(server, offline=True).listing("app") is NO_RELEASES
    server.add("simple", APP)
    assert client(server).listing("app").versions


def test_offline_uses_any_cache_and_names_what_is_missing(host, client, needs, wait):
    server = host(APP)
    needs(client(server))
    wait(10**8)
    server.requests.clear()
    index = client(server, offline=True, python="3.10")
    assert needs(index) == ["lib"]
    with pytest.raises(NetworkError, match="/lib/ is not in the cache"):
        index.listing("lib")
    assert not server.requests


def test_an_unpublished_hash_is_computed_once_and_again_if_the_file_changes(host, client, wait):
    def digest():
        index = client(server)
        return index.sha256(index.listing("app").files(0)[0])

    server, replacement = host(APP, hashes=False), Wheel("app", "1", ["other"])
    assert digest() == APP.sha256
    sent = server.bytes_sent
    wait(700)
    assert (digest(), server.bytes_sent) == (APP.sha256, sent)
    server.add("simple", replacement)
    wait(700)
    assert digest() == replacement.sha256


def test_a_size_is_asked_for_only_when_the_page_has_none(host, client):
    for as_json, requests in ((True, 1), (False, 2)):
        server = host(APP, json=as_json)
        for index in (client(server), client(server)):
            assert index.size(index.listing("app").files(0)[0]) == len(APP.content)
        assert len(server.requests) == requests


def test_a_changed_local_wheel_is_read_again(client, needs, tmp_path):
    for requires in (["lib"], ["another-one"]):
        Wheel("app", "1", requires).save(tmp_path / "wheels")
        assert needs(client(None, find_links=(str(tmp_path / "wheels"),))) == requires


def test_a_damaged_cache_heals(host, client, needs, tmp_path):
    server, chance = host(APP), random.Random(3)
    for _ in range(12):
        index = client(server)
        assert needs(index) == ["lib"]
        assert index.path(index.listing("app").files(0)[0]).read_bytes() == APP.content
        for path in filter(Path.is_file, (tmp_path / "cache").rglob("*")):
            data = bytearray(path.read_bytes() or b"\0")
            data[chance.randrange(len(data))] ^= 1
            path.write_bytes(data[: chance.choice([0, 3, len(data) // 2, len(data), len(data)])])


def test_a_download_is_kept(host, client, tmp_path):
    server = host(APP)
    for offline in (False, True):
        index = client(server, offline=offline)
        assert index.path(index.listing("app").files(0)[0]).read_bytes() == APP.content


def test_a_cache_that_cannot_be_written_is_no_error(host, client, needs, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    index = client(host(APP))
    assert needs(index) == ["lib"]
    assert index.path(index.listing("app").files(0)[0]).read_bytes() == APP.content


def test_a_full_disk_keeps_the_old_entry(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    cache = Cache(tmp_path)
    cache.put("kind", "key", {"old": (1, b"2")})
    monkeypatch.setattr(Path, "replace", full)
    cache.put("kind", "key", "new")
    assert (cache.get("kind", "key"), list(tmp_path.rglob("*.tmp"))) == ({"old": (1, b"2")}, [])


def test_runs_at_once_and_a_killed_run_leave_a_working_cache(host, command):
    server, reached = host(APP), threading.Event()
    server.fail(r"\.whl$", lambda handler, healthy: reached.set() or stall(handler, healthy), times=1)
    with subprocess.Popen(command(server)) as doomed:
        assert reached.wait(25)
        doomed.kill()
    with ThreadPoolExecutor(3) as pool:
        assert [lines[0] for lines in pool.map(output, [command(server)] * 3)] == ["lib"] * 3


def test_threads_share_one_fetch(host, client, needs):
    server = host(APP, sidecars="announced")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(needs, [client(server)] * 8)) == [["lib"]] * 8
    assert len(server.requests) == 2


def test_prefetch_follows_best_matches_but_not_below_torch(host, client):
    leaf, reached = Wheel("leaf", "1"), threading.Event()
    server = host(
        Wheel("app", "1", ["torch", "broken", "source", "lib<2; extra == 'x'"], extras=["x"]),
        Wheel("torch", "2", ["nvidia"]),
        Sdist("source", "1"),
        Wheel("lib", "2", ["unwanted"]),
        Wheel("lib", "1", ["leaf"]),
        leaf,
        sidecars="announced",
    )
    server.fail("/broken/", status(401))
    server.fail(leaf.filename, lambda handler, healthy: reached.set() or healthy)
    index = client(server, build=("source",))
    index.prefetch([Dependency("app", extras=("x",))])
    assert reached.wait(25)
    assert not [path for path in server.requests if any(word in path for word in ("nvidia", "unwanted", ".tar.gz"))]
    with pytest.raises(NetworkError, match="401"):
        index.listing("broken")


def test_stuck_prefetches_hold_up_neither_an_answer_nor_the_exit(host, command, monkeypatch):
    monkeypatch.setenv("ACCELRES_HTTP_TIMEOUT", "0")
    server = host(APP)
    server.fail("/stuck", stall)
    assert output(command(server, *(f"stuck{number}" for number in range(60))))[0] == "lib"


def test_stored_reasons_last_as_long_as_their_page(host, client):
    server = host(Wheel("app", "1"), Wheel("app", "2", requires_python=">=3.13"))
    for _ in range(2):
        assert client(server).listing("app").unusable() == {"2": "needs Python >=3.13"}
    server.add("simple", Wheel("app", "3", requires_python=">=3.14"))
    assert client(server, refresh=True).listing("app").unusable().keys() == {"2", "3"}
    assert client(server, offline=True).listing("app").unusable().keys() == {"2", "3"}
