"""What `verify` is given, as a lock: one of ours, or any other file of exact pins."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from accelres.inputs.settings import load_settings
from accelres.lockfile.files import TOOL_LOCKS, find_locks, is_lock, is_pylock, is_tool_lock, parse_lock, read_pins
from accelres.model.errors import InputError
from accelres.model.lock import Lock
from accelres.model.settings import Settings
from accelres.project.targeting import choose_target
from accelres.support.text import read_text


def default_lock(flags: dict[str, Any]) -> Path:
    named = load_settings(flags).output_file
    others = map(Path, ("pylock.toml", *TOOL_LOCKS))
    found = [Path(named)] if named else find_locks() or list(filter(Path.is_file, others))
    if not found:
        raise InputError("there is no lock here", "run `accelres lock` first, or name a pinned file")
    return found[0]


def read_as_lock(path: Path, flags: dict[str, Any]) -> tuple[Lock, Settings]:
    """Another tool's file records no target, so options give it, or else the active environment does."""
    text = read_text(path)
    if is_lock(text):
        lock = parse_lock(text, str(path))
        settings = load_settings(flags, lock.options)
        if flags.keys() & {"python", "python_version", "python_platform"}:
            lock = lock._replace(target=choose_target(settings, recorded=lock.target).target)
        return lock, settings
    settings = load_settings(flags)
    target = choose_target(settings._replace(gpu=("none",), profile=(), driver=None)).target
    lock = Lock(target, None, read_pins(path, target))
    if not lock.packages:
        raise InputError(f"{path} pins no packages", "name a lock, or a requirements file with exact versions")
    if not is_pylock(path) and not is_tool_lock(text) and "\nlock-version = " not in text:
        from accelres.inputs.requirements import parse_requirements

        inputs = parse_requirements(text, str(path))
        # Paths and repositories have no version to pin, yet their modules will be there.
        unpinned = [
            each.name or "unnamed" for each in inputs.requirements if each.direct and each.name not in lock.pins
        ]
        lock = lock._replace(
            options={"exclude": unpinned},
            index_url=inputs.index_url,
            extra_index_urls=inputs.extra_index_urls,
            find_links=inputs.find_links,
            no_index=inputs.no_index,
        )
    return lock, settings
