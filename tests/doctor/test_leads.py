"""Errors that no rule of one package explains."""

import pytest
from kit.in_process import run_in_process
from kit.index import Wheel, serve

SITE = "/opt/env/lib/python3.11/site-packages"
UNKNOWN = f"""Traceback (most recent call last):
  File "/home/me/serve.py", line 9, in <module>
  File "{SITE}/front/page.py", line 4, in draw
  File "{SITE}/back/text.py", line 7, in render
TypeError: unhashable type: 'dict'
"""
STORE = f"""Traceback (most recent call last):
  File "{SITE}/front/page.py", line 1, in <module>
    from torch.distributed import FileStore
ImportError: cannot import name 'FileStore' from 'torch.distributed'
torch==2.9.1
front==2.0
"""
CV = "ImportError: cannot import name 'thinning' from 'cv2.ximgproc'\n"


@pytest.fixture
def doctor(project, monkeypatch, capfd):
    backs = [Wheel("back", f"{n}.0", uploaded=f"202{n}-03-01") for n in (1, 2, 3, 4)]
    fronts = [
        Wheel("front", "1.0", uploaded="2021-01-01", files={"front/page.py": ""}),
        Wheel(
            "front", "2.0", uploaded="2022-09-01", files={"front/page.py": "from torch.distributed import FileStore"}
        ),
    ]
    with serve({"simple": [*backs, *fronts]}) as server:
        project.use_index(f"{server.url}/simple")
        run_in_process(project, monkeypatch, capfd)
        yield lambda text, options="": project.run(f"doctor {project.write('crash.log', text).name} {options}")


def test_a_lead_names_the_callees_release_of_the_callers_time(doctor):
    outcome = doctor(f"{UNKNOWN}front==2.0\nback==4.0\n", "--online")
    outcome.expect(0, "not a finding", "back==2.0", 'lock --test "python serve.py"', "No certain fault")


def test_packages_of_one_time_get_no_release(doctor):
    assert "back==" not in doctor(f"{UNKNOWN}front==2.0\nback==2.0\n", "--online").expect(0, "no other release").text


def test_without_versions_the_packages_are_still_named(doctor):
    doctor(UNKNOWN).expect(0, "back, called by front", "pip freeze")


def test_an_error_outside_any_package_is_no_all_clear(doctor):
    assert "No known fault" not in doctor("KeyError: 'loss'\nback==2.0\n").expect(0, "unknown-error").text


def test_the_importers_other_releases_are_considered(doctor):
    assert "no version change" not in doctor(STORE).expect(1, "another release of front").text
    doctor(STORE, "--online").expect(1, "front<2.0")


def test_twins_are_considered(doctor):
    doctor(CV).expect(0, "opencv-contrib-python")
    doctor(f"{CV}opencv-python==4.11.0.86\nopencv-contrib-python==4.11.0.86\n").expect(1, "uninstall both")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("AttributeError: jax.tree_map was removed in JAX v0.6.0: use jax.tree.map", "jax<0.6.0"),
        (f"OSError: dlopen({SITE}/quick/ops.so, 0x0006): Symbol not found: __ZN3c105Error", "quick was compiled"),
        ("ERROR: No matching distribution found for reader==0.6.0", "no file of reader==0.6.0"),
        ("(from versions: 0.1, 0.2)\nERROR: No matching distribution found for reader>=1", "with one is 0.2"),
        ("WARNING: Retrying (Retry(total=0))\nERROR: No matching distribution found for reader", "could not reach"),
    ],
)
def test_errors_that_belong_to_no_one_package(doctor, error, words):
    doctor(f"{error}\n").expect(1, words)


def test_a_list_as_a_default_is_not_blamed_on_python(doctor):
    assert "3.11" not in doctor("ValueError: mutable default <class 'list'> for field a is not allowed\n").text


def test_a_failed_build_is_named_though_the_log_shows_no_package(doctor):
    doctor("Getting requirements to build wheel did not run successfully.\n").expect(0, "source-build", "wheel")


def test_an_error_without_frames_is_not_blamed_on_the_users_code(doctor):
    assert "own code" not in doctor("TypeError: bad\nfront==2.0\n").expect(0, "unknown-error").text


def test_a_submodule_that_was_never_imported_is_named_as_that(doctor):
    error = "AttributeError: module 'torch.distributed' has no attribute 'tensor'\ntorch==2.5.1\n"
    doctor(error).expect(1, "without importing it", "import torch.distributed.tensor")
