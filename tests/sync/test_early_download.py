"""A first sync downloads torch while it reads the wheels."""

import shutil
import sys
import threading

import pytest
from kit.in_process import run_in_process
from kit.index import Wheel, stall
from kit.torch_index import torch_wheel

from accelres.lock import reading

NEW, OLD = (torch_wheel(version, "cpu") for version in ("2.4.1", "2.4.0"))


@pytest.fixture
def fresh(work, monkeypatch, capfd):
    """A project with no `.venv`, whose first lock reads the wheels."""
    shutil.rmtree(work.project.path / ".venv")
    del work.project.env["ACCELRES_NO_VERIFY"]
    work.project.write(".python-version", "{}.{}".format(*sys.version_info))
    work.server.add("whl/cpu", NEW, OLD)
    run_in_process(work.project, monkeypatch, capfd)
    return work


def require(work, *requirements):
    work.project.write("pyproject.toml", f'[project]\nname = "a"\nversion = "1"\ndependencies = {list(requirements)}\n')


def watch_uv(work, wheel, monkeypatch, *, answer=lambda handler, healthy: healthy, seconds=60):
    """Hold the reading back until uv asks for the wheel. Return uv's downloads, and whether one came in time."""
    asked, downloads, in_time, solve = threading.Event(), [], [], reading.solve_reading

    def note(handler, healthy):
        if not handler.headers["User-Agent"].startswith("uv/") or handler.command != "GET":
            return healthy
        downloads.append(handler.headers["Range"])
        asked.set()
        return answer(handler, healthy)

    def wait_and_solve(*arguments):
        in_time.append(asked.wait(seconds))
        return solve(*arguments)

    work.server.fail(wheel.filename.replace("+", r"\+") + "$", note)
    monkeypatch.setattr(reading, "solve_reading", wait_and_solve)
    return downloads, in_time


def test_torch_is_downloaded_once_and_during_the_reading(fresh, monkeypatch):
    require(fresh, "torch==2.4.1", "plain")
    downloads, in_time = watch_uv(fresh, NEW, monkeypatch)
    fresh.run("sync").expect(0)
    assert (in_time, downloads.count(None)) == ([True], 1)
    assert fresh.installed["torch"] == NEW.version
    assert not (fresh.site / "torch/version.py").is_symlink()


def test_the_download_stops_if_the_reading_takes_another_torch(fresh, monkeypatch):
    bases = [Wheel("base", "1", ["torch==2.4.0"], files={"base/__init__.py": "def gone(): ..."}), Wheel("base", "2")]
    user = Wheel("user", "1", ["base", "torch>=2.4,<2.5"], files={"user/__init__.py": "from base import gone"})
    fresh.server.add("simple", *bases, user)
    require(fresh, "user")
    _, in_time = watch_uv(fresh, NEW, monkeypatch, answer=stall)
    fresh.run("sync").expect(0, "verify-learned")
    assert (in_time, fresh.installed["torch"]) == ([True], OLD.version)


def test_a_dry_run_downloads_nothing(fresh, monkeypatch):
    require(fresh, "torch==2.4.1")
    downloads, _ = watch_uv(fresh, NEW, monkeypatch, seconds=2)
    fresh.run("sync --dry-run").expect(0)
    assert downloads == []
