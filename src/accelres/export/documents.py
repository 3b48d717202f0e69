"""`accelres export FORMAT`: write a project's locks, as they are, in a form that other tools read."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.pylock import is_valid_pylock_path

from accelres.export.cyclonedx import render_cyclonedx
from accelres.export.parts import require_parts, taken
from accelres.export.pylock import joined_pylock
from accelres.lockfile.requirements import render_plain_requirements, source_trees
from accelres.model.errors import InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock
from accelres.model.options import Trait, flag_of
from accelres.model.progress import Progress
from accelres.model.settings import Settings, options_with, shaping_options
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.support.files import write_atomically
from accelres.support.names import some_of


class Document(NamedTuple):
    text: str
    findings: tuple[Finding, ...] = ()


class DocumentRequest(NamedTuple):
    """What a document is made from."""

    files: Sequence[LockFile]
    settings: Settings
    destination: Path | None
    progress: Progress

    @property
    def folder(self) -> Path:
        return self.destination.parent if self.destination else Path()


def _requirements(request: DocumentRequest) -> Document:
    file, lock = _only(request)
    return Document(
        render_plain_requirements(lock, request.folder), (*_hash_caveats(file, lock), *_caveats(file, lock))
    )


def _cyclonedx(request: DocumentRequest) -> Document:
    file, lock = _only(request)
    return Document(render_cyclonedx(lock, file.path))


def _pylock(request: DocumentRequest) -> Document:
    if request.destination and not is_valid_pylock_path(request.destination):
        hint = f"name it pylock.toml or pylock.{request.destination.name.partition('.')[0] or 'all'}.toml"
        raise InputError(f"installers would not read {request.destination} as a pylock file", hint)
    text = joined_pylock(request.files, request.settings, request.folder, request.progress)
    return Document(text, tuple(finding for file in request.files for finding in _caveats(file, file.lock)))


FORMATS: dict[str, Callable[[DocumentRequest], Document]] = {
    "requirements": _requirements,
    "pylock": _pylock,
    "cyclonedx": _cyclonedx,
}


def export_document(
    project: Project, kind: str, named: Sequence[str], destination: Path | None, progress: Progress
) -> Document:
    """Make the document from the named locks, or else from the project's. Nothing is solved or written."""
    solving = shaping_options().union(options_with(Trait.RELOCKS)) - {"profile", "group", "extra"}
    if unused := sorted(project.settings.typed & solving):
        raise InputError(f"`export {kind}` takes the lock as it is", f"give {flag_of(unused[0])} to `accelres lock`")
    files = list(map(project.lock_file, dict.fromkeys(named))) or project.written_locks()
    if destination and (project.lock_file(destination).is_ours or any(file.depends_on(destination) for file in files)):
        raise InputError(f"{destination} is a lock, or one of its inputs", "name another file with -o")
    for file in files:
        if file.has_sources and file.status.state == "stale":
            raise RefusalError(f"{file.path} is stale: {file.status.reason}", "run `accelres lock` first")
        require_parts(file)
    return FORMATS[kind](DocumentRequest(files, project.settings, destination, progress))


def write_document(document: Document, destination: Path, *, check: bool) -> bool:
    """Write the document unless `check` is set, and return whether the file changed or would have."""
    data = document.text.encode()
    is_changed = not destination.is_file() or destination.read_bytes().replace(b"\r\n", b"\n") != data
    if is_changed and not check:
        write_atomically(destination, data)
    return is_changed


def _only(request: DocumentRequest) -> tuple[LockFile, Lock]:
    file, *others = request.files
    if others:
        listed = ", ".join(str(file.path) for file in request.files)
        raise InputError(f"this format holds one lock, and there are several: {listed}", "name one, or its --profile")
    return file, taken(file.lock, file.settings)


def _caveats(file: LockFile, lock: Lock) -> Iterator[Finding]:
    """Say what `accelres install` would take care of, and a plain installer does not."""

    def finding(cause: str, fix: str) -> Finding:
        return Finding("plain-installer", "warning", cause, fix, Place(str(file.path)))

    if provided := [f"{package.name} {package.version}" for package in lock.packages if package.provided]:
        yield finding(f"the environment must already hold {some_of(provided)}", "install with --no-deps")
    if lock.no_deps:
        yield finding("the lock departs from published metadata", "install with --no-deps")
    if compiled := [package.name for package in lock.packages if package.compiled]:
        fix = "install torch first, and then the file with --no-build-isolation"
        yield finding(f"{some_of(compiled)} must be built against the locked torch", fix)


def _hash_caveats(file: LockFile, lock: Lock) -> Iterator[Finding]:
    place = Place(str(file.path))
    if not lock.hashed:
        yield Finding("no-hashes", "warning", "the lock holds no hashes", "relock with --require-hashes", place)
    elif trees := source_trees(lock):
        cause = f"pip refuses hashes beside a path or git requirement ({', '.join(trees)}), so they are only comments"
        yield Finding("no-hashes", "warning", cause, "--no-emit-local leaves paths out", place)
