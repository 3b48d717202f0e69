import subprocess
from contextlib import contextmanager

import pytest
from kit.index import Sdist, Wheel, serve, tar_of, zip_of

from accelres.index.client import IndexConfig, PackageIndex
from accelres.index.direct import read_direct, with_built_requirements
from accelres.inputs.requirements import parse_requirement
from accelres.model.demand import DeclaredMetadata
from accelres.model.errors import AccelresError, BadMetadataError, InputError, NeedsBuildError, NetworkError
from accelres.model.finding import Place
from accelres.model.release import Direct
from accelres.model.target import Platform, Target

TARGET = Target("3.12", Platform.parse("linux"))
STATIC = """
[build-system]
requires = []
build-backend = "must_not_be_run"
[project]
name = "App"
version = "{}"
dependencies = ["lib>=1", "windows; os_name == 'nt'"]
optional-dependencies = {{a = ["more"], all = ["app[a]"]}}
"""
DYNAMIC = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "app"
dynamic = ["version", "dependencies", "optional-dependencies"]
"""
BACKEND = """
import pathlib
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    info = pathlib.Path(folder, "app-3.dist-info")
    info.mkdir()
    lines = ["Name: app", "Version: 3", "Requires-Dist: computed", "Requires-Dist: fast; extra == 'gpu'"]
    (info / "METADATA").write_text("\\n".join(lines))
"""


@pytest.fixture
def index(write, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv-cache"))
    monkeypatch.setenv("UV_NO_CONFIG", "1")

    @contextmanager
    def index(url=None, **config):
        with PackageIndex(IndexConfig(url, cache_dir=tmp_path / "cache", **config), TARGET) as opened:
            yield opened

    return index


@pytest.fixture
def release(index):
    def release(line, **config):
        demand = parse_requirement(line, Place("requirements.txt", 1))
        with index(**config) as opened:
            return read_direct(demand.direct, opened, demand.name)

    return release


def requires(found):
    return [str(dependency) for dependency in found.metadata.dependencies]


@pytest.fixture
def dynamic(write):
    write("app/pyproject.toml", DYNAMIC)
    write("app/backend.py", BACKEND)


def test_a_static_folder_is_not_built(release, write):
    write("my app/pyproject.toml", STATIC.format("1.0"))
    found = release("-e './my app'")
    assert (found.direct, found.metadata[:2]) == (Direct("directory", "./my app", editable=True), ("app", "1.0"))
    assert (requires(found), found.metadata.extras["all"][0].name) == (["lib>=1"], "more")


def test_a_path_in_a_project_is_relative_to_that_project(release, write):
    write("libs/app/pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['core @ ../core']")
    assert release("./libs/app").metadata.dependencies[0].direct == Direct("directory", "./libs/core")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("./absent", "does not exist"),
        ("./absent-1-py3-none-any.whl", "does not exist"),
        (".", "no pyproject.toml"),
        ("other @ ./app", "holds app, not other"),
        ("https://example.invalid/a-1-cp310-cp310-win_amd64.whl", "does not install on Python 3.12"),
    ],
)
def test_a_wrong_location(release, write, line, words):
    write("app/pyproject.toml", STATIC.format("1"))
    with pytest.raises(InputError, match=words):
        release(line, offline=True)


def test_a_dynamic_folder_is_built_with_requirements_from_the_index(release, write, dynamic):
    hook = "def get_requires_for_build_wheel(config_settings=None):\n    return ['helper']\n"
    write("app/backend.py", BACKEND.replace("    info = ", "    import helper\n    info = ") + hook)
    with serve({"simple": [Wheel("helper", "1")]}) as server:
        found = release("./app", url=f"{server.url}/simple")
    assert (found.metadata.version, requires(found)) == ("3", ["computed"])


def test_a_failed_build_says_why_without_a_traceback(release, write, dynamic):
    write("app/backend.py", "import torch")
    with pytest.raises(NeedsBuildError, match="No module named 'torch'") as caught:
        release("./app")
    assert "Traceback" not in str(caught.value)


def test_no_build_where_the_metadata_is_declared(release, write, dynamic):
    declared = (DeclaredMetadata("app", "==2.5", ("stated",)),)
    found = release("app @ ./app", replaced_metadata=declared)
    assert (found.metadata.version, requires(found)) == ("2.5", ["stated"])


def test_a_dynamic_source_gives_its_requirements_and_not_itself(read, index, dynamic):
    with index() as opened:
        inputs = with_built_requirements(read(DYNAMIC, "app/pyproject.toml", extras=["gpu"]), opened)
    assert [(str(d), str(d.place)) for d in inputs.requirements] == [
        ("computed", "app/pyproject.toml"),
        ("fast", "app/pyproject.toml"),
    ]


@pytest.mark.live
def test_setuptools_builds_a_computed_setup_py(release, write, tmp_path):
    write(
        "app/setup.py", "import setuptools\nsetuptools.setup(name='app', version='1', install_requires='a b'.split())"
    )
    assert requires(release("./app", url=IndexConfig.default(tmp_path / "cache").index_url)) == ["a", "b"]


@pytest.mark.parametrize("kind", [Wheel, Sdist])
def test_an_archive_here_or_behind_a_login(release, tmp_path, monkeypatch, kind):
    archive = kind("app", "1.0", ["lib>=1"])
    archive.save(tmp_path / "dist")
    monkeypatch.setenv("PASSWORD", "hunter2")
    with serve({"files": [archive]}, login="me:hunter2") as server:
        url = f"{server.url}/files/{archive.filename}".replace("//", "//me:${PASSWORD}@")
        for line in (url, f"dist/{archive.filename}"):
            found = release(line)
            assert (found.metadata.version, requires(found), found.file.filename) == (
                "1.0",
                ["lib>=1"],
                archive.filename,
            )
            assert "hunter2" not in repr(found)


def test_a_snapshot_of_a_repository(release, write):
    write("main.zip", zip_of({"repo-main/README": "", "repo-main/py/pyproject.toml": STATIC.format("2")}))
    assert release("file:main.zip#subdirectory=py").metadata[:2] == ("app", "2")


@pytest.mark.parametrize(("name", "pack"), [("a.zip", zip_of), ("a.tar.gz", tar_of)])
def test_a_member_cannot_leave_its_folder(release, write, tmp_path, name, pack):
    write(name, pack({str(tmp_path / "escaped"): "x"}))
    with pytest.raises(BadMetadataError, match="outside"):
        release(name)
    assert not (tmp_path / "escaped").exists()


class Repository:
    def __init__(self, path):
        self.path, self.url = path, f"git+{path.as_uri()}"
        path.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
        return subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files):
        for name, text in files.items():
            (self.path / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "-m", "change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "my repo")


def test_every_kind_of_revision_is_pinned_to_its_commit(release, repository):
    first = repository.commit({"pyproject.toml": STATIC.format("1")})
    repository.git("tag", "-a", "v1", "-m", "release")
    repository.git("branch", "fix/old")
    second = repository.commit({"pyproject.toml": STATIC.format("2")})
    for revision in (f"@{first[:8]}", "@v1", "@fix/old", f"@{first}", "", "@main"):
        found = release(repository.url + revision)
        expected = (second, "2") if revision in ("", "@main") else (first, "1")
        assert (found.direct.revision, found.metadata.version) == expected


def test_a_build_sees_the_tags(release, repository):
    described = "import subprocess\nTAG = subprocess.check_output(['git', 'describe', '--tags'], text=True)[0]\n"
    repository.commit({"pyproject.toml": DYNAMIC})
    repository.git("tag", "7")
    repository.commit({"backend.py": described + BACKEND.replace('"Version: 3"', '"Version: " + TAG')})
    assert release(repository.url).metadata.version == "7"


def test_a_pinned_commit_is_remembered(release, repository):
    commit = repository.commit({"pyproject.toml": STATIC.format("1")})
    before = release(repository.url)
    (repository.path / ".git").rename(repository.path / "gone")
    assert release(f"{repository.url}@{commit}") == before


def test_offline_a_remote_repository_is_not_asked(release):
    with serve({}) as server, pytest.raises(NetworkError, match="not in the cache"):
        release(f"git+{server.url}/a.git@main", offline=True)
    assert not server.requests


def test_the_repository_of_a_running_commit_hook_is_left_alone(release, repository, tmp_path, monkeypatch):
    repository.commit({"pyproject.toml": STATIC.format("1")})
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "users-index"))
    assert release(repository.url).metadata.version == "1"
    assert not (tmp_path / "users-index").exists()


@pytest.mark.parametrize(
    ("revision", "words"),
    [("absent", "no branch, tag or commit"), ("0" * 40, "no branch"), ("--upload-pack=x", "not a git revision")],
)
def test_a_wrong_revision(release, repository, revision, words):
    repository.commit({"README": ""})
    with pytest.raises(InputError, match=words):
        release(f"{repository.url}@{revision}")


@pytest.mark.parametrize("value", ["--version", "ext::true", "ssh://-V/a"])
def test_a_variable_cannot_turn_the_url_into_an_option(release, monkeypatch, value):
    monkeypatch.setenv("REPOSITORY", value)
    with pytest.raises(InputError, match="not a git URL"):
        release("git+${REPOSITORY}")


def test_a_git_failure_names_the_url_without_its_password(release):
    with serve({}) as server, pytest.raises(AccelresError, match=r"127\.0\.0\.1") as caught:
        release(f"git+{server.url.replace('//', '//me:hunter2@')}/a.git")
    assert "hunter2" not in str(caught.value)
