"""List what uv's and pip's variables and files set, in the order of their precedence and under uv's names."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from accelres.inputs.installers.files import pip_settings, uv_project_files, uv_user_files
from accelres.inputs.installers.table import PIP_SPELLINGS, UV_KEYS, UV_SPELLINGS, Spelling
from accelres.inputs.project import parse_pyproject
from accelres.inputs.toml_nodes import Node
from accelres.support.names import is_on, variable_for
from accelres.support.text import read_text

Scope = Literal["variable", "project", "user"]


class Setting(NamedTuple):
    """One setting in one place."""

    key: str
    node: Node
    tool: Literal["uv", "pip"]
    scope: Scope

    @property
    def is_uv_variable(self) -> bool:
        return (self.tool, self.scope) == ("uv", "variable")


def all_entries(root: Path, tables: Sequence[Node] = (), prefix: Path | None = None) -> Iterator[Setting]:
    """Yield the variables, then the project's files with the sources' `tables`, uv's other files, and pip's."""
    for variable, spelling in UV_SPELLINGS.items():
        if text := os.environ.get(variable, "").strip():
            yield Setting(spelling.key, _node(text, spelling, variable, "the environment"), "uv", "variable")
    of_files = {name: text for name, text in pip_settings(prefix).items() if name in PIP_SPELLINGS and text}
    for name, spelling in PIP_SPELLINGS.items():
        if text := os.environ.get(variable := variable_for("pip", name), ""):
            of_files.pop(name, None)
            yield Setting(spelling.key, _node(text, spelling, variable, "the environment"), "pip", "variable")
    found = list(map(uv_table, uv_project_files(root)))
    read = {Path(table.file).resolve() for table in found}
    for table in (*(table for table in tables if Path(table.file).resolve() not in read), *found):
        yield from entries_of(table, "project")
    for file in uv_user_files():
        yield from entries_of(uv_table(file), "user")
    for name, text in of_files.items():
        spelling = PIP_SPELLINGS[name]
        yield Setting(spelling.key, _node(text, spelling, name, "pip's configuration"), "pip", "user")


def uv_table(file: Path) -> Node:
    document = parse_pyproject(read_text(file), file.as_posix())
    return document.get("tool", "uv") if file.name == "pyproject.toml" else document


def entries_of(table: Node, scope: Scope) -> Iterator[Setting]:
    """Yield the entries of one of uv's tables. Those under `pip` outrank the others."""
    for part in (table.get("pip"), table, table.get("audit")):
        # uv asks the entries of `index` before those of the older keys.
        for key, node in sorted(part.table().items(), key=lambda item: item[0] != "index"):
            if key in UV_KEYS:
                yield Setting(key, node, "uv", scope)


def _node(text: str, spelling: Spelling, name: str, where: str) -> Node:
    # pip takes one list on each line, and a path in uv's list may hold spaces.
    commas = [word.strip() for word in re.split("[,\n]", text) if word.strip()]
    values = {"text": text.strip(), "switch": is_on(text.strip()), "words": text.split(), "commas": commas}
    return Node(values[spelling.shape], (name,), where, {})
