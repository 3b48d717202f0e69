"""Merge options: flag, then environment, then pyproject.toml, then what the lock recorded."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelres.model.build import is_backend
from accelres.model.errors import InputError
from accelres.model.settings import Settings
from accelres.support.spelling import suggestion
from accelres.support.text import parse_toml, read_text

PYPROJECT = "pyproject.toml"
_DEFAULTS: dict[str, Any] = Settings._field_defaults
_TABLES = ("profiles", "knowledge")
_OPPOSITES = {"no_hashes": "require_hashes", "require_hashes": "no_hashes", "scan": "no_scan", "no_scan": "scan"}
_SWITCHES = {**dict.fromkeys(("1", "true", "yes", "on"), True), **dict.fromkeys(("0", "false", "no", "off"), False)}
# What a named profile lists is added to the project's own.
_ADDITIVE = ("extra", "group", "constraint", "override", "exclude", "feature")
_PLURALS = {f"{field}s": field for field in (*_ADDITIVE, "gpu", "ignore_rule")} | {"exclusions": "exclude"}


def load_settings(
    flags: Mapping[str, Any],
    recorded: Mapping[str, Any] | None = None,
    profile: str | None = None,
    *,
    environment: bool = True,
) -> Settings:
    """`recorded` is a lock's options; `profile` names a table under `[tool.accelres.profiles]`."""
    project = {key: value for key, value in project_table().items() if key not in _TABLES}
    own = _typed(declared_profiles()[profile], f"[tool.accelres.profiles.{profile}]") if profile else {}
    known = {key: value for key, value in (recorded or {}).items() if _field(key) in _DEFAULTS}
    shared = _typed(project, "[tool.accelres]")
    variables = _from_environment() if environment else {}
    merged: dict[str, Any] = {}
    for layer in (_typed(known, "the lock's options", None), shared, own, variables, flags):
        _overlay(merged, layer)
    for field in _ADDITIVE:
        if field in own:
            merged[field] = tuple(dict.fromkeys((*flags.get(field, shared.get(field, ())), *own[field])))
    return _checked(Settings(**merged))


def project_table() -> dict[str, Any]:
    """`[tool.accelres]` in the working directory's pyproject.toml."""
    text = read_text(PYPROJECT) if Path(PYPROJECT).is_file() else ""
    if "accelres" not in text:
        return {}
    tools = parse_toml(text, PYPROJECT).get("tool", {})
    return _table(tools.get("accelres", {}) if isinstance(tools, dict) else {}, "tool.accelres")


def declared_profiles() -> dict[str, dict[str, Any]]:
    profiles = _table(project_table().get("profiles", {}), "tool.accelres.profiles")
    return {name: _table(table, f"tool.accelres.profiles.{name}") for name, table in profiles.items()}


def from_environment(field: str) -> str | None:
    return os.environ.get(f"ACCELRES_{field.upper()}", "").strip() or None


def _overlay(merged: dict[str, Any], layer: Mapping[str, Any]) -> None:
    for field, opposite in _OPPOSITES.items():
        if layer.get(field):
            merged.pop(opposite, None)
    if "gpu" in layer and "gpu" in merged:
        # A lower layer's driver belongs to that layer's GPU.
        for field in ("driver", "cuda_compat", "rocm", "cuda_toolkit"):
            merged.pop(field, None)
    merged |= layer


def _table(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a table", f"write it as [{name}]", PYPROJECT)
    return value


def _field(key: str) -> str:
    field = key.replace("-", "_")
    return _PLURALS.get(field, field)


def _typed(table: Mapping[str, Any], where: str, file: str | None = PYPROJECT) -> dict[str, Any]:
    typed: dict[str, Any] = {}
    for key, value in table.items():
        field = _field(key)
        if field not in _DEFAULTS:
            options = (name.replace("_", "-") for name in _DEFAULTS)
            hint = suggestion(key, options, "keys are named as the options of `accelres lock --help`")
            raise InputError(f"unknown key {key!r} in {where}", hint, file)
        default = _DEFAULTS[field]
        if hasattr(value, "isoformat"):
            value = value.isoformat()
        if isinstance(default, tuple):
            value = tuple(value) if isinstance(value, (list, tuple)) else (value,)
            valid, wanted = all(isinstance(item, str) for item in value), "a string or a list of strings"
        elif isinstance(default, bool):
            valid, wanted = isinstance(value, bool), "true or false"
        else:
            valid, wanted = isinstance(value, str), "a quoted string"
        if not valid:
            raise InputError(f"{key} in {where} is {table[key]!r}", f"make it {wanted}", file)
        typed[field] = value
    return typed


def _from_environment() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for field, default in _DEFAULTS.items():
        text = from_environment(field)
        if text is None:
            continue
        if isinstance(default, bool):
            if text.lower() not in _SWITCHES:
                raise InputError(f"ACCELRES_{field.upper()} is {text!r}", "set it to 1 or 0")
            found[field] = _SWITCHES[text.lower()]
        elif isinstance(default, tuple):
            # GPU names and paths may hold spaces; URL lists are space-separated, as for pip and uv.
            separator = r"[,\s]+" if field == "extra_index_url" else r"\s*,\s*"
            found[field] = tuple(filter(None, re.split(separator, text)))
        else:
            found[field] = text
    return found


def _checked(settings: Settings) -> Settings:
    backend = settings.torch_backend.lower()
    if backend not in ("auto", "pypi") and not is_backend(backend):
        hint = "use auto, pypi, cpu, xpu, a CUDA build such as cu126, or a ROCm build such as rocm6.4"
        raise InputError(f"unknown torch backend {settings.torch_backend!r}", hint)
    if settings.torch_channel not in ("stable", "test", "nightly"):
        raise InputError(f"unknown torch channel {settings.torch_channel!r}", "use stable, test or nightly")
    if backend == "pypi" and settings.torch_channel != "stable":
        raise InputError(f"PyPI has no {settings.torch_channel} channel", "drop --torch-backend pypi")
    if settings.no_hashes and settings.require_hashes:
        raise InputError("--no-hashes contradicts --require-hashes", "keep one of them")
    if settings.exclude_newer:
        _check_date(settings.exclude_newer)
    return settings._replace(torch_backend=backend)


def _check_date(text: str) -> None:
    from datetime import datetime

    try:
        datetime.fromisoformat(re.sub("[zZ]$", "+00:00", text))
        valid = re.match(r"\d{4}-\d\d-\d\d", text) is not None
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"--exclude-newer {text!r} is not a date", "write 2025-03-01 or 2025-03-01T12:00:00Z")
