"""One project for several kinds of machine."""

import pytest
from kit.in_process import run_in_process
from kit.project import closed_port
from kit.torch_index import torch_wheel

CI = '[tool.accelres.profiles.ci]\ngpu = "none"\n'
NODE = '[tool.accelres.profiles.node]\ngpu = "a100"\ndriver = "535.54.03"\n'


@pytest.fixture
def team(work, monkeypatch, capfd):
    run_in_process(work.project, monkeypatch, capfd)
    return work


def declare(team, profiles):
    del team.project.env["ACCELRES_GPU"]
    team.project.write("pyproject.toml", team.project.read("pyproject.toml") + profiles)


def holders(team, name):
    return {path.name.split(".")[1] for path in team.project.path.glob("*.lock") if f"{name}==" in path.read_text()}


@pytest.mark.parametrize("source", ["pyproject.toml", "requirements.in"])
def test_a_package_is_added_to_one_profile_and_removed_from_it(team, source):
    if source != "pyproject.toml":
        team.project.write("pyproject.toml", "")
    team.project.write("requirements.in", "torch==2.2.1\n")
    declare(team, CI + NODE)
    team.run("add follows --profile node --gpu none").expect(0, "Profile ci")
    team.run("sync --all-groups --no-sync").expect(0)
    team.run("sync --locked --no-sync").expect(0)
    assert holders(team, "follows") == {"node"} and "follows" not in team.installed
    assert holders(team, "torch") == {"ci", "node"}
    team.run("remove follows").expect(2, "--profile node")
    team.run("remove follows --profile node --no-sync").expect(0)
    assert not holders(team, "follows")


def test_a_marker_is_checked_and_joined_with_the_requirements_own(team):
    team.run("add plain --marker darwin").expect(2, "--marker")
    team.run("""add --no-sync "plain; os_name == 'posix'" --marker "sys_platform == 'darwin'" """).expect(0)
    assert "(os_name == 'posix') and (sys_platform == 'darwin')" in team.project.read("pyproject.toml")
    assert "plain" not in team.project.pins


def test_what_needs_a_gpu_toolkit_is_left_out_where_there_is_none(team):
    declare(team, CI + NODE)
    team.run("add flash-attn --no-sync --build flash-attn").expect(0, "left flash-attn out")
    team.run("sync --locked --no-sync").expect(0)
    assert holders(team, "flash-attn") == {"node"}


def test_a_gpu_without_a_profile_is_refused_with_lines_that_work(work):
    declare(work, CI)
    work.fit_a100("535.54.03")
    refusal = work.run("sync").expect(1, "no profile fits").text
    assert "torch" not in work.installed
    work.run("sync --profile ci --dry-run").expect(0, "Profile ci")
    lines = refusal.partition("`accelres sync`:")[2].partition("or name a profile")[0]
    work.project.write("pyproject.toml", work.project.read("pyproject.toml") + lines.replace("hint:", ""))
    work.run("sync").expect(0, "Profile sm_80-535")
    assert work.installed["torch"] == "2.2.1"


def test_a_named_gpu_shows_what_it_took_from_this_machine(team):
    team.run("lock --gpu a100").expect(0, "as on this machine (set it with --python-platform)", "--python-version")


@pytest.mark.parametrize("name", ["requirements.lock", "pylock.toml"])
def test_a_blocked_pytorch_index_does_not_stop_an_add_that_leaves_torch_alone(team, name):
    team.run(f"sync -o {name}").expect(0)
    team.project.env["ACCELRES_TORCH_INDEX_URL"] = f"{closed_port()}/whl"
    team.project.env["ACCELRES_NO_VERIFY"] = "0"
    team.run("add plain").expect(0, "+ plain")
    assert torch_wheel("2.2.1", "cpu").sha256 in team.project.read(name)


def test_the_advised_pypi_backend_is_accepted_beside_that_torch(team):
    team.uv("install torch==2.2.1").expect(0)
    team.project.env["ACCELRES_TORCH_INDEX_URL"] = f"{closed_port()}/whl"
    assert team.run("sync").code
    team.run("sync --torch-backend pypi").expect(0)
    assert team.installed["torch"] == "2.2.1"
