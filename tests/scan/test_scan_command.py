import json

import pytest

from accelres.knowledge.database import Knowledge
from accelres.scan.command import scan

NEW = "import torch\nnorm = torch.nn.RMSNorm(8)\n"


def notebook(*cells, language="python"):
    cells = [{"cell_type": kind, "metadata": {}, "source": text.splitlines(keepends=True)} for kind, text in cells]
    return json.dumps({"cells": cells, "metadata": {"kernelspec": {"language": language}}, "nbformat": 4}, indent=1)


def files_with_bounds(project, arguments):
    report = json.loads(project.run(f"scan {arguments} --format json").expect(0).out)
    return [bound["file"] for bound in report["bounds"]]


def test_the_report(project):
    project.write("src/train.py", NEW + "torch.compile(norm)\ntrainer.train(resume_from_checkpoint=True)\n")
    assert project.run("scan src").expect(0).out == (
        "src/train.py:2: torch.nn.RMSNorm needs torch>=2.4.0\n"
        "src/train.py:3: torch.compile needs torch>=2.0.0\n"
        "src/train.py:4: uses the feature checkpoint-resume\n"
        "The code needs torch>=2.4.0 (1 file).\n"
    )


def test_the_report_as_json(project):
    project.write("train.py", NEW)
    assert json.loads(project.run(f"scan {project.path} --format json").expect(0).out) == {
        "version": 1,
        "files": 1,
        "requires": {"torch": ">=2.4.0"},
        "bounds": [
            {"package": "torch", "specifier": ">=2.4.0", "name": "torch.nn.RMSNorm", "file": "train.py", "line": 2}
        ],
        "features": [],
        "findings": [],
    }


def test_uses_that_no_release_meets_are_an_error(project):
    project.write("new.py", NEW)
    project.write("old.py", "from torch._six import inf")
    project.run("scan").expect(1, "old.py:1: error torch-api no release fits", "new.py:2")


def test_a_missing_path_is_bad_usage(project):
    project.run("scan nowhere").expect(2, "nowhere", "no such file")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("broken.py", "x = 1\ndef f(:\n"),
        ("broken.py", "import torch\nprint 'old'\n"),
        ("broken.py", b"import torch\x00" + b" " * 300),
        ("broken.py", "import torch\nx = " + "1 + " * 3000 + "1"),
        ("broken.ipynb", '{"cells": [1]}'),
        ("broken.ipynb", "<<<<<<< HEAD"),
    ],
    ids=["syntax", "python2", "null", "deep", "cells", "json"],
)
def test_an_unparsable_file_is_a_warning(project, name, content):
    project.write(name, content)
    project.write("train.py", NEW)
    outcome = project.run("scan").expect(0, "torch>=2.4.0")
    assert outcome.err.startswith(name) and "warning scan-unreadable" in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(project, encoding):
    project.write("train.py", ("# é\n" + NEW).replace("\n", "\r\n").encode(encoding))
    project.run("scan").expect(0, "train.py:3:")


def test_environments_and_ignored_files_are_skipped(project):
    project.write(".git/info/exclude", "private.py\n")
    project.write(".gitignore", "scratch/\n!\n*_old.py\n")
    project.write("app/.gitignore", "!kept_old.py\n")
    for mark in ("app/env/pyvenv.cfg", "app/conda/conda-meta/history", "app/pyproject.toml"):
        project.write(mark, "")
    for name in ("env/x", "conda/x", ".tox/x", "lib/site-packages/x", "build/lib/x", "scratch/x", "a_old", "private"):
        project.write(f"app/{name}.py", NEW)
    assert files_with_bounds(project, "app") == []
    assert files_with_bounds(project, "app/scratch") == ["app/scratch/x.py"]
    project.write("app/kept_old.py", NEW)
    assert files_with_bounds(project, "app") == ["app/kept_old.py"]


def test_a_notebook_is_read_across_cells_and_placed_by_its_own_lines(project):
    text = notebook(
        ("markdown", "torch.compiler.set_stance"),
        ("code", "!pip install \\\n  torch\n%env A=1\nimport torch.nn as nn\nfiles = !ls\nnn.Linear?"),
        ("code", "%%bash\nnn.Buffer"),
        ("code", "this is not Python at all"),
        ("code", "%%time\nif files:\n    %time norm = nn.RMSNorm(8)\nrest = (5\n    % 2)"),
    )
    project.write("demo.ipynb", text)
    line = next(number for number, each in enumerate(text.split("\n"), 1) if "RMSNorm" in each)
    outcome = project.run("scan").expect(0, f"demo.ipynb:{line}: torch.nn.RMSNorm", "needs torch>=2.4.0 (1 file)")
    assert outcome.err.count("scan-unreadable") == 1


def test_a_notebook_in_another_language_is_passed_over(project):
    project.write("demo.ipynb", notebook(("code", "library(torch) %>% x"), language="R"))
    assert project.run("scan").expect(0, "no bound").err == ""


def test_no_table_is_loaded_for_code_without_torch(tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text("import os\nos.getcwd()\n")
    monkeypatch.setattr(Knowledge, "api", lambda *_: pytest.fail("the API history was loaded"))
    assert scan([tmp_path], Knowledge()).files == 1


def test_a_line_with_escapes_is_found_in_its_notebook(project):
    cells = [{"cell_type": "code", "source": ["import torch\n", f"é = torch.{name}\n"]} for name in ("nn", "compile")]
    text = json.dumps({"cells": cells}, indent=1)
    project.write("demo.ipynb", text)
    line = next(number for number, each in enumerate(text.split("\n"), 1) if "torch.compile" in each)
    project.run("scan").expect(0, f"demo.ipynb:{line}: torch.compile")


@pytest.mark.parametrize(("start", "answer"), [("if hasattr(torch, 'compile'): f0()", "no bound"), ("f0()", ">=2.0")])
def test_a_guard_covers_a_long_chain_of_functions(project, start, answer):
    chain = "".join(f"def f{number}(): f{number + 1}()\n" for number in range(3000))
    project.write("chain.py", f"import torch\n{chain}def f3000(): torch.compile(1)\n{start}\n")
    project.run("scan").expect(0, answer)
