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
    editor.add([NewRequirement.parse(Line(each, Place("add")), Path()) for each in line.split("\n")], part)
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
        ('["a1", "d"]', "c\nb\nc>1\nd[x]", '["a1", "b", "c>1", "d[x]"]'),
        ("[]", "c\nb\nc>1", '[\n    "c>1",\n    "b",\n]'),
        ("[]", "b @ git+https://example.org/b@v1", '[\n    "b @ git+https://example.org/b@v1",\n]'),
    ],
)
def test_adding_to_pyproject(before, line, after):
    editor = PyprojectEditor(opened(f"{PROJECT}dependencies = {before}\n"))
    assert added(editor, line) == f"{PROJECT}dependencies = {after}\n"


def test_removing_keeps_the_neighbours_comments():
    rows = ['  "a1",  # one\n', '  "b",  # two\n', "  # heading\n", "  \"b; os_name == 'nt'\",\n", '  "c",\n']
    editor = PyprojectEditor(opened(f"{PROJECT}dependencies = [\n{''.join(rows)}]\n"))
    editor.remove(["b"], MAIN)
    assert editor.file.text == f"{PROJECT}dependencies = [\n{rows[0]}{rows[2]}{rows[4]}]\n"


def test_poetrys_tables():
    editor = PyprojectEditor(opened(f'{POETRY}b = "^1"  # why\n'))
    added(editor, "c[x]>=2")
    assert added(editor, "b>=3") == f'{POETRY}b = ">=3"  # why\nc = {{version = ">=2", extras = ["x"]}}\n'
    editor.remove(["c"], MAIN)
    assert editor.file.text == f'{POETRY}b = ">=3"  # why\n'


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        ('{git = "https://x.test/b", tag = "v1"}', "b==1", '"==1"'),
        ('{path = "../b", develop = true, python = "<4"}', "b==1", '{python = "<4", version = "==1"}'),
        ('{git = "https://x.test/b"}', "b[x]", '{git = "https://x.test/b", extras = ["x"]}'),
        ('{version = "^1", optional = true, source = "ours"}', "b", '{version = "^1", source = "ours"}'),
    ],
)
def test_a_poetry_entry_stays_valid_and_becomes_required(before, line, after):
    assert added(PyprojectEditor(opened(f"{POETRY}b = {before}\n")), line) == f"{POETRY}b = {after}\n"


def test_a_poetry_entry_that_only_describes_a_dependency_does_not_list_it():
    described = f'{POETRY}b = {{source = "ours"}}\n'
    editor = PyprojectEditor(opened(f'{PROJECT}dependencies = ["c"]\n{described}'))
    assert editor.listed() == {("c", MAIN)}
    assert added(editor, "b>1") == f'{PROJECT}dependencies = ["c", "b>1"]\n{described}'


def test_a_new_url_is_not_outranked_by_an_old_source():
    editor = PyprojectEditor(opened(f'{PROJECT}dependencies = ["b"]\n[tool.uv.sources]\nB = {{path = "b"}}\n'))
    assert parse_toml(added(editor, "b @ git+https://x.test/b"), "")["tool"]["uv"]["sources"] == {}


@pytest.mark.parametrize("deep", ["x = " + "[" * 150 + "]" * 150, "x." * 150 + "x = 1"])
def test_a_file_that_is_nested_too_deeply_is_refused(deep):
    with pytest.raises(InputError, match="nested more than 64"):
        added(PyprojectEditor(opened(f"{PROJECT}{deep}\n")), "b")


@pytest.mark.parametrize(("folder", "line"), [("my lib", "file:./my%20lib"), ("it's", "file:./it%27s")])
def test_an_editable_path_is_one_word(tmp_path, monkeypatch, folder, line):
    monkeypatch.chdir(tmp_path)
    Path(folder).mkdir()
    Path(folder, "setup.py").write_text("setup(name='lib')")
    editor = RequirementsEditor(opened("", "requirements.in"), Path())
    editor.add([NewRequirement.parse(Line(f"./{folder}", Place("add")), Path(), editable=True)], MAIN)
    assert (editor.file.text, editor.listed()) == (f"-e {line}\n", {("lib", MAIN)})


@pytest.mark.parametrize("text", [f'{PROJECT}dynamic = ["dependencies"]\n', "[tool.ruff]\n"])
def test_a_file_with_no_list_to_add_to_is_refused(text):
    with pytest.raises(InputError):
        added(PyprojectEditor(opened(text)), "b")


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        ("a1", "b", "a1\nb\n"),
        ("a1\n", "b\nc\nb>1\na1<2", "a1<2\nb>1\nc\n"),
        ("b==1 --index-url https://x.test/s  # ours\n", "b>=1", "b>=1 --index-url https://x.test/s  # ours\n"),
        ("b==1 \\\n -i https://x.test/s --hash=md5:0\nc", "b>=1\nb<3", "b<3 -i https://x.test/s\nc"),
        ("b==1 --hash=md5:0\n", "b[x]", "b[x]==1 --hash=md5:0\n"),
        ("b -i ./s\n", "b>1 ; os_name == 'nt'", "b -i ./s\nb>1 ; os_name == 'nt' -i ./s\n"),
        ("# b\n--pre\nb==1  # why\nc\n", "b==2", "# b\n--pre\nb==2  # why\nc\n"),
        (f"b==1 \\\n  --hash=sha256:{'0' * 64}\nc\n", "b==2", "b==2\nc\n"),
        ("b==1; os_name == 'nt'\n", "b==2", "b==1; os_name == 'nt'\nb==2\n"),
    ],
)
def test_adding_to_a_requirements_file(before, line, after):
    editor = RequirementsEditor(opened(before, "requirements.in"), Path())
    assert added(editor, line) == after
    editor.remove(["b"], MAIN)
    assert ("b", MAIN) not in editor.listed() and "hash" not in editor.file.text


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
    assert listed.listed() == {("lib", MAIN)}


@pytest.mark.parametrize("tools", ["", "[tool.ruff]\nfix = true\n", "[tool]\nuv = { package = false }\n"])
def test_a_folders_source_is_added_and_removed_in_any_layout(tmp_path, tools):
    (tmp_path / "setup.py").write_text("setup(name='lib')")
    editor = PyprojectEditor(opened(PROJECT + tools, tmp_path / "pyproject.toml"))
    text = added(editor, str(tmp_path))
    assert parse_toml(text, "")["tool"]["uv"]["sources"] == {"lib": {"path": "."}}
    assert "[tool.uv]" not in text
    editor.remove(["lib"], MAIN)
    assert "lib" not in editor.file.text
