"""`sync` makes the environment match a lock that it keeps up to date."""

import shutil

import pytest
from kit.environments import source_files
from kit.index import Wheel
from kit.torch_index import torch_wheel

from accelres.environment.choosing import installed_python


def with_requirement(work, line):
    text = work.project.read("pyproject.toml")
    work.project.write("pyproject.toml", text.replace("dependencies = [", f'dependencies = ["{line}",', 1))


def test_it_locks_when_it_must_unless_told_not_to(work):
    for option in ("--locked", "--frozen"):
        work.run(f"sync {option}").expect(1, "there is no requirements.lock")
    before = work.snapshot()
    work.run("sync --dry-run").expect(0, "would change")
    assert work.snapshot() == before
    work.run("sync").expect(0, "Locked 2 packages", "the guard is on")
    work.server.requests.clear()
    work.run("sync --locked").expect(0, "Nothing to change")
    assert work.server.requests == []

    with_requirement(work, "plain")
    work.run("sync --locked").expect(1, "stale", "accelres lock")
    work.run("sync --frozen").expect(0, "Nothing to change")
    work.run("sync").expect(0, "+ plain 2")


def test_strays_go_unless_it_is_inexact(work):
    work.put(Wheel("stray", "1"))
    work.run("sync --inexact").expect(0)
    assert "stray" in work.installed
    work.run("sync").expect(0, "- stray 1")


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_groups_and_extras_are_chosen_from_one_lock(work, name):
    work.run(f"lock --group dev --group docs --extra serve -o {name}").expect(0)
    locked = work.project.read(name)
    for options, expected in {
        "": "torch helper",
        "--no-dev --group docs": "torch numpy",
        "--all-extras --all-groups --no-group docs": "torch helper app plain",
        "--only-group docs": "numpy",
    }.items():
        work.run(f"sync {options}").expect(0)
        assert work.installed.keys() == set(expected.split()), options
    work.run("sync --no-group dcos").expect(2, "docs")
    work.run("install --no-dev --no-group docs").expect(0)
    assert "helper" not in work.installed and work.project.read(name) == locked
    work.uv(f"install -r {name}").expect(0)
    assert work.installed.keys() == {"torch", "helper", "numpy", "app", "plain"}


def test_a_group_that_is_asked_for_joins_the_lock(work):
    work.run("sync").expect(0)
    work.run("sync --group docs --locked").expect(1, "does not have the group docs")
    work.run("sync --group docs").expect(0, "+ numpy 1.26.4")
    work.run("sync --all-extras").expect(0, "+ app 1")
    work.run("sync --extra absent").expect(2, "absent")


def test_the_project_is_installed_again_only_when_its_metadata_changes(work):
    for file, text in source_files("trainer", requires=["plain"]).items():
        work.project.write(file, text)
    work.run("sync --no-install-project").expect(0)
    assert work.installed == {"plain": "2"}
    work.run("sync").expect(0, "+ trainer 1")
    assert "-e file://" in work.uv("freeze").out and "trainer" not in work.project.pins
    builds = work.builds
    work.run("sync").expect(0, "Nothing to change")
    assert work.builds == builds
    work.project.write("pyproject.toml", work.project.read("pyproject.toml").replace('version = "1"', 'version = "2"'))
    work.run("sync").expect(0, "trainer 1 -> 2")


def test_what_an_image_provides_stays(work):
    work.put(torch_wheel("2.1.2+git98a6632", "rocm6.0", labelled=False), Wheel("of-the-image", "1"))
    work.project.write("pyproject.toml", work.project.read("pyproject.toml").replace("==2.2.1", ""))
    work.run("sync").expect(0, "provided by the environment", "+ helper 2")
    work.run("sync --no-dev").expect(0, "- helper 2")
    assert work.installed == {"torch": "2.1.2+git98a6632", "of-the-image": "1"}


def test_a_python_that_is_nowhere_is_named_and_the_environment_stays(work):
    if installed_python("3.8"):
        pytest.skip("this machine has that Python")
    work.run("sync").expect(0)
    before = work.installed
    work.run("lock --python-version 3.8").expect(0)
    work.run("sync").expect(3, "needs Python 3.8")
    work.run("run python -V").expect(1, "`accelres sync` makes a new .venv")
    assert work.installed == before


def test_another_active_environment_is_used_only_on_request(work):
    other = work.project.path.parent / "other"
    shutil.copytree(work.prefix, other, symlinks=True)
    work.project.env["VIRTUAL_ENV"] = str(other)
    work.run("sync").expect(0, "--active", f"in {work.prefix}")
    assert not list(other.rglob("torch"))
    work.run("sync --active").expect(0, f"in {other}")


def test_a_node_with_no_network_syncs_and_runs_from_a_folder(work):
    for file, text in source_files("trainer", build_requires=["helper"], requires=["torch==2.2.1"]).items():
        work.project.write(file, text)
    work.run("lock").expect(0)
    work.run("download -d house").expect(0, "Build tools")
    work.server.requests.clear()
    work.run("sync --no-index -f house --cache-dir ../empty").expect(0, "+ trainer 1", "+ torch 2.2.1+cpu")
    work.run("run --cache-dir ../empty python -c 'import torch, trainer'").expect(0)
    with_requirement(work, "plain")
    work.run("sync --no-index -f house").expect(1, "stale", "without --no-index")
    assert work.server.requests == []
