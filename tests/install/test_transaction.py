"""An install is whole or undone, whatever stops it."""

import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from kit.index import Wheel
from kit.torch_index import torch_wheel

from accelres.cli.main import run

SEED, SAMPLE = 20261226, 5
# Runs in accelres and in pip. A step is any change below the environment, or the start of a program.
KILLER = """
import os, signal, sys

def count(event, arguments):
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    is_change = event in ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "subprocess.Popen")
    paths = str(arguments[:2])
    if is_change and ".venv" in paths:
        os.write(steps, b".")
        last = os.environ["LAST_STEP"]
        if os.fstat(steps).st_size == int(last) if last.isdigit() else last in paths:
            os.killpg(0, signal.SIGKILL)

steps = os.open(os.path.dirname(__file__) + "/steps", os.O_WRONLY | os.O_APPEND)
sys.addaudithook(count)
"""


def release(version, library):
    """A torch and the library that it pins, each with a file that the other release lacks."""
    torch = torch_wheel(version, "cpu", requires=[f"{library}==1"])
    torch.files = {**torch.files, f"torch/only_in_{version[2]}/module.py": ""}
    return [torch, Wheel(library, "1", files={"nvidia/libcublas.so": library})]


@pytest.fixture
def swap(venv):
    """`old.lock` is installed, and `new.lock` replaces its torch and its library."""
    for name, wheels in {
        "old": release("2.2.1", "nvidia-cublas-cu11"),
        "new": release("2.3.0", "nvidia-cublas-cu12"),
    }.items():
        for wheel in wheels:
            wheel.save(venv.project.path.parent / name)
        venv.lock(f"../{name}/{wheels[0].filename}", f"--gpu none -f ../{name} -o {name}.lock")
    venv.run("install old.lock").expect(0)
    return venv


def start(venv, arguments, **variables):
    command, project = [sys.executable, "-m", "accelres", *arguments.split()], venv.project
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    return subprocess.Popen(command, cwd=project.path, env=project.env | variables, **options)


def run_until(venv, arguments, last_step):
    """The number of steps taken. `last_step` is a number, where 0 lets the command end, or part of a path."""
    folder = venv.project.write("../killer/sitecustomize.py", KILLER).parent
    steps = venv.project.write("../killer/steps", "")
    process = start(venv, arguments, PYTHONPATH=str(folder), LAST_STEP=str(last_step), PYTHONDONTWRITEBYTECODE="1")
    output = process.communicate()[0]
    assert process.returncode in (0, -signal.SIGKILL), output
    return steps.stat().st_size


def packages(venv):
    """What Python would import, byte for byte, and which distributions it would find."""
    files = {path: data for path, data in venv.snapshot().items() if venv.site in path.parents}
    return {
        path: data for path, data in files.items() if ".dist-info" not in path.parent.name and path.suffix != ".tmp"
    }


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_after_a_kill_the_next_install_finds_the_old_or_the_new_environment(swap, installer):
    chance, saved = random.Random(SEED), swap.project.path.parent / "saved"
    shutil.copytree(swap.prefix, saved, symlinks=True)
    install = f"install new.lock --installer {installer}"
    whole = {"old": packages(swap)}
    steps = range(1, run_until(swap, install, 0) + 1)
    whole["new"] = packages(swap)
    print(f"{len(steps)} steps")
    assert len(steps) > 40 and whole["old"] != whole["new"]

    for step in steps if os.environ.get("KILL_AT_EVERY_STEP") else chance.sample(steps, SAMPLE):
        shutil.rmtree(swap.prefix)
        shutil.copytree(saved, swap.prefix, symlinks=True)
        run_until(swap, install, step)
        is_open = (swap.prefix / ".accelres" / "journal.json").exists()
        if is_open and installer == "uv":
            # No hook reaches into uv, so a kill inside it is imitated: some of the new files never arrived.
            arrived = [path for path in sorted(swap.site.glob("torch-2.3.0*/*")) if path.is_file()]
            for path in chance.sample(arrived, len(arrived) // 2):
                path.unlink()
        if swap.run("guard status").code == 0:
            assert packages(swap) in whole.values(), step
        if is_open and chance.random() < 0.5:
            run_until(swap, "guard on", chance.randint(2, 30))
        wanted = chance.choice(list(whole))
        swap.run(f"install {wanted}.lock --allow-torch-change").expect(0, "the guard is on")
        assert packages(swap) == whole[wanted], step
        assert not (swap.prefix / ".accelres" / "replaced").exists(), step


def test_a_killed_swap_is_reported_by_readers_and_undone_by_any_writer(swap, request):
    before = packages(swap)
    sample = request.config.rootpath / "fixtures" / "formats" / "journal.v1.json"
    swap.project.write(".venv/.accelres/journal.json", sample.read_text().replace("python3.11", swap.site.parent.name))
    aside = swap.prefix / ".accelres" / "replaced" / swap.site.relative_to(swap.prefix)
    aside.mkdir(parents=True)
    for folder in list(swap.site.glob("torch*")):
        folder.rename(aside / folder.name)
    swap.project.write(swap.site / "torch" / "only_in_3" / "module.py", "")
    for reader in ("guard status", "doctor"):
        swap.run(reader).expect(1, "install-unfinished")
    swap.run("uv pip install --gpu none needs-any").expect(0, "undoing an install", "torch 2.2.1+cpu")
    assert before.items() <= packages(swap).items() and not (swap.site / "torch" / "only_in_3").exists()


def test_a_swap_that_fails_halfway_puts_everything_back(swap, tool):
    (swap.site / "torch" / "only_in_3").write_text("a file, where the new torch needs a folder")
    before = swap.snapshot()
    swap.run(f"install new.lock --installer {tool}").expect(3, "the environment is as it was")
    assert swap.snapshot() == before


def test_space_is_checked_before_anything_moves(swap, monkeypatch, capsys):
    before = swap.snapshot()
    monkeypatch.chdir(swap.project.path)
    monkeypatch.setattr(os, "environ", swap.project.env)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=10**9, free=100))
    assert run(["install", "new.lock"]) == 3
    assert "are free" in capsys.readouterr().err and swap.snapshot() == before


def test_a_second_writer_waits(swap):
    from filelock import FileLock

    before = packages(swap)
    with FileLock(swap.prefix / ".accelres.lock"):
        second = start(swap, "install new.lock")
        assert "waiting for another command" in second.stdout.readline()
        assert packages(swap) == before
    assert "torch 2.3.0+cpu" in second.communicate()[0] and second.returncode == 0


def test_an_interrupted_creation_ends_in_a_whole_environment(venv):
    venv.lock("torch==2.2.1")
    shutil.rmtree(venv.prefix)
    del venv.project.env["VIRTUAL_ENV"]
    run_until(venv, "install", "bin/activate")
    assert (venv.prefix / "pyvenv.cfg").exists() and not (venv.prefix / "bin" / "activate").exists()
    venv.run("install").expect(0, "the guard is on")
    assert venv.plain("uv", "install needs-old").code != 0
    assert Path(venv.prefix, ".gitignore").read_text().split()[-1] == "*"
    assert str(venv.site) in venv.project.call(venv.prefix / "bin" / "pip", "--version").expect(0).text
    assert not list(venv.site.glob("pip-*/direct_url.json"))
