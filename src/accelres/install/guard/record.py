"""What a guard holds, and which files it has changed."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from accelres.edit.undo import ReversibleEdit
from accelres.environment.state import FOLDER, damaged, read_record, record_bytes
from accelres.knowledge.vocabulary import TORCH
from accelres.lockfile.safety import check_package, safe_url
from accelres.model.build import Backend, Build
from accelres.model.errors import BadMetadataError
from accelres.model.lock import LockedPackage
from accelres.support.versions import has_label

Entries = Mapping[str, tuple[str, ...]]


class HeldTorch(NamedTuple):
    """A torch, and where an isolated build can get that very one."""

    version: str
    backend: Backend
    find_links: str | None = None
    wheel: str | None = None
    libraries: Mapping[str, str] = MappingProxyType({})
    """The version of each package that it pins."""
    limits: Mapping[str, str] = MappingProxyType({})
    """The allowed ranges of those packages' twins, and of torch's companions."""

    def is_build(self, version: str, backend: Backend) -> bool:
        return (self.version, self.backend) == (version, backend)

    @property
    def surroundings(self) -> list[str]:
        """The constraints on other packages. Anything more than a name and a range is dropped as unsafe."""
        ranges = {name: f"=={version}" for name, version in self.libraries.items()}
        lines = (name + specifier for name, specifier in {**ranges, **self.limits}.items())
        return [line for line in lines if re.fullmatch(r"[a-z0-9][a-z0-9-]*[<>=!~][\w.,+!<>=~*-]+", line, re.ASCII)]

    @property
    def pin(self) -> str:
        check_package(LockedPackage(TORCH, self.version))
        return f"torch{'==' if has_label(self.version) else '==='}{self.version}"

    @property
    def for_pip(self) -> str:
        """The constraint for pip: a page and a pin, because pip would fetch a URL again on every run."""
        return f"--find-links {_inert(self.find_links)}\n{self.pin}" if self.find_links else self.pin

    @property
    def for_uv_builds(self) -> str:
        return f"torch @ {_inert(self.wheel)}" if self.wheel else self.pin


class EditedFile(NamedTuple):
    edit: ReversibleEdit
    entries: Entries
    """What was added under each key of a settings file."""


class Guard(NamedTuple):
    held: HeldTorch
    files: Mapping[str, EditedFile]
    """The edited files by path, which is relative for the environment's own and absolute for a project's."""

    @classmethod
    def load(cls, prefix: Path) -> Guard | None:
        path = record_path(prefix)
        record = read_record(path)
        if record is None:
            return None
        try:
            torch = {key: value and str(value) for key, value in record["torch"].items()}
            held = HeldTorch(
                torch["version"], Backend.parse(torch["backend"]), torch.get("find-links"), torch.get("wheel")
            )
            held = held._replace(libraries=_texts(record.get("libraries", {})), limits=_texts(record.get("limits", {})))
            check_package(LockedPackage(TORCH, held.version))
            return cls(held, {name: _edited_file(data) for name, data in record["files"].items()})
        except (KeyError, TypeError, ValueError, AttributeError, BadMetadataError):
            raise damaged(path) from None

    def to_bytes(self) -> bytes:
        held = self.held
        torch = {
            "version": held.version,
            "backend": str(held.backend),
            "find-links": held.find_links,
            "wheel": held.wheel,
        }
        files = {name: {**edited.edit._asdict(), "entries": edited.entries} for name, edited in self.files.items()}
        around = {"libraries": dict(held.libraries), "limits": dict(held.limits)} if held.surroundings else {}
        return record_bytes({"torch": torch, **around, "files": files})

    @property
    def projects(self) -> list[Path]:
        return [Path(name) for name in self.files if Path(name).is_absolute()]


def guarded_build(prefix: Path) -> Build | None:
    """Return the torch that the guard holds. It counts as the environment's torch even while it is missing."""
    guard = Guard.load(prefix)
    return Build(guard.held.version, guard.held.backend, "environment") if guard else None


def wheel_folder(prefix: Path) -> Path:
    return prefix.resolve() / FOLDER / "wheel"


def record_path(prefix: Path) -> Path:
    return prefix / FOLDER / "guard.json"


def pip_config_name() -> str:
    return "pip.ini" if sys.platform == "win32" else "pip.conf"


def constraint_files(prefix: Path, held: HeldTorch | None) -> dict[Path, str]:
    """Return each constraint file with its text, which is only a comment when nothing is held."""
    around = "".join(f"\n{line}" for line in held.surroundings) if held else ""
    lines = ("", "", "") if held is None else (held.for_pip + around, held.pin + around, held.for_uv_builds)
    head = "# Written by accelres to keep torch as it is. `accelres guard off` lifts it."
    names = ("pip-constraints.txt", "uv-constraints.txt", "uv-build-constraints.txt")
    return {prefix.resolve() / FOLDER / name: f"{head}\n{line}\n" for name, line in zip(names, lines, strict=True)}


def _texts(data: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in data.items()}


def _edited_file(data: dict[str, Any]) -> EditedFile:
    entries = {key: tuple(map(str, lines)) for key, lines in data["entries"].items()}
    return EditedFile(ReversibleEdit.from_dict(data), entries)


def _inert(url: str) -> str:
    """Escape `${VAR}` in a URL. Installers expand it in these files, and an index chose part of this text."""
    return re.sub(r"[${}]", lambda match: f"%{ord(match[0]):02X}", safe_url(url))
