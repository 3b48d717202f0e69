"""`run` notices another machine, and another PYTHONPATH."""

import json
import sys

from kit.index import Wheel

from accelres.sync.launch import start
from accelres.sync.record import Launch


def test_each_machine_is_checked_once(work):
    del work.project.env["ACCELRES_GPU"]
    work.run("lock --gpu a100 --torch-backend pypi").expect(0)
    work.run("sync").expect(0)
    login = work.project.env["PATH"]
    work.fit_a100("470.82.01")
    for command in ("run", "run --no-sync"):
        assert work.run(f"{command} echo started").expect(1, "driver").out == ""
    work.fit_a100("580.95.05")
    work.run("run true").expect(0)
    asked, record = work.project.read("asked"), (work.project.path / ".accelres/sync.json").stat()
    work.run("run true").expect(0)
    work.project.env["PATH"] = login
    work.run("run true").expect(0)
    assert work.project.read("asked") == asked
    assert (work.project.path / ".accelres/sync.json").stat().st_mtime_ns == record.st_mtime_ns


def test_a_package_that_pythonpath_no_longer_supplies_is_installed(work):
    folder = work.project.path.parent / "module"
    Wheel("helper", "2").save(folder)
    work.uv(f"install --no-config --no-index -f {folder} --target {folder} helper").expect(0)
    work.project.env["PYTHONPATH"] = str(folder)
    work.run("run true").expect(0)
    assert "helper" not in work.installed
    del work.project.env["PYTHONPATH"]
    work.run("run python -c 'import helper'").expect(0, "+ helper 2")


def test_a_conda_environment_gets_its_variables(tmp_path, capfd):
    files = {"etc/conda/env_vars.d/a.json": {"A": "1", "B": "1"}, "conda-meta/state": {"env_vars": {"B": "2"}}}
    for name, table in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(json.dumps(table))
    code = "import os; print(*map(os.environ.get, ['A', 'B', 'CONDA_PREFIX']))"
    assert start([sys.executable, "-c", code], Launch(str(tmp_path), False, {}, {}), replace=False) == 0
    assert capfd.readouterr().out.strip() == f"1 2 {tmp_path}"


def test_an_edit_that_is_saved_during_a_solve_is_locked_by_the_next_run(work):
    edit = f"sed -i s/helper/plain/ {work.project.path / 'pyproject.toml'}"
    work.run(f"sync --test '{edit}'").expect(0)
    work.run("run python -c 'import plain'").expect(0)
