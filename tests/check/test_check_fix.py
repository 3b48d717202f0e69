import codecs
import random

import pytest

FSDP2 = "from torch.distributed.fsdp import fully_shard\n"
PROJECT = '[project]\nname = "app"\nversion = "1"\n'
OLD_HUB = "diffusers==0.24.0"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch", "torch>=2.6.0"),
        ("torch>=2.0.1  # why", "torch>=2.6.0  # why"),
        ("Torch[opt] > 2.0, <3 ; python_version >= '3.9'", "Torch[opt] >= 2.6.0, <3 ; python_version >= '3.9'"),
        ("torch (<3)", "torch (<3,>=2.6.0)"),
        ("torch==2.5.1", "torch==2.5.1"),
        ("torch>=2.0 \\\n  ; os_name == 'posix'", "torch>=2.0 \\\n  ; os_name == 'posix'"),
        ("torch>=2.0  # accelres: ignore[torch-api]", "torch>=2.0  # accelres: ignore[torch-api]"),
    ],
)
def test_a_floor_is_raised(project, run, before, after):
    project.write("train.py", FSDP2)
    project.write("requirements.txt", before)
    run("check --fix").expect(0)
    assert project.read("requirements.txt") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('dependencies = ["torch==2.2.1", "numpy>=1.20"]', 'dependencies = ["torch==2.2.1", "numpy>=1.20,<2"]'),
        (
            "dependencies = [\n  'numpy<3',  # arrays\n  'torch==2.2.1'\n]",
            "dependencies = [\n  'numpy<2',  # arrays\n  'torch==2.2.1'\n]",
        ),
        (
            'dependencies = [\n    "torch==2.2.1",\n    "torchvision"\n]',
            'dependencies = [\n    "numpy<2",\n    "torch==2.2.1",\n    "torchvision"\n]',
        ),
        (
            'dependencies = ["torchvision", "torch==2.2.1"]',
            'dependencies = ["torchvision", "numpy<2", "torch==2.2.1"]',
        ),
        ('dependencies = ["numpy"]\noptional-dependencies.old = ["torch==2.2.1"]', None),
    ],
)
def test_pyproject(project, run, before, after):
    project.write("pyproject.toml", PROJECT + before)
    run("check --fix").expect(0)
    assert project.read("pyproject.toml") == PROJECT + (after or before)


def test_a_cap_for_one_platform_is_not_put_on_the_others(project, run):
    text = "torch==2.2.1; sys_platform == 'darwin'\nnumpy"
    project.write("requirements.txt", text)
    run("check --fix").expect(0, "numpy<2")
    assert project.read("requirements.txt") == text


def test_an_included_file_is_not_narrowed_for_one_that_includes_it(project, run):
    project.write("base.txt", "numpy")
    project.write("old.txt", "-r base.txt\ntorch==2.2.1")
    assert "--fix" not in run("check old.txt base.txt").expect(0, "base.txt:1: warning", "beside old.txt:2").text
    run("check --fix old.txt base.txt").expect(0)
    assert project.read("base.txt") == "numpy"


def test_an_included_file_is_changed_only_when_named(project, run):
    project.write("base.txt", "numpy\ntorch==2.2.1")
    project.write("requirements.txt", "-r base.txt")
    assert "--fix" not in run("check requirements.txt").expect(0, "base.txt:1: warning").text
    run("check --fix --strict requirements.txt base.txt").expect(0, "base.txt:1: fixed")
    assert project.read("base.txt") == "numpy<2\ntorch==2.2.1"


@pytest.mark.parametrize(
    "text",
    [
        '[project.optional-dependencies]\nhf = ["numpy"]\nold = ["app[hf]", "torch==2.2.1"]',
        'optional-dependencies = { hf = ["numpy"], old = ["app[hf]", "torch==2.2.1"] }',
        '[dependency-groups]\nhf = ["numpy"]\nold = [{include-group = "hf"}, "torch==2.2.1"]',
        """dependencies = ["numpy", "torch", "torchvision==0.17.1; sys_platform == 'linux'"]""",
    ],
)
def test_a_line_that_others_share_is_left_alone(project, run, text):
    project.write("pyproject.toml", PROJECT + text)
    assert "--fix" not in run("check").expect(0, "torch-numpy2").text
    run("check --fix").expect(0)
    assert project.read("pyproject.toml") == PROJECT + text


def test_a_line_is_narrowed_when_every_platform_calls_for_it(project, run):
    torches = "torch==2.2.1; sys_platform == 'darwin'\ntorch==2.1.2; sys_platform != 'darwin'\n"
    project.write("requirements.txt", torches + "numpy")
    run("check --fix --strict").expect(0)
    assert project.read("requirements.txt") == torches + "numpy<2"


POETRY = '[tool.poetry.dependencies]\ntorch = "2.2.1"\n'
CONDA = "dependencies:\n  - pytorch=2.2.1\n"


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("pyproject.toml", POETRY + 'numpy = "*"', POETRY + 'numpy = "<2"'),
        ("pyproject.toml", POETRY + "NumPy = '>=1.20'  # why", POETRY + "NumPy = '>=1.20,<2'  # why"),
        ("pyproject.toml", POETRY + 'torchvision = "*"', POETRY + 'numpy = "<2"\ntorchvision = "*"'),
        ("pyproject.toml", POETRY + 'torchvision = "*"\nnumpy = {version = "*", optional = true}', None),
        ("pyproject.toml", POETRY + 'numpy = {version = "*"}', None),
        ("pyproject.toml", POETRY + 'numpy = "^1.20 || ^2"', None),
        ("environment.yml", CONDA + "  - numpy", CONDA + "  - numpy<2"),
        ("environment.yml", CONDA + "  - pip:\n    - numpy>=1.20", CONDA + "  - pip:\n    - numpy>=1.20,<2"),
        ("environment.yml", CONDA + "  - pip: [numpy]", None),
        ("environment.yml", CONDA + "  - torchvision", None),
        (
            "environment.yml",
            "dependencies:\n- pip:\n  - torch==2.2.1\n  - torchvision",
            "dependencies:\n- pip:\n  - torch==2.2.1\n  - numpy<2\n  - torchvision",
        ),
        ("setup.py", "setup(install_requires=['torch==2.2.1', 'numpy'])", None),
        ("requirements.txt", "torch==2.2.1\nnumpy \\\n  >=1.20", None),
    ],
)
def test_a_fix_is_offered_only_if_it_is_made(project, run, name, before, after):
    project.write(name, before)
    assert ("--fix" in run(f"check {name}").expect(0, "torch-numpy2").text) == bool(after)
    run(f"check --fix --strict {name}").expect(0 if after else 1)
    assert project.read(name) == (after or before)


@pytest.mark.parametrize("seed", range(40))
def test_fix_changes_only_the_bounds_and_only_once(project, run, seed):
    dice = random.Random(seed)
    mark, encoding = dice.choice(
        [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (b"", "latin-1")]
    )
    numpy = dice.choice([("numpy", "numpy<2"), ("NumPy >= 1.21", "NumPy >= 1.21,<2"), ("numpy<3", "numpy<2")])
    lines = [numpy, *((text, text) for text in ["torch==2.2.1", *dice.sample(["", "# numpy café", "six", " "], 3)])]
    dice.shuffle(lines)
    endings = [dice.choice(["\n", "\r\n"]) for _ in lines[1:]] + [dice.choice(["", "\n"])]
    comments = [dice.choice(["", "  # numpy<9 é", "\t"]) for _ in lines]
    before, after = (
        mark + "".join(line[side] + c + e for line, c, e in zip(lines, comments, endings, strict=True)).encode(encoding)
        for side in (0, 1)
    )
    file = project.write("requirements.txt", before)
    run("check --fix --strict").expect(0, "fixed")
    assert file.read_bytes() == after
    assert run("check --fix --strict").expect(0).text == ""
    assert file.read_bytes() == after


def test_a_missing_cap_gets_a_line_like_its_neighbours(project, run):
    file = project.write("requirements.txt", f"six\r\n{OLD_HUB}  # keep")
    run("check --fix --strict").expect(0, "added huggingface-hub<0.26")
    assert file.read_bytes().startswith(f"six\r\n{OLD_HUB}  # keep\r\n".encode())
    assert b"\r\nhuggingface-hub<0.26" in file.read_bytes()
