"""Limit what a project's own files may ask for, since a stranger may have written them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from accelres.environment.interpreter import is_version
from accelres.model.errors import InputError
from accelres.model.options import Trait
from accelres.model.settings import OPTIONS, Settings, options_with

_REQUIREMENT_SUFFIXES = (".txt", ".in", ".pip", ".lock", ".toml", ".cfg", ".py", ".ipynb", ".yml", ".yaml")


def objection(name: str, value: Any, root: Path) -> str | None:
    """Say why pyproject.toml may not set this option to this value, or return None if it may."""
    traits = OPTIONS[name].traits
    if Trait.CONSENT in traits and Trait.RECORDED not in traits and value:
        return "a project's files give no consent"
    if Trait.PROGRAM in traits and not is_version(value):
        return "a project's files may name a version of Python, but not a program or an environment"
    if Trait.WRITTEN in traits and not is_within_reach(Path(value).expanduser(), root):
        return "it lies outside the project"
    return None


def is_within_reach(path: Path, root: Path) -> bool:
    """Tell whether the path, with its links followed, lies in the project's repository, or else in its root."""
    return path.resolve().is_relative_to(_reach(root))


def check_lock_path(path: Path, settings: Settings) -> None:
    """Refuse to write a lock through a link that leaves the project, unless the user named that path."""
    if not (settings.is_from_user("output_file") or is_within_reach(path, settings.root)):
        raise InputError(f"{path} leads outside the project, to {path.resolve()}", "if you mean it, name it with -o")


def check_inputs(files: Iterable[str], settings: Settings) -> None:
    """Refuse an input from outside the project that may be a secret, whose words would go to an index as names.

    Requirements are often shared between folders, so only a hidden file or one of another kind is suspect.
    """
    options = filter(settings.is_from_user, options_with(Trait.PATH))
    named = [
        Path(value) for name in options if isinstance(values := getattr(settings, name), tuple) for value in values
    ]
    reach = _reach(settings.root)
    own = [path for path in named if not Path(os.path.abspath(path)).is_relative_to(reach)]  # noqa: PTH100 (a link)
    for file in map(Path, files):
        real = file.resolve()
        if real.is_relative_to(reach) or any(real.is_relative_to(path.resolve().parent) for path in own):
            continue
        unshared = (path for path in (real, *real.parents) if not reach.is_relative_to(path))
        if real.suffix.lower() not in _REQUIREMENT_SUFFIXES or any(path.name.startswith(".") for path in unshared):
            message = f"the project's files name {real}, which is outside it and may be private"
            raise InputError(message, "if it does hold requirements, name it on the command line too")


def _reach(root: Path) -> Path:
    real = root.resolve()
    # Some people keep their whole home folder in a repository.
    folders = (folder for folder in (real, *real.parents) if folder != Path.home())
    return next((folder for folder in folders if (folder / ".git").exists()), real)
