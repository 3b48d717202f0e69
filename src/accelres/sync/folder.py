"""The project's folder, and what is remembered there about the last sync. `run` loads little else."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from accelres import __version__
from accelres.model.errors import InputError
from accelres.support.files import default_cache_dir, write_atomically

FORMAT_VERSION = 1
_MARKS = (
    *("pyproject.toml", "requirements.lock", "pylock.toml", "requirements.in", "requirements.txt"),
    *("setup.py", "environment.yml", "environment.yaml"),
)
_PATH_OPTIONS = (
    *("python", "profile", "cache_dir", "find_links", "output_file"),
    *("constraint", "override", "scan", "rules"),
)
# These say how to get to an up-to-date environment, and not what it holds.
_MEANS = ("locked", "offline", "cache_dir", "find_links", "index_url", "torch_index_url", "trusted_host")


def find_root() -> Path:
    """The folder of the lock and of `.venv`."""
    project = find_project()
    return _workspace_of(project) or project


def find_project() -> Path:
    """The nearest folder upwards that holds a project, within the repository and below the home folder."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if folder != here and folder in (Path.home(), folder.parent):
            break
        if any((folder / name).is_file() for name in _MARKS):
            return folder
        if (folder / ".git").exists():
            break
    return here


def _workspace_of(project: Path) -> Path | None:
    """The root of a uv workspace, if that requires this member and the member has no lock of its own."""
    own = project / "pyproject.toml"
    if not own.is_file() or any((project / name).exists() for name in (".git", "requirements.lock", "pylock.toml")):
        return None
    above = next((file for folder in project.parents if (file := folder / "pyproject.toml").is_file()), None)
    with contextlib.suppress(OSError, InputError, KeyError, TypeError, AttributeError, ValueError):
        if above and b"workspace" in above.read_bytes():
            from accelres.support.names import normalise
            from accelres.support.text import parse_toml, read_text

            uv = parse_toml(read_text(above), str(above))["tool"]["uv"]
            name = normalise(parse_toml(read_text(own), str(own))["project"]["name"])
            is_member = any(project in above.parent.glob(pattern) for pattern in uv["workspace"]["members"])
            if is_member and name in map(normalise, uv["sources"]):
                return above.parent
    return None


@contextlib.contextmanager
def in_root(flags: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Work in the project's folder. Gives the flags with their paths as seen from there."""
    here, root = Path.cwd(), find_root()

    def moved(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(moved, value))
        return str(here / value) if here != root and os.path.lexists(value) else value

    rooted = {name: moved(value) if name in _PATH_OPTIONS else value for name, value in flags.items()}
    os.chdir(root)
    try:
        yield rooted
    finally:
        os.chdir(here)


def state_folder(root: Path) -> Path:
    """In the project, where ranks on other nodes see it too. A read-only project has it in the cache."""
    if os.access(root, os.W_OK):
        return root / ".accelres"
    import hashlib

    return default_cache_dir() / "projects" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def file_states(paths: Iterable[str | Path]) -> dict[str, list[int] | None]:
    """Time and size of each file, or None if it is not there. A folder's state is which packages it holds."""
    states: dict[str, list[int] | None] = {}
    for path in map(Path, paths):
        try:
            if path.is_dir():
                listed = sorted(name for name in os.listdir(path) if name.endswith(("-info", ".json")))  # noqa: PTH208
                states[str(path.absolute())] = [zlib.crc32(os.fsencode("/".join(listed)))]
            else:
                state = path.stat()
                states[str(path.absolute())] = [state.st_mtime_ns, state.st_size]
        except OSError:
            states[str(path.absolute())] = None
    return states


def request_of(flags: Mapping[str, Any], switches: tuple[str, ...]) -> str:
    """A checksum of all that was asked. An index's address may hold a password, so the words are not kept."""
    wanted = ("ACCELRES_", *(("VIRTUAL_ENV", "CONDA_PREFIX") if "active" in switches else ()))
    variables = {name: value for name, value in os.environ.items() if name.startswith(wanted)}
    ends = {name: value for name, value in flags.items() if name not in _MEANS}
    return f"{zlib.crc32(json.dumps([__version__, ends, switches, variables], sort_keys=True).encode()):08x}"


class Launch(NamedTuple):
    """What a command needs to run in an environment."""

    prefix: str
    is_venv: bool
    paths: Mapping[str, list[str]]
    """Folders to put first in each variable, such as PATH."""
    constraints: Mapping[str, str]
    """The guard's file to add to each variable."""


class LastSync(NamedTuple):
    request: str
    files: Mapping[str, list[int] | None]
    """While these keep their states, the same request has nothing to do."""
    launch: Launch
    lock: str
    installed: list[str]
    """What syncs have put in this environment, as opposed to its image or its user."""

    @classmethod
    def load(cls, root: Path) -> LastSync | None:
        """A record that is damaged, or of another version, costs only a full check."""
        try:
            record = json.loads((state_folder(root) / "sync.json").read_bytes())
            if record.pop("version") != FORMAT_VERSION or record.pop("root") != str(root):
                return None
            return cls(**record | {"files": dict(record["files"]), "launch": Launch(**record["launch"])})
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return None

    def save(self, root: Path) -> None:
        record = {"version": FORMAT_VERSION, "root": str(root), **self._asdict(), "launch": self.launch._asdict()}
        write_atomically(state_folder(root) / "sync.json", json.dumps(record, indent=1).encode(), durable=False)

    def answers(self, flags: Mapping[str, Any], switches: tuple[str, ...]) -> bool:
        """A sync that checked the lock also answers a request that would not."""
        unfrozen = {name: value for name, value in flags.items() if name != "frozen"}
        is_asked = self.request in (request_of(flags, switches), request_of(unfrozen, switches))
        names_environment = "python" in flags or "ACCELRES_PYTHON" in os.environ or {"active", "system"} & set(switches)
        if flags.get("no_sync") and not names_environment:
            is_asked = self.launch.prefix == str(Path(".venv").absolute())
        return is_asked and file_states(self.files) == self.files
