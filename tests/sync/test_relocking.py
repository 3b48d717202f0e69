"""What a lock remembers yields to the project, and to the machine that it meets."""

import re


def test_an_extra_and_a_group_may_leave_the_project(work):
    work.run("lock --extra serve --group docs").expect(0)
    text = work.project.read("pyproject.toml")
    work.project.write("pyproject.toml", re.sub(r"(serve|docs) = .*", "", text))
    work.run("lock --check").expect(1)
    work.run("lock").expect(0)
    assert work.project.pins.keys() == {"torch", "helper"}
    work.run("lock --extra serve").expect(2, "serve")


def test_a_lock_that_does_not_note_its_groups_passes_a_check(work):
    work.run("lock --group dev").expect(0)
    work.project.write("requirements.lock", re.sub(r', "parts": "\w+"|.*# needed for.*\n', "", work.project.read()))
    work.run("lock --check").expect(0)
    work.run("sync --no-dev").expect(0)
    assert work.installed.keys() == {"torch"}


def test_a_guessed_cpu_build_is_refused_beside_a_gpu_until_it_is_chosen(work):
    del work.project.env["ACCELRES_GPU"]
    work.run("sync").expect(0)
    work.run("add plain").expect(0)
    work.fit_a100("580.95.05")
    assert work.run("run echo started").expect(1, "locked where no GPU was seen").out == ""
    work.run("lock --check --gpu none").expect(0)
    work.run("lock --gpu none").expect(0)
    work.run("run echo started").expect(0, "started", "cpu-lock")
