import json
import shlex

import pytest
from kit.project import Outcome

from accelres import main


@pytest.fixture
def run(project, monkeypatch, capsys):
    """Like `project.run`, but in this process, which is many times quicker."""
    monkeypatch.chdir(project.path)

    def run(arguments):
        code = main(shlex.split(arguments))
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def found(project, run):
    """The findings for a requirements file, as `line severity rule`."""

    def found(text, options="", file="requirements.txt"):
        project.write(file, text)
        findings = json.loads(run(f"check --format json {options} {file}").out)["findings"]
        return [f"{finding['line']} {finding['severity']} {finding['rule']}" for finding in findings]

    return found
