"""`run` gets out of the command's way."""

import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest
from kit.index import Wheel

VERSION = "python -c 'import torch; print(torch.__version__)'"


def start(work, *command, **options):
    words = [sys.executable, "-m", "accelres", "run", *command]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen(words, cwd=work.project.path, env=work.project.env, **options)


def test_output_input_and_exit_code_are_the_commands(work):
    work.project.write("src/train.py", "import sys, torch\nprint(input(), sys.argv[1:])\nsys.exit(7)\n")
    first = work.project.run("run python src/train.py --help -q", stdin="hello").expect(7, "+ torch 2.2.1+cpu")
    assert first.out == "hello ['--help', '-q']\n"
    second = work.project.call("sh", "-c", "cd src && accelres run train.py", stdin="again").expect(7)
    assert (second.out, second.err) == ("again []\n", "")
    assert work.run("run -m site").expect(0, str(work.site)).err == ""
    work.run("run absent-tool").expect(2, "accelres add")
    work.run("run").expect(2, "name a command")


def test_signals_and_the_terminal_reach_the_command(work):
    code = "import os, sys, time; print(os.getpid(), sys.stdin.isatty(), flush=True); time.sleep(600)"
    leader, follower = pty.openpty()
    with start(work, "python", "-c", code, stdin=follower) as process:
        assert process.stdout.readline().split() == [str(process.pid), "True"]
        process.send_signal(signal.SIGUSR1)
    os.close(leader), os.close(follower)
    assert process.returncode == -signal.SIGUSR1
    assert work.project.call("sh", "-c", "accelres run yes | head -1").expect(0).text == "y\n"


def test_it_keeps_what_was_added_by_hand_and_restores_what_is_locked(work):
    work.run(f"run {VERSION}").expect(0)
    work.put(Wheel("stray", "1"), Wheel("helper", "1"))
    work.run(f"run {VERSION}").expect(0, "helper 1 -> 2")
    assert work.installed["stray"] == "1"
    work.project.write("pyproject.toml", work.project.read("pyproject.toml").replace("2.2.1", "2.3.0"))
    assert work.run(f"run --no-sync {VERSION}").out == work.run(f"run --frozen {VERSION}").out == "2.2.1+cpu\n"
    work.run(f"run --locked {VERSION}").expect(1, "stale")
    assert work.run(f"run {VERSION}").expect(0).out == "2.3.0+cpu\n"


@pytest.mark.parametrize(("first", "then"), [("", ""), ("--locked", "--frozen"), ("--no-dev", "--no-sync")])
def test_with_nothing_to_do_it_loads_no_solver_and_asks_no_index(work, first, then):
    work.run("lock --group dev").expect(0)
    work.run(f"sync {first}").expect(0)
    work.server.requests.clear()
    command = [sys.executable, "-X", "importtime", "-m", "accelres", "run", *then.split(), "true"]
    loaded = work.project.call(*command).expect(0).err
    assert "accelres.sync.launch" in loaded and work.server.requests == []
    assert not any(name in loaded for name in ("accelres.lock", "accelres.knowledge", "accelres.install", "filelock"))


@pytest.mark.parametrize("script", ["eval.py", "tools/eval.py"])
def test_without_requirements_it_installs_the_imports_of_a_new_script(work, script):
    (work.project.path / "pyproject.toml").unlink()
    work.project.write("train.py", "import torch\n")
    work.run("run train.py").expect(0)
    work.project.write(script, "import numpy\n")
    work.run(f"run {script}").expect(0, "+ numpy")


def test_an_interrupted_install_is_reported_or_mended(work):
    work.run("sync").expect(0)
    work.project.write(".venv/.accelres/journal.json", '{"version": 1, "packages": ["torch"], "arriving": {}}')
    work.run("run --no-sync true").expect(0, "install-unfinished")
    work.run("run true").expect(0, "undoing")
    assert work.run("run --no-sync true").text == ""


def test_a_damaged_record_costs_only_a_full_check(work):
    work.run("run true").expect(0)
    for text in ("", "[]", '{"version": 1}', '{"version": 2}'):
        work.project.write(".accelres/sync.json", text)
        assert work.run(f"run {VERSION}").expect(0).text == "2.2.1+cpu\n"


def test_installers_that_it_starts_are_guarded(work):
    work.run("run true").expect(0)
    for installer in ("uv pip", "python -m pip"):
        assert work.run(f"run {installer} install needs-old").code != 0
    assert work.installed["torch"] == "2.2.1+cpu"


def test_several_ranks_start_at_once(work):
    shutil.rmtree(work.prefix)
    ranks = [start(work, "python", "-c", "import torch; print(torch.__version__)") for _ in range(4)]
    outputs = [rank.communicate() for rank in ranks]
    assert [out for out, _ in outputs] == ["2.2.1+cpu\n"] * 4, outputs
    assert sum("Installed" in err for _, err in outputs) == 1
