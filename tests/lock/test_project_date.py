"""The project's date, as the commands show it. `tests/project/test_history.py` has where it comes from."""

import json
import os
import subprocess

import pytest
from kit.index import Wheel, serve, status

LOCK = "lock --gpu none"
NEEDS = {"app": ["deep", "certifi"]}
LINE = "the project's date keeps 2 packages at releases up to 2024-06-01; --resolution highest lifts this"


def yearly(*names):
    return [Wheel(n, str(v), NEEDS.get(n, []), uploaded=f"{2022 + v}-01-10") for n in names for v in range(1, 5)]


@pytest.fixture
def dated(project):
    with serve({"simple": yearly("app", "deep", "certifi", "other")}, json=True) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.txt", "app\n")
        yield project


def test_a_first_lock_takes_the_date_of_the_code_and_keeps_it(dated):
    dated.write("train.py", "import app\n")
    who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    for step in (["init", "-q"], ["add", "-A"], [*who, "commit", "-qm", "work", "--date=2024-06-01T12:00:00Z"]):
        subprocess.run(["git", *step], cwd=dated.path, env=os.environ, check=True)
    dated.run(LOCK).expect(0, LINE)
    dated.run("why deep").expect(0, "2024-06-01", "--as-of", "--upgrade-package deep` gives 4")
    dated.write("requirements.txt", "app\nother\n")
    dated.run("lock").expect(0)
    assert dated.pins == {"app": "2", "deep": "2", "certifi": "4", "other": "2"}


@pytest.mark.parametrize("option", ["--upgrade", "--resolution highest"])
def test_the_date_is_lifted_for_good(dated, option):
    dated.run(f"{LOCK} --as-of 2024-06-01").expect(0, LINE)
    dated.run(f"lock {option}").expect(0)
    assert set(dated.pins.values()) == {"4"}
    assert "as-of" not in dated.read()


def test_a_date_for_an_existing_lock_says_that_the_pins_stay(dated):
    dated.run(LOCK).expect(0)
    dated.run("lock --as-of 2024-06-01").expect(0, "--as-of 2024-06-01 --upgrade")
    assert dated.pins["app"] == "4"
    dated.run("lock --as-of 2024-06-01 --upgrade").expect(0, LINE)


def test_a_date_that_is_none_is_refused(project):
    project.run("lock --as-of 2024-13-01").expect(2, "--as-of", "2023-06-01")


@pytest.mark.parametrize(("gpu", "torch"), [("h100", "2.5.1"), ("rtx5090", "2.7.1+cu128")])
def test_torch_is_of_the_date_unless_the_gpu_is_younger(lock, project, gpu, torch):
    lock("torchvision", f"--gpu {gpu} --driver 580.95.05 --as-of 2024-12-01").expect(0)
    assert project.pins["torch"] == torch


@pytest.fixture
def mirror(project):
    """An index whose pages have no upload times."""
    peft = [Wheel("peft", version) for version in ("0.4.0", "0.7.0", "0.10.0", "99")]
    plain = [Wheel(name, version, NEEDS.get(name, [])) for name in ("app", "deep", "certifi") for version in "1234"]
    with serve({"simple": plain + peft}) as index:
        project.use_index(f"{index.url}/simple")
        project.env["ACCELRES_NO_VERIFY"] = "1"
        yield index


def test_a_mirrors_json_api_gives_the_dates(project, mirror):
    releases = {str(v): [{"upload_time": f"{2022 + v}-01-10T00:00:00"}] for v in range(1, 5)}
    mirror.fail(r"/pypi/\w+/json", status(200, json.dumps({"releases": releases}).encode()))
    project.write("requirements.in", "app\n")
    project.run(f"{LOCK} --as-of 2024-06-01").expect(0, LINE)


def test_bundled_dates_stand_in_and_what_has_none_is_named(project, mirror):
    project.write("requirements.in", "deep\npeft\n")
    project.run(f"{LOCK} --as-of 2024-01-01").expect(0, "no upload times", "misses deep")
    assert project.pins == {"deep": "4", "peft": "0.7.0"}


def test_the_times_at_which_a_mirror_copied_are_not_believed(project):
    with serve({"simple": [Wheel("lib", v, uploaded="2025-03-05") for v in "123"]}, json=True) as index:
        project.use_index(f"{index.url}/simple")
        project.write("requirements.in", "lib\n")
        project.run(f"{LOCK} --as-of 2024-01-01").expect(0, "no upload times")
    assert project.pins == {"lib": "3"}
