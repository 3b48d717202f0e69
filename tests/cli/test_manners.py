"""The flags of every command, suggestions, completion, `tree`, and what `add` prints."""

import json
import shutil
from pathlib import Path

import pytest
from kit.in_process import run_in_process
from kit.index import Wheel, serve

from accelres.cli.main import COMMANDS, parser_of

PYPROJECT = """[project]
name = "app"
version = "1"
dependencies = ["foo", "torch"]
[dependency-groups]
dev = ["tool"]
[tool.accelres]
torch-backend = "pypi"
"""
PROFILES = '[tool.accelres.profiles.ci]\ngpu = "none"\n[tool.accelres.profiles.other]\ngpu = "none"\n'


@pytest.fixture
def here(project, monkeypatch, capfd):
    wheels = [Wheel("foo", "1", ["bar<2"]), Wheel("tool", "1", ["foo"]), Wheel("torch", "2.6.0"), Wheel("new", "1")]
    wheels += [Wheel("bar", "1", ["foo"]), Wheel("bar", "2")]
    with serve({"simple": wheels}) as project.server:
        project.use_index(f"{project.server.url}/simple")
        project.env["ACCELRES_GPU"] = "none"
        project.write("pyproject.toml", PYPROJECT)
        run_in_process(project, monkeypatch, capfd)
        yield project


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("snyc", "did you mean sync?"),
        ("-q lokc", "did you mean lock?"),
        ("lock --gpuu h100", "did you mean --gpu?"),
        ("lock a.in --upgrad=1", "did you mean --upgrade?"),
        ("run --frozn python", "did you mean --frozen?"),
        ("export requirments", "did you mean requirements?"),
        ("lock --zzz", "see `accelres lock --help`"),
        ("why", "see `accelres why --help`"),
        ("publish", "uv publish"),
        ("--directory", "see `accelres --help`"),
        ("lock --directory nowhere", "check --directory"),
    ],
)
def test_a_mistake_gets_two_lines(here, words, hint):
    assert len(here.run(words).expect(2, hint).text.splitlines()) == 2


@pytest.mark.parametrize("words", ["sync https://me:hush@127.0.0.1/x", "sync --token=hush", "me:hush@127.0.0.1"])
def test_a_mistake_shows_no_secret(here, words):
    assert "hush" not in here.run(words).expect(2).text


def test_every_command_takes_the_common_flags():
    for name in COMMANDS.keys() - {"pip", "uv"}:
        assert {"-q", "-v", "--directory"} <= parser_of(name)._option_string_actions.keys()


def test_quiet_keeps_answers_and_failures(here):
    here.run("lock -q --check").expect(1, "would change")
    assert here.run("lock -q").expect(0, "warning torch-fit").out == ""
    here.write("pyproject.toml", PYPROJECT.replace(', "torch"', ""))
    for words in ("lock -q --upgrade", "-q lock", "export requirements -q -o a.txt", "-q download -d wheels"):
        assert here.run(words).expect(0).text == ""
    here.run("why -q bar").expect(0, "bar 1")
    here.run("lock").expect(0, "up to date")


def test_verbose_shows_settings_and_requests_but_no_login(here):
    url = here.server.url.replace("://", "://me:hush@")
    said = here.run(f"lock -v --index-url {url}/simple").expect(0, "gpu is ('none',), by the variable", "/simple/foo")
    assert "hush" not in said.text
    assert "debug" not in said.out + here.run("lock --refresh").text


@pytest.mark.parametrize("words", ["--directory sub lock", "lock --directory=sub"])
def test_directory(here, words):
    here.write("sub/requirements.in", "new")
    here.run(f"{words} requirements.in").expect(0)
    assert "new==1" in here.read("sub/requirements.lock")
    assert Path.cwd() == here.path.resolve()


@pytest.mark.parametrize("profiles", ["", PROFILES])
def test_add_prints_only_what_changed(here, profiles):
    here.write("pyproject.toml", PYPROJECT + profiles)
    here.run("lock").expect(0, "Target")
    lines = here.run("add new --no-sync").expect(0).out.splitlines()
    assert [line.split()[0] for line in lines] == ["Wrote", "Locked", "Changes"]
    assert lines[-1].endswith("+ new 1")


def test_tree(here):
    here.run("lock --group dev").expect(0)

    def tree(options=""):
        return here.run(f"tree {options}").expect(0).out.splitlines()[1:]

    assert tree() == [
        "├─ foo 1",
        "│  └─ bar 1",
        "│     └─ foo 1 (*)",
        "├─ tool 1 (group dev)",
        "│  └─ foo 1 (*)",
        "└─ torch 2.6.0",
    ]
    assert tree("--no-dev --depth 1") == ["├─ foo 1", "└─ torch 2.6.0"]
    assert tree("--invert --package Foo -d 2") == ["└─ foo 1", "   ├─ bar 1", "   └─ tool 1"]
    here.run("tree --package fooo").expect(2, "did you mean foo?")
    here.run("tree --outdated").expect(0, "bar 1 (newest: 2)", "Held by  foo 1 needs bar<2")
    [lock] = json.loads(here.run("tree --outdated --format json").out)["locks"]
    assert [each["name"] for each in lock["packages"] if each["outdated"]] == ["bar"]
    here.write("pyproject.toml", PYPROJECT.replace('"foo"', '"new"'))
    here.run("tree").expect(0, "lock-stale")
    here.run("tree --outdated").expect(1, "stale")


COMPLETING = {
    "bash": 'source ./script; COMP_WORDS=(accelres lock --gp); COMP_CWORD=2; _shtab_accelres; echo "${COMPREPLY[@]}"',
    "fish": "source ./script; complete -C 'accelres lock --gp'",
    "zsh": "zsh -n script && grep -e --gpu script",
}


@pytest.mark.parametrize("shell", COMPLETING)
def test_completion(here, shell):
    here.write("script", here.run(f"completion {shell}").expect(0, "outdated").out)
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    assert here.call(shell, "-c", COMPLETING[shell]).expect(0, "--gpu").err == ""
