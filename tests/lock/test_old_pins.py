"""The period of an old pin, as the commands show it. `tests/resolve/test_period.py` has its reach."""

import json
import sys

import pytest
from kit.environments import Venv, unpack_pip
from kit.index import Wheel, serve

NEEDS = {"app": ["middle", "certifi"], "middle": ["deep"]}
LOCK = "lock --gpu none"
LINE = "app==2 keeps 2 packages at releases up to 2024-01-10; --resolution highest lifts this"


@pytest.fixture
def yearly(project):
    """Releases 1 to 4 of each package came out in January of 2023 to 2026."""
    names = ("app", "middle", "deep", "certifi")
    wheels = [Wheel(n, str(v), NEEDS.get(n, []), uploaded=f"{2022 + v}-01-10") for n in names for v in range(1, 5)]
    with serve({"simple": wheels}, json=True) as project.server:
        project.use_index(f"{project.server.url}/simple")
        project.env["ACCELRES_EXCLUDE_NEWER"] = "2026-06-01"
        project.write("requirements.in", "app==2\n")
        yield project


def dated(project):
    return project.pins["middle"], project.pins["deep"]


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_the_summary_and_the_lock_name_the_period(yearly, name):
    yearly.run(f"{LOCK} -o {name}").expect(0, LINE)
    yearly.run(f"lock -o {name} --check --cache-dir fresh").expect(0)
    (described,) = json.loads(yearly.run(f"lock -o {name} --format json").out)["locks"]
    assert described["periods"] == [{"pin": "app==2", "until": "2024-01-10", "packages": ["deep", "middle"]}]


def test_why_names_the_pin_and_both_ways_out(yearly):
    yearly.run(LOCK).expect(0)
    yearly.run("why deep").expect(0, "app==2", "2024-01-10", "--upgrade-package deep` gives 4", "--resolution highest")


def test_what_the_summary_advises_lifts_it_from_an_existing_lock(yearly):
    yearly.run(LOCK).expect(0)
    assert "Period" not in yearly.run("lock --resolution highest").expect(0).text
    yearly.run("lock --upgrade").expect(0)
    assert dated(yearly) == ("4", "4")


def test_one_package_leaves_it_and_the_rest_stay(yearly):
    yearly.run(LOCK).expect(0)
    yearly.run("lock --upgrade-package middle").expect(0, "keeps 1 package at")
    yearly.run("lock --cache-dir fresh").expect(0)
    assert dated(yearly) == ("4", "2")


def test_without_rules_there_is_no_period(yearly):
    yearly.run(f"{LOCK} --no-rules").expect(0)
    assert dated(yearly) == ("4", "4")


def test_a_new_old_pin_keeps_the_existing_pins(yearly):
    yearly.write("requirements.in", "app\n")
    yearly.run(LOCK).expect(0)
    yearly.write("requirements.in", "app==2\n")
    assert "Period" not in yearly.run("lock").expect(0).text
    assert dated(yearly) == ("4", "4")


def test_releases_left_over_from_a_changed_pin_are_pointed_out(yearly):
    yearly.run(LOCK).expect(0)
    yearly.write("requirements.in", "app==4\n")
    yearly.run("lock").expect(0, "app==2 is gone", "deep, middle", "--upgrade")
    assert dated(yearly) == ("2", "2")


def test_a_mistyped_strategy_is_refused(yearly):
    yearly.run(f"{LOCK} --resolution lowest").expect(2, "period or highest")


def test_uv_lock_follows_the_exported_period(yearly):
    (yearly.path / "requirements.in").unlink()
    python = f"3.{sys.version_info.minor}"
    table = f'[project]\nname = "mine"\nversion = "1"\nrequires-python = ">={python}"\ndependencies = ["app==2"]\n'
    yearly.write("pyproject.toml", table)
    yearly.run(f"{LOCK} --python-version {python}").expect(0)
    yearly.run("export uv").expect(0)
    uv = (sys.executable, "-m", "uv")
    yearly.call(*uv, "lock", "--python", sys.executable).expect(0)
    yearly.call(*uv, "export", "--frozen", "--no-hashes").expect(0, "middle==2", "deep==2", "certifi==4")
    yearly.run("lock --resolution highest").expect(0)
    yearly.run("export uv").expect(0)
    assert "middle" not in yearly.read("pyproject.toml")


@pytest.mark.skipif(sys.platform != "linux", reason="the environment is laid out as on Linux")
@pytest.mark.parametrize(
    ("command", "version"),
    [("pip install", "2"), ("uv pip install -U", "2"), ("uv pip install --resolution highest", "4")],
)
def test_the_wrappers_follow_it(yearly, tmp_path_factory, command, version):
    venv = Venv.create(yearly, yearly.server, unpack_pip(tmp_path_factory.mktemp("pip"), "bundled"))
    outcome = venv.run(f"{command} --gpu none app==2 middle").expect(0)
    assert venv.installed == {"app": "2", "middle": version, "deep": version, "certifi": "4"}
    assert (LINE in outcome.text, "not honoured" in outcome.text) == (version == "2", False)
