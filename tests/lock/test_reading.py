"""What a lock does, unasked, with what it reads in the wheels."""

import os

import pytest
from kit.index import Sdist, Wheel, serve, status
from kit.locks import read_lock

from accelres import main

USES, HAS = "from base import helper", "def helper(): ..."


def wheel(name, version, code="", requires=(), **options):
    return Wheel(name, version, list(requires), files={f"{name}/__init__.py": code}, **options)


BASES = [wheel("base", "1", HAS), wheel("base", "2")]
USER = wheel("user", "2", USES, ["base"])


@pytest.fixture
def index(project, monkeypatch):
    with serve({"simple": []}) as server:
        project.use_index(f"{server.url}/simple")
        del project.env["ACCELRES_NO_VERIFY"]
        monkeypatch.setattr("os.environ", project.env | {"ACCELRES_GPU": "none"})
        monkeypatch.chdir(project.path)
        yield server


@pytest.fixture
def lock(project, index, capfd):
    def run(requirements, options=""):
        project.write("requirements.in", requirements)
        code, text = main(["lock", *options.split()]), "".join(capfd.readouterr())
        assert code == 0, text
        return text

    return run


def test_the_provider_moves_rather_than_the_listed_package(project, index, lock):
    index.add("simple", *BASES, USER, wheel("user", "1", "", ["base"]))
    [line] = [line for line in lock("user").splitlines() if "helper" in line]
    assert line.startswith("note verify-learned user==2 needs base<2")
    assert project.pins == {"user": "2", "base": "1"}
    written = project.read()
    assert "verify-learned" not in lock("user", "--refresh")
    assert project.read() == written
    assert "verify-learned" in lock("user", "--upgrade")
    assert project.pins["base"] == "1"


@pytest.mark.parametrize("option", ["--no-verify", "--no-rules", "--ignore-rule verified-user-base"])
def test_it_can_be_turned_off(project, index, lock, option):
    index.add("simple", *BASES, USER)
    assert "helper" not in lock("user", option)
    assert project.pins["base"] == "2"


@pytest.mark.parametrize(("uploaded", "version"), [("2025-01-01", "1"), ("2019-01-01", "2")])
def test_beside_a_pinned_provider_the_importer_goes_back_but_not_for_years(project, index, lock, uploaded, version):
    index.add("simple", *BASES, wheel("user", "1", "", ["base"], uploaded=uploaded))
    index.add("simple", wheel("user", "2", USES, ["base"], uploaded="2025-06-01"))
    assert ("warning verify-name" in lock("user\nbase==2")) == (version == "2")
    assert project.pins["user"] == version


def test_what_was_read_never_stands_against_a_later_requirement(project, index, lock):
    index.add("simple", *BASES, USER)
    lock("user")
    assert "warning verify-name" in lock("user\nbase==2")
    assert project.pins["base"] == "2"
    assert not read_lock(project.path / "requirements.lock").learned


def test_a_kept_pin_stays_and_the_warning_says_how_to_move_it(project, index, lock):
    index.add("simple", *BASES, USER)
    lock("base")
    assert "--upgrade-package base" in lock("base\nuser")
    assert project.pins["base"] == "2"
    lock("base\nuser", "--upgrade-package base")
    assert project.pins["base"] == "1"


def test_a_relock_does_not_follow_what_has_not_changed(index, lock):
    index.add("simple", *BASES, USER, wheel("other", "1"))
    assert "warning" in lock("user\nbase==2")
    assert "warning" not in lock("user\nbase==2\nother")


def test_a_cure_causes_no_build(project, index, lock):
    index.add("simple", wheel("base", "1", HAS, ["source"]), BASES[1], USER, Sdist("source", "1"))
    assert "warning verify-name" in lock("user")
    assert project.pins == {"user": "2", "base": "2"}


def test_a_cure_does_not_drop_a_package_that_the_code_imports(project, index, lock):
    index.add("simple", wheel("tqdm", "1", HAS, ["base==1"]), wheel("tqdm", "2", "", ["base"]), *BASES)
    project.write("train.py", "from tqdm import helper\n")
    assert "warning verify-name" in lock("base==2")
    assert project.pins == {"base": "2", "tqdm": "2"}


def test_a_move_that_only_trades_one_break_for_another_is_undone(project, index, lock):
    index.add("simple", BASES[0], wheel("base", "2", "novel = 1"), wheel("user", "1", f"{USES}, novel", ["base"]))
    assert "verify-learned" not in lock("user")
    assert project.pins["base"] == "2"


def test_an_addition_lasts_while_its_importer_does(project, index, lock):
    index.add("simple", wheel("careless", "1", "import requests"), wheel("requests", "2"), wheel("other", "1"))
    lock("careless")
    lock("careless\nother", "--no-verify")
    assert "requests" in project.pins
    lock("other")
    assert set(project.pins) == {"other"}
    assert not read_lock(project.path / "requirements.lock").learned


def test_a_swallowed_lack_of_pkg_resources_is_mended_unless_the_user_forbids_it(project, index, lock):
    files = {
        "marker/__init__.py": "try:\n    from .net import Net\nexcept ImportError:\n    Net = None",
        "marker/net.py": "import pkg_resources\nclass Net: ...",
    }
    old = Wheel("setuptools", "81", files={"pkg_resources/__init__.py": ""})
    index.add("simple", Wheel("marker", "1", files=files), old, Wheel("setuptools", "84"))
    lock("marker\nsetuptools")
    assert project.pins["setuptools"] == "81"
    lock("marker\nsetuptools==84")
    assert project.pins["setuptools"] == "84"


@pytest.mark.parametrize(("comment", "version"), [("", "1"), ("  # accelres: ignore", "2")])
def test_the_projects_code_bounds_a_library(project, index, lock, comment, version):
    index.add("simple", *BASES)
    project.write("train.py", f"import base\ndef main():{comment}\n    base.helper()\n")
    lock("base", "--scan train.py")
    assert project.pins["base"] == version


def test_a_wheel_that_cannot_be_read_is_a_note_and_the_others_are_read(project, index, lock):
    index.add("simple", *BASES, USER, wheel("shy", "1"))
    lock("shy", "--no-verify")
    (project.path / "requirements.lock").unlink()
    index.fail(r"shy-1.*\.whl$", status(404))
    assert "note verify-unread the code of shy" in lock("user\nshy")
    assert project.pins["base"] == "1"


def test_offline_it_is_a_note(project, index, lock):
    index.add("simple", *BASES, USER)
    lock("user", "--no-verify")
    assert "note verify-unread" in lock("user", "--upgrade --offline")


def test_a_large_wheel_is_not_downloaded_whole(project, index, lock, monkeypatch):
    monkeypatch.setattr("accelres.verify.files.locked.MOST_WHOLE_BYTES", 100)
    index.ranges, index.sidecars = None, True
    index.add("simple", Wheel("large", "1", files={"large/weights": os.urandom(3 * 2**20)}))
    assert "can only be downloaded whole" in lock("large")
