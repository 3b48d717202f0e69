"""What the files of one `check` run share: settings, profiles, knowledge and scanned code, each loaded once."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from accelres.check.silencing import Silencer
from accelres.inputs.lines import Line, logical_lines
from accelres.inputs.settings import declared_profiles, load_knowledge, load_settings
from accelres.knowledge.database import Knowledge
from accelres.lock.freshness import recorded_options
from accelres.model.demand import TorchBound
from accelres.model.lock import Lock
from accelres.model.settings import Settings
from accelres.support.text import read_text


class Code(NamedTuple):
    bounds: tuple[TorchBound, ...] = ()
    features: tuple[str, ...] = ()


class DeclaredProfile(NamedTuple):
    name: str
    """In words: "profile cluster"."""
    settings: Settings
    saved: str | None
    """The file that describes its hardware."""


class CheckContext:
    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._flags = dict(flags)
        self._knowledge: dict[object, Knowledge] = {}
        self._code: dict[tuple[str, ...], Code] = {}
        self.settings = load_settings(self._flags, environment=False)
        self.forget_files()

    def forget_files(self) -> None:
        self.silencer = Silencer()
        self._options: dict[str, list[Line]] = {}

    def option_lines(self, file: str) -> list[Line]:
        """The lines that may hold an installer's option."""
        if file not in self._options:
            lines = logical_lines(read_text(file), file)
            self._options[file] = [line for line in lines if re.search(r"(^|\s)-|^prerelease", line.text)]
        return self._options[file]

    def settings_of_lock(self, lock: Lock, path: Path) -> Settings:
        return load_settings(self._flags, recorded_options(lock, path), environment=False)

    @cached_property
    def profiles(self) -> list[DeclaredProfile]:
        """Those that name hardware. `auto` would mean the committer's own."""
        named = declared_profiles()
        tables = {f"profile {name}": load_settings(self._flags, profile=name, environment=False) for name in named}
        found = [
            DeclaredProfile(name, settings, None if settings.gpu else _saved(settings, named))
            for name, settings in {"[tool.accelres]": self.settings, **tables}.items()
        ]
        return [each for each in found if each.saved or {gpu.lower() for gpu in each.settings.gpu} - {"auto"}]

    def knowledge(self, settings: Settings) -> Knowledge:
        key = settings.rules, settings.ignore_rule, settings.no_rules
        if key not in self._knowledge:
            self._knowledge[key] = load_knowledge(settings)
        return self._knowledge[key]

    def code(self, settings: Settings, folders: Iterable[str]) -> Code:
        """What the folders and `--scan` need."""
        paths = tuple(dict.fromkeys((*settings.scan, *(() if settings.no_scan else folders))))
        if paths and paths not in self._code:
            from accelres.scan.command import scan

            result = scan(paths, self.knowledge(settings))
            self._code[paths] = Code(result.bounds, tuple(result.features))
        code = self._code.get(paths, Code())
        return code._replace(bounds=tuple(bound for bound in code.bounds if bound.rule not in settings.ignore_rule))


def same_file(one: str | Path, other: str | Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _saved(settings: Settings, named: Iterable[str]) -> str | None:
    return next((profile for profile in settings.profile if profile not in named), None)
