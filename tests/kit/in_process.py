"""Run commands in the test's own process, which is much quicker than starting each."""

import shlex

from accelres import main
from kit.project import Outcome


def run_in_process(project, monkeypatch, capfd):
    """Make `project.run` call the command's `main`, in the project's folder and under its variables."""
    monkeypatch.setattr("os.environ", project.env)
    monkeypatch.chdir(project.path)
    project.run = lambda arguments: Outcome(main(shlex.split(arguments)), *capfd.readouterr())
