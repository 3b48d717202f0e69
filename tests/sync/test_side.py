"""PEP 723 scripts and `run --with`, whose environments lie in the cache."""

import os
import shutil
import subprocess
import sys
import time

from kit.index import Wheel

SHOW = "from importlib.metadata import version\nprint('has', *map(version, {}))\n"


def script(*dependencies, code=""):
    return f"#!/usr/bin/env python\r\n# /// script\r\n# dependencies = {list(dependencies)}\r\n# ///\r\n{code}"


def environments(project):
    return [path for path in (project.path.parent / "cache").glob("*/environments/*") if path.is_dir()]


def test_a_script_gets_a_fitted_environment_and_leaves_the_project_alone(work):
    project = work.project
    project.write("pyproject.toml", '[tool.accelres]\nconstraint = ["torch<2"]\n')
    project.write("s.py", script("torch==2.2.1", code=SHOW.format(["torch"])))
    before = sorted(project.path.iterdir())
    project.run("run s.py").expect(0, "has 2.2.1+cpu")
    assert sorted(project.path.iterdir()) == before

    work.server.requests.clear()
    project.write("s.py", project.read("s.py") + "print('edited')\n")
    assert project.run("run s.py").expect(0, "edited").err == ""
    assert not work.server.requests

    shutil.rmtree(environments(project)[0] / "venv")
    project.run("run s.py").expect(0, "has 2.2.1+cpu")


def test_the_cache_counts_these_environments_and_spares_one_in_use(work):
    project = work.project
    project.write("s.py", script(code="print('ready', flush=True)\ninput()\n"))
    command = [sys.executable, "-m", "accelres", "run", "s.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=project.path, env=project.env, **pipes) as running:
        assert running.stdout.readline() == "ready\n"
        project.run("cache clean").expect(0)
        (folder,) = environments(project)
        running.communicate("\n")
    assert int(project.run("cache size").out) >= (folder / "requirements.lock").stat().st_size
    project.run("cache prune").expect(0)
    assert folder.exists()
    os.utime(folder, (0, time.time() - 40 * 24 * 3600))
    project.run("cache prune").expect(0)
    assert not environments(project)


def test_with_lends_around_the_locked_torch(work):
    project = work.project
    work.server.add(
        "simple", Wheel("viewer", "1", ["torch"]), Wheel("viewer", "2", ["torch>=2.3"]), Wheel("extra", "1")
    )
    project.write("show.py", SHOW.format(["viewer", "extra", "torch"]))
    project.run("sync").expect(0)
    locked = project.read()
    project.write(".venv/bin/tool", f"#!{project.path}/.venv/bin/python\nimport viewer\nprint('seen')\n").chmod(0o755)
    project.run("run --with viewer,extra show.py").expect(0, "has 1 1 2.2.1+cpu")
    assert project.run("run --with extra --with viewer tool").expect(0, "seen").err == ""
    project.run("run --with torch>=2.3 show.py").expect(1, "--with never changes torch")
    assert project.run("run python -c 'import viewer'").code == 1
    assert project.read() == locked
