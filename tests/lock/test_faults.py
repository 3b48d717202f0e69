import os
import subprocess
import sys
import time

import pytest
from kit.index import Sdist, Wheel, corrupt, login_page, reset, stall, status, truncate

FAULTS = {"503": status(503), "401": status(401), "403": status(403), "login": login_page}
FAULTS |= {"reset": reset, "truncated": truncate, "garbage": corrupt}


@pytest.fixture
def locked(project, lock):
    """A lock exists, and the inputs have grown since."""
    project.env["ACCELRES_HTTP_RETRIES"] = "1"
    lock("common", "--gpu none").expect(0)
    project.write("requirements.in", "common\napp\n")
    return project.read()


@pytest.mark.parametrize("where", ["/lib/$", "app-2-"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_fetch_never_becomes_an_older_version(project, locked, pypi, fault, where):
    pypi.fail(where, FAULTS[fault])
    project.run("lock").expect(3, pypi.url)
    assert project.read() == locked


def test_broken_metadata_never_becomes_an_older_version(project, locked, pypi):
    pypi.add("simple", Wheel("app", "3", ["not a requirement !"]))
    project.run("lock").expect(3, "app-3-")


def test_an_sdist_that_must_be_built_says_so(project, lock, pypi):
    pypi.add("simple", Sdist("opaque", "1", states=None))
    lock("opaque").expect(3, "--build opaque")


def test_a_kill_leaves_the_lock_whole_and_the_next_run_working(project, locked, pypi):
    pypi.fail("/lib/$", stall)
    with subprocess.Popen([sys.executable, "-m", "accelres", "lock"], cwd=project.path, env=project.env) as running:
        while "/simple/lib/" not in pypi.requests and running.poll() is None:
            time.sleep(0.02)
        running.kill()
    assert project.read() == locked
    pypi.heal()
    project.run("lock").expect(0, "+ app 2")


def test_two_runs_at_once_agree(project, locked):
    command = [sys.executable, "-m", "accelres", "lock"]
    runs = [subprocess.Popen(command, cwd=project.path, env=project.env) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert project.pins == {"app": "2", "common": "2", "lib": "2"}
    assert sorted(os.listdir(project.path)) == ["requirements.in", "requirements.lock"]  # noqa: PTH208


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_lock_whole(project, locked):
    limited = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)); runpy.run_module('accelres')"
    )
    project.call(sys.executable, "-B", "-c", limited, "lock").expect(3, "cannot write requirements.lock")
    assert project.read() == locked
    project.run("lock").expect(0)


def test_a_cache_that_cannot_be_written_is_done_without(project, locked):
    project.run(f"lock --cache-dir {project.write('a-file', '')}/cache").expect(0, "+ app 2")


def test_offline_uses_the_cache_or_says_what_is_missing(project, locked, pypi):
    project.run("lock --offline").expect(3, "offline")
    project.run("lock").expect(0)
    pypi.requests.clear()
    project.run("lock --offline --upgrade").expect(0, "up to date")
    assert pypi.requests == []


def test_credentials_reach_neither_the_lock_nor_the_output(project, lock, pypi):
    pypi.login = "me:s3cret"
    url = pypi.url.replace("//", "//me:s3cret@")
    outcome = lock("app", f"--gpu none --index-url {url}/simple --format json").expect(0)
    assert f"--index-url {pypi.url}/simple" in project.read()
    assert "s3cret" not in outcome.text + project.read()


def test_an_index_package_cannot_pull_in_a_url(lock, pypi):
    pypi.add("simple", Wheel("sly", "1", ["payload @ file:///somewhere/payload"]))
    lock("sly").expect(1, "from a URL")


def test_a_package_of_pips_extra_index_is_never_outbid(project, lock, pypi):
    pypi.add("private", Wheel("lib", "0.5"), Wheel("torch", "1.0"))
    project.env["PIP_EXTRA_INDEX_URL"] = f"{pypi.url}/private"
    lock("lib").expect(0)
    assert project.pins == {"lib": "0.5"}
    project.call(sys.executable, "-m", "venv", "--without-pip", ".venv").expect(0)
    del project.env["ACCELRES_PYTHON_VERSION"]
    project.run("uv pip install --dry-run --gpu h100 lib torch").expect(0, "lib 0.5", "torch 2.7.1")
    project.run("uv pip install --dry-run --gpu h100 lib==1").expect(1, "lib is taken only from")
