"""Merge options: flag, then environment, then pyproject.toml, then what the lock recorded."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelres.knowledge.database import Knowledge
from accelres.model.build import backend_named
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.settings import FLEET_FIELDS, Settings
from accelres.support.files import default_cache_dir
from accelres.support.names import ON, suggestion
from accelres.support.text import parse_toml, read_text

PYPROJECT = "pyproject.toml"
_TABLE = ("tool", "accelres")
_DEFAULTS: dict[str, Any] = Settings._field_defaults
_TABLES = ("profiles", "knowledge")
_TARGET_FIELDS = ("gpu", "driver", "cuda_compat", "rocm", "cuda_toolkit", "python_version", "python_platform")
_COUNTS = ("test_timeout", "test_runs")
_ABOUT_FILES = ("sources", "output_file", "extra", "group", "upgrade", "upgrade_package")
_CHOICES = {
    "torch_channel": ("stable", "test", "nightly"),
    "resolver": ("accelres", "resolvelib"),
    "resolution": ("period", "highest"),
}
_OPPOSITES = {"no_hashes": "require_hashes", "require_hashes": "no_hashes", "scan": "no_scan", "no_scan": "scan"}
_SWITCHES = {**dict.fromkeys(ON, True), **dict.fromkeys(("0", "false", "no", "off"), False)}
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
    own_table = (*_TABLE, "profiles", profile or "")
    own = _typed(declared_profiles()[profile], own_table) if profile else {}
    known = {key: value for key, value in (recorded or {}).items() if _field(key) in _DEFAULTS}
    shared = _typed(project, _TABLE)
    variables = _from_environment() if environment else {}
    merged: dict[str, Any] = {}
    for layer in (_typed(known, ()), shared, own, variables, flags):
        _overlay(merged, layer)
    for field in _ADDITIVE:
        if field in own:
            merged[field] = tuple(dict.fromkeys((*flags.get(field, shared.get(field, ())), *own[field])))
    for field, value in merged.items():
        try:
            merged[field] = _checked_value(field, value, is_flag=field in flags)
        except InputError as error:
            place: object = error.place
            if field in variables and field not in flags:
                place = f"ACCELRES_{field.upper()}"
            elif (field in own or field in shared) and field not in flags:
                place = _place(own_table if field in own else _TABLE, field)
            raise InputError(error.message, error.hint, place) from None
    return _consistent(Settings(**merged))


def program_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments of `accelres.api`, as flags."""

    def plain(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return list(map(plain, value))
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    flags = _typed({key: plain(value) for key, value in options.items() if value is not None}, (), "the arguments")
    if about_files := sorted(flags.keys() & _ABOUT_FILES):
        hint = 'to lock files, call accelres.main(["lock", ...])'
        raise InputError(f"{about_files[0]} is an option of the command line only", hint)
    return flags


def project_table() -> dict[str, Any]:
    """`[tool.accelres]` in the working directory's pyproject.toml."""
    text = read_text(PYPROJECT) if Path(PYPROJECT).is_file() else ""
    if "accelres" not in text:
        return {}
    tools = parse_toml(text, PYPROJECT).get("tool", {})
    return _table(tools.get("accelres", {}) if isinstance(tools, dict) else {}, _TABLE)


def declared_profiles() -> dict[str, dict[str, Any]]:
    profiles = _table(project_table().get("profiles", {}), (*_TABLE, "profiles"))
    return {name: _table(table, (*_TABLE, "profiles", name)) for name, table in profiles.items()}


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


def _table(value: object, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(value, dict):
        name = ".".join(keys)
        raise InputError(f"{name} must be a table", f"write it as [{name}]", _place(keys[:-1], _field(keys[-1])))
    return value


def _place(keys: tuple[str, ...], field: str) -> Place | None:
    """Where a table of pyproject.toml sets the field. Lines are worked out only for an error."""
    if not keys:
        return None
    from accelres.inputs.toml_nodes import Node

    table = Node.parse(read_text(PYPROJECT), PYPROJECT).get(*keys)
    return next((node for key, node in table.table().items() if _field(key) == field), table).place


def _field(key: str) -> str:
    field = key.lower().replace("-", "_")
    return _PLURALS.get(field, field)


def _typed(table: Mapping[str, Any], keys: tuple[str, ...], where: str = "the lock's options") -> dict[str, Any]:
    """`keys` lead to the table in pyproject.toml. `where` names a table that is elsewhere."""
    where = f"[{'.'.join(keys)}]" if keys else where
    typed: dict[str, Any] = {}
    for key, value in table.items():
        field = _field(key)
        if field not in _DEFAULTS:
            options = (name.replace("_", "-") for name in _DEFAULTS)
            hint = suggestion(key, options, "keys are named as the options of `accelres lock --help`")
            raise InputError(f"unknown key {key!r} in {where}", hint, _place(keys, field))
        default = _DEFAULTS[field]
        if field in _COUNTS and type(value) is int:
            value = str(value)
        if hasattr(value, "isoformat"):
            value = value.isoformat()
        if isinstance(default, tuple) or (field in FLEET_FIELDS and isinstance(value, list) and value):
            value = tuple(value) if isinstance(value, (list, tuple)) else (value,)
            valid, wanted = all(isinstance(item, str) for item in value), "a string or a list of strings"
        elif isinstance(default, bool):
            valid, wanted = isinstance(value, bool), "true or false"
        else:
            valid, wanted = isinstance(value, str), "a quoted string"
        if not valid:
            raise InputError(f"{key} in {where} is {table[key]!r}", f"make it {wanted}", _place(keys, field))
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


def _checked_value(field: str, value: Any, *, is_flag: bool) -> Any:
    if field == "torch_backend" and value.lower() not in ("auto", "pypi") and not backend_named(value.lower()):
        hint = "use auto, pypi, cpu, xpu, a CUDA build such as cu126, or a ROCm build such as rocm6.4"
        raise InputError(f"unknown torch backend {value!r}", hint)
    if field in _COUNTS and not re.fullmatch(r"[1-9][0-9]{0,5}", value):
        raise InputError(f"--{field.replace('_', '-')} is {value!r}", "give a whole number above zero")
    if field in _CHOICES and value.lower() not in _CHOICES[field]:
        *others, last = _CHOICES[field]
        raise InputError(f"unknown {field.replace('_', ' ')} {value!r}", f"use {', '.join(others)} or {last}")
    if field == "exclude_newer" and value:
        _check_date(value)
    if field in FLEET_FIELDS and value:
        return _oldest(field, value, f"--{field.replace('_', '-')}" if is_flag else None)
    if field in _TARGET_FIELDS and not is_flag:
        # Choosing the target checks these too, but would blame an option that nobody typed.
        _check_target_value(field, value)
    return value.lower() if field in ("torch_backend", *_CHOICES) else value


def _oldest(field: str, value: str | tuple[str, ...], place: str | None) -> str:
    from accelres.host.profile import checked_version

    written = (value if isinstance(value, str) else ",".join(value)).split(",")
    versions = [checked_version(field, each, place) for each in written]
    # A bare branch, such as 570, stands for its newest driver.
    return min(versions, key=lambda version: [*map(int, version.split(".")), float("inf")])


def _check_target_value(field: str, value: Any) -> None:
    from accelres.host.profile import checked_version, named_gpus
    from accelres.model.target import Platform

    if field == "gpu":
        named_gpus(value, None)
    elif field == "python_platform":
        Platform.parse(value)
    else:
        checked_version(field.removesuffix("_version"), value, None)


def _consistent(settings: Settings) -> Settings:
    if settings.torch_backend == "pypi" and settings.torch_channel != "stable":
        raise InputError(f"PyPI has no {settings.torch_channel} channel", "drop --torch-backend pypi")
    if settings.no_hashes and settings.require_hashes:
        raise InputError("--no-hashes contradicts --require-hashes", "keep one of them")
    return settings


def _check_date(text: str) -> None:
    from datetime import datetime

    try:
        datetime.fromisoformat(re.sub("[zZ]$", "+00:00", text))
        valid = re.match(r"\d{4}-\d\d-\d\d", text) is not None
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"--exclude-newer {text!r} is not a date", "write 2025-03-01 or 2025-03-01T12:00:00Z")


def load_knowledge(settings: Settings) -> Knowledge:
    inline = project_table().get("knowledge")
    return Knowledge.load(
        rule_files=settings.rules,
        inline=[inline] if inline else [],
        ignore=settings.ignore_rule,
        enabled=not settings.no_rules,
    )


def cache_dir(settings: Settings) -> Path:
    return Path(settings.cache_dir).expanduser() if settings.cache_dir else default_cache_dir()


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
