"""A first lock starts from the pins of uv.lock or poetry.lock, which `check` and `verify` read too."""

import sys

import pytest
from kit.index import Wheel

from accelres.support.files import uv_binary

PROJECT = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["torch", "lib"]\n'
POETRY_PACKAGE = '[[package]]\nname = "{}"\nversion = "{}"\npython-versions = "*"\ngroups = ["main"]\nfiles = []\n{}\n'


def poetry_lock(*packages):
    listed = "".join(POETRY_PACKAGE.format(name, version, "".join(more)) for name, version, *more in packages)
    return f'{listed}[metadata]\nlock-version = "2.1"\npython-versions = ">=3.11"\ncontent-hash = "0"\n'


@pytest.fixture(params=["uv.lock", "poetry.lock"])
def other(request, project, lock):
    """It holds old releases of torch and lib."""
    if request.param == "uv.lock":
        project.write("pyproject.toml", PROJECT.replace('"torch", "lib"', '"torch==2.5.1", "lib==1"'))
        project.call(uv_binary(), "lock", "--python", sys.executable).expect(0)
    else:
        of_windows = ("lib", "2", "markers = 'sys_platform == \"win32\"'")
        project.write("poetry.lock", poetry_lock(("common", "2"), of_windows, ("lib", "1"), ("torch", "2.5.1")))
    project.write("pyproject.toml", PROJECT)
    return request.param


def test_pins_that_fit_are_kept_and_only_by_the_first_lock(other, project, lock):
    lock().expect(0, other)
    assert project.pins == {"common": "2", "lib": "1", "torch": "2.5.1"}
    lock(options="-P lib").expect(0)
    assert other not in lock(options="").text and project.pins["lib"] == "2"


def test_a_pin_that_does_not_fit_the_hardware_moves_and_is_named(other, project, lock):
    lock(options="--gpu b200 --driver 580.95.05").expect(0, other, "torch 2.5.1 -> 2.7.1+cu128")
    assert project.pins["lib"] == "1"


def test_upgrade_ignores_them(other, project, lock):
    lock(options="--gpu h100 --upgrade").expect(0)
    assert project.pins["lib"] == "2"


def test_check_and_verify_read_them(other, project, lock):
    project.run(f"verify {other}").expect(0, "3 packages")
    for gpu, code in (("h100", 0), ("b200", 1)):
        project.write("pyproject.toml", f'{PROJECT}[tool.accelres]\ngpu = "{gpu}"\n')
        project.run(f"check {other}").expect(code, *["torch 2.5.1"] * code)


def test_check_judges_the_very_build_that_they_hold(project):
    project.write("poetry.lock", poetry_lock(("numpy", "2.2.6"), ("torch", "2.1.2")))
    project.run("check poetry.lock").expect(1, "poetry.lock:", "torch-numpy2")
    project.write("pyproject.toml", '[tool.accelres]\ngpu = "a100"\ndriver = "470.57.02"\n')
    for version, code in (("2.5.1", 1), ("2.5.1+cu118", 0)):
        project.write("poetry.lock", poetry_lock(("torch", version)))
        project.run("check poetry.lock").expect(code)


def test_verify_finds_a_break_in_them(project, pypi, lock):
    pypi.add("simple", Wheel("user", "1", ["lib"], files={"user/__init__.py": "from lib import gone\n"}))
    project.write("poetry.lock", poetry_lock(("lib", "1"), ("user", "1")))
    project.run("verify").expect(1, "gone")


@pytest.mark.parametrize("text", ["version = 99\n", "<<<<<<< HEAD\n", "version = 1\npackage = 3\n"])
def test_one_that_cannot_be_read_does_not_stop_the_lock(project, lock, text):
    project.write("uv.lock", text)
    lock("lib").expect(0, "warning", "uv.lock")
