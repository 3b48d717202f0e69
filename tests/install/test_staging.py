"""uv downloads and unpacks what it can, with the same access and checks, and folders move whole."""

import errno
import os
import random
import shutil
from pathlib import Path

import pytest
from kit.index import Wheel, corrupt, status

from accelres.install.journal import Journal
from accelres.install.state import staging_folder

SCRIPT = {"big-1.dist-info/entry_points.txt": "[console_scripts]\nbig = big:main\n"}
BIG = Wheel(
    "big", "1", files={"big/__init__.py": "main = print", "big/data": random.Random(1).randbytes(2**21)} | SCRIPT
)


@pytest.fixture
def pip_version():
    return "bundled"


@pytest.fixture
def locked(venv):
    """The lock is made with another cache, so that the install starts with none of its files."""
    venv.server.add("simple", BIG)
    venv.lock("big, plain", "--gpu none --cache-dir ../other")
    venv.server.requests.clear()
    return venv


def downloads(venv):
    return [path for path in venv.server.requests if path.endswith(BIG.filename)]


def own_copies(venv):
    return [path.name for path in Path(venv.project.env["ACCELRES_CACHE_DIR"]).rglob("*.whl")]


def test_a_wheel_is_downloaded_once_and_kept_once(locked):
    locked.run("install").expect(0, "downloading: 0 of 1 packages", "downloaded 1 large package, 2.1 MB")
    assert own_copies(locked) == [] and not list(locked.site.glob("*/direct_url.json"))
    shutil.rmtree(locked.prefix)
    del locked.project.env["VIRTUAL_ENV"]
    assert "large package" not in locked.run("install").expect(0).text
    locked.project.call(locked.prefix / "bin" / "big").expect(0)
    locked.run("install --offline --reinstall-package big").expect(0, "big")
    assert len(downloads(locked)) == 1 and not staging_folder(locked.prefix).exists()


def test_a_login_reaches_uv_and_no_file(locked):
    locked.server.login = "me:s3cr@t"
    locked.project.use_index(f"{locked.server.url}/simple".replace("://", "://me:s3cr%40t@"))
    locked.run("install").expect(0)
    assert own_copies(locked) == [] and "big" in locked.installed
    files = (path for path in locked.project.path.parent.rglob("*") if path.is_file() and not path.is_symlink())
    assert not [path for path in files if b"s3cr" in path.read_bytes()]


def test_a_file_that_uv_cannot_get_is_fetched_without_it(locked):
    locked.server.fail(BIG.filename, status(403), times=1)
    locked.run("install").expect(0)
    assert own_copies(locked) == [BIG.filename] and locked.installed == {"big": "1", "plain": "2"}


def test_a_damaged_wheel_leaves_no_venv_whatever_uv_is_told(locked):
    shutil.rmtree(locked.prefix)
    del locked.project.env["VIRTUAL_ENV"]
    locked.project.env["UV_NO_VERIFY_HASHES"] = "1"
    locked.server.fail(BIG.filename, corrupt)
    locked.run("install").expect(3, "SHA-256", BIG.filename)
    assert not locked.prefix.exists()


def put(site, name, version, files):
    record = f"{name}-{version}.dist-info/RECORD"
    files = files | {f"{name}-{version}.dist-info/METADATA": version}
    for path, text in (files | {record: "\n".join([*files, record])}).items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text)


def contents(site):
    return {path.relative_to(site).as_posix(): path.read_text() for path in site.rglob("*") if path.is_file()}


@pytest.mark.parametrize("renames_folders", [True, False])
def test_shared_folders_and_foreign_files_survive_a_swap_and_its_undoing(tmp_path, monkeypatch, renames_folders):
    def replace(source, target, usual=Path.replace):
        if source.is_dir():
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        return usual(source, target)

    if not renames_folders:
        monkeypatch.setattr(Path, "replace", replace)
    site = tmp_path / "site"
    put(site, "app", "1", {"app/old.py": "1", "shared/app.py": "1", "edited/app.py": "1"})
    put(site, "other", "1", {"shared/other.py": "1", "shared/both.py": "other"})
    (site / "edited" / "notes.txt").write_text("mine")
    put(staging_folder(tmp_path) / "site", "app", "2", {"app/new.py": "2", "shared/both.py": "app"})
    before, journal = contents(site), Journal(tmp_path, [site])
    journal.make_room({"app": ()}, with_staged=True)
    journal.bring_in()
    assert {path: text for path, text in contents(site).items() if ".dist-info" not in path} == {
        "app/new.py": "2",
        "shared/both.py": "app",
        "shared/other.py": "1",
        "edited/notes.txt": "mine",
    }
    Journal(tmp_path, [site]).undo()
    assert contents(site) == before and list(tmp_path.iterdir()) == [site]
