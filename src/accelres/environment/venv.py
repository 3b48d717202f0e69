"""Make a virtual environment, or replace one, so that an interruption loses nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from accelres.environment.choosing import installed_python, named_python, usual_python
from accelres.environment.dist_info import folders_of
from accelres.environment.interpreter import Interpreter, python_series
from accelres.environment.state import FOLDER, read_record, record_bytes, remove_files
from accelres.model.errors import HostError
from accelres.model.progress import Progress
from accelres.support.files import uv_binary, write_atomically
from accelres.support.process import run_child

_CREATION = "creation.json"


def create_bare_venv(python: str | Path, folder: Path, *options: str) -> str | None:
    """Have uv make a venv without pip from a path or a version. Return uv's complaint if that fails."""
    command = [uv_binary(), "venv", "--quiet", "--no-project", *options, f"--python={python}", str(folder)]
    done = run_child(command)
    return (done.stderr.strip() or f"exit status {done.status}") if done.status else None


def create_venv(base: Path, folder: Path) -> Interpreter:
    """Make a venv for the user. It gets pip if `base` has it, so that `pip` there is not the system's."""
    marker = folder / FOLDER / _CREATION
    write_atomically(marker, record_bytes({"python": str(base)}))
    write_atomically(folder / ".gitignore", b"*\n")
    has_failed = run_child([base, "-m", "venv", folder]).status
    if has_failed and (complaint := create_bare_venv(base, folder, "--allow-existing")):
        raise HostError(f"cannot create {folder}: {complaint}", "create an environment and name it with --python")
    remove_files([marker], folder)
    return named_python(folder)


def finish_venv(folder: Path) -> None:
    """Complete a venv whose creation was interrupted. Any other folder is left alone."""
    if record := read_record(folder / FOLDER / _CREATION):
        if not Path(str(record.get("python"))).is_file():
            raise HostError(f"{folder} was left half made, by a Python that has gone", "delete that folder")
        # ensurepip would take a half-written pip for a whole one.
        for site in (*folder.glob("lib/*/site-packages"), *folder.glob("Lib/site-packages")):
            for seed in folders_of(site, ("pip", "setuptools")):
                shutil.rmtree(seed)
        create_venv(Path(record["python"]), folder)


def base_python(version: str, root: Path, progress: Progress, *, may_download: bool) -> Path:
    """Get a Python for a new `.venv`. uv downloads one if it finds none, unless its settings forbid that."""
    series, usual = python_series(version), usual_python(None, root)
    if python_series(usual.python) == series:
        return usual.executable
    found, said = installed_python(series), None
    if found is None and may_download:
        progress.status(f"asking uv for Python {series}")
        with TemporaryDirectory(prefix="accelres-") as scratch:
            said = create_bare_venv(series, Path(scratch, "venv"))
        found = installed_python(series)
    if found is None:
        hint = f"install it (`uv python install {series}`), or lock for another Python with --python-version"
        raise HostError(f"the lock needs Python {series}, and there is none here" + (f"\n{said}" if said else ""), hint)
    return found


@contextmanager
def replacing_venv(folder: Path) -> Iterator[None]:
    """Set an old venv aside while the block makes a new one in `folder`, and put it back if the block fails."""
    aside = folder.with_name(f"{folder.name}.replaced")
    shutil.rmtree(aside, ignore_errors=True)
    if (folder / "pyvenv.cfg").is_file():
        folder.rename(aside)
    is_ours = not os.path.lexists(folder)
    try:
        yield
    except BaseException:
        if is_ours:
            shutil.rmtree(folder, ignore_errors=True)
        if os.path.lexists(aside):
            aside.rename(folder)
        raise
    if aside.is_symlink():
        aside.unlink()
    shutil.rmtree(aside, ignore_errors=True)
