"""The cooldown's options, and the date of the knowledge in a lock."""

import re
from datetime import date, timedelta

import pytest
from kit.index import Wheel

from accelres.knowledge.tables import bundled_tables


def ago(days):
    return str(date.today() - timedelta(days=days))


@pytest.fixture
def lock(lock, project, pypi):
    pypi.add("simple", *(Wheel("bar", v, uploaded=ago(days)) for v, days in {"1": 50, "2": 12, "3": 5, "4": 0}.items()))
    del project.env["ACCELRES_COOLDOWN"], project.env["ACCELRES_EXCLUDE_NEWER"]
    return lambda options="", requirements="bar": lock(requirements, f"--gpu none {options}")


@pytest.mark.parametrize(
    ("options", "version"),
    [
        ("--cooldown 3", "3"),
        (f"--exclude-newer {ago(9)}", "1"),
        ("--exclude-newer '2 days'", "3"),
        ("--exclude-newer '2 days' --cooldown 7", "2"),
        ("--exclude-newer-package bar=false", "4"),
    ],
)
def test_what_the_days_are_counted_from(project, lock, options, version):
    lock(options).expect(0)
    assert project.pins == {"bar": version}


def test_a_lock_does_not_depend_on_the_cooldown_that_made_it(project, lock):
    lock().expect(0, "not taken until 7 days old, or with --cooldown 0: bar 4")
    lock("--check --cooldown 0").expect(0)
    project.run("why bar").expect(0, "bar 4 is less than 7 days old")
    lock("--upgrade --cooldown 0").expect(0)
    assert "cooldown" not in lock("--upgrade").expect(0).text
    assert project.pins == {"bar": "4"}
    lock("--cooldown week").expect(2, "a whole number of days")


def test_the_date_of_the_knowledge_changes_only_with_a_pin(project, lock):
    lock().expect(0)
    project.write("requirements.lock", before := re.sub(r"# knowledge: .*\n", "", project.read()))
    lock("--upgrade").expect(0)
    assert project.read() == before
    lock(requirements="bar\nlib").expect(0)
    assert f"# knowledge: {bundled_tables().date}\n" in project.read()
