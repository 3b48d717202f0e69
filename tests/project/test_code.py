"""Which code belongs to a lock, and which of its imports count."""

import json
from pathlib import Path

import pytest

from accelres.knowledge.modules import module_table
from accelres.model.errors import InputError
from accelres.project.project import Project

MAIN = "if __name__ == '__main__':\n    "


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Write the files, and return the well-known modules that the lock's code needs."""
    monkeypatch.chdir(tmp_path)

    def read(files, source="requirements.txt"):
        for name, text in ({source: ""} if source else {}).items() | files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text.encode())
        project = Project.load({"sources": (source,)} if source else {}, variables=False)
        code = project.sources.code(project.settings, project.sources.inputs(project.settings))
        return {each.module for each in code.imports.lacking(module_table(project.knowledge).known_part)}

    return read


@pytest.mark.parametrize(
    "code",
    [
        "import os, yaml as y\n",
        "import yaml\nsyntax of a later Python\n",
        "\ufeffimport os\r\nimport yaml\r\n",
        "import os; import yaml.nodes\n",
        "import os, \\\n    yaml\n",
        "from yaml import (  # (the loader)\n    load,\n)\n",
        "from yaml \\\n    import *\n",
        f"{MAIN}import yaml\n",
        f"def load():\n    import yaml\ndef train():\n    return load()\n{MAIN}run(train)\n",
        "try:\n    import yaml\nfinally:\n    pass\n",
    ],
)
def test_an_import_that_always_runs_counts(imported, code):
    assert imported({"train.py": code}) == {"yaml"}


@pytest.mark.parametrize(
    "code",
    [
        "try:\n    import yaml\nexcept ImportError:\n    pass\n",
        "with suppress(ImportError):\n    import yaml\n",
        "if TYPE_CHECKING:\n    import yaml\n",
        "def export():\n    import yaml\n",
        "def main():\n    if not wanted:\n        return\n    import yaml\n",
        '"""\nimport yaml\n"""\n# import yaml\n',
        "from . import yaml\nfrom .yaml import load\n",
        "import yaml  # accelres: ignore\n",
    ],
)
def test_any_other_import_does_not(imported, code):
    assert imported({"train.py": code}) == set()


@pytest.mark.parametrize(
    "file", ["tests/a.py", "docs/conf.py", "examples/a/b.py", "test_a.py", "setup.py", "inner/a.py", "a.ipynb"]
)
def test_side_code_adds_nothing(imported, file):
    cells = json.dumps({"cells": [{"cell_type": "code", "source": "import yaml"}]})
    files = {"train.py": "import tqdm", "inner/requirements.txt": "", file: cells if "ipynb" in file else "import yaml"}
    assert imported(files) == {"tqdm"}


def test_a_module_that_is_imported_only_under_a_guard_adds_nothing(imported):
    files = {"logs.py": "import board, wandb", "board.py": "import tensorboard", "data.py": "import yaml"}
    assert imported(files | {"train.py": "import data\nif wanted:\n    import logs, data\n"}) == {"yaml"}


@pytest.mark.parametrize(
    ("files", "is_local"),
    [
        ({"datasets.py": ""}, True),
        ({"tools/datasets.py": ""}, True),
        ({"datasets/coco.py": ""}, True),
        ({"src/datasets/__init__.py": ""}, True),
        ({"datasets.cpython-311-x86_64-linux-gnu.so": ""}, True),
        ({"datasets/__init__.py": "", ".gitignore": "datasets/"}, True),
        ({"core/datasets.py": "", "paths.py": "sys.path.append('core')"}, True),
        ({"datasets/images.txt": ""}, False),
        ({"core/datasets.py": ""}, False),
        ({"tools/datasets.py": "", "tools/__init__.py": ""}, False),
    ],
)
def test_a_local_module_wins_where_python_would_find_it(imported, files, is_local):
    assert imported(files | {"tools/train.py": "import datasets"}) == (set() if is_local else {"datasets"})


@pytest.mark.parametrize(
    ("source", "is_read"),
    [
        ("requirements/base.txt", True),
        ("docker/requirements.txt", True),
        ("environment.yml", True),
        ("requirements/docs.txt", False),
        ("docs/requirements.txt", False),
        ("requirements-lint.txt", False),
    ],
)
def test_the_code_belongs_to_any_list_but_one_of_tools(imported, source, is_read):
    if source.endswith(".yml"):
        Path(source).write_text("dependencies: [pip]\n")
        source = ""
    assert imported({"src/net.py": "import yaml"}, source) == ({"yaml"} if is_read else set())


def test_the_imports_do_not_replace_requirements_under_an_unusual_name(imported):
    with pytest.raises(InputError, match="no requirements") as raised:
        imported({"train.py": "import yaml", "reqs.txt": "pyyaml==5.1"}, "")
    assert raised.value.hint.endswith("reqs.txt")


@pytest.mark.parametrize(
    ("module", "package"),
    [
        ("PIL.Image", "pillow"),
        ("cv2", "opencv-python"),
        ("xgboost", "xgboost"),
        ("google.protobuf.message", "protobuf"),
        ("pkg_resources", "setuptools<82"),
        *((module, "None") for module in ("google", "cupy", "utils", "models", "config", "tests", "recipes")),
    ],
)
def test_the_table_names_one_package_or_none(module, package):
    assert str(module_table().provider(module)) == package
