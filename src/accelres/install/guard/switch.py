"""Turns the guard on and off."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from accelres.edit.files import UserFile, UserFiles
from accelres.edit.undo import ReversibleEdit, Rewrite, reverted, rewritten
from accelres.environment.interpreter import Interpreter
from accelres.environment.state import is_guard_file, remove_files
from accelres.inputs.installers.files import pip_settings
from accelres.install.environment import Environment
from accelres.install.guard import pip_config, shells, uv_project
from accelres.install.guard.record import (
    EditedFile,
    Entries,
    Guard,
    HeldTorch,
    constraint_files,
    pip_config_name,
    record_path,
    wheel_folder,
)
from accelres.install.state import names_file
from accelres.support.files import write_atomically
from accelres.support.text import decode
from accelres.support.untrusted import without_credentials
from accelres.support.versions import matches

VARIABLES = ("UV_CONSTRAINT", "UV_BUILD_CONSTRAINT", "PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT")
# These refuse `--no-build-isolation` beside a build constraint, and pass `constraint` on to builds anyway.
_PIPS_WITHOUT_BUILD_CONSTRAINT = ">=25.3,<26.2"
# Later pips refuse that pair too, yet only a build constraint reaches their isolated builds. No setting can depend
# on a flag, so this line, which Python runs at start-up, blanks the build constraint for such a command.
_UNISOLATED_BUILDS = (
    b"# Lets `pip install --no-build-isolation` work under accelres's guard. `accelres guard off` removes it.\n"
    b"import os, sys; '--no-build-isolation' in getattr(sys, 'argv', ()) and "
    b"os.environ.setdefault('PIP_BUILD_CONSTRAINT', ' ')\n"
)


class _Patch(NamedTuple):
    rewrite: Rewrite
    entries: Entries


def arm(environment: Environment, held: HeldTorch, project: Path | None = None) -> Guard:
    """Turn the guard on. Files outside the environment are edited only if a `project` is given."""
    interpreter, prefix = environment.interpreter, environment.prefix
    old = Guard.load(prefix)
    edited = dict(old.files if old else {})
    names = [pip_config_name(), *_script_names(interpreter)]
    settings_file = str(uv_project.settings_file(project.resolve())) if project else None
    if settings_file:
        names += dict.fromkeys([settings_file, *map(str, old.projects if old else ())])
    files = UserFiles()
    changed: dict[Path, bytes] = {}
    for name in names:
        path = prefix / name
        current = files.open(path).original
        original = _original(name, current, edited.pop(name, None))
        if current is None and Path(name).is_absolute() and name != settings_file:
            continue  # The project has gone.
        patch = _patch(name, decode(original or b""), environment, held)
        data = rewritten(original, patch.rewrite)
        if data != (original or b""):
            edited[name] = EditedFile(ReversibleEdit.between(original, data), patch.entries)
        if data != (current or b""):
            changed[path] = data
    guard = Guard(held, dict(sorted(edited.items())))
    # The constraint files and the record are written first, so that an interrupted run can still be undone.
    own = {path: text.encode() for path, text in constraint_files(prefix, held).items()}
    own[_unisolated_builds_file(interpreter)] = _UNISOLATED_BUILDS
    allowed = _permissions(guard, prefix)
    for path, data in (own | {record_path(prefix): guard.to_bytes()} | changed).items():
        file = files.open(path)
        if file.original != data or path.stat().st_mode & 0o077 & ~allowed.get(path, 0o777):
            file.write(data, allowed=allowed.get(path, 0o7777))
    _remove_wheels(prefix, but=held.wheel)
    return guard


def _permissions(guard: Guard, prefix: Path) -> dict[Path, int]:
    """Return the widest permissions for each file that gets a copy of the user's text, which may hold a password."""
    record, allowed = record_path(prefix), {}
    for name, edited in guard.files.items() if os.name == "posix" else ():
        path = prefix / name
        if any(_has_secret(entry) for entries in edited.entries.values() for entry in entries):
            allowed[record] = allowed[path] = 0o700
        if any(text for _, _, text in edited.edit.undo) and path.exists():
            allowed[record] = allowed.get(record, 0o777) & (path.stat().st_mode | 0o700)
    return allowed


def _has_secret(entry: str) -> bool:
    return "://" in entry and ("?" in entry or without_credentials(entry) != entry)


def _remove_wheels(prefix: Path, but: str | None = None) -> None:
    folder = wheel_folder(prefix)
    remove_files([path for path in folder.glob("*") if path.as_uri() != but], prefix.resolve())
    with suppress(OSError):
        folder.rmdir()


def disarm(interpreter: Interpreter) -> list[Path]:
    """Turn the guard off, and return the files that were restored."""
    prefix = interpreter.prefix
    guard = Guard.load(prefix)
    edited = guard.files if guard else {}
    restored = []
    for name in dict.fromkeys([pip_config_name(), *_script_names(interpreter), *edited]):
        file = UserFile(prefix / name)
        original = _original(name, file.original, edited.get(name))
        if original != file.original:
            restored.append(file.path)
            if original is not None:
                file.write(original)
            else:
                remove_files([file.path], prefix)
    # A shell that is still activated names these files, and installers fail on a missing one.
    named = {word for name in VARIABLES for word in os.environ.get(name, "").split()}
    for path, empty in constraint_files(prefix, None).items():
        if names_file(named, path):
            write_atomically(path, empty.encode())
        else:
            remove_files([path], prefix)
    _unisolated_builds_file(interpreter).unlink(missing_ok=True)
    _remove_wheels(prefix)
    remove_files([record_path(prefix)], prefix)
    return restored


def pip_keys(environment: Environment) -> tuple[str, ...]:
    pip = environment.packages.get("pip")
    return pip_config.KEYS[:1] if pip and matches(_PIPS_WITHOUT_BUILD_CONSTRAINT, pip.version) else pip_config.KEYS


def guard_variables(environment: Environment, held: HeldTorch) -> dict[str, str]:
    """Return the constraint file that activation adds to each variable."""
    for_pip, for_uv, for_uv_builds = (file.as_uri() for file in constraint_files(environment.prefix, held))
    urls = (for_uv, for_uv_builds, *[for_pip] * len(pip_keys(environment)))
    return dict(zip(VARIABLES, urls, strict=False))


def uv_entries(held: HeldTorch) -> dict[str, list[str]]:
    constraints = [held.pin, *held.surroundings]
    return {"constraint-dependencies": constraints, "build-constraint-dependencies": [held.for_uv_builds]}


def _unisolated_builds_file(interpreter: Interpreter) -> Path:
    return interpreter.site_packages[0] / "accelres-guard.pth"


def _script_names(interpreter: Interpreter) -> Iterator[str]:
    if interpreter.kind == "conda":
        for folder in ("activate.d", "deactivate.d"):
            yield from (f"etc/conda/{folder}/accelres-guard{suffix}" for suffix in shells.CONDA_SUFFIXES)
    elif interpreter.kind == "venv":
        scripts = sorted(path for path in interpreter.scripts.iterdir() if path.name.lower() in shells.VENV_SCRIPTS)
        yield from (f"{interpreter.scripts.name}/{path.name}" for path in scripts)


def _original(name: str, current: bytes | None, edited: EditedFile | None) -> bytes | None:
    entries: Entries = edited.entries if edited else {}
    take_out: Rewrite = shells.remove_blocks
    if name.endswith(".toml"):
        take_out = partial(uv_project.remove_entries, path=Path(name), entries=entries)
    elif name == pip_config_name():
        take_out = partial(pip_config.remove_entries, entries=entries)
    return reverted(current, edited.edit if edited else None, take_out)


def _patch(name: str, text: str, environment: Environment, held: HeldTorch) -> _Patch:
    path, prefix = Path(name), environment.prefix
    for_pip = next(iter(constraint_files(prefix, held))).as_uri()
    entries: Mapping[str, tuple[str, ...]]
    if name.endswith(".toml"):
        absent = ((key, uv_project.unlisted(text, path, key, lines)) for key, lines in uv_entries(held).items())
        entries = {key: lines for key, lines in absent if lines}
        return _Patch(partial(uv_project.add_entries, path=path, entries=entries), entries)
    if name == pip_config_name():
        entries = {key: (*_inherited(text, key), for_pip) for key in pip_keys(environment)}
        return _Patch(partial(pip_config.add_entries, entries=entries), entries)
    variables = guard_variables(environment, held)
    if path.parent.name.endswith("activate.d"):
        script = shells.activation if path.parent.name == "activate.d" else shells.deactivation
        return _Patch(lambda text: text + script(shells.CONDA_SUFFIXES[path.suffix], variables), {})
    return _Patch(partial(shells.add_blocks, shell=shells.VENV_SCRIPTS[path.name.lower()], variables=variables), {})


def _inherited(text: str, key: str) -> list[str]:
    """Return the files that pip's other settings list. The guard's setting hides them, so it must repeat them."""
    if pip_config.own_setting(text, key) is not None:
        return []
    # The file on disk may hold our earlier entries, so pip's settings are read with a clean copy in its place.
    with TemporaryDirectory() as folder:
        Path(folder, pip_config_name()).write_text(text, encoding="utf-8")
        return [file for file in pip_settings(Path(folder)).get(key, "").split() if not is_guard_file(file)]
