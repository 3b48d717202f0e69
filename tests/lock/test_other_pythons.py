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
