"""Make a virtual environment so that an interruption loses nothing."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
# Runs in the base Python. It makes a venv, and prints the wheels that ensurepip would take seconds to install there.
_MAKING = """
import sys
sys.path = list(filter(None, sys.path))  # The working directory must not shadow the standard library.
import glob, os, sysconfig, venv
venv.main(["--without-pip", sys.argv[1]])
own = os.path.join(os.path.dirname(os.__file__), "ensurepip", "_bundled")
for name in ["pip"] + ["setuptools"] * (sys.version_info < (3, 12)):
    for folder in filter(None, [sysconfig.get_config_var("WHEEL_PKG_DIR"), own]):
        found = sorted(glob.glob(os.path.join(glob.escape(folder), name + "-*.whl")))
        if found:
            print(found[-1])
            break
"""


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
    made = run_child([base, "-X", "utf8", "-c", _MAKING, folder.absolute()])
    if made.status and (complaint := create_bare_venv(base, folder, "--allow-existing")):
        raise HostError(f"cannot create {folder}: {complaint}", "create an environment and name it with --python")
    interpreter = named_python(folder)
    wheels = [Path(line) for line in made.stdout.splitlines() if line.endswith(".whl")]
    if not (wheels and _seed(interpreter, wheels)):
        run_child([interpreter.executable, "-I", "-m", "ensurepip", "--default-pip"])
    remove_files([marker], folder)
    return interpreter


def _seed(interpreter: Interpreter, wheels: Sequence[Path]) -> bool:
    """Have uv install Python's own wheels, by name so that they look like any other. Return whether it did."""
    command = [uv_binary(), "pip", "install", "--no-deps", "--no-index", "--offline"]
    command += [f"--python={interpreter.executable}", f"--project={interpreter.prefix.anchor}"]
    for wheel in wheels:
        command += [f"--find-links={wheel.parent}", "==".join(wheel.name.split("-")[:2])]
    kept = ("UV_CACHE_DIR", "UV_NO_CACHE", "UV_LINK_MODE", "UV_NO_CONFIG")
    variables = {name: value for name, value in os.environ.items() if name in kept or not name.startswith("UV_")}
    has_failed = run_child(command, variables=variables).status
    return not has_failed and bool(folders_of(interpreter.site_packages[0], ["pip"]))


def is_half_made(folder: Path) -> bool:
    """Tell whether the making of this venv is under way, or was interrupted."""
    return (folder / FOLDER / _CREATION).is_file()


@contextmanager
def new_venv(base: Path, folder: Path) -> Iterator[Interpreter]:
    """Make a venv for the block to fill. If that fails, a folder that held only dot files is left as it was."""
    before = set(folder.glob("*"))
    try:
        yield create_venv(base, folder)
    except BaseException:
        if all(path.name.startswith(".") for path in before):
            for path in sorted(set(folder.glob("*")) - before):
                with suppress(OSError):
                    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        raise


def finish_venv(folder: Path) -> None:
    """Complete a venv whose creation was interrupted. Any other folder is left alone."""
    if record := read_record(folder / FOLDER / _CREATION):
        if not Path(str(record.get("python"))).is_file():
            raise HostError(f"{folder} was left half made, by a Python that has gone", "delete that folder")
        # An installer would take a half-written pip for a whole one.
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
