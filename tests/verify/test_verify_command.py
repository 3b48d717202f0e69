import json
import re
import sys
import venv

import pytest
from kit.index import Sdist, Wheel, serve
from kit.locks import read_lock
from uv import find_uv_bin

from accelres.knowledge.database import Knowledge
from accelres.verify.edges import first_passing

TARGET = "--python-version 3.12 --python-platform linux"
USES = "\nfrom base import helper"
APPS = [Wheel("app", str(n), ["base"], files={"app/__init__.py": USES * (n > 2)}) for n in range(1, 7)]
BASES = [Wheel("base", str(n), files={"base/__init__.py": "def helper(): ..." * (n < 5)}) for n in range(1, 41)]
OTHERS = [
    Sdist("source", "1", ["base"], files={"source/__init__.py": USES}),
    Wheel("careless", "1", files={"careless/__init__.py": "import undeclared"}),
    Wheel("ancient", "1", files={"ancient/__init__.py": ""}),
    Wheel("ancient", "2", files={"ancient/__init__.py": "import imp"}),
    *(Wheel("mended", n, files={"mended/__init__.py": "x = 1" * (n != "2")}) for n in "123"),
    Wheel("user", "1", ["mended"], files={"user/__init__.py": "from mended import x"}),
]


@pytest.fixture
def server(project):
    with serve({"simple": APPS + BASES + OTHERS}) as running:
        project.use_index(f"{running.url}/simple")
        yield running


def lock(project, requirements, options=""):
    project.write("requirements.in", requirements)
    return project.run(f"lock requirements.in --gpu none {TARGET} {options}")


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_a_break_is_named_with_the_nearest_release_that_has_the_name(project, server, name):
    lock(project, "app", f"-o {name}").expect(0)
    words = "app/__init__.py:2: error verify-name app 6 uses base.helper, which base 40 does not have"
    project.run("verify").expect(1, words, "nearest base release with it is 4", "2 modules of 2 packages")


def test_a_repeat_asks_the_index_nothing(project, server):
    lock(project, "app\nbase<5").expect(0)
    first = project.run("verify").expect(0, "no import was found to break", "2 checked, 0 unchecked")
    server.requests.clear()
    assert project.run("verify").out == first.out
    assert not server.requests


def test_json_and_releases_on_both_sides(project, server):
    project.write("pins.txt", "user==1\nmended==2")
    document = json.loads(project.run(f"verify pins.txt {TARGET} --format json").expect(1).out)
    [finding] = document["findings"]
    assert (finding["rule"], finding["file"], finding["line"]) == ("verify-name", "user/__init__.py", 1)
    assert "are 1 and 3" in finding["fix"]
    assert document["coverage"]["names-checked"] == 2
    project.run(f"verify pins.txt {TARGET} --ignore-rule verify-name").expect(0)


def test_sdists_and_local_projects_are_read(project, server):
    project.write("pins.txt", "source==1\nbase==9")
    project.run(f"verify pins.txt {TARGET}").expect(1, "source 1 uses base.helper")
    project.write("mine/pyproject.toml", '[project]\nname = "mine"\nversion = "1"\ndependencies = ["base"]')
    project.write("mine/src/mine/__init__.py", USES)
    lock(project, "./mine").expect(0)
    project.run("verify").expect(1, "mine 1 uses base.helper")
    project.write("mine/src/mine/__init__.py", "")
    project.run("verify").expect(0)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("app>=1", "not pinned"),
        ("app==77", "the index has no app 77"),
        (f"app==1 --hash=sha256:{'0' * 64}", "has a hash that is pinned"),
        ("# nothing", "pins no packages"),
    ],
)
def test_bad_input(project, server, text, words):
    project.write("pins.txt", text)
    project.run(f"verify pins.txt {TARGET}").expect(2, words)


def test_without_a_lock_or_an_index(project):
    project.run("verify").expect(2, "there is no lock here")
    project.write("pins.txt", "app==1")
    project.run(f"verify pins.txt {TARGET}").expect(3)


def test_lock_learns_the_whole_range_and_keeps_it(project, server):
    outcome = lock(project, "app", "--verify").expect(0, "app>=3,<=6 needs base<5")
    assert project.pins == {"app": "6", "base": "4"}
    assert [rule[:4] for rule in read_lock(project.path / "requirements.lock").learned] == [
        ("app", ">=3,<=6", "base", "<5")
    ]
    assert len({request for request in map(str, server.requests) if re.search(r"base-\d+-", request)}) < 20
    lock(project, "app", "--upgrade").expect(0)
    assert project.pins["base"] == "4"

    printed = re.search(r"(?s)\[\[bound\]\].*?evidence = [^\n]*", outcome.text)[0]
    rules = project.write("rules.toml", f"format = 1\n{printed}")
    assert any(bound.when == {"app": ">=3,<=6"} for bound in Knowledge.load(rule_files=[str(rules)]).bounds)


@pytest.mark.parametrize(
    ("requirements", "pins"), [("app\nbase==40", {"app": "2", "base": "40"}), ("ancient", {"ancient": "1"})]
)
def test_lock_moves_the_importer_when_nothing_else_can_move(project, server, requirements, pins):
    lock(project, requirements, "--verify").expect(0)
    assert project.pins == pins


@pytest.mark.parametrize(("requirements", "words"), [("app==6\nbase==40", "base.helper"), ("careless", "undeclared")])
def test_lock_fails_when_no_versions_are_clean(project, server, requirements, words):
    lock(project, requirements, "--verify").expect(1, words)


def test_doctor_reads_the_installed_files(project, server):
    venv.create(project.path / ".venv")
    python = project.path / ".venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    project.call(find_uv_bin(), "pip", "install", "--link-mode", "copy", "--python", python, "app").expect(0)
    project.run("doctor").expect(1, "app 6 uses base.helper")
    next(project.path.glob(".venv/**/base/__init__.py")).write_text("helper = 1")
    assert "base.helper" not in project.run("doctor").text


@pytest.mark.parametrize("edge", range(21))
def test_bisection_finds_any_edge_in_few_steps(edge):
    asked = []
    assert first_passing(range(20), lambda position: asked.append(position) or position >= edge) == edge
    assert len(asked) <= 8


def test_the_edge_is_found_behind_a_modules_getattr(project, server):
    def lazy(names):
        hook = (
            "def __getattr__(name):\n    if name in NAMES:\n        return getattr(import_module('hub.inner'), name)\n"
        )
        source = f"from importlib import import_module\nNAMES = {names}\n{hook}    raise AttributeError(name)\n"
        return {"hub/__init__.py": source, "hub/inner.py": "from os import getcwd as helper"}

    server.add("simple", Wheel("hub", "1", files={"hub/__init__.py": "helper = 1"}))
    server.add("simple", *(Wheel("hub", str(n), files=lazy(("other", *["helper"] * (n < 5)))) for n in range(2, 9)))
    server.add("simple", Wheel("client", "1", ["hub"], files={"client/__init__.py": "from hub import helper"}))
    lock(project, "client", "--verify").expect(0, "needs hub<5")
    assert project.pins["hub"] == "4"
