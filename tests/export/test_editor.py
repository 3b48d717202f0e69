"""The editor, on the layouts that TOML allows."""

import pytest

from accelres.edit.undo import rewritten
from accelres.export.editor import ExportEditor
from accelres.model.errors import InputError
from accelres.support.exported import blank_exported
from accelres.support.text import parse_toml

PROJECT = '[project]\nname = "app"  # the name\n'
INDEX = {"name": "pytorch-cpu", "url": "https://example.org/whl/cpu", "explicit": True}


def export(text, pin="torch==2.5.1"):
    editor = ExportEditor(text, "pyproject.toml")
    editor.append(("tool", "uv", "constraint-dependencies"), pin, "a-rule")
    editor.append(("project", "optional-dependencies", "cpu"), pin)
    editor.append_table(("tool", "uv", "index"), INDEX)
    editor.append_table(("tool", "uv", "index"), INDEX | {"name": "other"})
    editor.append(("tool", "uv", "sources", "torch"), {"index": "pytorch-cpu"})
    return editor.text()


def without_empties(value):
    if not isinstance(value, dict):
        return value
    return {key: kept for key, each in value.items() if (kept := without_empties(each)) not in ({}, [])}


@pytest.mark.parametrize(
    "text",
    [
        PROJECT,
        PROJECT.rstrip(),
        PROJECT + "\n[tool.ruff]  # lint\nline-length = 99\n\n[build-system]\nrequires = []\n",
        "[tool.ruff]\nfix = true\n" + PROJECT + "[tool.uv]  # ours\npackage = false\n[tool.mypy]\nstrict = true\n",
        PROJECT + "[tool.uv]\nconstraint-dependencies = ['a<2', \"b\"]  # why\n",
        PROJECT + '[tool.uv]\nconstraint-dependencies = [\n  "a<2"  # why, "quoted" # twice\n  # more\n]\n',
        PROJECT + '[tool.uv]\nconstraint-dependencies = [  # first\n  "a; os_name == \'#\'",\n  "b"]\n',
        PROJECT + '[tool.uv]\nsources = { lib = { path = "lib" } }\nindex = [{ name = "own", url = "u" }]\n',
        PROJECT + '[tool.uv]\nsources.lib = { path = "lib" }  # local\n',
        PROJECT + "[tool]\nuv = { package = false }\n",
        PROJECT + 'optional-dependencies = { cpu = ["x"] }  # extras\n',
        PROJECT + "[project.optional-dependencies]\ncpu = []\n",
        PROJECT + 'optional-dependencies.dev = ["x"]\n',
        PROJECT + '[tool.uv.sources.lib]\npath = "lib"\n',
        PROJECT + '[[tool.uv.index]]  # mirror\nname = "own"\nurl = "u"\n\n# lint\n[tool.ruff]\nfix = true\n',
        PROJECT + '[tool.uv.sources]\nlib = { path = "l" }\n[dependency-groups]\na = []\n[tool.uv]\nmanaged = true\n',
    ],
)
def test_only_marked_lines_are_added(text):
    once = export(text)
    assert parse_toml(once, "")["tool"]["uv"]["sources"]["torch"] == [{"index": "pytorch-cpu"}]
    assert without_empties(parse_toml(blank_exported(once), "")) == without_empties(parse_toml(text, ""))
    assert all(line.partition("  #")[2] in once for line in text.split("\n"))
    again = export(export(once, "torch==2.6.0"))
    assert parse_toml(again, "") == parse_toml(once, "")
    assert export(export(again, "torch==2.6.0")) == again


def test_only_the_arrays_that_export_made_are_taken_away():
    own = ExportEditor(export(PROJECT + "[project.optional-dependencies]\ncpu = []\n"), "pyproject.toml").own
    assert own["project"]["optional-dependencies"] == {"cpu": []} and own["tool"] == {"uv": {"sources": {}}}


@pytest.mark.parametrize("text", ["tool = 1\n", "[tool.uv]\nconstraint-dependencies = 'a'\n", "[tool.uv]\nindex = 1\n"])
def test_a_setting_of_the_wrong_type_is_named(text):
    with pytest.raises(InputError, match="must be a"):
        export(text + PROJECT)


def test_toml_with_legacy_bytes_can_be_edited():
    data = b'# caf\xe9\n[project]\nname = "app"  # \xe0 voir\nauthors = [{ name = "Ren\xe9" }]\n'
    edited = rewritten(data, export)
    assert edited.startswith(data) and b'"torch==2.5.1"' in edited
