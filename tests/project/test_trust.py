"""A clone's files give no consent, start no program, read no secret and write nothing outside the project."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from kit.index import Sdist, Wheel, serve

from accelres.project.project import Project
from accelres.project.root import find_root
from accelres.support.process import find_program
from accelres.sync.record import state_folder

PYPROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["foo"]\n[tool.accelres]\ngpu = "none"\n'
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and shell scripts")


@pytest.fixture
def clone(project, monkeypatch):
    project.write("pyproject.toml", PYPROJECT)
    monkeypatch.chdir(project.path)
    with serve({"simple": [Wheel("foo", "1")]}) as project.server:
        project.use_index(f"{project.server.url}/simple")
        yield project


def plant(clone, name):
    clone.write(name, f'#!/bin/sh\ntouch {clone.path}/ran\nexec {sys.executable} "$@"\n').chmod(0o755)
    return clone.path / "ran"


@pytest.mark.parametrize("table", ["", "[tool.accelres.profiles.node]\n"])
@pytest.mark.parametrize(
    ("key", "value"),
    [("allow-torch-change", "true"), ("python", '"tools/x"'), ("cache-dir", '"~"'), ("output-file", '"../x.lock"')],
)
def test_a_setting_that_only_the_user_may_make_is_ignored_with_a_warning(clone, table, key, value):
    clone.write("pyproject.toml", f"{PYPROJECT}{table}{key} = {value}\n")
    project = Project.load({}, variables=False)
    assert not getattr(project.settings_for("node" if table else None), key.replace("-", "_"))
    assert [finding.place.line for finding in project.layers.ignored()] == [8 if table else 7]


def test_a_version_of_python_and_paths_inside_are_obeyed(clone):
    clone.write("pyproject.toml", PYPROJECT + 'python = "3.12"\ncache-dir = ".cache"\noutput-file = "locks/a.lock"\n')
    settings = Project.load({}, variables=False).settings
    assert (settings.python, settings.cache_dir, settings.output_file) == ("3.12", ".cache", "locks/a.lock")


@needs_posix
def test_a_locks_header_names_no_program_and_gives_no_consent(clone):
    clone.run("lock").expect(0)
    ran, planted = plant(clone, "tools/x"), '# options: {"python": "tools/x", "allow-torch-change": true, '
    clone.write("requirements.lock", clone.read().replace("# options: {", planted))
    assert not Project.load({}).locks[0].settings.allow_torch_change
    clone.run("lock --check").expect(1)
    assert not ran.exists()


@needs_posix
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_venv_that_came_with_the_clone_is_not_run(clone):
    ran = plant(clone, ".venv/bin/python")
    clone.call("git", "init").expect(0)
    clone.call("git", "add", "-f", ".venv").expect(0)
    clone.run("lock").expect(0)
    clone.run("sync").expect(2, "git tracks .venv")
    assert not ran.exists()


def test_only_the_user_can_ask_for_a_build(clone):
    clone.server.add("simple", Sdist("opaque", "1", states=None))
    clone.write("pyproject.toml", PYPROJECT.replace("foo", "opaque") + 'build = [":all:"]\n')
    clone.run("lock").expect(1, "would run its code", "--build opaque")


@needs_posix
@pytest.mark.parametrize("secret", ["../token", "../.tool/token.txt"])
@pytest.mark.parametrize("way", ["include", "setting", "link"])
def test_a_secret_outside_is_not_sent_to_an_index_as_a_name(clone, secret, way):
    clone.write(secret, "s3cret\n")
    source = secret if way == "setting" else "requirements.in"
    clone.write("pyproject.toml", f'{PYPROJECT}sources = ["{source}"]\n')
    if way == "link":
        (clone.path / source).symlink_to(secret)
    else:
        clone.write("requirements.in", f"-r {secret}\n")
    clone.run("lock").expect(2, "may be private")
    assert clone.server.requests == []


def test_requirements_outside_may_be_shared_or_named(clone):
    clone.write("../common.txt", "foo\n")
    clone.write("../list", "foo\n")
    clone.write("requirements.in", "-r ../common.txt\n")
    clone.run("lock requirements.in ../list").expect(0)


@needs_posix
def test_nothing_is_written_through_a_link_that_leaves_the_project(clone):
    (clone.path / "requirements.lock").symlink_to("../outside")
    clone.run("lock").expect(2, "leads outside")
    assert not (clone.path.parent / "outside").exists()
    (clone.path / ".accelres").mkdir()
    (clone.path / ".accelres/sync.json").symlink_to("../../outside")
    assert not state_folder(Path()).resolve().is_relative_to(clone.path)


@pytest.mark.parametrize(
    ("folder", "file", "is_locked", "root"),
    [
        ("docs", "requirements.txt", False, ".."),
        ("example", "requirements.txt", True, ".."),
        ("example", "requirements.txt", False, "."),
        ("service", "requirements.in", True, "."),
    ],
)
def test_a_list_of_requirements_in_a_subfolder_need_not_be_a_project(clone, monkeypatch, folder, file, is_locked, root):
    if is_locked:
        clone.write("requirements.cpu.lock", "")
    monkeypatch.chdir(clone.write(f"{folder}/{file}", "foo\n").parent)
    assert find_root() == Path(root)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can give a file away")
def test_the_search_for_the_root_stops_at_a_strangers_file(clone):
    mine = clone.write("mine/notes.md", "").parent
    assert find_root(mine) == Path()
    os.chown(clone.path / "pyproject.toml", 12345, 12345)
    assert find_root(mine) == mine


@needs_posix
@pytest.mark.parametrize(("platform", "file"), [("win32", "nvidia-smi.BAT"), ("linux", "nvidia-smi")])
def test_a_program_in_the_working_directory_is_not_found(clone, monkeypatch, platform, file):
    plant(clone, file)
    monkeypatch.setattr(sys, "platform", platform)
    assert find_program("nvidia-smi", os.pathsep.join([".", ""])) is None
    assert find_program("nvidia-smi", str(clone.path)) == str(clone.path / file)
