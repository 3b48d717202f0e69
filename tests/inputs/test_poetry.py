import pytest

from accelres.inputs.evaluate import applies
from accelres.model.target import Platform, Target
from accelres.resolve.masks import VersionMasks, positions
from accelres.support.versions import matches

TOML = "pyproject.toml"
HEAD = "[tool.poetry.dependencies]\n"
VERSIONS = ["4.0", "3.6.1", "3.0", "2.8", "2.7.5", "2.0", "1.4.0", "1.3", "1.2.3", "1.0"]


@pytest.mark.parametrize(
    ("written", "admitted"),
    [
        ("^1.2 || ^2", "2.8 2.7.5 2.0 1.4.0 1.3 1.2.3"),
        ("^1.3 || ^3", "3.6.1 3.0 1.4.0 1.3"),
        ("~2.7 | ^3.6", "3.6.1 2.7.5"),
        ("1.2.3||1.4.0", "1.4.0 1.2.3"),
        ("<1.3 || >3.0", "4.0 3.6.1 1.2.3 1.0"),
        ("1.* || ~=3.0, !=3.6.1", "3.0 1.4.0 1.3 1.2.3 1.0"),
        ("^1.4 || *", " ".join(VERSIONS)),
        (">= 2 < 3, <>2.8", "2.7.5 2.0"),
        ("2.x", "2.8 2.7.5 2.0"),
    ],
)
def test_a_range_admits_what_poetry_admits(read, written, admitted):
    inputs = read(f'{HEAD}lib = "{written}"\nother = "*"', TOML)
    assert [demand.name for demand in inputs.requirements] == ["lib", "other"]
    ranges = [demand.specifier for demand in (inputs.requirements[0], *inputs.constraints)]
    assert [each for each in VERSIONS if all(matches(specifier, each) for specifier in ranges)] == admitted.split()
    masks = VersionMasks(VERSIONS)
    in_solver = masks.matching(ranges[0]) & masks.matching(ranges[-1])
    assert sorted(VERSIONS[position] for position in positions(in_solver)) == sorted(admitted.split())


def test_alternatives_of_python(read):
    allowed = read(f'{HEAD}python = ">=3.9,<3.9.7 || >3.9.7,<3.10 || ^3.11"', TOML).requires_python
    assert [minor for minor in range(8, 13) if matches(allowed, f"3.{minor}.1")] == [9, 11, 12]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('lib = "latest"', "not a version range"),
        ('lib = ">=1 and <2"', "not a version range"),
        ('lib = {version = "1", python = "three"}', "not a version range"),
        ('lib = {verison = "1"}', "did you mean version"),
        ('ruamel.yaml = "^0.17"', "write its name in quotes"),
        ("lib = 2.1", "a string is expected"),
        ("lib = []", "a string is expected"),
    ],
)
def test_an_entry_that_cannot_be_read_is_an_error(refusal, entry, words):
    said = refusal(HEAD + entry, TOML)
    assert said.startswith("pyproject.toml:2") and words in said


def test_every_table_of_a_group_is_read(read):
    text = """
        [tool.poetry.dev-dependencies]
        old = "*"
        [tool.poetry.group.dev]
        include-groups = ["lint"]
        dependencies = {new = "^1 || ^3"}
        [tool.poetry.group.lint.dependencies]
        linter = "*"
        """
    assert [demand.name for demand in read(text, TOML, groups=["dev"]).requirements] == ["old", "new", "linter"]


def test_develop_is_editable(read):
    (demand,) = read(HEAD + 'lib = {path = "lib", develop = true}', TOML).requirements
    assert demand.direct.editable


@pytest.mark.parametrize(("written", "systems"), [("!=win32", "linux macos"), ("darwin || win32", "macos windows")])
def test_platforms(read, written, systems):
    (demand,) = read(f'{HEAD}lib = {{version = "*", platform = "{written}"}}', TOML).requirements
    names = ("linux", "macos", "windows")
    assert [name for name in names if applies(demand.marker, Target("3.12", Platform.parse(name)))] == systems.split()
