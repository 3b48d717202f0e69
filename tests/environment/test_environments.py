import subprocess
import sys
from pathlib import Path

import pytest
from kit.environment import Environment

from accelres.environment.choosing import find_python
from accelres.environment.interpreter import read_interpreter
from accelres.environment.packages import installed_packages, installed_torch, is_vendor_build
from accelres.model.errors import HostError
from accelres.model.release import Direct


@pytest.fixture
def environment(tmp_path, monkeypatch):
    for variable in ("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)
    return Environment(tmp_path / ".venv")


def test_the_active_environment_comes_before_dot_venv(environment, tmp_path, monkeypatch):
    assert find_python(None, Path()) == environment.interpreter.executable
    active = Environment(tmp_path / "other one")
    monkeypatch.setenv("VIRTUAL_ENV", str(active.path))
    assert find_python(None, Path()) == active.interpreter.executable
    assert find_python(".venv", Path()) == environment.interpreter.executable


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux do the files say enough")
def test_a_venv_is_read_without_starting_it_and_agrees_with_itself(environment, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", None)
        from_files = read_interpreter(environment.interpreter.executable)
    settings = environment.path / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("version =", "unknown ="))
    (environment.path.parent / "platform.py").write_text("raise SystemExit")
    asked = read_interpreter(from_files.executable)
    assert asked.import_order
    assert asked._replace(import_order=()) == from_files


def test_a_file_that_is_no_python(tmp_path):
    (tmp_path / "python").write_text("")
    with pytest.raises(HostError, match="cannot run"):
        read_interpreter(tmp_path / "python")


@pytest.mark.parametrize(
    ("version", "built_with", "backend", "vendor"),
    [
        ("2.5.1", {"__version__": "2.5.1+cu124", "cuda": "12.4"}, "cu124", False),
        ("2.5.1", {}, "cpu", False),
        ("2.8.0+rocm6.4", {"hip": "6.4.43482"}, "rocm6.4", False),
        ("2.1.2+git98a6632", {"hip": "6.0.32831"}, "rocm6.0", True),
        ("2.9.1+git1", {"hip": "7.1.5", "rocm": "7.2.0"}, "rocm7.2", True),
        ("2.6.0a0+df5bbc0.nv24.11", {"cuda": "12.6"}, "cu126", True),
        ("2.5.1", {"cuda": "12.1", "installer": "conda"}, "cu121", True),
        ("2.5.1", {"cuda": "12.4", "installer": "Poetry 2.1"}, "cu124", False),
    ],
)
def test_installed_torch(environment, version, built_with, backend, vendor):
    environment.add("torchvision", "0.20.1")
    environment.add_torch(version, **built_with)
    build = installed_torch(environment.interpreter)
    assert (build.version, str(build.backend), build.origin) == (version, backend, "environment")
    assert is_vendor_build(build, installed_packages(environment.interpreter)) is vendor


def test_packages_of_every_layout(environment, tmp_path):
    folder = environment.add("My.App", "1.0", "numpy>=1")
    environment.write(f"{folder}/direct_url.json", '{"url": "file:///src/my%20app", "dir_info": {"editable": true}}')
    environment.write("broken-1.dist-info/METADATA", "\0")
    environment.write("../linked/old.egg-info/PKG-INFO", "Name: old\nVersion: 0.1\n")
    environment.write("../linked/old.egg-info/requires.txt", "six\n\n[gpu]\ntorch\n")
    environment.write("easy-install.pth", "import sys\n../linked\n")
    found = installed_packages(environment.interpreter)
    assert {name: package.requires_dist for name, package in found.items()} == {
        "my-app": ("numpy>=1",),
        "old": ("six", 'torch ; extra == "gpu"'),
    }
    assert found["my-app"].direct == Direct("directory", "/src/my app", editable=True)
    assert installed_torch(environment.interpreter) is None
