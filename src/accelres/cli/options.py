"""The options that commands share. Each fills the `Settings` field of the same name."""

from __future__ import annotations

import argparse
import re
from typing import Any, NoReturn

from accelres.model.settings import FLEET_FIELDS, Settings

# field: (metavar, help). A field whose default is a bool is a switch; one whose default is a tuple repeats.
_GROUPS: dict[str, dict[str, tuple[str | None, str]]] = {
    "target": {
        "gpu": ("GPU", "h100, 'RTX 5090', mi250, sm_90, gfx90a, xpu, apple, none or auto; repeat for a mixed fleet"),
        "driver": ("VERSION", "the NVIDIA driver there; of several, the oldest counts (default: a current one)"),
        "cuda_compat": ("VERSION", "the CUDA version of a forward-compatibility package there"),
        "rocm": ("VERSION", "the ROCm version there"),
        "cuda_toolkit": ("VERSION", "the CUDA toolkit that will compile extensions"),
        "python": ("PATH", "the interpreter or environment to use"),
        "python_version": ("VERSION", "the target's Python, such as 3.12"),
        "python_platform": ("PLATFORM", "linux, macos, windows, x86_64-manylinux_2_31 or another of uv's names"),
        "profile": ("NAME|FILE", "a table in pyproject.toml, a saved profile, or pasted nvidia-smi output"),
    },
    "torch": {
        "torch_backend": ("BACKEND", "auto, pypi, cpu, cu126, rocm6.4, xpu, ..."),
        "torch_channel": ("CHANNEL", "stable, test or nightly"),
        "torch_index_url": ("URL", "a mirror of the PyTorch index: its root, or a template with {backend}"),
        "keep_torch": (None, "resolve around the installed torch"),
        "allow_torch_change": (None, "consent to lowering or switching torch"),
    },
    "knowledge": {
        "feature": ("NAME", "something the code needs, such as fsdp2 (see `accelres db list`)"),
        "scan": ("PATH", "code whose use of torch bounds its version"),
        "no_scan": (None, "read no code"),
        "rules": ("FILE", "more rules"),
        "ignore_rule": ("ID", "lift one rule"),
        "no_rules": (None, "go by published metadata only"),
        "verify": (None, "read the wheels and resolve around what would not import"),
    },
    "index": {
        "index_url": ("URL", "the default index (default: the one your installer uses)"),
        "extra_index_url": ("URL", "an index that is asked before the default one"),
        "find_links": ("URL|DIR", "a flat page or folder of files"),
        "exclude_newer": ("DATE", "ignore files uploaded after this date or time"),
        "pre": (None, "allow pre-releases of the listed packages and torch's family"),
        "offline": (None, "use only the cache"),
        "refresh": (None, "ask the indexes again instead of believing cached pages"),
        "trusted_host": ("HOST", "do not check the certificate of this HOST or HOST:PORT"),
        "cache_dir": ("DIR", "where to cache"),
        "build": ("NAME", "build this sdist in isolation to learn its requirements"),
        "prebuilt": ("SOURCE", "take wheels that PyPI lacks from `publishers` or `astral`, and trust their files"),
        "prebuilt_mirror": ("URL", "fetch https://HOST/PATH of those sources as URL/HOST/PATH"),
        "only_binary": ("NAME", "take no sdist of this package, or of :all:"),
    },
    "lock": {
        "output_file": ("FILE", "the lock (default: requirements.lock); pylock*.toml selects PEP 751"),
        "constraint": ("FILE", "bounds that apply if a package is needed"),
        "override": ("FILE", "requirements that replace what packages declare"),
        "exclude": ("NAME", "leave this package out, whoever needs it"),
        "extra": ("NAME", "an extra of the project"),
        "group": ("NAME", "a dependency group of the project"),
        "resolution": ("STRATEGY", "period (the default): an old pin dates what it touches; or highest"),
        "resolver": ("ENGINE", "accelres (the default, which proves conflicts) or resolvelib"),
        "upgrade": (None, "ignore the existing pins"),
        "upgrade_package": ("NAME", "ignore this package's existing pin"),
        "no_hashes": (None, "write no hashes"),
        "require_hashes": (None, "fail rather than write a lock without hashes"),
        "same_torch": (None, "give every profile the newest torch release that fits them all"),
    },
    "parts": {
        "no_dev": (None, "leave out the dev group"),
        "no_group": ("NAME", "leave out this dependency group"),
        "only_group": ("NAME", "take this dependency group, without the project and its own dependencies"),
        "no_extra": ("NAME", "leave out this extra"),
    },
    "freshness": {
        "locked": (None, "refuse a lock that is missing or stale, instead of locking"),
        "frozen": (None, "take the lock as it is, without checking it"),
        "no_sync": (None, "leave the environment as it is"),
    },
    "test": {
        "test_timeout": ("SECONDS", "the time limit of one run of --test (default: 600)"),
        "test_runs": ("NUMBER", "how many runs the search for a lock that passes may take (default: 40)"),
    },
}
_ALIASES = {
    "python": ["-p"],
    "index_url": ["-i", "--default-index"],
    "find_links": ["-f"],
    "trusted_host": ["--allow-insecure-host"],
    "output_file": ["-o"],
    "constraint": ["-c", "--constraints"],
    "override": ["--overrides"],
    "upgrade": ["-U"],
    "upgrade_package": ["-P"],
}
_FIELDS = {field: described for group in _GROUPS.values() for field, described in group.items()}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse quotes the words that it cannot use, and one of them may hold a password."""
        message = re.sub(r"""(?<=://)\S*@|(?<![^\s='"])[^\s='":/]*:(?!//)\S*@""", "****@", message)
        message = re.sub(r"(?i)([-?&][\w-]*(?:passw|token|secret|key\b|auth)[\w-]*[= ])[^\s-]\S*", r"\1****", message)
        super().error(message)


def add_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Each name is a group or a single field."""
    for name in names:
        section = parser.add_argument_group(name) if name in _GROUPS else parser
        for field in _GROUPS.get(name, [name]):
            metavar, summary = _FIELDS[field]
            spellings = ["--" + field.replace("_", "-"), *_ALIASES.get(field, ())]
            if metavar is None:
                section.add_argument(*spellings, dest=field, action="store_true", default=None, help=summary)
            else:
                action = "append" if Settings._field_defaults[field] == () or field in FLEET_FIELDS else "store"
                section.add_argument(*spellings, dest=field, action=action, metavar=metavar, help=summary)


def add_format(parser: argparse.ArgumentParser, *more: str) -> None:
    parser.add_argument("--format", choices=["text", "json", *more], default="text", help="how to print the result")


def flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given on the command line."""
    given = {field: getattr(arguments, field, None) for field in Settings._fields}
    return {field: tuple(value) if isinstance(value, list) else value for field, value in given.items() if value}
