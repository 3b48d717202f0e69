"""An edit touches its own line and no other."""

import os
from pathlib import Path

import pytest

from accelres.edit.files import UserFile
from accelres.edit.pyproject import PyprojectEditor
from accelres.edit.requirement import NewRequirement
from accelres.edit.requirements import RequirementsEditor
from accelres.inputs.lines import Line
from accelres.model.demand import MAIN
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.text import parse_toml

PROJECT = '[project]\nname = "a"\n'
POETRY = '[tool.poetry.dependencies]\npython = "^3.10"\n'


def opened(text, name="pyproject.toml"):
    file = UserFile(name)
    file.text = text
    return file


def added(editor, line, part=MAIN):
    editor.add(NewRequirement.parse(Line(line, Place("add")), Path()), part)
    return editor.file.text


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        ('["a1", "c"]', "b", '["a1", "b", "c"]'),
        ('["c", "a1"]', "b", '["c", "a1", "b"]'),
        ('[\n  "b<2",  # why\n  "c",\n]', "B>=3", '[\n  "B>=3",  # why\n  "c",\n]'),
        ('["b[x]<2"]', "b[y]", '["b[x,y]<2"]'),
        ('["b<2"]', "b", '["b<2"]'),
        ("[\"b; os_name == 'nt'\"]", "b>1", '["b; os_name == \'nt\'", "b>1"]'),
        ('[\n  "a1",\n  # models\n  "c",\n]', "b", '[\n  "a1",\n  # models\n  "c",\n  "b",\n]'),
        ("[]", "b @ git+https://example.org/b@v1", '[\n    "b @ git+https://example.org/b@v1",\n]'),
    ],
)
def test_adding_to_pyproject(before, line, after):
    editor = PyprojectEditor(opened(f"{PROJECT}dependencies = {before}\n"))
    assert added(editor, line) == f"{PROJECT}dependencies = {after}\n"


def test_removing_keeps_the_neighbours_comments():
    rows = ['  "a1",  # one\n', '  "b",  # two\n', "  # heading\n", "  \"b; os_name == 'nt'\",\n", '  "c",\n']
    editor = PyprojectEditor(opened(f"{PROJECT}dependencies = [\n{''.join(rows)}]\n"))
    editor.remove("b", MAIN)
    assert editor.file.text == f"{PROJECT}dependencies = [\n{rows[0]}{rows[2]}{rows[4]}]\n"


def test_poetrys_tables():
    editor = PyprojectEditor(opened(f'{POETRY}b = "^1"  # why\n'))
    added(editor, "c[x]>=2")
    assert added(editor, "b>=3") == f'{POETRY}b = ">=3"  # why\nc = {{version = ">=2", extras = ["x"]}}\n'
    editor.remove("c", MAIN)
    assert editor.file.text == f'{POETRY}b = ">=3"  # why\n'


@pytest.mark.parametrize("text", [f'{PROJECT}dynamic = ["dependencies"]\n', "[tool.ruff]\n"])
def test_a_file_with_no_list_to_add_to_is_refused(text):
    with pytest.raises(InputError):
        added(PyprojectEditor(opened(text)), "b")


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        ("a1", "b", "a1\nb\n"),
        ("# b\n--pre\nb==1  # why\nc\n", "b==2", "# b\n--pre\nb==2  # why\nc\n"),
        (f"b==1 \\\n  --hash=sha256:{'0' * 64}\nc\n", "b==2", "b==2\nc\n"),
        ("b==1; os_name == 'nt'\n", "b==2", "b==1; os_name == 'nt'\nb==2\n"),
    ],
)
def test_adding_to_a_requirements_file(before, line, after):
    editor = RequirementsEditor(opened(before, "requirements.in"), Path())
    assert added(editor, line) == after
    editor.remove("b", MAIN)
    assert "b" not in editor.names() and "hash" not in editor.file.text


@pytest.mark.parametrize(("folder", "typed"), [(".", "./libs/lib"), ("libs", "./lib"), ("libs/lib", ".")])
def test_a_path_is_written_the_same_from_any_working_folder(tmp_path, monkeypatch, folder, typed):
    (tmp_path / "libs/lib").mkdir(parents=True)
    (tmp_path / "libs/lib/pyproject.toml").write_text('[project]\nname = "lib"\n')
    monkeypatch.chdir(tmp_path / folder)
    root = Path(os.path.relpath(tmp_path))
    assert 'lib = {path = "./libs/lib"}' in added(PyprojectEditor(opened(PROJECT, root / "pyproject.toml")), typed)
    member = PyprojectEditor(opened(PROJECT, root / "app/pyproject.toml"))
    assert 'lib = {path = "../libs/lib"}' in added(member, typed)
    listed = RequirementsEditor(opened("", root / "requirements/base.txt"), root)
    assert added(listed, typed) == "./libs/lib\n"
    assert listed.names() == ["lib"]


@pytest.mark.parametrize("tools", ["", "[tool.ruff]\nfix = true\n", "[tool]\nuv = { package = false }\n"])
def test_a_folders_source_is_added_and_removed_in_any_layout(tmp_path, tools):
    (tmp_path / "setup.py").write_text("setup(name='lib')")
    editor = PyprojectEditor(opened(PROJECT + tools, tmp_path / "pyproject.toml"))
    text = added(editor, str(tmp_path))
    assert parse_toml(text, "")["tool"]["uv"]["sources"] == {"lib": {"path": "."}}
    assert "[tool.uv]" not in text
    editor.remove("lib", MAIN)
    assert "lib" not in editor.file.text
