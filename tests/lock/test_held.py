"""What the summary and `why` say of a package below its newest release."""

import re

import pytest
from kit.index import Sdist, Wheel

H100 = "--gpu h100 --driver 580.95.05"


def engine(version, glibc, name="engine"):
    return Wheel(name, version, tag=f"cp311-cp311-manylinux_2_{glibc}_x86_64", uploaded="2025-01-01")


@pytest.mark.parametrize("with_sdists", [False, True])
def test_releases_lost_to_the_assumed_glibc_are_put_down_to_it(lock, project, pypi, with_sdists):
    pypi.add("simple", engine("1", 17), engine("2", 31), engine("3", 31), engine("4", 35))
    pypi.add("simple", *(Sdist("engine", version, uploaded="2025-01-01") for version in "23" if with_sdists))
    lock("engine", platform="linux").expect(0, "Held: engine  engine 2 to 3 need glibc 2.31 or newer")
    project.run("why engine").expect(0, "glibc 2.31", "--python-platform x86_64-manylinux_2_31")
    assert "Held" not in lock(options=f"{H100} --upgrade").expect(0, "engine 1 -> 3").text


def test_a_wheel_for_another_python_is_not_put_down_to_glibc(lock, pypi):
    pypi.add("simple", engine("1", 17), Wheel("engine", "2", tag="cp313-cp313-manylinux_2_31_x86_64"))
    assert "Held" not in lock("engine", platform="linux").expect(0).text


def test_glibc_is_named_when_it_is_a_requirement_that_lacks_the_wheel(lock, project, pypi):
    server = [Wheel("server", version, [f"engine=={version}"], uploaded="2025-01-01") for version in "12"]
    pypi.add("simple", engine("1", 17), engine("2", 34), *server)
    lock("server").expect(0)
    project.run("why server").expect(0, "but engine 2 needs glibc 2.34 or newer", "x86_64-manylinux_2_34")
    lock("server==2").expect(1, "needs glibc 2.34 or newer", "--python-platform x86_64-manylinux_2_34")


def test_macos_is_named_in_the_same_way(lock, pypi):
    wheels = [Wheel("engine", v, tag=f"cp311-cp311-macosx_{v}_0_arm64", uploaded="2025-01-01") for v in ("11", "15")]
    pypi.add("simple", *wheels)
    lock("engine", "--gpu none", platform="macos").expect(0, "engine 15 needs macOS 15.0 or newer")


def test_what_torch_itself_pins_is_not_called_held_back(lock, pypi):
    pypi.add("simple", Wheel("torch", "2.7.0", ["triton==1"], uploaded="2025-04-23"))
    pypi.add("simple", Wheel("triton", "3", uploaded="2025-06-01"))
    assert not re.search("held-back|behind|Held: triton", lock("torch==2.7.0\ntriton").expect(0).text)


def test_a_library_that_goes_with_a_pinned_torch_gets_a_row_and_no_warning(lock, pypi):
    releases = (("1", "torch", "2023-01-01"), ("2", "torch>=2.5", "2025-01-01"))
    pypi.add("simple", *(Wheel("layers", version, [need], uploaded=day) for version, need, day in releases))
    assert "held-back" not in lock("torch==2.1.2\nlayers").expect(0, "Held: layers  layers 2 needs torch>=2.5").text


def test_why_is_brief_for_many_profiles(lock, project):
    gpus = ("h100", "a100", "l4", "t4", "a10")
    project.write("pyproject.toml", "".join(f'[tool.accelres.profiles.{gpu}]\ngpu = "{gpu}"\n' for gpu in gpus))
    lock("torch\ntorchvision\nvllm", "requirements.in").expect(0)
    lines = project.run("why torch").expect(0, "vllm 0.8.2 needs torch==2.6.0", "requirements.t4.lock").out.splitlines()
    assert len(lines) == 3
    project.run("why torch --profile t4").expect(0, "needed by", "to lift it")
