"""Read the indexes and find-links locations that a setting of uv or pip names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

from accelres.inputs.installers.entries import Setting
from accelres.inputs.toml_nodes import Node
from accelres.model.cutoff import limit_text

IndexKind = Literal["default", "extra", "flat"]
KINDS: dict[str, IndexKind] = {"index-url": "default", "extra-index-url": "extra", "find-links": "flat"}


class ConfiguredIndex(NamedTuple):
    entry: Setting
    node: Node
    """Its URL or path, as it is written."""
    kind: IndexKind
    name: str = ""
    explicit: bool = False
    """Whether it serves only the packages that are bound to it."""
    authenticate: str = ""
    ignored_statuses: tuple[int, ...] = ()
    """The statuses by which it says that it lacks a project."""
    exclude_newer: str | None = None

    @property
    def written(self) -> str:
        return literal(self.node.text()) if self.entry.scope == "project" else self.node.text()

    @property
    def folder(self) -> Path:
        """The folder in which a relative path starts."""
        return Path(self.node.file).parent

    @property
    def url(self) -> str:
        """Its URL or path from the working directory, with the login that uv's variables give for its name."""
        url = self.written
        if "://" not in url:
            return url if url.startswith(("${", "~", "file:")) else str(self.folder / url)
        prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', self.name.upper())}"
        user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        return with_login(url, user, password) if self.name and (user or password) else url


def literal(url: str) -> str:
    """Keep a `${VAR}` in a URL from being expanded. uv expands none in its settings, so that they read no secret."""
    return url.replace("${", "$%7B") if "://" in url and not url.startswith("file:") else url


def with_login(url: str, user: str, password: str) -> str:
    """Put a login into a URL. Without a `user`, the one in the URL stays."""
    match = re.match(r"(?i)(https?://)(?:([^/:]*)(?::[^/]*)?@)?", url)
    if not match:
        return url
    return f"{match[1]}{quote(user, safe='') or match[2] or ''}:{quote(password, safe='')}@{url[match.end() :]}"


def indexes_of(entry: Setting) -> Iterator[ConfiguredIndex]:
    if entry.key in KINDS:
        for node in entry.node.one_or_more():
            named = re.fullmatch(r"([\w.-]+)=(.+)", node.text()) if entry.scope == "variable" else None
            url, name = (node._replace(value=named[2]), named[1]) if named else (node, "")
            yield ConfiguredIndex(entry, url, KINDS[entry.key], name)
    elif entry.key == "index":
        yield from (_of_table(entry, table) for table in entry.node.entries())


def _of_table(entry: Setting, table: Node) -> ConfiguredIndex:
    if not table.get("url").text():
        raise table.error("has no `url`", "add one")
    statuses = table.get("ignore-error-codes").entries()
    for status in statuses:
        if type(status.value) is not int:
            raise status.error("is not an HTTP status", "write a number, such as 403")
    kind: IndexKind = "default" if table.get("default").flag() else "extra"
    return ConfiguredIndex(
        entry,
        table.get("url"),
        "flat" if table.get("format").text() == "flat" else kind,
        table.get("name").text(),
        table.get("explicit").flag(),
        table.get("authenticate").text(),
        tuple(status.value for status in statuses),
        time_limit(table.get("exclude-newer")) if table.get("exclude-newer").exists else None,
    )


def time_limit(node: Node) -> str:
    """Read a value of `exclude-newer`."""
    try:
        return limit_text(node.value)
    except ValueError as error:
        raise node.error(f"is {node.value!r}", str(error)) from None
