"""What a lock remembers yields to the project, and to the machine that it meets."""

import re


def test_an_extra_and_a_group_may_leave_the_project(work):
    work.run("lock --extra serve --group docs").expect(0)
    text = work.project.read("pyproject.toml")
    work.project.write("pyproject.toml", re.sub(r"(serve|docs) = .*", "", text))
    work.run("lock --check").expect(1)
    work.run("lock").expect(0)
    assert work.project.pins.keys() == {"torch"}
    work.run("lock --extra serve").expect(2, "serve")


def test_a_lock_that_does_not_note_its_groups_passes_a_check(work):
    work.run("lock --group dev").expect(0)
    work.project.write("requirements.lock", re.sub(r', "parts": "\w+"|.*# needed for.*\n', "", work.project.read()))
    work.run("lock --check").expect(0)
    work.run("sync --no-dev").expect(0)
    assert work.installed.keys() == {"torch"}
