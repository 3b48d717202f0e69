"""Load the project for a command, and say which of its settings are not obeyed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelres.cli import output
from accelres.project.project import Project


def load_project(flags: Mapping[str, Any], root: Path | None = None) -> Project:
    project = Project.load(flags, root=root)
    output.findings(project.layers.ignored())
    return project
