"""Every command reads a project in the same way, wherever its lock is and wherever the command is typed."""

import json
import shutil

import pytest
from kit.index import Wheel, serve

from accelres import main
from accelres.project.layers import Layers

PYPROJECT = '[project]\nname = "app"\nversion = "1"\n'
PROFILE = '[tool.accelres.profiles.{}]\ngpu = "none"\n'
RULE = 'format = 1\n[[bound]]\nid = "team"\nwhen = {foo = ">=1"}\npackage = "bar"\nneeds = "<2"\nreason = "it breaks"\n'
# Each kind of source is a file, and its text with a place for the requirements.
SOURCES = {
    "pyproject.toml": PYPROJECT + "dependencies = {list}\n",
    "requirements.in": "{lines}\n",
    "requirements.txt": "{lines}\n",
    "setup.py": "from setuptools import setup\nsetup(name='app', version='1', install_requires={list})\n",
    "environment.yml": "dependencies:\n  - pip: {list}\n",
}
LOCKS = ("requirements.lock", "pylock.toml", "locks/app.lock")


@pytest.fixture
def work(project, monkeypatch, capfd):
    """Run commands in this process, from any folder of the project, and return their exit code and output."""
    helper = {"bar/__init__.py": "def helper(): ...\n"}
    wheels = [Wheel("foo", "1"), Wheel("baz", "1"), Wheel("bar", "1", files=helper), Wheel("bar", "2")]
    with serve({"simple": wheels}) as server:
        project.use_index(f"{server.url}/simple")
        monkeypatch.setattr("os.environ", project.env | {"ACCELRES_GPU": "none"})

        def run(command, folder="."):
            (project.path / folder).mkdir(parents=True, exist_ok=True)
            monkeypatch.chdir(project.path / folder)
            code = main(command.split())
            return code, "".join(capfd.readouterr())

        yield run


def require(project, source, names, settings=""):
    files = {"pyproject.toml": PYPROJECT, source: SOURCES[source].format(list=names, lines="\n".join(names))}
    files["pyproject.toml"] += 'dynamic = ["dependencies"]\n' * (source == "setup.py") + settings
    for name, text in files.items():
        project.write(name, text)


def verdicts(work, folder):
    return {command: work(command, folder)[0] for command in ("lock --check", "check", "sync --locked --dry-run")}


@pytest.mark.parametrize("folder", [".", "src/app"])
@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("source", SOURCES)
def test_the_commands_agree_on_the_lock_its_rules_and_its_status(project, work, source, lock, folder):
    settings = f'[tool.accelres]\nrules = ["team.toml"]\noutput-file = "{lock}"\n'
    project.write("team.toml", RULE)
    require(project, source, ["foo", "bar"], settings)
    assert work("lock", folder)[0] == 0
    written = project.read(lock)
    assert work("lock --upgrade", ".")[0] == 0
    assert project.read(lock) == written

    assert set(verdicts(work, folder).values()) == {0}
    assert work("verify", folder)[0] == 0
    planned = json.loads(work("sync --dry-run --format json", folder)[1])["install"]["install"]
    assert {each["name"]: each["version"] for each in planned} == {"foo": "1", "bar": "1"}
    assert "bar 1" in work("why bar", folder)[1]
    assert "decision was made again" not in work("export uv --check", folder)[1]

    require(project, source, ["foo", "bar", "baz"], settings)
    assert set(verdicts(work, folder).values()) == {1}
    assert "decision was made again" in work("export uv --check", folder)[1]
    assert folder == "." or not list((project.path / folder).iterdir())


def test_a_newly_declared_profile_is_missing_for_every_command(project, work):
    require(project, "pyproject.toml", ["foo"])
    assert work("lock")[0] == 0
    for profiles in ("a", "ab"):
        require(project, "pyproject.toml", ["foo"], "".join(map(PROFILE.format, profiles)))
        assert (work("lock --check")[0], work("sync --locked --dry-run")[0]) == (1, 1)
        assert work("lock")[0] == 0
        assert "foo==1" in project.read(f"requirements.{profiles[-1]}.lock")
        assert work("lock --check")[0] == 0


def test_an_option_for_one_lock_leaves_a_lock_of_other_sources_alone(project, work):
    project.write("requirements.in", "foo\n")
    project.write("dev.in", "bar\n")
    assert (work("lock")[0], work("lock dev.in -o requirements-dev.lock")[0]) == (0, 0)
    before = project.read("requirements-dev.lock")
    assert work("lock requirements.in --no-hashes")[0] == 0
    assert project.read("requirements-dev.lock") == before
    project.write("dev.in", "bar\nbaz\n")
    assert work("lock")[0] == 0
    assert "baz==1" in project.read("requirements-dev.lock")


@pytest.mark.parametrize("named", ["", ".", "pyproject.toml", "setup.py"])
def test_the_projects_code_counts_however_the_project_is_named(project, work, named):
    source = "setup.py" if named == "setup.py" else "pyproject.toml"
    project.write(source, SOURCES[source].format(list=["bar"]))
    project.write("train.py", "from bar import helper\n")
    assert work(f"lock {named} --verify")[0] == 0
    assert project.pins["bar"] == "1"


def test_a_recorded_path_is_read_from_the_locks_folder(project, work):
    project.write("team.toml", RULE)
    project.write("requirements.in", "foo\nbar\n")
    assert work("lock --rules team.toml -o locks/app.lock")[0] == 0
    for command in ("verify", "check", "install --dry-run", "lock --check -o"):
        assert work(f"{command} locks/app.lock")[0] == 0
        assert work(f"{command} app.lock", "locks")[0] == 0


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_hook_relocks_what_the_changed_files_feed_and_creates_nothing(project, work):
    for folder in ("svc", "web", "new"):
        project.write(f"{folder}/requirements.in", "-r base.txt\n")
        project.write(f"{folder}/base.txt", "foo\n")
    assert (work("lock", "svc")[0], work("lock web/requirements.in -o locks/web.lock")[0]) == (0, 0)
    project.call("git", "init").expect(0)
    project.call("git", "add", "locks").expect(0)
    for folder in ("svc", "web"):
        project.write(f"{folder}/base.txt", "foo\nbaz\n")

    assert work("lock --changed svc/base.txt new/requirements.in")[0] == 0
    assert "baz==1" in project.read("svc/requirements.lock")
    assert "baz" not in project.read("locks/web.lock")
    assert work("lock --changed web/base.txt")[0] == 0
    assert "baz==1" in project.read("locks/web.lock")
    assert len(list(project.path.rglob("*.lock"))) == 2


def test_add_reads_the_settings_once_and_takes_the_options_of_lock(project, work, monkeypatch):
    require(project, "pyproject.toml", ["foo"])
    reads, read = [], Layers.read
    monkeypatch.setattr(Layers, "read", lambda *given, **options: reads.append(given) or read(*given, **options))
    assert work("add bar --no-sync --no-hashes --resolution highest --resolver resolvelib", "src")[0] == 0
    assert len(reads) == 1
    assert project.pins == {"foo": "1", "bar": "2"}
    assert "--hash" not in project.read()
