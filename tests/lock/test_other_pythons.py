"""Pins that are older than the target's Python."""

import pytest
from kit.index import Sdist, Wheel, serve

LOCK = "lock --gpu none --python-platform linux --python-version"
COMPUTED = "import os, setuptools\nsetuptools.setup(install_requires=os.environ['NEEDS'].split())\n"


def wheels(name, *minors):
    return [Wheel(name, "1", tag=f"cp3{minor}-cp3{minor}-manylinux2014_x86_64") for minor in minors]


@pytest.mark.parametrize("has_sdist", [False, True])
def test_the_newest_python_with_a_wheel_for_every_pin_is_named(project, has_sdist):
    sources = [Sdist("old", "1", states=None, files={"setup.py": COMPUTED})] * has_sdist
    with serve({"simple": [*wheels("old", 8, 9, 10), *wheels("other", 9, 12), *sources]}) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.in", "old==1\nother==1")
        project.run(f"{LOCK} 3.12").expect(3 if has_sdist else 1, "your pins of old: --python-version 3.9")
        project.run(f"{LOCK} 3.9").expect(0)


def test_no_python_is_named_if_none_suits_all(project):
    with serve({"simple": [*wheels("old", 8), *wheels("other", 12)]}) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.in", "old==1\nother==1")
        assert "--python-version 3" not in project.run(f"{LOCK} 3.12").expect(1).text


def test_auto_finds_the_python_of_an_indirect_pin_and_keeps_it(project):
    with serve({"simple": [*wheels("old", 8, 9), Wheel("app", "1", ["old==1"])]}) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.in", "app")
        project.run(f"{LOCK} 3.12").expect(1, "--python-version 3.9")
        project.run(f"{LOCK} auto").expect(0, "Python 3.9")
        project.env["ACCELRES_PYTHON_VERSION"] = "auto"
        project.run("lock").expect(0, "up to date")


def test_auto_stays_within_requires_python_and_reads_the_abi_of_3_7(project):
    old = [*wheels("old", 9), Wheel("old", "1", tag="cp37-cp37m-manylinux2014_x86_64")]
    with serve({"simple": old}) as index:
        project.use_index(f"{index.url}/simple")
        project.write("pyproject.toml", '[project]\nname = "a"\nrequires-python = "<3.9"\ndependencies = ["old"]\n')
        project.run(f"{LOCK} auto").expect(0, "Python 3.7")


def test_auto_takes_a_python_of_the_projects_date(project):
    tag = "cp3{0}-cp3{0}-manylinux2014_x86_64"
    early = [Wheel("lib", "1", tag=tag.format(minor), uploaded="2021-01-01") for minor in (8, 9)]
    late = [Wheel("lib", "2", tag=tag.format(minor), uploaded="2025-01-01") for minor in range(9, 16)]
    with serve({"simple": early + late}, json=True) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.in", "lib")
        project.run(f"{LOCK} auto --as-of 2021-06-01").expect(0, "Python 3.9")
    assert project.pins == {"lib": "1"}


def test_a_build_that_another_python_would_spare_is_named(project):
    with serve({"simple": [*wheels("old", 8, 9), Sdist("old", "1")]}) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.in", "old")
        project.run(f"{LOCK} 3.12").expect(0, "other-python", "--python-version 3.9")


def test_if_no_python_serves_auto_shows_the_cause_that_they_share(project):
    with serve({"simple": [*wheels("old", 8, 9), Wheel("app", "1", ["part==1"]), Wheel("part", "2")]}) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.in", "old==1\napp")
        assert "--python-version" not in project.run(f"{LOCK} auto").expect(1, "part==1").text
