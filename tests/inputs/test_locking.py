"""Each form of input, from the file to the lock."""

import pytest
from kit.index import Wheel, serve

LOCK = "lock --gpu h100 --driver 580.95.05 --python-platform linux"
PROJECT = "[project]\nname = '{}'\nversion = '1'\ndependencies = {}\n"
BACKEND = """
import pathlib
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    info = pathlib.Path(folder, "app-3.dist-info")
    info.mkdir()
    (info / "METADATA").write_text("Name: app\\nVersion: 3\\nRequires-Dist: lib<2")
"""


@pytest.fixture
def server(project):
    wheels = [Wheel("lib", "1"), Wheel("lib", "2"), Wheel("new", "1"), Wheel("new", "2", requires_python=">=3.10")]
    wheels += [Wheel("torch", version) for version in ("2.8.0", "2.9.0", "2.10.0")]
    others = {"private": [Wheel("lib", "0.5")], "files": [Wheel("ext", "1+cu128torch2.9.0cxx11abiTRUE", ["torch"])]}
    with serve({"simple": wheels, **others}) as server:
        project.use_index(f"{server.url}/simple")
        yield server


def test_a_wheels_name_decides_torch(project, server):
    project.write("requirements.txt", f"{server.url}/files/{server.folders['files'][0].filename}; os_name == 'posix'")
    project.run(f"{LOCK} --python-version 3.12").expect(0)
    assert project.pins["torch"] == "2.9.0"


def test_an_environment_names_python_and_says_what_it_left(project, server):
    project.write("environment.yml", "dependencies:\n- python=3.9\n- ffmpeg\n- pip: [new]")
    project.run(LOCK).expect(0, "conda", "ffmpeg")
    assert project.pins == {"new": "1"}


def test_a_dynamic_project_is_built_and_left_out(project, server):
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    project.write("pyproject.toml", f"{system}[project]\nname = 'app'\ndynamic = ['version', 'dependencies']")
    project.write("backend.py", BACKEND)
    project.run(LOCK).expect(0)
    assert project.pins == {"lib": "1"}
    assert "--hash" in project.read()


def test_a_workspace_with_a_private_index(project, server):
    sources = "sources = {core.workspace = true, deep.workspace = true, lib.index = 'ours'}"
    index = f"index = [{{name = 'ours', url = '{server.url}/private', explicit = true}}]"
    uv = f"[tool.uv]\nworkspace.members = ['libs/*']\n{sources}\n{index}"
    project.write("pyproject.toml", PROJECT.format("app", ["core"]) + uv)
    project.write("libs/core/pyproject.toml", PROJECT.format("core", ["deep"]))
    project.write("libs/deep/pyproject.toml", PROJECT.format("deep", ["lib"]))
    project.run(f"{LOCK} -o pylock.toml").expect(0)
    assert all(word in project.read("pylock.toml") for word in ("libs/core", "libs/deep", "private/lib-0.5"))


def test_a_git_branch_stays_at_its_commit_until_it_is_upgraded(project, server):
    def commit(dependencies):
        project.write("repo/pyproject.toml", PROJECT.format("tool", dependencies))
        for words in ("init", "add .", "-c user.name=t -c user.email=t@example.org commit -m change"):
            project.call("git", "-C", "repo", *words.split()).expect(0)
        return project.call("git", "-C", "repo", "rev-parse", "HEAD").out.strip()

    first = commit(["lib"])
    project.write("requirements.txt", f"git+{(project.path / 'repo').as_uri()}")
    project.run(LOCK).expect(0)
    second = commit(["new"])
    project.write("requirements.txt", project.read("requirements.txt") + "\nlib")
    project.run(LOCK).expect(0)
    assert first in project.read()
    project.run(f"{LOCK} --upgrade").expect(0)
    assert second in project.read()


def test_a_script_with_an_override_from_the_command_line(project, server):
    project.write("train.py", "# /// script\n# dependencies = ['lib>=2']\n# ///\n")
    project.run(f"{LOCK} train.py --override lib<2").expect(0)
    project.run("lock --upgrade").expect(0)
    assert project.pins == {"lib": "1"}


def test_a_missing_folder_is_named_with_its_line(project, server):
    project.write("requirements.txt", "lib\n-e ./absent")
    project.run(LOCK).expect(2, "requirements.txt:2", "./absent")


def test_a_folder_from_a_conda_freeze_gets_the_way_out(project, server):
    project.write("requirements.txt", "lib @ file:///croot/lib_1700000000000/work")
    project.run(LOCK).expect(2, "requirements.txt:1", "pip list --format=freeze")


def test_a_legacy_comment_does_not_spoil_the_other_lines(project, server):
    (project.path / "requirements.txt").write_bytes(b"# caf\xe9\nlib\xc2\xa0<2\n")
    project.run(LOCK).expect(0)
    assert project.pins == {"lib": "1"}


def test_an_old_python_is_blamed_on_the_file_that_names_it(project, server):
    project.write("environment.yml", "dependencies:\n- python=3.6\n- pip:\n  - lib")
    project.run(f"{LOCK} environment.yml").expect(2, "the python of environment.yml", "too old")


def test_a_pasted_command_does_not_show_its_password(project, server):
    project.write("requirements.txt", "pip install lib -i https://me:hunter2@example.org/simple")
    assert "hunter2" not in project.run(LOCK).expect(2, "requirements.txt:1", "pip install").text
