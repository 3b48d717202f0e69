"""`export pylock`, judged by what the real pip and uv would install from it."""

import json
import re
import sys

import pytest
from kit.in_process import run_in_process
from kit.index import Wheel, serve
from kit.torch_index import torch_wheel

from accelres.support.text import parse_toml

PYPROJECT = """[project]
name = "app"
version = "1"
dependencies = ["foo", "torch"]
[project.optional-dependencies]
serve = ["server"]
fast = ["kernels"]
[dependency-groups]
dev = ["tool"]
"""
PROFILES = f"""[tool.accelres]
python-version = "3.{sys.version_info.minor}"
[tool.accelres.profiles.ci]
gpu = "none"
[tool.accelres.profiles.node]
gpu = "a100"
driver = "580.95.05"
extras = ["fast"]
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in's torch is for Linux")


@pytest.fixture
def here(project, monkeypatch, capfd):
    folders = {
        "simple": [
            Wheel("foo", "1", ["torch"]),
            *(Wheel(name, "1") for name in ("server", "kernels", "tool")),
            torch_wheel("2.8.0", "cu128", labelled=False),
        ],
        "whl/cpu": [torch_wheel("2.8.0", "cpu")],
    }
    with serve(folders) as server:
        project.use_index(f"{server.url}/simple")
        project.env |= {"ACCELRES_TORCH_INDEX_URL": f"{server.url}/whl", "PIP_CONFIG_FILE": "/dev/null"}
        project.write("pyproject.toml", PYPROJECT + PROFILES)
        run_in_process(project, monkeypatch, capfd)
        yield project


def by_pip(here, extras, file="pylock.toml"):
    source = f"{file}[{','.join(extras)}]" if extras else file
    done = here.call(sys.executable, "-m", "pip", "install", "-qI", "--dry-run", "--report=-", "-r", source)
    listed = json.loads(done.out)["install"] if done.out.strip() else []
    return done.code, {each["metadata"]["name"]: each["metadata"]["version"] for each in listed}


def by_uv(here, extras, file="pylock.toml"):
    target = here.path / "-".join(["site", *extras])
    options = [f"--python={sys.executable}", f"--target={target}", *(f"--extra={extra}" for extra in extras)]
    done = here.call(sys.executable, "-m", "uv", "pip", "install", "-r", file, *options)
    return done.code, dict(re.findall(r"(\w+)-(.*)\.dist-info", "\n".join(path.name for path in target.glob("*"))))


@pytest.mark.parametrize("install", [by_pip, by_uv])
def test_each_profile_is_an_extra(here, install):
    here.run("lock --extra serve --group dev").expect(0)
    here.run("export pylock -o pylock.toml").expect(0, "Wrote")
    assert install(here, ["ci"]) == (0, {"foo": "1", "torch": "2.8.0+cpu", "tool": "1"})
    node = {"foo": "1", "torch": "2.8.0", "tool": "1", "kernels": "1", "server": "1"}
    assert install(here, ["node", "serve"]) == (0, node)
    for extras in ([], ["nod"], ["serve"]):
        assert install(here, extras)[1] == {}
    code, installed = install(here, ["ci", "node"])
    assert code and not installed
    here.run("lock --check").expect(0)
    here.run("export pylock -o pylock.toml --check").expect(0)


def test_a_shared_file_is_listed_once_and_a_part_can_be_left_out(here):
    here.run("lock --group dev").expect(0)
    document = parse_toml(here.run("export pylock --no-dev").expect(0).out, "pylock.toml")
    assert [each["name"] for each in document["packages"]] == ["foo", "kernels", "torch", "torch"]
    assert "dependency-groups" not in document


@pytest.mark.parametrize("install", [by_pip, by_uv])
def test_one_lock_needs_no_extra_and_its_paths_follow_the_file(here, install):
    wheel = Wheel("own", "1")
    here.write(wheel.filename, wheel.content)
    here.write("requirements.in", f"./{wheel.filename}\ntool")
    here.write("pyproject.toml", "")
    here.run("lock requirements.in --gpu none --no-hashes").expect(0)
    here.run("export pylock -o out/pylock.toml").expect(0)
    assert install(here, [], "out/pylock.toml") == (0, {"own": "1", "tool": "1"})


def test_what_an_installer_would_misread_is_refused(here):
    here.write("pyproject.toml", PYPROJECT.replace("serve =", "node =") + PROFILES)
    here.run("lock --extra node").expect(0)
    here.run("export pylock").expect(2, "`node` is both a profile and an extra")
    here.run("export pylock -o all.toml").expect(2, "pylock.all.toml")
