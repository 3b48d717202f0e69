"""Run the commands of the Docker and CI recipes, as the manual gives them. A folder stands in for the image."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from kit.environments import source_files
from kit.index import Wheel, serve
from kit.project import Project
from kit.torch_index import torch_wheel

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "guide" / "recipes.md").read_text(encoding="utf-8")
PYPROJECT = f"""[project]
name = "app"
version = "1"
dependencies = ["torch==2.8.0", "foo", "core"]
[dependency-groups]
dev = ["tool"]
[tool.uv.sources]
core = {{ path = "core" }}
[tool.accelres]
python-version = "3.{sys.version_info.minor}"
[tool.accelres.profiles.ci]
gpu = "none"
[tool.accelres.profiles.node]
gpu = "a100"
driver = "580.95.05"
"""
TRAIN = "from importlib.metadata import distributions as each\nprint(*(f'[{d.name} {d.version}]' for d in each()))\n"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the recipes are for Linux")


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGE)


def installed(printed):
    return set(re.findall(r"\[(?!pip |setuptools )(.*?)\]", printed))


@pytest.fixture
def repository(project):
    folders = {
        "simple": [Wheel("foo", "1"), Wheel("tool", "1"), torch_wheel("2.8.0", "cu128", labelled=False)],
        "whl/cpu": [torch_wheel("2.8.0", "cpu")],
    }
    with serve(folders) as server:
        project.use_index(f"{server.url}/simple")
        project.env |= {"ACCELRES_TORCH_INDEX_URL": f"{server.url}/whl", "PIP_CONFIG_FILE": os.devnull}
        project.env["BUILD_LOG"] = os.devnull
        for name, text in source_files("core").items():
            project.write(f"core/{name}", text)
        project.write("pyproject.toml", PYPROJECT)
        project.write("train.py", TRAIN)
        project.write("vendor/accelres-0-py3-none-any.whl", "")
        project.run("lock").expect(0)
        yield project


class Machine:
    """A bare Python with pip. Installing accelres needs the default index, so only the live test does that."""

    def __init__(self, repository):
        self.repository, self.root = repository, repository.path.parent / "machine"
        self.shell = Project(self.root)
        self.shell.env = dict(repository.env)
        python = self.root / "usr" / "bin" / "python"
        repository.call(sys.executable, "-m", "venv", "--without-pip", self.root / "usr").expect(0)
        pip = self.shell.write("usr/bin/pip", f'#!/bin/sh\nexec "{sys.executable}" -m pip --python "{python}" "$@"\n')
        pip.chmod(0o755)
        self.shell.env["PATH"] = f"{python.parent}{os.pathsep}{os.defpath}"

    def run(self, command):
        if wheel := re.fullmatch(r"pip install (\S*accelres-\*\.whl)", command):
            command = f'ls {wheel[1]} && ln -s "{Path(sys.executable).with_name("accelres")}" "{self.root}/usr/bin"'
        return self.shell.call("sh", "-ec", command).expect(0).out

    def build(self, dockerfile):
        """Follow the instructions, and return what the last one prints."""
        printed = ""
        for instruction, words in re.findall(r"(?m)^([A-Z]+) (?:--mount\S+ )?(.*)", dockerfile):
            words = re.sub(r"(?<![\w.])/(?=opt|app)", f"{self.root}/", words)
            if instruction == "WORKDIR":
                self.shell.path = Path(words)
                self.shell.path.mkdir()
            elif instruction == "ENV":
                self.shell.env |= dict(pair.split("=", 1) for pair in self.run(f"echo {words}").split())
            elif instruction == "COPY":
                *sources, destination = words.split()
                for source in (self.repository.path / name for name in sources):
                    if source.is_dir():
                        shutil.copytree(source, self.shell.path / destination, dirs_exist_ok=True)
                    else:
                        shutil.copy(source, self.shell.path / destination)
            elif instruction != "FROM":
                printed = self.run(words)
        return printed


@pytest.mark.parametrize("is_member", [False, True])
def test_an_image_with_accelres(repository, is_member):
    if is_member:
        workspace = '[tool.uv.workspace]\nmembers = ["core"]\n'
        repository.write("pyproject.toml", PYPROJECT.replace('path = "core"', "workspace = true") + workspace)
        repository.run("lock").expect(0)
    machine = Machine(repository)
    printed = machine.build(blocks("dockerfile")[0])
    assert installed(printed) == {"torch 2.8.0", "foo 1", "core 1"}
    machine.run("cd .. && accelres -q --directory app run --no-sync python train.py -v")
    shutil.rmtree(machine.root / "app" / "core")
    machine.run("python -c 'import core'")


def test_an_image_without_accelres(repository):
    repository.call("sh", "-ec", blocks("sh")[1]).expect(0)
    assert installed(Machine(repository).build(blocks("dockerfile")[1])) == {"torch 2.8.0", "foo 1"}


def test_the_steps_of_ci(repository):
    machine = Machine(repository)
    machine.shell.path = repository.path
    printed = [machine.run(step["run"]) for step in yaml.safe_load(blocks("yaml")[0])["steps"] if "run" in step]
    assert installed(printed[-1]) == {"torch 2.8.0+cpu", "foo 1", "core 1", "tool 1"}


@pytest.mark.live
def test_accelres_gets_there_as_a_wheel(project):
    project.env["ACCELRES_CLONE"] = str(ROOT)
    project.call("sh", "-ec", blocks("sh")[0]).expect(0)
    assert [path.suffix for path in (project.path / "vendor").iterdir()] == [".whl"]
    machine = Machine(project)
    machine.shell.path = project.path
    [install] = re.findall(r"run: (pip install .*)", blocks("yaml")[0])
    machine.shell.call("sh", "-ec", f"{install} && accelres completion bash").expect(0, "complete")
