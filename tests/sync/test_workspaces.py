"""A workspace, its groups and its extras mean to accelres what they mean to uv."""

import json
import re
import shlex

import pytest
from kit.environments import source_files
from kit.in_process import run_in_process
from kit.index import Wheel, serve

from accelres.support.files import uv_binary

NAMES = ("first", "second", "third", "rooted", "optional", "tests", "docs", "tools", "lint")
PROJECT = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {}\n'
WORKSPACE = '[tool.uv.workspace]\nmembers = ["p/*"]\nexclude = ["p/apart"]\n'
GROUPS = '[dependency-groups]\ndev = ["tools"]\nlint = ["lint"]\n'
MEMBERS = {
    "a": PROJECT.format("a", ["first"])
    + '[project.optional-dependencies]\nx = ["optional"]\n[dependency-groups]\ndev = ["tests"]\ndocs = ["docs"]\n',
    "b": PROJECT.format("b", ["a", "second"]) + "[tool.uv]\npackage = true\nsources.a.workspace = true\n",
    "c": PROJECT.format("c", ["third"]),
    "apart": PROJECT.format("apart", ["unknown"]),
}


@pytest.fixture
def team(project, monkeypatch, capfd):
    with serve({"simple": [Wheel(name, "1") for name in NAMES]}) as project.server:
        project.use_index(f"{project.server.url}/simple")
        project.env["ACCELRES_GPU"] = "none"
        run_in_process(project, monkeypatch, capfd)
        yield project


@pytest.fixture
def workspace(team):
    team.write("pyproject.toml", WORKSPACE + GROUPS)
    for name, text in MEMBERS.items():
        team.write(f"p/{name}/pyproject.toml", text)
    return team


def chosen(project, options=""):
    project.run(f"sync --no-sync {options}").expect(0)
    report = json.loads(project.run(f"sync --locked --dry-run --format json {options}").expect(0).out)
    return {each["name"] for each in report["install"]["install"]}


@pytest.mark.parametrize("root", ["", PROJECT.format("root", ["rooted"])], ids=["bare", "project"])
def test_sync_chooses_what_uv_chooses(workspace, monkeypatch, root):
    workspace.write("pyproject.toml", root + WORKSPACE + GROUPS)
    for folder, options in (
        (".", "--all-packages --extra x --all-groups"),
        (".", ""),
        (".", "--package b"),
        (".", "--package a --group lint"),
        (".", "--package a --package c --no-default-groups"),
        ("p/a", ""),
        ("p/c", "--group dev"),
    ):
        words = "export", "--directory", folder, "--no-hashes", "--no-header", "--no-annotate", *shlex.split(options)
        listed = workspace.call(uv_binary(), *words).expect(0).out
        monkeypatch.chdir(workspace.path / folder)
        assert chosen(workspace, options) == set(re.findall(r"(?m)^(?:-e \./p/)?(\w+)", listed)), (folder, options)
    assert not list(workspace.path.glob("p/*/*.lock"))


def test_a_name_that_the_chosen_members_lack_is_refused(workspace):
    workspace.run("sync --package apart").expect(2, "no package `apart`")
    workspace.run("sync --package c --extra x").expect(2, "no extra `x`")


def test_a_change_to_any_member_makes_the_lock_stale(workspace):
    workspace.run("lock").expect(0)
    workspace.run("check").expect(0)
    workspace.write("p/d/pyproject.toml", PROJECT.format("d", []))
    workspace.run("sync --locked").expect(1, "stale")
    workspace.run("lock").expect(0)
    workspace.write("p/c/pyproject.toml", PROJECT.format("c", ["lint"]))
    workspace.run("sync --locked").expect(1, "stale")


def test_run_notices_a_new_member(workspace):
    workspace.run("run --no-install-workspace true").expect(0)
    workspace.write("p/d/pyproject.toml", PROJECT.format("d", ["rooted"]))
    workspace.run("run --no-install-workspace true").expect(0, "+ rooted")


def test_a_members_source_reaches_an_extra_that_another_requires(workspace):
    Wheel("optional", "1+ours").save(workspace.path)
    source = '[tool.uv.sources]\noptional.path = "../../optional-1+ours-py3-none-any.whl"\n'
    workspace.write("p/a/pyproject.toml", MEMBERS["a"] + source)
    workspace.write("p/b/pyproject.toml", MEMBERS["b"].replace("'a'", "'a[x]'"))
    workspace.run("lock").expect(0)
    assert "optional==1+ours" in workspace.read()


def test_add_edits_the_named_member_and_takes_a_sibling_from_the_workspace(workspace):
    workspace.run("add --no-sync --package c a").expect(0)
    workspace.run("add --no-sync --package c --dev lint").expect(0)
    assert "a = {workspace = true}" in workspace.read("p/c/pyproject.toml")
    assert chosen(workspace, "--package c") == {"a", "first", "third", "lint"}


def test_an_images_layer_needs_no_member_and_goes_where_uv_would_put_it(workspace):
    workspace.run("lock").expect(0)
    assert chosen(workspace, "--package b --no-install-project") == {"a", "first", "second"}
    (workspace.path / "p").rename(workspace.path / "later")
    workspace.env["UV_PROJECT_ENVIRONMENT"] = "later"
    workspace.run("sync --frozen --no-install-local").expect(1, "UV_PROJECT_ENVIRONMENT")
    workspace.env["UV_PROJECT_ENVIRONMENT"] = "opt/env"
    workspace.run("sync --frozen --no-install-workspace --package b").expect(0, "Installed 2 packages", "opt/env")
    assert not (workspace.path / ".venv").exists()


def test_no_editable_installs_a_copy(team):
    for name, text in source_files("app").items():
        team.write(name, text)
    team.env["BUILD_LOG"] = str(team.path.parent / "builds.log")
    team.run("sync --no-editable").expect(0, "+ app")
    assert '"dir_info":{}' in next(team.path.glob(".venv/**/app-*/direct_url.json")).read_text()


def test_a_lock_follows_the_default_groups_unless_it_was_made_without(team):
    team.write("pyproject.toml", PROJECT.format("app", ["first"]))
    team.run("lock").expect(0)
    team.write("pyproject.toml", PROJECT.format("app", ["first"]) + GROUPS)
    team.run("sync --locked").expect(1, "stale")
    assert chosen(team) == {"first", "tools"}
    team.run("lock --no-default-groups -o requirements-image.lock").expect(0)
    team.run("lock --check").expect(0)
    assert "tools" not in team.read("requirements-image.lock")


def test_a_lock_from_before_default_groups_and_members_stays_current(team):
    team.write("pyproject.toml", PROJECT.format("app", ["first"]))
    team.run("lock").expect(0)
    team.write("requirements.lock", old := team.read().replace('"follows-project": true, ', ""))
    team.write("pyproject.toml", PROJECT.format("app", ["first"]) + GROUPS)
    team.write(".python-version", "3.9\n")
    team.run("lock --check").expect(0)
    team.write("pyproject.toml", PROJECT.format("app", ["first"]) + GROUPS + WORKSPACE)
    team.write("p/c/pyproject.toml", MEMBERS["c"])
    assert chosen(team) == {"first"} and team.read() == old
    assert chosen(team, "--package c") == {"third"}


def test_an_extra_takes_the_place_of_one_that_it_conflicts_with(team):
    extras = '[project.optional-dependencies]\none = ["first"]\ntwo = ["second"]\n'
    conflicts = '[tool.uv]\nconflicts = [[{extra = "one"}, {extra = "two"}]]\n'
    team.write("pyproject.toml", PROJECT.format("app", []) + extras + conflicts)
    assert [chosen(team, f"--extra {name}") for name in ("one", "two")] == [{"first"}, {"second"}]


def test_a_part_that_is_locked_later_keeps_the_pins_of_uv(team):
    team.write("pyproject.toml", PROJECT.format("app", ["first"]) + GROUPS)
    team.call(uv_binary(), "lock").expect(0)
    team.server.add("simple", Wheel("lint", "2"))
    team.run("lock").expect(0)
    team.run("sync --no-sync --group lint").expect(0)
    assert team.pins["lint"] == "1"


def test_a_lock_follows_python_version_until_another_is_named(team):
    team.write("pyproject.toml", PROJECT.format("app", ["first"]))
    for version in ("3.10", "3.12"):
        team.write(".python-version", version)
        team.run("lock").expect(0, f"Python {version}")
    team.run("lock --python-version 3.13").expect(0, "Python 3.13")
    team.run("lock --check").expect(0)
    team.write(".python-version", "3.11")
    team.run("sync --locked").expect(1, ".python-version")


@pytest.mark.parametrize(("name", "style"), [("requirements.lock", "--diff3"), ("pylock.toml", "--no-diff3")])
def test_a_conflicted_lock_is_refused_until_lock_joins_both_sides(team, name, style):
    for side, names in (("base", []), ("ours", ["first"]), ("theirs", ["docs"])):
        team.write("pyproject.toml", PROJECT.format("app", [*names, "third"]))
        team.run(f"lock -o {name}").expect(0)
        team.write(side, team.read(name))
    team.write(name, team.call("git", "merge-file", "-p", style, "ours", "base", "theirs").out)
    team.write("pyproject.toml", PROJECT.format("app", ["first", "docs", "third"]))
    team.server.add("simple", *(Wheel(each, "2") for each in NAMES))
    for command in ("sync --locked", "sync --frozen", "install", "check"):
        outcome = team.run(command)
        assert outcome.code and "merge conflict" in outcome.text, command
    report = json.loads(team.run("lock --refresh --format json").expect(0).out)
    assert report["locks"][0]["packages"] == dict.fromkeys(("first", "docs", "third"), "1")
    team.run("check").expect(0)


def test_a_shim_that_lacks_the_pinned_python_does_not_stop_a_lock(team):
    team.write("pyproject.toml", PROJECT.format("app", ["first"]))
    team.write(".python-version", "3.12")
    team.write("shims/python", "#!/bin/sh\nexit 1\n").chmod(0o755)
    team.env["PATH"] = str(team.path / "shims")
    team.run("lock").expect(0, "Python 3.12")
