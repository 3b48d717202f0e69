"""Add and remove requirements in pyproject.toml, keeping its comments and order."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import Any

import tomlkit
from tomlkit.items import Array

from accelres.edit.files import UserFile
from accelres.edit.requirement import NewRequirement
from accelres.edit.toml import TomlEditor, inline_table
from accelres.inputs.evaluate import split_requirement
from accelres.inputs.locations import relative_path
from accelres.inputs.poetry import poetry_groups
from accelres.inputs.project import parse_pyproject
from accelres.inputs.toml_nodes import Node
from accelres.model.demand import DEV, MAIN, Part, extra_part, group_part
from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.names import normalise

_INDENT = "    "
_BY_HAND = "make the change by hand, then run `accelres sync`"
_SOURCES = ("tool", "uv", "sources")
_POETRY_LOCATION = ("git", "rev", "tag", "branch", "subdirectory", "url", "path", "file", "develop")


class PyprojectEditor:
    """Edits the requirements in a pyproject.toml. It leaves alone the lines that `accelres export uv` wrote."""

    def __init__(self, file: UserFile) -> None:
        self.file = file

    def listed(self) -> set[tuple[str, Part]]:
        """Return each package that is required, with each part that requires it."""
        return {(name, part) for part, listed in self._lists() for name in _by_name(listed)}

    def add(self, wanted: Sequence[NewRequirement], part: Part) -> None:
        toml = TomlEditor(self.file.text, self.file.name)
        lists = [listed for own, listed in self._lists() if own == part] or [self._new_list(part)]
        holders = {name: listed for listed in reversed(lists) for name in _by_name(listed)}
        for listed in lists:
            if own := [new for new in wanted if holders.get(new.name, lists[0]) is listed]:
                (self._add_for_poetry if isinstance(listed.value, dict) else self._add_to_array)(own, listed, toml)
        self.file.text = toml.text(_BY_HAND)

    def remove(self, names: Sequence[str], part: Part) -> None:
        toml = TomlEditor(self.file.text, self.file.name)
        for listed in (listed for own, listed in self._lists(with_descriptions=True) if own == part):
            container, entries = toml.at(listed.path), _by_name(listed)
            for entry in (entry for name in names for entry in entries.get(name, ())):
                del container[entry.path[-1] if isinstance(listed.value, dict) else container.index(entry.value)]
            if isinstance(container, Array) and not container and "#" not in container.as_string():
                toml.at(listed.path[:-1])[listed.path[-1]] = tomlkit.array()
        self.file.text = toml.text(_BY_HAND)
        self._drop_sources(set(names) - {name for name, _ in self.listed()}, toml)
        self.file.text = toml.text(_BY_HAND)

    def extend_profile(self, profile: str, key: str, values: Sequence[str]) -> None:
        """Add values to a list in a profile's table."""
        toml = TomlEditor(self.file.text, self.file.name)
        table = toml.at(("tool", "accelres", "profiles", profile))
        key = f"{key}s" if f"{key}s" in table else key
        old = [each.text() for each in self._own.get("tool", "accelres", "profiles", profile, key).one_or_more()]
        if new := [value for value in values if value not in old]:
            table[key] = [*old, *new]
            self.file.text = toml.text(_BY_HAND)

    def _drop_sources(self, names: set[str], toml: TomlEditor) -> None:
        for key in self._own.get(*_SOURCES).table():
            if normalise(key) in names:
                del toml.at(_SOURCES)[key]

    @property
    def _own(self) -> Node:
        return parse_pyproject(self.file.text, self.file.name)

    def _lists(self, *, with_descriptions: bool = False) -> Iterator[tuple[Part, Node]]:
        """Return each array of requirements, and each table of Poetry's, with the part that it belongs to.

        Beside `project.dependencies`, Poetry's main table requires nothing, and only describes what is listed there.
        """
        own = self._own
        poetry = own.get("tool", "poetry")
        main = own.get("project", "dependencies")
        lists = [(MAIN, main)]
        if with_descriptions or not main.exists:
            lists.append((MAIN, poetry.get("dependencies")))
        for part, table in (
            (extra_part, own.get("project", "optional-dependencies")),
            (group_part, own.get("dependency-groups")),
        ):
            lists += [(part(normalise(name)), listed) for name, listed in table.table().items()]
        lists.append((group_part(DEV), own.get("tool", "uv", "dev-dependencies")))
        lists += [(group_part(name), listed) for name, listed in poetry_groups(poetry)]
        return ((part, listed) for part, listed in lists if listed.exists)

    def _new_list(self, part: Part) -> Node:
        own = self._own
        if part.kind == "group":
            return own.get("dependency-groups", part.name)
        key = "dependencies" if part == MAIN else "optional-dependencies"
        project = own.get("project")
        if key in project.get("dynamic").texts():
            raise project.get("dynamic").error(f"leaves {key} to the build", "add it there, then run `accelres sync`")
        if not project.exists:
            hint = "add a [project] table with a name and a version, or edit the file and run `accelres sync`"
            raise InputError("there is no [project] table to add to", hint, Place(self.file.name))
        return project.get(key) if part == MAIN else project.get(key, part.name)

    def _add_to_array(self, wanted: Sequence[NewRequirement], listed: Node, toml: TomlEditor) -> None:
        table, key = toml.at(listed.path[:-1]), listed.path[-1]
        if is_empty := key not in table or (not table[key] and "#" not in table[key].as_string()):
            table[key] = tomlkit.array(f"[\n{_INDENT}{_quoted(wanted[0].line()).as_string()},\n]")
        array = table[key]
        lines = {name: [entry.text() for entry in entries] for name, entries in _by_name(listed).items()}
        if is_empty:
            lines[wanted[0].name] = [wanted[0].line()]
        names = [_name_in(entry) or "" for entry in array]
        # A new entry goes in order if the list is sorted and has no headings, and otherwise last.
        is_sorted = len(names) > 1 and names == sorted(names) and not re.search(r"(?m)^\s*#", array.as_string())
        for new in wanted:
            own = lines.setdefault(new.name, [])
            old = next(filter(new.replaces, own), None)
            if old is None:
                position = bisect(names, new.name) if is_sorted else len(names)
                array.insert(position, _quoted(new.line()))
                names.insert(position, new.name)
                own.append(new.line())
            elif (line := new.line(old)) != old:
                array[array.index(old)] = _quoted(line)
                own[own.index(old)] = line
        # A source that was there would outrank the new location.
        self._drop_sources({new.name for new in wanted if new.url or new.folder}, toml)
        for new in wanted:
            if new.is_member:
                if new.name not in map(normalise, self._own.get(*_SOURCES).table()):
                    toml.at(_SOURCES)[new.name] = inline_table({"workspace": True})
            elif new.folder:
                # PEP 508 has no relative paths, so the folder goes into uv's table.
                source = {"path": relative_path(new.folder, self.file.path.parent)}
                toml.at(_SOURCES)[new.name] = inline_table(source | ({"editable": True} if new.editable else {}))

    def _add_for_poetry(self, wanted: Sequence[NewRequirement], listed: Node, toml: TomlEditor) -> None:
        table, entries, seen = toml.at(listed.path), _by_name(listed), set()
        for new in wanted:
            if new.url or new.folder:
                raise listed.error("is Poetry's, where only a name and a range are added", "add this one by hand")
            old = entries[new.name][0] if new.name in entries else None
            if new.name in seen or (old and isinstance(old.value, list)):
                raise (old or listed).error(f"would have several constraints for {new.name}", _BY_HAND)
            seen.add(new.name)
            fields = _poetry_fields(new, old.value if old else "*")
            entry = fields["version"] if list(fields) == ["version"] else inline_table(fields)
            table[old.path[-1] if old else new.spelling] = entry


def _poetry_fields(new: NewRequirement, old: object) -> dict[str, Any]:
    """Return Poetry's entry for a requirement. A range replaces a location, and what is added is not optional."""
    dropped = ("optional", *(_POETRY_LOCATION if new.specifier else ()))
    fields: dict[str, Any] = old if isinstance(old, dict) else {"version": old}
    given = {"version": new.specifier, "markers": new.marker}
    given_extras = {"extras": sorted({*fields.get("extras", ()), *new.extras})} if new.extras else {}
    kept = {name: value for name, value in fields.items() if name not in dropped}
    return kept | {name: value for name, value in given.items() if value} | given_extras or {"version": "*"}


def _by_name(listed: Node) -> dict[str, list[Node]]:
    if isinstance(listed.value, dict):
        return {normalise(key): [entry] for key, entry in listed.table().items()}
    entries: dict[str, list[Node]] = {}
    for entry in listed.entries():
        if name := _name_in(entry.value):
            entries.setdefault(name, []).append(entry)
    return entries


def _name_in(entry: object) -> str | None:
    try:
        return split_requirement(str(entry)).name if isinstance(entry, str) else None
    except ValueError:
        return None  # Locking reports it, with its line.


def _quoted(text: str) -> tomlkit.items.String:
    return tomlkit.string(text, literal='"' in text and "'" not in text)


def start_project(file: UserFile, python: str) -> None:
    """Add a [project] table, named after the file's folder, below whatever settings the file has."""
    name = re.sub(r"[^a-z0-9]+", "-", file.path.parent.resolve().name.lower()).strip("-") or "project"
    table = f'[project]\nname = "{name}"\nversion = "0.1.0"\nrequires-python = ">={python}"\ndependencies = []\n'
    file.text = f"{file.text.rstrip()}\n\n{table}" if file.text.strip() else table
