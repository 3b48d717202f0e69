"""Add and remove requirements in pyproject.toml, keeping its comments and order."""

import re
from collections.abc import Iterator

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


class PyprojectEditor:
    """Edits the requirements in a pyproject.toml. It leaves alone the lines that `accelres export uv` wrote."""

    def __init__(self, file: UserFile) -> None:
        self.file = file

    def names(self) -> list[str]:
        lists = [listed.value for _, listed in self._lists()]
        return [name for listed in lists for entry in listed if (name := _name_in(entry))]

    def parts_with(self, name: str) -> list[Part]:
        return [part for part, listed in self._lists() if any(_entries_for(name, listed))]

    def add(self, new: NewRequirement, part: Part) -> None:
        lists = [listed for own, listed in self._lists() if own == part]
        listed = next((each for each in lists if any(_entries_for(new.name, each))), lists[0] if lists else None)
        toml = TomlEditor(self.file.text, self.file.name)
        if listed and isinstance(listed.value, dict):
            self._add_for_poetry(new, listed, toml)
        else:
            self._add_to_array(new, listed or self._new_list(part), toml)
        self.file.text = toml.text(_BY_HAND)

    def remove(self, name: str, part: Part) -> None:
        toml = TomlEditor(self.file.text, self.file.name)
        for listed in (listed for own, listed in self._lists() if own == part):
            container = toml.at(listed.path)
            for entry in _entries_for(name, listed):
                del container[entry.path[-1] if isinstance(listed.value, dict) else container.index(entry.value)]
            if isinstance(container, Array) and not container and "#" not in container.as_string():
                toml.at(listed.path[:-1])[listed.path[-1]] = tomlkit.array()
        self.file.text = toml.text(_BY_HAND)
        sources = self._own.get(*_SOURCES).table()
        if not self.parts_with(name) and (key := next((key for key in sources if normalise(key) == name), None)):
            del toml.at(_SOURCES)[key]
            self.file.text = toml.text(_BY_HAND)

    @property
    def _own(self) -> Node:
        return parse_pyproject(self.file.text, self.file.name)

    def _lists(self) -> Iterator[tuple[Part, Node]]:
        """Return each array of requirements, and each table of Poetry's, with the part that it belongs to."""
        own = self._own
        poetry = own.get("tool", "poetry")
        lists = [(MAIN, own.get("project", "dependencies")), (MAIN, poetry.get("dependencies"))]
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

    def _add_to_array(self, new: NewRequirement, listed: Node, toml: TomlEditor) -> None:
        table = toml.at(listed.path[:-1])
        array = table.get(listed.path[-1])
        old = next((entry.text() for entry in _entries_for(new.name, listed) if new.replaces(entry.text())), None)
        if array is None or (not array and "#" not in array.as_string()):
            table[listed.path[-1]] = tomlkit.array(f"[\n{_INDENT}{_quoted(new.line()).as_string()},\n]")
        elif old is None:
            array.insert(_position(new.name, array), _quoted(new.line()))
        elif (line := new.line(old)) != old:
            array[array.index(old)] = _quoted(line)
        if new.folder:
            # PEP 508 has no relative paths, so the folder goes into uv's table.
            path = relative_path(new.folder, self.file.path.parent)
            toml.at(_SOURCES)[new.name] = inline_table({"path": path} | ({"editable": True} if new.editable else {}))

    def _add_for_poetry(self, new: NewRequirement, listed: Node, toml: TomlEditor) -> None:
        if new.url or new.folder:
            raise listed.error("is Poetry's, where only a name and a range are added", "add this one by hand")
        table = toml.at(listed.path)
        old = next(_entries_for(new.name, listed), None)
        if old and isinstance(old.value, list):
            raise old.error("has several constraints", "change the one that you mean by hand")
        key = old.path[-1] if old else new.spelling
        fields = {} if old is None else dict(old.value) if isinstance(old.value, dict) else {"version": old.value}
        given = {"version": new.specifier, "markers": new.marker}
        given_extras = {"extras": sorted({*fields.get("extras", ()), *new.extras})} if new.extras else {}
        fields = (fields or {"version": "*"}) | {name: value for name, value in given.items() if value} | given_extras
        table[key] = fields["version"] if list(fields) == ["version"] else inline_table(fields)


def _entries_for(name: str, listed: Node) -> Iterator[Node]:
    if isinstance(listed.value, dict):
        return (entry for key, entry in listed.table().items() if normalise(key) == name)
    return (entry for entry in listed.entries() if _name_in(entry.value) == name)


def _name_in(entry: object) -> str | None:
    try:
        return split_requirement(str(entry)).name if isinstance(entry, str) else None
    except ValueError:
        return None  # Locking reports it, with its line.


def _position(name: str, array: Array) -> int:
    """Return where a new entry goes: in order if the list is sorted and has no headings, and otherwise last."""
    present = [_name_in(entry) or "" for entry in array]
    if len(present) < 2 or present != sorted(present) or re.search(r"(?m)^\s*#", array.as_string()):
        return len(present)
    return sum(other <= name for other in present)


def _quoted(text: str) -> tomlkit.items.String:
    return tomlkit.string(text, literal='"' in text and "'" not in text)


def start_project(file: UserFile, python: str) -> None:
    """Add a [project] table, named after the file's folder, below whatever settings the file has."""
    name = re.sub(r"[^a-z0-9]+", "-", file.path.parent.resolve().name.lower()).strip("-") or "project"
    table = f'[project]\nname = "{name}"\nversion = "0.1.0"\nrequires-python = ">={python}"\ndependencies = []\n'
    file.text = f"{file.text.rstrip()}\n\n{table}" if file.text.strip() else table
