"""An edit touches its own line and no other."""

from pathlib import Path

import pytest

from accelres.edit.pyproject import PyprojectEditor
from accelres.edit.requirement import NewRequirement
from accelres.edit.requirements import RequirementsEditor
from accelres.inputs.lines import Line
from accelres.model.demand import MAIN
from accelres.model.errors import InputError
from accelres.model.finding import Place

PROJECT = '[project]\nname = "a"\n'
POETRY = '[tool.poetry.dependencies]\npython = "^3.10"\n'


def added(editor, line, part=MAIN):
    editor.add(NewRequirement.parse(Line(line, Place("add")), Path()), part)
    return editor.text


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
    editor = PyprojectEditor(f"{PROJECT}dependencies = {before}\n", "pyproject.toml")
    assert added(editor, line) == f"{PROJECT}dependencies = {after}\n"


def test_removing_keeps_the_neighbours_comments():
    rows = ['  "a1",  # one\n', '  "b",  # two\n', "  # heading\n", "  \"b; os_name == 'nt'\",\n", '  "c",\n']
    editor = PyprojectEditor(f"{PROJECT}dependencies = [\n{''.join(rows)}]\n", "pyproject.toml")
    editor.remove("b", MAIN)
    assert editor.text == f"{PROJECT}dependencies = [\n{rows[0]}{rows[2]}{rows[4]}]\n"


def test_poetrys_tables():
    editor = PyprojectEditor(f'{POETRY}b = "^1"  # why\n', "pyproject.toml")
    added(editor, "c[x]>=2")
    assert added(editor, "b>=3") == f'{POETRY}b = ">=3"  # why\nc = {{version = ">=2", extras = ["x"]}}\n'
    editor.remove("c", MAIN)
    assert editor.text == f'{POETRY}b = ">=3"  # why\n'


@pytest.mark.parametrize("text", [f'{PROJECT}dynamic = ["dependencies"]\n', "[tool.ruff]\n"])
def test_a_file_with_no_list_to_add_to_is_refused(text):
    with pytest.raises(InputError):
        added(PyprojectEditor(text, "pyproject.toml"), "b")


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
    editor = RequirementsEditor(before, "requirements.in")
    assert added(editor, line) == after
    editor.remove("b", MAIN)
    assert "b" not in editor.names() and "hash" not in editor.text
