"""Read what `verify` is given as a lock, whether it is one of ours or any other file of exact pins."""

from accelres.inputs.requirements import parse_requirements
from accelres.lockfile.files import TOOL_LOCKS, is_pylock, is_tool_lock, read_pins
from accelres.model.errors import InputError
from accelres.model.lock import Lock
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.project.targeting import choose_target


def default_lock(project: Project) -> LockFile:
    """Return the project's first lock, or else the lock of uv or Poetry."""
    others = (project.lock_file(project.root / name) for name in TOOL_LOCKS)
    try:
        return project.written_locks()[0]
    except InputError:
        if other := next((file for file in others if file.text is not None), None):
            return other
        raise InputError("there is no lock here", "run `accelres lock` first, or name a pinned file") from None


def read_as_lock(file: LockFile) -> Lock:
    """Read the pins. Another tool's file records no target, so options give it, or else the active environment."""
    path, settings = file.path, file.settings
    if file.is_ours or file.text is None:
        is_retargeted = settings.typed & {"python", "python_version", "python_platform"}
        target = choose_target(settings, recorded=file.lock.target).target if is_retargeted else file.lock.target
        return file.lock._replace(target=target)
    text = file.text
    target = choose_target(settings._replace(gpu=("none",), profile=(), driver=None)).target
    lock = Lock(target, None, read_pins(path, target))
    if not lock.packages:
        raise InputError(f"{path} pins no packages", "name a lock, or a requirements file with exact versions")
    if not is_pylock(path) and not is_tool_lock(text) and "\nlock-version = " not in text:
        inputs = parse_requirements(text, str(path), settings.root)
        # Paths and repositories have no version to pin, yet their modules will be there.
        unpinned = [
            each.name or "unnamed" for each in inputs.requirements if each.direct and each.name not in lock.pins
        ]
        lock = lock._replace(
            options={"exclude": unpinned},
            index_url=inputs.index_url,
            extra_index_urls=inputs.extra_index_urls,
            find_links=inputs.find_links,
            no_index=inputs.no_index,
        )
    return lock
