"""The one target that a command without a lock of its own is about."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelres.host.targeting import ChosenTarget, choose_target
from accelres.model.errors import InputError
from accelres.model.settings import Settings
from accelres.workflows.settings import declared_profiles, load_settings


def single_profile_settings(flags: Mapping[str, Any]) -> tuple[Settings, str | None]:
    """The settings with a named profile merged in, and the profile's file if it is one."""
    settings = load_settings(dict(flags))
    if len(settings.profile) > 1:
        raise InputError("this command takes one profile at a time", "name one with --profile")
    if not settings.profile:
        return settings, None
    name, declared = settings.profile[0], declared_profiles()
    if name in declared:
        return load_settings(dict(flags), profile=name), None
    if name != "-" and not Path(name).exists():
        known = f"pyproject.toml declares {', '.join(declared)}" if declared else "pyproject.toml declares none"
        raise InputError(f"{name!r} is neither a file nor a declared profile", known, "--profile")
    return settings, name


def describe_target(flags: Mapping[str, Any]) -> ChosenTarget:
    settings, file = single_profile_settings(flags)
    return choose_target(settings, profile=file)
