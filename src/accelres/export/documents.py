"""`accelres export FORMAT`: write a project's locks, as they are, in a form that other tools read."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from accelres.export.cyclonedx import render_cyclonedx
from accelres.lockfile.parts import chosen, locked_extras, locked_groups
from accelres.lockfile.requirements import render_plain_requirements, source_trees
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock
from accelres.model.options import Trait, flag_of
from accelres.model.settings import options_with, shaping_options
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.support.files import write_atomically
from accelres.support.names import names


class Document(NamedTuple):
    text: str
    findings: tuple[Finding, ...] = ()


Format = Callable[[dict[LockFile, Lock], Path], Document]
"""Makes a document from the chosen parts of each lock, for the folder that it will lie in."""


def _requirements(locks: dict[LockFile, Lock], folder: Path) -> Document:
    file, lock = _only(locks)
    return Document(render_plain_requirements(lock, folder), tuple(_caveats(file, lock)))


def _cyclonedx(locks: dict[LockFile, Lock], folder: Path) -> Document:
    file, lock = _only(locks)
    return Document(render_cyclonedx(lock, file.path))


FORMATS: dict[str, Format] = {"requirements": _requirements, "cyclonedx": _cyclonedx}


def export_document(project: Project, kind: str, named: Sequence[str], destination: Path | None) -> Document:
    """Make the document from the named locks, or else from the project's. Nothing is solved or written."""
    solving = shaping_options().union(options_with(Trait.RELOCKS)) - {"profile", "group", "extra"}
    if unused := sorted(project.settings.typed & solving):
        raise InputError(f"`export {kind}` takes the lock as it is", f"give {flag_of(unused[0])} to `accelres lock`")
    files = list(map(project.lock_file, named)) or project.written_locks()
    if destination and (project.lock_file(destination).is_ours or any(file.depends_on(destination) for file in files)):
        raise InputError(f"{destination} is a lock, or one of its inputs", "name another file with -o")
    for file in files:
        if file.has_sources and file.status.state == "stale":
            raise RefusalError(f"{file.path} is stale: {file.status.reason}", "run `accelres lock` first")
    return FORMATS[kind]({file: _parts_of(file) for file in files}, destination.parent if destination else Path())


def write_document(document: Document, destination: Path, *, check: bool) -> bool:
    """Write the document unless `check` is set, and return whether the file changed or would have."""
    data = document.text.encode()
    is_changed = not destination.is_file() or destination.read_bytes().replace(b"\r\n", b"\n") != data
    if is_changed and not check:
        write_atomically(destination, data)
    return is_changed


def _parts_of(file: LockFile) -> Lock:
    lock, settings = file.lock, file.settings
    for kind, asked, held in (("group", settings.group, locked_groups), ("extra", settings.extra, locked_extras)):
        if lacking := [name for name in names(asked) if name not in held(lock)]:
            message = f"{file.path} does not have the {kind} `{lacking[0]}`"
            raise InputError(message, f"lock it first: accelres lock --{kind} {lacking[0]}")
    lock = chosen(lock, settings)
    if not settings.no_emit_local:
        return lock
    return lock._replace(packages=tuple(each for each in lock.packages if not (each.direct and each.direct.is_local)))


def _only(locks: dict[LockFile, Lock]) -> tuple[LockFile, Lock]:
    if len(locks) > 1:
        listed = ", ".join(str(file.path) for file in locks)
        raise InputError(f"this format holds one lock, and there are several: {listed}", "name one, or its --profile")
    return next(iter(locks.items()))


def _caveats(file: LockFile, lock: Lock) -> Iterator[Finding]:
    place = Place(str(file.path))
    if not lock.hashed:
        yield Finding("no-hashes", "warning", "the lock holds no hashes", "relock with --require-hashes", place)
    elif trees := source_trees(lock):
        cause = f"pip refuses hashes beside a path or git requirement ({', '.join(trees)}), so they are only comments"
        yield Finding("no-hashes", "warning", cause, "--no-emit-local leaves paths out", place)
