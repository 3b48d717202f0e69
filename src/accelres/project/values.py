"""Check the values that tables, variables and programs give for options."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from accelres.host.profile import checked_version, named_gpus
from accelres.model.build import backend_named
from accelres.model.cutoff import limit_text
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.model.options import Trait, flag_of, key_of, variable_of
from accelres.model.settings import DEFAULTS, OPTIONS, Settings, options_with
from accelres.model.target import Platform
from accelres.support.names import ON, is_name, suggestion

AUTO = "auto"
STORABLE = tuple(name for name, option in OPTIONS.items() if not option.traits & Trait.FLAG_ONLY)
"""The options that a variable, a table or a lock may set."""
_SWITCHES = {**dict.fromkeys(ON, True), **dict.fromkeys(("0", "false", "no", "off"), False)}
_PLURALS = {f"{name}s": name for name in (*options_with(Trait.ADDITIVE), "gpu", "ignore_rule")}
_PLURALS["exclusions"] = "exclude"


def option_named(key: str) -> str:
    """Return the option that a key of a table stands for, in any letter case and in the plural too."""
    name = key.lower().replace("-", "_")
    return _PLURALS.get(name, name)


def from_table(
    table: Mapping[str, Any], where: str, place_of: Callable[[str], Place | None] = lambda _: None
) -> dict[str, Any]:
    """Read a table of options. `where` names it in an error, and `place_of` finds an option's line."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = option_named(key)
        if name not in STORABLE:
            hint = suggestion(key, map(key_of, STORABLE), "keys are named as the options of `accelres lock --help`")
            raise InputError(f"unknown key {key!r} in {where}", hint, place_of(name))
        default = DEFAULTS[name]
        if hasattr(value, "isoformat"):
            value = value.isoformat()
        if isinstance(default, tuple) or (Trait.OLDEST in OPTIONS[name].traits and isinstance(value, list) and value):
            value = tuple(value) if isinstance(value, (list, tuple)) else (value,)
            valid, wanted = all(isinstance(item, str) for item in value), "a string or a list of strings"
        elif isinstance(default, bool):
            valid, wanted = isinstance(value, bool), "true or false"
        elif isinstance(default, int):
            valid, wanted = type(value) in (int, str), "a whole number"
        else:
            valid, wanted = isinstance(value, str), "a quoted string"
        if not valid:
            raise InputError(f"{key} in {where} is {table[key]!r}", f"make it {wanted}", place_of(name))
        values[name] = value
    return values


def from_variables() -> dict[str, Any]:
    """Read the options that `ACCELRES_*` variables set."""
    values: dict[str, Any] = {}
    for name in STORABLE:
        text = os.environ.get(variable_of(name), "").strip()
        if not text:
            continue
        if isinstance(DEFAULTS[name], bool):
            if text.lower() not in _SWITCHES:
                raise InputError(f"{variable_of(name)} is {text!r}", "set it to 1 or 0")
            values[name] = _SWITCHES[text.lower()]
        elif isinstance(DEFAULTS[name], tuple):
            # GPU names and paths may hold spaces, while lists of URLs are split at spaces, as by pip and uv.
            separator = r"[,\s]+" if OPTIONS[name].metavar == "URL" else r"\s*,\s*"
            values[name] = tuple(filter(None, re.split(separator, text)))
        else:
            values[name] = text
    return values


def from_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Read the keyword arguments of a function of `accelres.api`."""

    def plain(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return list(map(plain, value))
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    values = from_table({key: plain(value) for key, value in keywords.items() if value is not None}, "the arguments")
    if about_files := sorted(values.keys() & options_with(Trait.FILES)):
        hint = 'to lock files, call accelres.main(["lock", ...])'
        raise InputError(f"{about_files[0]} is an option of the command line only", hint)
    return values


def checked(name: str, value: Any, *, is_flag: bool) -> Any:
    """Return the value in its usual form, or raise InputError."""
    option = OPTIONS[name]
    if option.choices:
        if value.lower() not in option.choices:
            *others, last = option.choices
            raise InputError(f"unknown {name.replace('_', ' ')} {value!r}", f"use {', '.join(others)} or {last}")
        return value.lower()
    if type(DEFAULTS[name]) is int:
        least = 0 if name == "cooldown" else 1
        if not (re.fullmatch(r"[0-9]{1,6}", str(value)) and int(value) >= least):
            hint = "give a whole number above zero" if least else "give a whole number of days, or 0 for none"
            raise InputError(f"{flag_of(name)} is {str(value)!r}", hint)
        return int(value)
    if Trait.OLDEST in option.traits and value:
        return _oldest(name, value, flag_of(name) if is_flag else None)
    if Trait.TARGET in option.traits and not is_flag:
        # Choosing the target checks these too, but it would blame a flag that nobody typed.
        _check_target(name, value)
    return _CHECKS[name](value) if name in _CHECKS and value else value


def check_together(settings: Settings) -> None:
    """Refuse settings that contradict each other."""
    if settings.torch_backend == "pypi" and settings.torch_channel != "stable":
        raise InputError(f"PyPI has no {settings.torch_channel} channel", "drop --torch-backend pypi")
    for one, other in (("no_hashes", "require_hashes"), ("exact", "inexact")):
        if getattr(settings, one) and getattr(settings, other):
            raise InputError(f"{flag_of(one)} contradicts {flag_of(other)}", "keep one of them")


def _oldest(name: str, value: str | tuple[str, ...], place: str | None) -> str:
    written = (value if isinstance(value, str) else ",".join(value)).split(",")
    versions = [checked_version(name, each, place) for each in written]
    # A bare branch, such as 570, stands for its newest driver.
    return min(versions, key=lambda version: [*map(int, version.split(".")), float("inf")])


def _check_target(name: str, value: Any) -> None:
    if name == "gpu":
        named_gpus(value, None)
    elif name == "python_platform":
        Platform.parse(value)
    elif (name, value.lower()) != ("python_version", AUTO):
        checked_version(name.removesuffix("_version"), value, None)


def _backend(text: str) -> str:
    if text.lower() not in ("auto", "pypi") and not backend_named(text.lower()):
        hint = "use auto, pypi, cpu, xpu, a CUDA build such as cu126, or a ROCm build such as rocm6.4"
        raise InputError(f"unknown torch backend {text!r}", hint)
    return text.lower()


def _limit(text: str) -> str:
    try:
        return limit_text(text)
    except ValueError as error:
        raise InputError(f"--exclude-newer {text!r} is not a date or a duration", str(error)) from None


def _package_limits(texts: tuple[str, ...]) -> tuple[str, ...]:
    for text in texts:
        name, _, limit = text.partition("=")
        if not (is_name(name.strip()) and limit):
            raise InputError(f"--exclude-newer-package cannot use {text!r}", "write NAME=DATE, or NAME=false")
        _limit(limit)
    return texts


def _day(text: str) -> str:
    with suppress(ValueError):
        if re.fullmatch(r"(19|2\d)\d\d-\d\d-\d\d", text):
            return datetime.fromisoformat(text).date().isoformat()
    raise InputError(f"--as-of {text!r} is not a day", "write it like 2023-06-01")


def _recorded_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    recorded = [key_of(name) for name in options_with(Trait.RECORDED)]
    for key in keys:
        if key_of(key) not in recorded:
            hint = suggestion(key, recorded, f"a lock records {', '.join(recorded)}")
            raise InputError(f"--forget {key}: a lock records no such option", hint)
    return tuple(map(option_named, keys))


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "torch_backend": _backend,
    "exclude_newer": _limit,
    "exclude_newer_package": _package_limits,
    "as_of": _day,
    "forget": _recorded_keys,
}
