"""The choice of a Python follows the project's root, whatever the working directory is."""

import sys
from pathlib import Path

import pytest

from accelres.environment.available import inactive_minors
from accelres.environment.choosing import (
    find_python,
    install_environment,
    installed_python,
    own_venv,
    python_for_first_lock,
    python_in,
)
from accelres.environment.venv import create_bare_venv


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    for name in ("root", "elsewhere"):
        assert create_bare_venv(sys.executable, tmp_path / name / ".venv", "--no-cache") is None
    monkeypatch.chdir(tmp_path / "elsewhere")
    return tmp_path / "root"


def test_the_roots_venv_and_version_file_are_used(root):
    assert find_python(None, root) == python_in(root / ".venv")
    assert own_venv(root).prefix == install_environment(None, root, system=False).prefix == root / ".venv"
    assert own_venv(root.parent) is None
    (root / ".python-version").write_text("3.9\n")
    assert python_for_first_lock("", root) == "3.9"


@pytest.mark.parametrize(("name", "chosen"), [("base", "root"), (".venv", "elsewhere"), ("{}", "elsewhere")])
def test_of_condas_environments_only_base_yields_to_the_projects(root, monkeypatch, name, chosen):
    active = root.parent / "elsewhere" / ".venv"
    monkeypatch.setenv("CONDA_PREFIX", str(active))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", name.format(active))
    assert install_environment(None, root, system=False).prefix == root.parent / chosen / ".venv"


@pytest.mark.skipif(sys.platform == "win32", reason="pyenv-win has another layout")
def test_a_python_that_pyenv_has_is_found_though_its_shim_fails(tmp_path, monkeypatch):
    series = "{}.{}".format(*sys.version_info)
    (tmp_path / "shims").mkdir()
    (folder := tmp_path / "versions" / f"{series}.0" / "bin").mkdir(parents=True)
    (folder / f"python{series}").symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path / "none"))
    monkeypatch.setenv("PATH", str(tmp_path / "shims"))
    assert installed_python(series) == folder / f"python{series}"
    assert list(inactive_minors()) == [sys.version_info.minor]
