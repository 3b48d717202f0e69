"""What the code imports and no file lists."""

import json

import pytest
from kit.index import Sdist, Wheel

from accelres.lockfile.files import parse_lock


@pytest.fixture(autouse=True)
def well_known(pypi, project):
    project.env["ACCELRES_NO_VERIFY"] = "1"
    pypi.add(
        "simple",
        *(Wheel(name, "1", uploaded="2024-01-01") for name in ("pyyaml", "tqdm", "faiss-cpu", "decord2")),
        Wheel("fastyaml", "1", files={"yaml/__init__.py": ""}, uploaded="2024-01-01"),
        Wheel("wandb", "1", ["lib==1"], uploaded="2024-01-01"),
        Sdist("mpi4py", "1", uploaded="2024-01-01"),
        *(Wheel(name, "1", tag="cp36-cp36m-manylinux1_x86_64", uploaded="2019-01-01") for name in ("faiss", "decord")),
    )


def test_it_is_added_unless_it_conflicts_or_must_be_built(lock, project, pypi):
    project.write("train.py", "import lib, yaml, wandb\nimport mpi4py, tqdm, frobnicate\n")
    outcome = lock("lib>=2").expect(0, "list in the requirements: pyyaml, tqdm", "frobnicate (train.py:2)")
    outcome.expect(0, "imports wandb", "mpi4py 1 would be built from source")
    assert project.pins == {"lib": "2", "pyyaml": "1", "tqdm": "1"}
    assert "# via import in train.py" in project.read()
    assert not [path for path in map(str, pypi.requests) if "frobnicate" in path or "/yaml" in path]

    project.write("a.py", "import yaml\n")
    lock(None, "--check").expect(0)
    for file in project.path.glob("*.py"):
        file.unlink()
    lock(None, "--check").expect(0)


def test_it_does_not_move_a_locked_pin(lock, project):
    project.write("train.py", "import lib\n")
    lock("lib").expect(0)
    project.write("train.py", "import lib, wandb, yaml\n")
    lock().expect(0, "would move lib from 2 to 1")
    assert project.pins == {"lib": "2", "pyyaml": "1"}


@pytest.mark.parametrize(
    ("options", "is_added"), [("", False), ("--as-of 2022-01-01", True), ("--as-of 2024-01-01", False)]
)
def test_it_takes_another_package_far_back_only_to_the_projects_time(lock, project, pypi, options, is_added):
    tools = [Wheel("setuptools", "59", uploaded="2021-12-01"), Wheel("setuptools", "80", uploaded="2025-05-01")]
    pypi.add("simple", *tools, Wheel("einops", "1", ["setuptools==59"], uploaded="2021-12-01"))
    project.write("train.py", "import einops\n")
    outcome = lock("setuptools", f"--gpu none {options}").expect(0)
    assert ("einops" in project.pins) == is_added == ("would move setuptools from 80 to 59" not in outcome.text)


def test_nothing_is_added_that_is_provided_optional_or_left_out(lock, project):
    project.write("train.py", "import yaml, tqdm, wandb, faiss\n")
    listed = """dependencies = ["fastyaml", "wandb; os_name == 'nt'"]\noptional-dependencies.bar = ["tqdm"]"""
    project.write("pyproject.toml", f'[project]\nname = "app"\nversion = "1"\n{listed}\n')
    assert "import" not in lock(None, "--gpu none --exclude faiss-cpu").expect(0).text
    assert project.pins == {"fastyaml": "1"}


def test_a_current_lock_that_was_made_without_the_code_stays_as_it_is(lock, project):
    lock("torch").expect(0)
    before = project.read()
    project.write("train.py", "import yaml\nfrom torch._six import inf\n")
    lock().expect(0, "imports pyyaml", "train.py:2: warning")
    assert project.read() == before
    lock(None, "--upgrade").expect(0)
    assert "pyyaml" in project.pins


def test_the_code_around_the_requirements_bounds_torch_as_far_as_it_can(lock, project):
    project.write("old.py", "from torch._six import inf\n")
    project.write("train.py", "import torch\ntorch.onnx.export_to_pretty_string\n")
    lock("torch").expect(0, "old.py:1: warning", "train.py:2")
    assert project.pins["torch"] == "2.5.1"


def test_without_requirements_a_new_import_makes_the_lock_stale(lock, project):
    project.write("train.py", "import json, torch\n")
    assert "warning" not in lock().expect(0).text
    assert parse_lock(project.read(), "lock").asked == ["torch"]
    project.write("train.py", "import json, torch, yaml\n")
    project.run("sync --locked").expect(1, "what the code imports changed")


@pytest.mark.parametrize(("listed", "maintained"), [("faiss", "faiss-cpu"), ("decord", "decord2")])
def test_a_dead_end_is_told_the_maintained_name(lock, listed, maintained):
    lock(listed).expect(1, f"list {maintained} in place of {listed}")


def test_a_notebook_gives_its_pip_commands_and_its_imports(lock, project):
    cells = [{"cell_type": "code", "source": "!pip install -q lib==1\nimport yaml"}]
    project.write("demo.ipynb", json.dumps({"cells": cells}))
    lock(None, "demo.ipynb --gpu none").expect(0)
    assert project.pins == {"lib": "1", "pyyaml": "1"}
    before = project.read("demo.ipynb")
    project.run("add tqdm --no-sync").expect(2)
    assert project.read("demo.ipynb") == before


def test_a_well_known_sdist_that_is_all_python_is_added(lock, project, pypi):
    pypi.add("simple", Sdist("gym", "1", uploaded="2024-01-01"))
    project.write("train.py", "import gym\n")
    lock("lib").expect(0, "list in the requirements: gym")
    assert project.pins["gym"] == "1"


def test_an_adapter_of_torch_counts_as_the_package_that_it_needs(lock, project, pypi):
    pypi.add("simple", Wheel("tensorboard", "2", uploaded="2024-01-01"))
    project.write("train.py", "from torch.utils.tensorboard import SummaryWriter\n")
    lock("lib", "--exclude torch").expect(0, "list in the requirements: tensorboard")
