"""A project reads the same from any working directory, and a file is parsed once for each text that it has."""

import os
from pathlib import Path

import pytest

from accelres.inputs.digest import inputs_digest, parts_digest
from accelres.inputs.installers.terms import Terms
from accelres.inputs.locations import relative_path
from accelres.inputs.reading import default_sources, read_inputs
from accelres.model.settings import Settings
from accelres.project.sources import Sources
from accelres.support.text import parse_toml

LIB = "[project]\nname = 'lib'\ndependencies = ['six']\n"
APP = "[project]\nname = 'app'\n"
PROJECTS = {
    "requirements": {"requirements.in": "-e .\n./libs/lib\n-f wheels\n-c more/limits.txt", "setup.py": "setup()"},
    "included": {"requirements.txt": "-r more/base.txt", "more/base.txt": "-e ./libs/lib\n-f wheels\nb -i ./wheels"},
    "variables": {"requirements.txt": "a @ ./wheels/${KIND}/a.zip\n-f wheels/${KIND}"},
    "conda": {"environment.yml": "dependencies:\n- pip:\n  - -e ./libs/lib\n  - -r more/limits.txt"},
    "setup.py": {"setup.py": "setup(install_requires=open('more/limits.txt').readlines())"},
    "uv": {
        "pyproject.toml": f"{APP}dependencies = ['lib', 'b @ {{root:uri}}/wheels/b.zip']\n"
        "[tool.uv]\nfind-links = ['wheels']\nsources.lib = { path = 'libs/lib' }"
    },
    "workspace": {
        "pyproject.toml": f"{APP}dependencies = ['lib']\n"
        "[tool.uv]\nworkspace.members = ['libs/*']\nsources.lib = { workspace = true }"
    },
    "dynamic": {
        "pyproject.toml": f"{APP}dynamic = ['dependencies']\n"
        "[tool.setuptools.dynamic]\ndependencies.file = 'more/limits.txt'"
    },
    "poetry": {"pyproject.toml": "[tool.poetry.dependencies]\nlib = { path = 'libs/lib' }"},
}


def reading(root):
    inputs = Sources(root).inputs(Settings())
    paths = [*inputs.files, *inputs.projects, *inputs.find_links, *inputs.package_indexes.values()]
    paths += [demand.direct.location for demand in inputs.requirements if demand.direct]
    return inputs_digest(inputs), parts_digest(inputs), {relative_path(path, root) for path in paths}


@pytest.mark.parametrize("kind", PROJECTS)
@pytest.mark.parametrize("folder", ["libs/lib", "more", ".."])
def test_the_working_directory_changes_nothing(write, monkeypatch, tmp_path, kind, folder):
    shared = {"libs/lib/pyproject.toml": LIB, "wheels/.keep": "", "more/limits.txt": "six<2"}
    # These have the names that the root's files mean, and must not be taken for them.
    decoys = {"more/libs/lib/pyproject.toml": APP, "libs/lib/wheels/.keep": ""}
    for name, text in (shared | decoys | PROJECTS[kind]).items():
        write(f"repo/{name}", text)
    monkeypatch.chdir("repo")
    expected = reading(Path())
    monkeypatch.chdir(folder)
    assert reading(Path(os.path.relpath(tmp_path / "repo"))) == expected
    assert reading(tmp_path / "repo") == expected


def test_the_default_source_is_named_from_the_working_directory(write):
    write("repo/requirements.txt", "a")
    assert default_sources(Path("repo")) == ("repo/requirements.txt",)


def test_a_text_is_parsed_once_and_an_edit_is_seen(write):
    assert parse_toml(LIB, "one.toml") is parse_toml(LIB, "other.toml")
    for name in ("aaa", "bbb"):
        inputs = read_inputs([write("pyproject.toml", LIB.replace("six", name))])
        assert [demand.name for demand in inputs.requirements] == [name]


def test_uvs_settings_are_the_roots_and_not_a_nearer_folders(write, monkeypatch):
    for name in ("UV_CONFIG_FILE", "UV_NO_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    write("requirements.txt", "a")
    write("uv.toml", "index-url = 'https://example.org/root'")
    write("docs/uv.toml", "index-url = 'https://example.org/docs'")
    monkeypatch.chdir("docs")
    root = Path(Sources(Path("..")).inputs(Settings()).root)
    assert [index.url for index in Terms.read(root).indexes if "example.org" in index.url] == [
        "https://example.org/root"
    ]
