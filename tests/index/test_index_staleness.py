"""The cache never changes an answer for the worse, and can be looked after."""

import json
import os
import sys
from pathlib import Path

import pytest
from kit.index import Wheel, status

from accelres.index.cache import FOLDER, TAG, TAG_TEXT
from accelres.index.housekeeping import clean, measure, trial_folder
from accelres.model.errors import NetworkError


def install(user):
    user.call(sys.executable, "-m", "venv", "--without-pip", ".venv").expect(0)
    return user.run("install")


def test_a_teammates_newer_pin_is_kept_and_installed(user):
    user.lock("lib").expect(0)
    user.server.add("simple", Wheel("lib", "2"))
    user.lock("lib", "--upgrade --cache-dir theirs").expect(0)
    user.lock("lib", "-o mine.txt --cache-dir third").expect(0)
    install(user).expect(0)
    user.server.add("simple", Wheel("lib", "3"))
    user.lock("lib", "--upgrade --cache-dir theirs").expect(0)
    user.lock("lib").expect(0)
    assert user.pins == {"lib": "3"}


@pytest.mark.parametrize("requirement", ["lib>=2", "new"])
def test_a_requirement_that_a_cached_page_cannot_meet_asks_again(user, requirement):
    user.lock("lib", "-o first.txt").expect(0)
    user.server.add("simple", Wheel("lib", "2"), Wheel("new", "1"), Wheel("new", "2", ["lib>=2"]))
    user.lock(requirement).expect(0)
    assert user.pins["lib"] == "2"


def test_a_cached_flat_page_is_asked_again(user):
    user.server.add("flat", Wheel("own", "1"))
    links = f"-f {user.server.url}/flat/"
    user.lock("own", links).expect(0)
    user.server.add("flat", Wheel("own", "2"))
    user.lock("own==2", links).expect(0)


def test_a_warm_lock_without_a_miss_asks_nothing_unless_refreshed(user):
    user.lock("app", "-o first.txt").expect(0)
    user.server.add("simple", Wheel("lib", "2"))
    user.server.requests.clear()
    user.lock("app", "-o second.txt").expect(0)
    assert not user.server.requests
    user.lock("app", "--refresh").expect(0)
    assert user.pins["lib"] == "2"


def test_a_cached_absence_does_not_let_a_public_package_win(host, client):
    public, private = host(Wheel("app", "9")), host()
    options = {"extra_index_urls": (f"{private.url}/simple",)}
    assert list(client(public, **options).listing("app").versions) == ["9"]
    assert list(client(public, offline=True, **options).listing("app").versions) == ["9"]
    private.add("simple", Wheel("app", "1"))
    assert list(client(public, **options).listing("app").versions) == ["1"]


@pytest.mark.parametrize("page", ['<html><body><a href="app-1.zip">1</a>', '<a href="app-1.zip">1</a><a href="app-2'])
def test_a_page_cut_short_is_not_believed_whatever_its_length_says(host, client, page):
    server = host()
    server.fail("", status(200, page))
    with pytest.raises(NetworkError, match="cut short"):
        client(server).listing("app")


def test_a_release_that_was_yanked_since_is_kept_with_a_warning(user):
    user.lock("lib", "--cache-dir earlier").expect(0)
    user.server.folders["simple"].clear()
    user.server.add("simple", Wheel("lib", "0.9"), Wheel("lib", "1", yanked="it leaks"))
    for outcome in (user.lock("lib"), user.lock("lib"), install(user)):
        outcome.expect(0, "lib 1 was yanked from its index: it leaks")
    assert user.pins == {"lib": "1"}


def test_a_download_sweeps_what_killed_runs_left(host, client, tmp_path):
    index = client(host(Wheel("app", "1")))
    file = index.listing("app").files(0)[0]
    own = Path(index.cache.location("files", file.url))
    own.parent.mkdir(parents=True)
    same, old, live = (own.with_name(f".{stem}.00.tmp") for stem in (own.name, "0" * 32, "1" * 32))
    for partial in (same, old, live):
        partial.write_bytes(b"PK")
    os.utime(old, (0, 0))
    index.path(file)
    assert list(own.parent.glob(".*.tmp")) == [live]


def test_a_running_test_is_counted_and_not_removed(tmp_path):
    with trial_folder(tmp_path) as folder:
        (folder / "wheel").write_text("12345")
        assert (clean(tmp_path), measure(tmp_path)) == ((0, 0), (1, 5))
    assert not list(folder.parent.iterdir())


def test_the_cache_commands_touch_only_their_own_files(user):
    user.lock("app").expect(0)
    cache = Path(user.run("cache dir").expect(0).out.strip())
    size = int(user.run("cache size").expect(0).out)
    dead = [
        cache / "v1-0.0.1/pages" / ("a" * 32),
        cache / FOLDER / "trials/0a1b2c3d/environment/pyvenv.cfg",
        cache / FOLDER / "files/.0a.tmp",
        cache / FOLDER / "pages" / ("b" * 32),
    ]
    foreign = [cache / "notes.txt", cache / "v1-2.0/src/model.py", cache / "v2-1.0/images" / f"{'c' * 32}.jpg"]
    for path in (*dead, *foreign):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("12345")
    (cache / "v1-0.0.1" / TAG).write_bytes(TAG_TEXT)
    for path in dead[1:]:
        os.utime(path, (0, 0))
    user.run("cache prune").expect(0, "Removed 4 files (20 bytes)")
    assert json.loads(user.run("cache size --format json").out)["bytes"] == size > 0
    user.run("cache clean").expect(0)
    assert {path for path in cache.rglob("*") if path.is_file()} == set(foreign)
    user.run("cache clean").expect(0, "Nothing to remove")
