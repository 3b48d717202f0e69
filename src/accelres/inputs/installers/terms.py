"""The terms that uv's and pip's settings put on packages: where they come from, how new they are, and their builds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from accelres.inputs.installers.entries import Setting, all_entries
from accelres.inputs.installers.files import uv_credentials_file
from accelres.inputs.installers.indexes import ConfiguredIndex, indexes_of, literal, time_limit, with_login
from accelres.inputs.installers.table import USUAL_VALUES, UV_INDEX_KEYS, UV_KEYS
from accelres.inputs.toml_nodes import Node
from accelres.model.cutoff import limit_of_pip, strictest
from accelres.model.errors import RefusalError
from accelres.support.names import normalise
from accelres.support.text import read_text

ALL = ":all:"


class Terms:
    """What a list of settings asks for. Within one tool, the first one decides a single value, and lists add up.

    Where both tools restrict something, both restrictions hold.
    """

    def __init__(self, entries: Iterable[Setting] = ()) -> None:
        self.entries = list(entries)
        self.indexes = [index for entry in self.entries for index in indexes_of(entry)]

    @classmethod
    def read(cls, root: Path = Path(), tables: Sequence[Node] = (), prefix: Path | None = None) -> Terms:
        """Read the settings that hold in `root`, with the sources' `tables` and for the environment at `prefix`."""
        return cls(all_entries(root, tables, prefix))

    def only(self, *, tool: str = "", scopes: Sequence[str] = ()) -> Terms:
        return Terms(e for e in self.entries if tool in ("", e.tool) and (not scopes or e.scope in scopes))

    @property
    def of_user(self) -> Terms:
        """The settings that did not come with the project."""
        return self.only(scopes=("variable", "user"))

    def nodes(self, *keys: str) -> list[Node]:
        return [entry.node for entry in self.entries if entry.key in keys]

    def text(self, key: str) -> str:
        return next((node.text() for node in self.nodes(key)), "")

    def texts(self, key: str) -> list[str]:
        return [text for node in self.nodes(key) for text in node.texts()]

    def is_on(self, key: str) -> bool:
        return any(entry.node.flag() for entry in self._deciding(key))

    def require_honoured(self) -> None:
        """Stop if a setting restricts something in a way that accelres cannot follow."""
        keys = {key for key, treatment in (UV_KEYS | UV_INDEX_KEYS).items() if treatment == "refused"}
        keys.discard("exclude-newer-package")
        if not self.nodes("sources"):
            keys -= {"no-sources", "no-sources-package"}
        found = [(key, entry.node) for key in sorted(keys) for entry in self._deciding(key)]
        tables = (table.table() for node in self.nodes("index") for table in node.entries())
        found += [(key, table[key]) for table in tables for key in table if UV_INDEX_KEYS.get(key) == "refused"]
        for key, node in found:
            if node.value and node.value != USUAL_VALUES.get(key):
                message = f"accelres cannot honour `{node.name}`, and does not go on without it"
                raise RefusalError(message, "remove that setting, or use uv itself here", node.place)

    @property
    def default_index(self) -> ConfiguredIndex | None:
        return next((index for index in self.indexes if index.kind == "default" and not index.explicit), None)

    @property
    def no_index(self) -> bool:
        """Whether only find-links may be used. One tool's `no-index` yields to a higher index of the other's."""
        default = self.default_index
        for entry in self._deciding("no-index"):
            is_outranked = default and default.entry.tool != entry.tool and self._outranks(default.entry, entry)
            if entry.node.flag() and not is_outranked:
                return True
        return False

    @property
    def logins(self) -> Iterator[str]:
        """The URLs of the indexes, with any logins, and those of `uv auth login`."""
        if file := uv_credentials_file():
            for saved in Node.parse(read_text(file), str(file)).get("credential").entries():
                if password := saved.get("password").text():
                    yield with_login(saved.get("service").text(), saved.get("username").text(), password)
        yield from (index.url for index in reversed(self.indexes))

    @property
    def exclude_newer(self) -> str | None:
        limits = [(entry.tool, time_limit(entry.node)) for entry in self._deciding("exclude-newer")]
        return strictest(*(limit_of_pip(limit) if tool == "pip" else limit for tool, limit in limits))

    @property
    def exclude_newer_package(self) -> dict[str, str]:
        return {name: time_limit(node) for name, node in self._by_package("exclude-newer-package").items()}

    @property
    def only_binary(self) -> tuple[str, ...]:
        return self.packages("no-build", "no-build-package", "only-binary")

    @property
    def no_binary(self) -> tuple[str, ...]:
        return self.packages("no-binary", "no-binary-package")

    def takes_prereleases(self, name: str) -> bool:
        own = self._by_package("prerelease-package").get(name)
        mode = own.text() if own else self.text("prerelease")
        return mode != "disallow" and {name, ALL}.isdisjoint(self.packages("only-final"))

    def packages(self, *keys: str) -> tuple[str, ...]:
        """Return the names that these keys list. A switch stands for `:all:`, and `:none:` empties a tool's list."""
        found: dict[str, list[str]] = {"uv": [], "pip": []}
        for entry in reversed([entry for entry in self.entries if entry.key in keys]):
            listed = found[entry.tool]
            if isinstance(entry.node.value, bool):
                listed[:] = [name for name in listed if name != ALL] + [ALL] * entry.node.value
                continue
            for word in (word for text in entry.node.texts() for word in text.split()):
                listed[:] = [] if word == ":none:" else [*listed, normalise(word)]
        return tuple(dict.fromkeys(found["uv"] + found["pip"]))

    def is_built_in_place(self, name: str) -> bool:
        """Tell whether a package's build must see the environment, or requirements that it does not declare."""
        unisolated = self.packages("no-build-isolation", "no-build-isolation-package")
        return ALL in unisolated or name in unisolated or bool(self.build_requirements(name))

    def has_build_settings(self, name: str) -> bool:
        return bool(self.build_variables(name) or self.config_settings(name))

    def build_requirements(self, name: str) -> list[str]:
        listed = self._by_package("extra-build-dependencies").get(name)
        entries = listed.entries() if listed else []
        return [literal((each.get("requirement") if isinstance(each.value, dict) else each).text()) for each in entries]

    def build_variables(self, name: str) -> dict[str, str]:
        table = self._by_package("extra-build-variables").get(name)
        return {variable: node.text() for variable, node in table.table().items()} if table else {}

    def config_settings(self, name: str) -> list[str]:
        """Return the `KEY=VALUE` settings for a package's build backend."""
        tables = [
            *self.nodes("config-settings"),
            *filter(None, [self._by_package("config-settings-package").get(name)]),
        ]
        pairs = (pair for table in tables for pair in table.table().items())
        return [f"{key}={value.text()}" for key, values in pairs for value in values.one_or_more()]

    def _by_package(self, key: str) -> dict[str, Node]:
        return {normalise(name): node for table in reversed(self.nodes(key)) for name, node in table.table().items()}

    def _deciding(self, key: str) -> list[Setting]:
        """Return each tool's first entry for a key."""
        return list({entry.tool: entry for entry in reversed(self.entries) if entry.key == key}.values())

    def _outranks(self, one: Setting, other: Setting) -> bool:
        return self.entries.index(one) < self.entries.index(other)
