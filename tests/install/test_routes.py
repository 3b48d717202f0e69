"""Every way through `accelres pip` and `accelres uv` is protected or refused."""

import pytest
from kit.environments import Venv
from kit.index import Wheel
from kit.torch_index import torch_wheel

from accelres.cli.installer_arguments import split_subcommand

PROJECT = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["needs-old"]\n'
LIBRARY, TWIN, SHARED = "nvidia-nccl-cu12", "nvidia-nccl-cu13", "nvidia/nccl/libnccl.so"


@pytest.fixture
def held(venv: Venv):
    """A torch that pins a library, with no guard to help."""
    releases = [(LIBRARY, "2"), (LIBRARY, "1"), (TWIN, "3")]
    wheels = [Wheel(name, version, files={SHARED: version}) for name, version in releases]
    venv.project.env |= {"ACCELRES_GPU": "none", "ACCELRES_FIND_LINKS": str(venv.project.path.parent / "links")}
    for wheel in wheels:
        wheel.save(venv.project.path.parent / "links")
    venv.put(torch_wheel("2.2.1", "cpu", requires=[f"{LIBRARY}==2"]), wheels[0])
    venv.project.write("old.txt", "torch==2.1.2\n")
    return venv


@pytest.mark.parametrize(
    "route",
    [
        "uv pip sync old.txt",
        "uv add needs-old",
        "uv -q remove needs-old",
        "uv sync --inexact",
        "uv --directory below sync",
        "uv run python -V",
        "uv version --bump minor",
        "uv workspace metadata --sync",
        "uv venv --clear",
        "uv v --allow-existing .venv",
        "uv pip install --python-version 3.11 needs-old",
        "uv pip install --prefix .venv needs-old",
        "uv pip uninstall Torch",
        f"uv pip install --no-deps {LIBRARY}==1",
        "pip --retr 1 install needs-old",
        "pip install --check needs-old",
        "pip install --root / needs-old",
        "pip install --prefix elsewhere needs-old",
        "pip uninstall -y -r old.txt",
        f"pip uninstall -y {LIBRARY}",
    ],
)
def test_no_route_changes_torch_unasked(held, route):
    held.project.write("pyproject.toml", PROJECT)
    held.project.write("below/file", "")
    before = held.snapshot()
    held.run(route).expect(1, "torch")
    assert held.snapshot() == before


def test_a_requirement_in_pips_settings_is_solved_too(held):
    held.project.env["PIP_REQUIREMENT"] = "old.txt"
    held.run("pip install").expect(1, "old.txt:1", "--allow-torch-change")


def test_uvs_project_commands_run_where_they_cannot_reach_torch(held):
    held.run("guard on").expect(0)
    held.run("uv run python -V").expect(0, "Python 3")
    held.project.write("pyproject.toml", PROJECT)
    held.run("uv add --no-sync plain").expect(0)
    held.run("uv version").expect(0, "mine 1")
    held.run("uv sync --dry-run").expect(0)
    held.run("uv venv other").expect(0)
    held.run("uv run python -c pass --isolated").expect(0)
    held.run("uv run --no-sync uv pip install needs-old").expect(1, "2.2.1+cpu")
    assert held.installed == {"torch": "2.2.1+cpu", LIBRARY: "2"}
    held.run("uv --allow-torch-change sync").expect(0)
    assert held.installed["torch"] == "2.1.2"


def test_sync_makes_the_environment_match_around_torch(held):
    held.put(Wheel("helper", "1"))
    held.project.write("new.txt", "app==1\n")
    held.run("uv pip sync new.txt").expect(0, "- helper")
    assert held.installed == {"torch": "2.2.1+cpu", LIBRARY: "2", "app": "1"}
    held.run("uv pip sync old.txt --allow-torch-change").expect(0)
    assert held.installed == {"torch": "2.1.2+cpu"}


@pytest.mark.parametrize("uninstall", ["pip uninstall -y", "uv pip uninstall"])
def test_a_twin_comes_and_goes_without_touching_torchs_library(held, uninstall):
    held.run(f"uv pip install {TWIN} plain").expect(1, "nccl-twins")
    held.run(f"uv pip install {TWIN} plain --ignore-rule nccl-twins").expect(0, "twin-library")
    assert (held.site / SHARED).read_text() == "2"
    held.run(f"{uninstall} {TWIN}").expect(0)
    held.run(f"{uninstall} plain").expect(0)
    assert ((held.site / SHARED).read_text(), held.installed.keys()) == ("2", {"torch", LIBRARY})
    held.run(f"{uninstall} torch --allow-torch-change").expect(0, "- torch")
    held.run("guard status").expect(0, "is off")


@pytest.mark.parametrize("intruder", [f"{LIBRARY}==1", f"{TWIN}==3"])
def test_a_library_is_guarded_and_seen_and_repaired(held, intruder):
    held.run("guard on").expect(0)
    assert held.plain("uv", f"install -f ../links {intruder}").code != 0
    assert held.pip(f"install -f ../links {intruder}").code != 0
    held.uv(f"install -f ../links {intruder}").expect(0)
    held.run("guard status").expect(1, f"torch needs {LIBRARY} 2")
    held.run("uv pip install torch").expect(0)
    assert ((held.site / SHARED).read_text(), held.installed.keys()) == ("2", {"torch", LIBRARY})
    held.run("guard status").expect(0)


@pytest.mark.parametrize("lost", ["all of it", "its RECORD"])
def test_a_guarded_torch_that_was_lost_comes_back_as_it_was(venv, lost):
    venv.project.env["ACCELRES_GPU"] = "none"
    venv.run("uv pip install torch==2.2.1").expect(0)
    if lost == "all of it":
        venv.uv("uninstall torch").expect(0)
    else:
        for name in ("torch/__init__.py", "torch-2.2.1+cpu.dist-info/RECORD"):
            (venv.site / name).unlink()
    venv.run("guard status").expect(1, "torch")
    venv.run("uv pip install needs-any").expect(0)
    assert venv.installed["torch"] == "2.2.1+cpu" and (venv.site / "torch" / "__init__.py").exists()


@pytest.mark.parametrize(
    ("installer", "words", "subcommand"),
    [
        ("pip", "--cache-dir install list", "list"),
        ("pip", "show install", "show"),
        ("uv", "tool run sync", "tool"),
        ("uv", "--color never pip -q install sync", "pip install"),
    ],
)
def test_the_subcommand_is_found_as_the_installer_would(installer, words, subcommand):
    assert split_subcommand(installer, words.split())[0] == subcommand
