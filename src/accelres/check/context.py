"""What the files of one `check` run share: the project, its profiles, and the lines that silence findings."""

import os
import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from accelres.check.silencing import Silencer
from accelres.inputs.lines import Line, logical_lines
from accelres.model.settings import Settings
from accelres.project.project import Project
from accelres.support.text import read_text


class DeclaredProfile(NamedTuple):
    name: str
    """In words: "profile cluster"."""
    settings: Settings
    saved: str | None
    """The file that describes its hardware."""


class CheckContext:
    def __init__(self, project: Project) -> None:
        self.project, self.settings = project, project.settings
        self.silencer = Silencer()
        self.option_lines = cache(_option_lines)

    @cached_property
    def profiles(self) -> list[DeclaredProfile]:
        """The profiles that name hardware. `auto` does not count, since it would mean the committer's own."""
        named = self.project.layers.profiles
        tables = {f"profile {name}": self.project.settings_for(name) for name in named}
        found = [
            DeclaredProfile(name, settings, None if settings.gpu else _saved(settings, named))
            for name, settings in {"[tool.accelres]": self.settings, **tables}.items()
        ]
        return [each for each in found if each.saved or {gpu.lower() for gpu in each.settings.gpu} - {"auto"}]


def same_file(one: str | Path, other: str | Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _option_lines(file: str) -> list[Line]:
    """Return the lines that may hold an installer's option."""
    return [line for line in logical_lines(read_text(file), file) if re.search(r"(^|\s)-|^prerelease", line.text)]


def _saved(settings: Settings, named: Iterable[str]) -> str | None:
    return next((profile for profile in settings.profile if profile not in named), None)
