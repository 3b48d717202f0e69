"""Replace a `.venv` that cannot be used, if nothing of the user's goes with it."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from accelres.environment.choosing import VENV_NAME, python_in, venv_of
from accelres.environment.interpreter import read_interpreter
from accelres.environment.state import FOLDER
from accelres.environment.venv import is_half_made
from accelres.install.access import LOCK_FILE, for_writing
from accelres.install.environment import Environment
from accelres.install.ownership import Ownership, foreign_files, is_bound_to_torch
from accelres.install.plan import torch_consent
from accelres.knowledge.database import Knowledge
from accelres.knowledge.vocabulary import TORCH
from accelres.model.errors import RefusalError
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.support.names import some_of
from accelres.support.process import termination_as_interrupt


def check_remake(
    lock: Lock | None, ownership: Ownership | None, settings: Settings, knowledge: Knowledge, progress: Progress
) -> None:
    """Raise RefusalError if a new `.venv` for the lock would cost something in the old one. None is a lock to come."""
    folder = venv_of(settings.root)
    is_usual = folder.name == VENV_NAME or (folder / "pyvenv.cfg").is_file() or is_half_made(folder)
    if not is_usual and folder.is_dir() and not _is_unbegun(folder):
        message = f"UV_PROJECT_ENVIRONMENT names {folder}, which has files and is no environment for this lock"
        raise RefusalError(message, "name a new or an empty folder")
    if not (folder / "pyvenv.cfg").is_file() or is_half_made(folder):
        return
    is_runnable = python_in(folder) is not None
    why = (
        f"{folder.name} has another Python than the lock" if is_runnable else f"the Python of {folder.name} is not here"
    )
    use_it = "lock for its Python with --python-version" if is_runnable else "enter its container or load its module"
    if ownership is None or not ownership.may_remake:
        if is_runnable:
            return  # Another command has made it meanwhile.
        raise RefusalError(why, f"{use_it}; or `accelres sync` makes a new {folder.name}, with only what is locked")
    with for_writing(_from_files(folder), knowledge, progress, dry_run=settings.dry_run) as old:
        if not settings.allow_torch_change and (losses := list(_losses(old, lock, ownership, knowledge))):
            message = f"{why}, and a new one would {', and '.join(losses)}"
            raise RefusalError(message, f"{use_it}, or add --allow-torch-change if you mean it")
        if files := foreign_files(old):
            message = f"{why}, and a new one would lose files that are no package's: {some_of(files, 3)}"
            raise RefusalError(message, f"{use_it}, or move them out of {folder.name}, or delete it yourself")


@contextmanager
def replacing_venv(folder: Path, *, may_replace: bool = True) -> Iterator[None]:
    """Set an old venv aside while the block makes a new one in `folder`, and put it back if the block fails."""
    aside = _aside(folder)
    with termination_as_interrupt():
        _discard(aside)
        is_ours = not (folder.exists() or folder.is_symlink())
        try:
            if may_replace and (folder / "pyvenv.cfg").is_file():
                aside.parent.mkdir(exist_ok=True)
                folder.rename(aside)
            yield
        except BaseException:
            if is_ours or aside.exists() or aside.is_symlink():
                shutil.rmtree(folder, ignore_errors=True)
            if aside.exists() or aside.is_symlink():
                aside.rename(folder)
            raise
        _discard(aside)


def settle_replacement(folder: Path) -> None:
    """Clear up after a kill: put the old venv back if the new one was not begun, and otherwise let it go."""
    aside = _aside(folder)
    if aside.exists() or aside.is_symlink():
        if folder.is_dir() and _is_unbegun(folder):
            shutil.rmtree(folder)
        if not folder.exists():
            aside.rename(folder)
    _discard(aside)


def _is_unbegun(folder: Path) -> bool:
    return {path.name for path in folder.iterdir()} <= {LOCK_FILE, FOLDER, ".gitignore"}


def _aside(folder: Path) -> Path:
    return folder.parent / FOLDER / "old-venv"


def _discard(aside: Path) -> None:
    """Delete a venv under another name, so that a half-deleted one is never put back."""
    going = aside.with_name("deleted-venv")
    shutil.rmtree(going, ignore_errors=True)
    if aside.is_symlink():
        aside.unlink()
    elif aside.exists():
        going.mkdir(exist_ok=True)
        aside.rename(going / str(len(list(going.iterdir()))))  # Windows may have kept a loaded DLL of the last one.
        shutil.rmtree(going, ignore_errors=True)


def _from_files(folder: Path) -> Environment:
    """Describe a venv without its Python, which may not run here."""
    sites = (*folder.glob("lib*/*/site-packages"), *folder.glob("Lib/site-packages"))
    own = tuple(site for site in sites if not (folder / site.relative_to(folder).parts[0]).is_symlink())
    ours = read_interpreter(Path(sys.executable))
    return Environment(ours._replace(prefix=folder, site_packages=own, import_order=(), is_isolated=True), {})


def _losses(old: Environment, lock: Lock | None, ownership: Ownership, knowledge: Knowledge) -> Iterator[str]:
    new = lock.build if lock and TORCH in lock.pins else None
    if old.torch and (lock or old.is_vendor_torch):
        is_same = new is not None and new.version == old.torch.version
        is_asked = ownership.covers(old.packages[TORCH]) and (is_same or (new is None and ownership.may_remove_torch))
        if not is_asked and (change := torch_consent(old.torch, new, is_vendor=old.is_vendor_torch)):
            yield change
    pins = lock.pins if lock else {}
    by_hand = (package for package in old.packages.values() if not ownership.covers(package))
    # What the lock lists at the same version comes back, unless it was built here from the user's own source.
    gone = (package for package in by_hand if package.direct or pins.get(package.name) != package.version)
    if lock and (names := [package.name for package in gone if is_bound_to_torch(package, knowledge)]):
        yield f"lose {some_of(names)}, built for torch and not installed by a sync"
