"""Where packages come from and on what terms, and which indexes the user's own uv or pip would use."""

import configparser
import os
import re
import sys
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple
from urllib.parse import quote

from accelres.index.cache import Cache
from accelres.model.demand import DeclaredMetadata
from accelres.model.errors import HostError, InputError
from accelres.model.finding import Place
from accelres.model.settings import PYTORCH_INDEX
from accelres.support.files import default_cache_dir, uv_binary
from accelres.support.memory import address_limit
from accelres.support.names import is_on, variable_for
from accelres.support.process import run_child
from accelres.support.text import parse_toml, read_text


class IndexConfig(NamedTuple):
    """The indexes to use and their terms. URLs are as the user wrote them, credentials and `${VAR}` included."""

    index_url: str | None
    """The default index, or None for `--no-index`."""
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    package_indexes: Mapping[str, str] = MappingProxyType({})
    torch_index_url: str = PYTORCH_INDEX
    torch_channel: str = "stable"
    exclude_newer: str | None = None
    offline: bool = False
    refresh: bool = False
    cache_dir: Path | None = None
    """The cache folder, or None for the user's default."""
    build: tuple[str, ...] = ()
    is_build_asked: bool = True
    """False if only the project's files name `build`. Then what was built before is used, and nothing is built."""
    only_binary: tuple[str, ...] = ()
    no_binary: tuple[str, ...] = ()
    declared_metadata: tuple[DeclaredMetadata, ...] = ()
    """Metadata that stands in for that of sdists. The first entry that matches wins."""
    replaced_metadata: tuple[DeclaredMetadata, ...] = ()
    """Metadata that stands in for that of wheels too, as uv's `dependency-metadata` does."""
    ambient: frozenset[str] = frozenset()
    """The locations that only the installer's settings name. They never supply torch's family, and what they
    lack is looked for on the next index, as pip would."""
    dispensable: frozenset[str] = frozenset()
    """The ambient locations that only pip's settings name. One that fails is passed over, as pip would."""
    prebuilt_mirror: str | None = None
    prebuilt_prefixes: tuple[str, ...] = ()
    """The prefixes of the addresses that the mirror serves."""
    trusted_hosts: tuple[str, ...] = ()
    ignored_statuses: tuple[tuple[str, int], ...] = ()
    """An index, and a status by which it says that it lacks a project."""
    root: Path = Path()
    """The project's folder, where the search for uv's settings starts."""

    @classmethod
    def default(cls, cache_dir: Path | str | None = None) -> "IndexConfig":
        """Return a configuration with only the index that the user's installer would use."""
        folder = Path(cache_dir) if cache_dir else None
        return cls(ambient_indexes(folder).index_url, cache_dir=folder)

    def may_build(self, name: str) -> bool:
        return name in self.build or ":all:" in self.build

    def formats(self, name: str) -> tuple[bool, bool]:
        """Whether wheels, and whether sdists, may be used. A package's own name outranks `:all:`."""
        for key in (name, ":all:"):
            if key in self.only_binary or key in self.no_binary:
                return key in self.only_binary, key not in self.only_binary
        return True, True


class Cutoff(NamedTuple):
    """The first instant that is too new."""

    text: str
    """The instant in UTC, in a form that compares as text with an upload time."""
    timestamp: float

    @classmethod
    def parse(cls, written: str) -> "Cutoff":
        try:
            moment = datetime.fromisoformat(re.sub(r"[zZ]$", "+00:00", written.strip()))
            if ":" not in written:
                moment += timedelta(days=1)
            moment = moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
        except (ValueError, OverflowError):
            hint = "write a date (2025-06-30) or a time (2025-06-30T12:00:00Z)"
            raise InputError(f"--exclude-newer cannot use {written!r}", hint) from None
        return cls(moment.replace(tzinfo=None).isoformat(), moment.timestamp())


class Query(NamedTuple):
    """One page, and the terms on which a project's files are chosen from it."""

    location: str
    """The index or find-links page."""
    url: str
    name: str
    cutoff: Cutoff | None = None
    wheels: bool = True
    sdists: bool = True
    backend: str = ""
    """The backend, if this is a page of the PyTorch index."""
    dispensable: bool = False

    @property
    def is_optional(self) -> bool:
        """Whether 403 means "not here", and a silent host is given up quickly."""
        return self.dispensable or bool(self.backend)


class Ambient(NamedTuple):
    index_url: str
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    ignored_statuses: tuple[tuple[str, int], ...] = ()

    @property
    def locations(self) -> set[str]:
        return {*self.extra_index_urls, *self.find_links}


def ambient_indexes(cache_dir: Path | None = None, root: Path = Path()) -> Ambient:
    """Read the installers' index settings. For the default index, variables outrank files, and uv outranks pip."""
    uv_environment, *uv_files = uv_settings(root)
    pip_environment, pip_files = _pip_layers()
    layers = [uv_environment, pip_environment, *uv_files, pip_files]
    first = next((layer for layer in layers if layer.index_url or layer.no_index), Ambient(""))
    cache = Cache(cache_dir or os.environ.get("ACCELRES_CACHE_DIR") or default_cache_dir())
    return Ambient(
        index_url=first.index_url or uv_default_index(cache),
        extra_index_urls=tuple(dict.fromkeys(url for layer in layers for url in layer.extra_index_urls)),
        find_links=tuple(dict.fromkeys(url for layer in layers for url in layer.find_links)),
        constraints=tuple(dict.fromkeys(path for layer in layers for path in layer.constraints)),
        no_index=first.no_index,
    )


def uv_settings(root: Path = Path()) -> list[Ambient]:
    """Return uv's index settings: those of the environment, then those of each file, nearest first."""
    return [_uv_environment(), *_uv_files(root)]


def uv_default_index(cache: Cache) -> str:
    """Return the index that uv uses when nothing is configured. It is cached, since asking starts a process."""
    known = cache.get("uv", "default-index")
    if isinstance(known, str):
        return known

    command = [uv_binary(), "pip", "compile", "-", "--emit-index-url", "--offline", "--no-config", "--no-cache"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("UV_")}
    hint = "name the default index with --index-url"
    done = run_child([*command, "--python", sys.executable], variables=environment, time_limit=60, hint=hint)
    match = re.search(r"(?m)^--index-url (\S+)", done.stdout)
    if not match:
        if address_limit():
            raise MemoryError  # uv needs more address space than we do, and dies without a word.
        raise HostError("uv did not name its default index", "name one with --index-url")
    cache.put("uv", "default-index", match[1])
    return match[1]


def _words(*variables: str) -> tuple[str, ...]:
    return tuple(word for variable in variables for word in os.environ.get(variable, "").split())


def _uv_environment() -> Ambient:
    def url(word: str) -> str:
        named = re.fullmatch(r"([\w.-]+)=(.+)", word)
        return _with_uv_login(named[2], named[1]) if named else word

    return Ambient(
        next(map(url, _words("UV_DEFAULT_INDEX", "UV_INDEX_URL")), ""),
        tuple(map(url, _words("UV_INDEX", "UV_EXTRA_INDEX_URL"))),
        tuple(filter(None, map(str.strip, os.environ.get("UV_FIND_LINKS", "").split(",")))),
        _words("UV_CONSTRAINT"),
    )


def _pip_layers() -> tuple[Ambient, Ambient]:
    """Return pip's settings from the environment and from its files. In either, `no-index` outranks `index-url`."""
    keys, files = ("extra-index-url", "find-links", "constraint"), pip_settings()
    variables = {key: os.environ.get(variable_for("pip", key), "") for key in ("index-url", "no-index", *keys)}
    no_index = is_on(variables["no-index"] or files.get("no-index"))

    def layer(values: dict[str, str]) -> Ambient:
        index_url = values.get("index-url", "").strip()
        extra, links, constraints = (tuple(values.get(key, "").split()) for key in keys)
        return Ambient(index_url, extra, links, constraints, no_index and bool(index_url or values.get("no-index")))

    return layer(variables), layer(files)


def _with_uv_login(url: str, name: object) -> str:
    prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', str(name).upper())}"
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
    return url.replace("://", f"://{':'.join(login)}@", 1) if any(login) and "@" not in url else url


def _uv_files(root: Path) -> Iterator[Ambient]:
    """Yield the settings of each of uv's files, nearest first."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        paths = [Path(named)]
    elif is_on(os.environ.get("UV_NO_CONFIG")):
        return
    else:
        user, system = _configuration_folders()
        paths = [
            *_uv_project_file(root.resolve()),
            user / "uv" / "uv.toml",
            *(folder / "uv" / "uv.toml" for folder in system),
        ]
    for path in filter(_is_file, paths):
        table = parse_toml(read_text(path), str(path))
        try:
            table = table.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else table
            layers = [_uv_table(table.get("pip", {}), path.parent), _uv_table(table, path.parent)]
        except (AttributeError, KeyError, TypeError):
            raise InputError("uv's index settings have the wrong form", "run `uv pip list` for details", path) from None
        yield from layers


def _uv_project_file(root: Path) -> list[Path]:
    for folder in (root, *root.parents):
        if _is_file(folder / "uv.toml"):
            return [folder / "uv.toml"]
        project = folder / "pyproject.toml"
        if _is_file(project) and "[tool.uv" in read_text(project):
            return [project]
    return []


def _uv_table(table: dict[str, Any], folder: Path) -> Ambient:
    def located(url: str) -> str:
        return url if not url or "://" in url or url.startswith("${") else str(folder / url)

    default, flat = table.get("index-url", ""), list(table.get("find-links", ()))
    extra: list[str] = []
    ignored: list[tuple[str, int]] = []
    for index in table.get("index", ()):
        url = _with_uv_login(index["url"], index.get("name"))
        ignored += [(index["url"], status) for status in index.get("ignore-error-codes", ())]
        if index.get("default"):
            default = url
        elif not index.get("explicit"):
            (flat if index.get("format") == "flat" else extra).append(url)
    extra += table.get("extra-index-url", ())
    return Ambient(
        located(default),
        tuple(map(located, extra)),
        tuple(map(located, flat)),
        no_index=table.get("no-index") is True,
        trusted_hosts=tuple(map(str, table.get("allow-insecure-host", ()))),
        ignored_statuses=tuple(ignored),
    )


def pip_settings(prefix: Path | None = None) -> dict[str, str]:
    """Return what pip's files set for `pip install` in the environment at `prefix`, by default the active one."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return {}
    file = "pip.ini" if sys.platform == "win32" else "pip.conf"
    user, system = _configuration_folders()
    paths = [*(folder / "pip" / file for folder in system), Path("/etc") / file]
    if not (named and _is_file(Path(named))):
        paths += [
            Path.home() / ".pip" / file,
            Path.home() / "Library/Application Support/pip" / file,
            user / "pip" / file,
        ]
    paths.append(Path(prefix or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix) / file)
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(_is_file, [*paths, *([Path(named)] if named else [])]):
        _read_pip_file(path, sections)
    return sections["global"] | sections["install"]


def _read_pip_file(path: Path, sections: dict[str, dict[str, str]]) -> None:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes="#")
    try:
        parser.read_string(read_text(path))
    except configparser.Error as error:
        # The parser's own message quotes the line, which may hold a password.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(None,)])[0][0]
        hint = "write `[global]`, then one `name = value` a line"
        raise InputError("not a valid pip configuration", hint, Place(str(path), line)) from None
    for name, values in sections.items():
        if parser.has_section(name):
            values.update((key.replace("_", "-").removeprefix("--"), value) for key, value in parser.items(name))


def _configuration_folders() -> tuple[Path, list[Path]]:
    """Return the user's configuration folder and the system's."""
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home()), [Path(os.environ.get("PROGRAMDATA") or "C:/ProgramData")]
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"), [*map(Path, system), Path("/etc")]


def _is_file(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()
