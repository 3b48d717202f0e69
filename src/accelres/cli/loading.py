"""Load the project for a command, and say which of its settings are not obeyed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelres.cli import output
from accelres.model.options import Trait, key_of
from accelres.model.settings import OPTIONS
from accelres.project.project import Project


def load_project(flags: Mapping[str, Any], root: Path | None = None) -> Project:
    project = Project.load(flags, root=root)
    output.findings(project.layers.ignored())
    if output.is_verbose():
        _show_settings(project)
    return project


def _show_settings(project: Project) -> None:
    output.detail(f"the project's root is {project.root.resolve()}")
    for name, origin in project.settings.origins.items():
        # An address may hold a token.
        value = "set" if Trait.ADDRESS in OPTIONS[name].traits else repr(getattr(project.settings, name))
        output.detail(f"{key_of(name)} is {value}, by the {origin}")
