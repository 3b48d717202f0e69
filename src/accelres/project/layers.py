"""Merge the layers of options: a flag outranks a variable, then a profile, pyproject.toml and what a lock recorded."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from accelres.inputs.settings import PYPROJECT
from accelres.inputs.toml_nodes import Node
from accelres.model.errors import InputError
from accelres.model.finding import Finding, Place
from accelres.model.options import Origin, Trait, flag_of, key_of, variable_of
from accelres.model.settings import OPTIONS, Settings, options_with
from accelres.model.uv_options import options_of_uv
from accelres.project.recording import is_path
from accelres.project.trust import objection
from accelres.project.values import AUTO, check_together, checked, from_table, from_variables, option_named
from accelres.support.text import parse_toml, read_text

HARDWARE = options_with(Trait.HARDWARE)
_TABLE = ("tool", "accelres")
_SUBTABLES = ("profiles", "knowledge")


class Layers(NamedTuple):
    """The places that options come from, each read once."""

    root: Path
    flags: Mapping[str, Any]
    variables: Mapping[str, Any]
    table: Mapping[str, Any]
    """`[tool.accelres]`, as it is written."""

    @classmethod
    def read(cls, root: Path, flags: Mapping[str, Any], *, variables: bool = True) -> Layers:
        file = root / PYPROJECT
        text = read_text(file) if file.is_file() else ""
        # A pyproject.toml that is broken elsewhere must not stop a command that does not read it.
        tools = parse_toml(text, str(file)).get("tool", {}) if "accelres" in text else {}
        table = _table(root, tools.get("accelres", {}) if isinstance(tools, dict) else {}, _TABLE)
        own = from_variables() if variables else {}
        return cls(root, flags, options_of_uv(own | dict(flags)) | own if variables else {}, table)

    @property
    def profiles(self) -> dict[str, dict[str, Any]]:
        """The tables under `[tool.accelres.profiles]`, by name."""
        profiles = _table(self.root, self.table.get("profiles", {}), (*_TABLE, "profiles"))
        return {name: _table(self.root, table, (*_TABLE, "profiles", name)) for name, table in profiles.items()}

    @property
    def committed(self) -> Layers:
        """Only the layers that are the same for everyone who has the project's files."""
        return self._replace(flags={}, variables={})

    @property
    def about_indexes(self) -> Layers:
        """The same layers, with only those keys of pyproject.toml that say where packages may come from."""
        names = {*options_with(Trait.ADDRESS), *(name for name, each in OPTIONS.items() if each.section == "index")}
        return self._replace(table={key: value for key, value in self.table.items() if option_named(key) in names})

    def without(self, *, flags: Collection[str] = (), variables: Collection[str] = ()) -> Layers:
        return self._replace(
            flags={name: value for name, value in self.flags.items() if name not in flags},
            variables={name: value for name, value in self.variables.items() if name not in variables},
        )

    def merged(self, recorded: Mapping[str, Any] | None = None, profile: str | None = None) -> Settings:
        """Return the settings for a lock that has the `recorded` options and is for the declared `profile`."""
        keys: dict[Origin, tuple[str, ...]] = {"project": _TABLE, "profile": (*_TABLE, "profiles", profile or "")}
        remembered = set(options_with(Trait.RECORDED)).difference(
            checked("forget", self.flags.get("forget", ()), is_flag=True)
        )
        recorded = {key: value for key, value in (recorded or {}).items() if option_named(key) in remembered}
        layers: dict[Origin, Mapping[str, Any]] = {
            "lock": from_table(recorded, "the lock's options"),
            "project": self._obeyed(self._shared, keys["project"]),
            "profile": self._obeyed(self.profiles[profile], keys["profile"]) if profile else {},
            "variable": self.variables,
            "flag": self.flags,
        }
        origins = _origins(layers)
        values = {name: layers[origin][name] for name, origin in origins.items()}
        for name in layers["profile"].keys() & options_with(Trait.ADDITIVE):
            # A lock keeps the groups and extras that it has gained, beside those of its profile.
            gained = layers["lock"].get(name, ()) if OPTIONS[name].section == "parts" else ()
            common = self.flags.get(name, layers["project"].get(name, gained))
            values[name] = tuple(dict.fromkeys((*common, *layers["profile"][name])))
        for name, origin in origins.items():
            try:
                values[name] = checked(name, values[name], is_flag=origin == "flag")
            except InputError as error:
                place = variable_of(name) if origin == "variable" else error.place
                in_table = _place(self.root, keys[origin], name) if origin in keys else None
                raise InputError(error.message, error.hint, in_table or place) from None
        rules = _table(self.root, self.table.get("knowledge", {}), (*_TABLE, "knowledge"))
        settings = Settings(**values, root=self.root, origins=origins, inline_rules=rules)
        check_together(settings)
        if (settings.python_version or "").lower() == AUTO:
            return settings._replace(python_version=None, auto_python="asked")
        return settings

    def digest(self, profile: str | None) -> str | None:
        """Return a checksum of what pyproject.toml says for a lock of this profile, or None if it says nothing."""
        # Pins outrank advisories, so a change to these two settings leaves a lock as it is.
        table = {key: value for key, value in self.table.items() if key not in ("advisories", "ignore-vuln")}
        own = table.pop("profiles", {}).get(profile)
        if not (table or own):
            return None
        return hashlib.sha256(json.dumps([table, own], sort_keys=True, default=str).encode()).hexdigest()[:16]

    def ignored(self) -> Iterator[Finding]:
        """Warn of each setting of pyproject.toml that only the user may make, unless the user has made it."""
        tables = {_TABLE: self._shared} | {(*_TABLE, "profiles", name): each for name, each in self.profiles.items()}
        for keys, table in tables.items():
            for name, value in self._from_table(table, keys).items():
                if name not in (*self.flags, *self.variables) and (reason := objection(name, value, self.root)):
                    cause = f"`{key_of(name)}` is ignored, because {reason}"
                    fix = f"pass {flag_of(name)}, or set {variable_of(name)}"
                    yield Finding("ignored-setting", "warning", cause, fix, _place(self.root, keys, name))

    @property
    def _shared(self) -> dict[str, Any]:
        return {key: value for key, value in self.table.items() if key not in _SUBTABLES}

    def _obeyed(self, table: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
        values = self._from_table(table, keys)
        return {name: value for name, value in values.items() if not objection(name, value, self.root)}

    def _from_table(self, table: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
        values = from_table(table, f"[{'.'.join(keys)}]", partial(_place, self.root, keys))
        return {name: self._from_root(value, OPTIONS[name].traits) for name, value in values.items()}

    def _from_root(self, value: Any, traits: Trait) -> Any:
        """Return a value of pyproject.toml with its paths as they are seen from the working directory."""
        if self.root == Path() or not traits & (Trait.PATH | Trait.NAME_OR_PATH):
            return value
        if isinstance(value, tuple):
            return tuple(self._from_root(item, traits) for item in value)
        is_moved = is_path(value) if Trait.PATH in traits else os.path.lexists(self.root / value)
        return (self.root / value).as_posix() if is_moved and not value.startswith(("~", "${")) else value


def _origins(layers: Mapping[Origin, Mapping[str, Any]]) -> dict[str, Origin]:
    """Find the layer that decides each option. The layers come lowest first."""
    origins: dict[str, Origin] = {}
    for origin, layer in layers.items():
        cancelled = {OPTIONS[name].opposite for name, value in layer.items() if value}
        if "gpu" in layer and "gpu" in origins:
            # A lower layer's driver belongs to that layer's GPU.
            cancelled |= {*HARDWARE, "cuda_toolkit"}
        origins = {name: lower for name, lower in origins.items() if name not in cancelled}
        origins |= dict.fromkeys(layer, origin)
    return origins


def _table(root: Path, value: object, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(value, dict):
        name = ".".join(keys)
        place = _place(root, keys[:-1], option_named(keys[-1]))
        raise InputError(f"{name} must be a table", f"write it as [{name}]", place)
    return value


def _place(root: Path, keys: tuple[str, ...], name: str) -> Place | None:
    """Find the line on which a table of pyproject.toml sets an option."""
    file = (root / PYPROJECT).as_posix()
    table = Node.parse(read_text(file), file).get(*keys)
    return next((node for key, node in table.table().items() if option_named(key) == name), table).place
