import pytest

from accelres.check.solving import Question

TOML = "pyproject.toml"
PROJECT = '[project]\nname = "app"\nversion = "1"\n'


def test_alternatives_hide_no_other_line(found):
    text = '[tool.poetry.dependencies]\ntorch = "2.1.2"\ntorchvision = "0.17.0"\ntqdm = "^4.60 || ^5"'
    assert found(text, file=TOML) == ["3 error torchvision-torch"]


@pytest.mark.parametrize(("torch", "count"), [("2.3.0 || 2.5.0", 1), ("2.3.0 || 2.4.0 || 2.5.0", 0)])
def test_the_gap_between_alternatives_counts(found, torch, count):
    findings = found(f'[tool.poetry.dependencies]\ntorch = "{torch}"\ntorchvision = "0.19.0"', file=TOML)
    assert sum("error" in finding for finding in findings) == count


@pytest.mark.parametrize(
    ("conflict", "findings"),
    [
        ('{package = "app"}, {extra = "old"}', []),
        ('{package = "app"}, {package = "app", extra = "old"}', []),
        ('{package = "other"}, {extra = "old"}', ["5 error torchvision-torch"]),
    ],
)
def test_an_extra_that_is_declared_to_conflict_with_the_base(found, conflict, findings):
    lists = 'dependencies = ["torch==2.8.0"]\noptional-dependencies.old = ["torchvision==0.19.0"]\n'
    assert found(f"{PROJECT}{lists}[tool.uv]\nconflicts = [[{conflict}]]", file=TOML) == findings


def test_a_platform_that_the_project_rules_out_is_not_checked(found):
    text = PROJECT + """dependencies = ["torch==2.8.0", "torch==2.4.0; sys_platform == 'win32'"]\n"""
    assert found(text, file=TOML) == ["4 error contradiction"]
    assert found(text + """[tool.uv]\nenvironments = ["sys_platform == 'linux'"]""", file=TOML) == []


@pytest.mark.parametrize(
    "entries",
    [
        "pytorch=2.0.0 pytorch-cuda=11.7 torchvision=0.15.0 numpy=1.23.1",
        "pytorch=1.13.1 cudatoolkit=11.3 numpy=1.23.1",
        "pytorch=1.12.1 cudatoolkit=11.3 torchvision=0.13.1 numpy=1.23.1",
        "pytorch=2.3.0 defaults::torchvision=0.15.2",
    ],
)
def test_what_conda_can_install_is_no_error(found, entries):
    assert found("dependencies:\n" + "".join(f"  - {x}\n" for x in entries.split()), file="environment.yml") == []


@pytest.mark.parametrize(("label", "severity"), [("", "error"), ("%2Bcustom.10", "warning")])
def test_a_rule_only_warns_of_a_fork(found, label, severity):
    text = f"gradio @ https://example.org/gradio-4.37.2{label}-py3-none-any.whl\nhuggingface-hub>=1"
    assert f"2 {severity} gradio-hf-folder" in found(text)


@pytest.mark.parametrize(
    "text",
    [
        PROJECT + 'dependancies = ["torch"]',
        '[project]\nname = "app"\n[project.urls]\ndependencies = ["torch"]',
        '[project]\nname = "app"\n[tool.setuptools.dynamic]\ndependencies.file = ["base.txt"]',
        '[tool.poetry.dependencies]\nlib = {version = "*", optional = true}\n[tool.poetry.extras]\nall = ["lob"]',
        PROJECT + """dependencies = ["triton; platform_system == 'linux'"]""",
    ],
)
def test_a_dependency_that_no_tool_would_install_is_reported(found, text):
    assert found(text, file=TOML) == ["4 warning input-mistake"]


def test_computed_requirements_are_said_to_be_unchecked(project, run):
    project.write("setup.py", "import os\nsetup(install_requires=os.environ['NEEDS'].split())")
    run("check --strict setup.py").expect(0, "note unchecked")


def test_many_extras_cost_no_more_solves_than_their_distinct_sets(found, monkeypatch):
    solves, solve = [], Question.solve
    monkeypatch.setattr(Question, "solve", lambda question: solves.append(1) or solve(question))

    def cost(count):
        pins = """"torch==2.1.2; sys_platform == 'linux'", "torch==2.8.0; sys_platform != 'linux'" """
        extras = "".join(f'x{n} = ["app[common]", "own-{n}", {pins}]\n' for n in range(count))
        solves.clear()
        text = f'{PROJECT}[project.optional-dependencies]\ncommon = ["numpy"]\n{extras}'
        assert found(text, file=TOML) == ["5 warning torch-numpy2"]
        return len(solves)

    assert cost(50) == cost(1)


def test_the_same_fault_in_two_extras_is_placed_in_each(found):
    extras = "".join(f'{name} = [\n"torch==2.4.0",\n"torchvision==0.17.0"]\n' for name in "ab")
    findings = found(f"{PROJECT}[project.optional-dependencies]\n{extras}", file=TOML)
    assert findings == ["7 error torchvision-torch", "10 error torchvision-torch"]
