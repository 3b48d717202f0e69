import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from kit.locks import write_lock

from accelres.inputs.digest import inputs_digest
from accelres.inputs.reading import read_inputs
from accelres.model.build import Backend, Build
from accelres.model.lock import Lock, LockedPackage
from accelres.model.release import DistFile
from accelres.model.target import Gpu, Platform, Target

ROOT = Path(__file__).parents[2]


@pytest.fixture
def locked(project, run):
    def locked(name="requirements.lock", gpu="sm_90", options=(), source="torch\nnumpy\n", **pins):
        project.write("requirements.in", source)
        pins = {"numpy": "1.26.4", "torch": "2.2.1"} | pins
        wheels = {name: f"{name}-{version}-py3-none-any.whl" for name, version in pins.items()}
        files = {name: DistFile(wheel, f"https://files.example/{wheel}", "0" * 64) for name, wheel in wheels.items()}
        lock = Lock(
            Target("3.11", Platform.parse("linux"), (Gpu("nvidia", gpu),)),
            Build(pins["torch"], Backend.parse("cu121"), "pypi"),
            tuple(LockedPackage(name, pins[name], (files[name],)) for name in sorted(pins)),
            {"sources": ("requirements.in",), **dict(options)},
            inputs_digest(read_inputs(["requirements.in"])),
        )
        write_lock(lock, name)

    return locked


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_stale_and_edited_locks(project, run, locked, name):
    locked(name)
    project.write("requirements.in", "numpy  # arrays\n\ntorch\n")
    project.write(name, project.read(name).replace("\n", "\r\n") + "# reviewed\r\n")
    assert run("check --strict").expect(0).text == ""
    project.write("requirements.in", "torch\nnumpy\ntqdm\n")
    for file in (name, "requirements.in"):
        run(f"check {file}").expect(1, f"{name}:1: error stale-lock", "accelres lock")
    assert run("check").out.count("stale-lock") == 1
    locked(name)
    project.write(name, project.read(name).replace("1.26.4", "1.26.3"))
    run(f"check {name}").expect(1, "edited-lock")


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_a_lock_is_held_against_the_rules_at_its_own_line(project, run, locked, name):
    locked(name, numpy="2.1.0")
    lines = enumerate(project.read(name).splitlines(), 1)
    line = next(number for number, text in lines if text.startswith(("numpy==", 'name = "numpy"')))
    run(f"check {name}").expect(1, f"{name}:{line}: error torch-numpy2")
    locked(name, numpy="2.1.0", options={"ignore-rule": ("torch-numpy2",)})
    run(f"check {name}").expect(0)


def test_a_lock_that_lacks_an_addition_fails_unless_it_leaves_it_out(run, locked):
    locked(torch="2.1.2")
    run("check requirements.lock").expect(1, "error torch-needs-packaging")
    locked(torch="2.1.2", options={"exclude": ("packaging",)})
    run("check requirements.lock").expect(0)


def test_a_lock_is_held_against_its_target_and_the_code(project, run, locked):
    locked(gpu="sm_120")
    run("check requirements.lock").expect(1, "torch-fit", "sm_120")
    locked()
    project.write("src/train.py", "import torch\nnorm = torch.nn.RMSNorm(8)")
    run("check requirements.lock --scan src").expect(1, "train.py:2", "2.4")


def test_a_change_to_an_included_file_outdates_the_lock(project, run, locked):
    project.write("requirements/base.txt", "torch\nnumpy\n")
    project.write("requirements/docs.txt", "sphinx\n")
    locked(source="-r requirements/base.txt\n")
    run("check requirements/base.txt").expect(0)
    project.write("requirements/base.txt", "torch\nnumpy\ntqdm\n")
    run("check requirements/base.txt").expect(1, "stale-lock")
    run("check requirements/docs.txt").expect(0)


def test_a_lock_whose_source_is_gone(project, run, locked):
    locked()
    (project.path / "requirements.in").unlink()
    assert "requirements.in" in run("check requirements.lock").text


def test_a_foreign_pylock_is_read_for_its_pins(project, run, locked):
    locked("pylock.toml", numpy="2.1.0")
    body = [line for line in project.read("pylock.toml").splitlines() if not line.startswith("#")]
    project.write("pylock.toml", "\n".join(body))
    run("check pylock.toml").expect(1, "torch-numpy2")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_real_pre_commit_stops_a_bad_commit_and_lets_a_good_one_pass(project):
    """The published hooks, but run from this environment: building one of their own would need the network."""
    manifest = ROOT / ".pre-commit-hooks.yaml"
    hooks = [hook | {"language": "system"} for hook in yaml.safe_load(manifest.read_text())]
    assert [hook["id"] for hook in hooks] == ["accelres-check", "accelres-lock"]
    project.env = {key: value for key, value in project.env.items() if not key.startswith("GIT_")} | {
        "PRE_COMMIT_HOME": str(project.path.parent / "pre-commit"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org")
    project.write(".pre-commit-config.yaml", yaml.safe_dump({"repos": [{"repo": "local", "hooks": hooks[:1]}]}))
    project.call(*git, "init").expect(0)
    project.call(sys.executable, "-m", "pre_commit", "validate-manifest", manifest).expect(0)
    project.call(sys.executable, "-m", "pre_commit", "install").expect(0)
    for text, code, words in [
        ("torchvision==0.19.1", 1, ["torchvision-torch"]),
        ("torchvision==0.20.1", 0, ["Passed"]),
    ]:
        project.write("requirements/train.txt", f"torch==2.5.1\n{text}\n")
        project.call(*git, "add", ".").expect(0)
        project.call(*git, "commit", "-m", "Train").expect(code, *words)
    assert project.call(*git, "rev-list", "--count", "HEAD").out == "1\n"
