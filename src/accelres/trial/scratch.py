"""Install and run candidates in an environment of their own, so that the user's is never touched."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from accelres.accelerators.cuda.loader import loader_paths
from accelres.environment.choosing import find_python, named_python, needs_image
from accelres.environment.dist_info import name_of, read_rows
from accelres.environment.interpreter import is_version, python_series, read_interpreter
from accelres.environment.venv import create_bare_venv
from accelres.inputs.settings import cache_dir, load_knowledge
from accelres.install.command import install
from accelres.install.environment import Environment
from accelres.install.installer import InstallOptions
from accelres.model.errors import HostError
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.support.process import run_user_code, termination_as_interrupt
from accelres.trial.failure import RunFailure


class Scratch:
    def __init__(self, folder: Path, lock: Lock, settings: Settings, progress: Progress) -> None:
        self.folder, self._progress = folder, progress
        self._prefix = folder / "environment"
        self._create(lock, settings)
        self.interpreter = named_python(self._prefix)
        self._site = self.interpreter.site_packages[0]
        self._settings = settings._replace(allow_torch_change=True)
        # A command that pyproject.toml names was written for the project's folder.
        self._working_folder = None if "test" in settings.typed else settings.root
        self._files: dict[str, list[str]] = {}
        self._bytecode = folder / "bytecode"
        self._seen: dict[str, str] = {}
        """This maps each package to the last version of it that was installed."""
        self._knowledge = load_knowledge(settings)
        self._libraries: dict[str, list[str]] = {}

    def install(self, lock: Lock) -> None:
        options = InstallOptions(exact=True, guard=False, project=True)
        install(lock, Environment(self.interpreter, {}), options, self._settings, self._progress)
        self._files = {}
        self._forget_bytecode([name for name, version in lock.pins.items() if self._seen.get(name, version) != version])
        self._seen |= lock.pins
        self._libraries = loader_paths(self._knowledge, lock.pins, self.interpreter)

    def run(self, command: str | list[str], seconds: int) -> RunFailure | None:
        """Run the user's test, and return its failure if any. A string goes through the shell."""
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
        # Bytecode outlives the packages here, so one that comes back is not compiled again.
        variables["PYTHONPYCACHEPREFIX"] = str(self._bytecode)
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        variables["VIRTUAL_ENV"] = str(self._prefix)
        variables["PATH"] = os.pathsep.join([str(self.interpreter.executable.parent), *os.get_exec_path()])
        for name, folders in self._libraries.items():
            variables[name] = os.pathsep.join(filter(None, [*folders, variables.get(name)]))
        status, output = run_user_code(
            command, seconds, folder=self._working_folder, variables=variables, logs=self.folder
        )
        return None if status == 0 else RunFailure.read(status, output)

    def owner(self, module: str) -> str | None:
        """Name the installed package that holds the module, or the longest part of its name."""
        parts = module.split(".")
        for length in range(len(parts), 0, -1):
            stem = "/".join(parts[:length])
            for name, files in self.files.items():
                if any(file.startswith((f"{stem}/", f"{stem}.")) for file in files):
                    return name
        return None

    def definer(self, definition: str, names: Iterable[str]) -> str | None:
        """Name the first of the packages that has a class or a function of this name."""
        pattern = re.compile(rf"(?m)^ *(?:class|def) {definition}\b".encode())
        for name in names:
            for file in self.files.get(name, ()):
                with suppress(OSError):
                    text = (self._site / file).read_bytes() if file.endswith(".py") else b""
                    if definition.encode() in text and pattern.search(text):
                        return name
        return None

    @property
    def files(self) -> dict[str, list[str]]:
        """Map each installed package to the paths of its code in site-packages."""
        if not self._files:
            for folder in self._site.glob("*.dist-info"):
                paths = (row.path for row in read_rows(folder))
                self._files[name_of(folder)] = [path for path in paths if path.endswith((".py", ".so", ".pyd"))]
        return self._files

    def _forget_bytecode(self, names: Iterable[str]) -> None:
        """Delete stale bytecode. Python compares only size and time in seconds, in which two releases may agree."""
        root = self._bytecode / self._site.relative_to(self._site.anchor)
        for file in (root / path for name in names for path in self.files.get(name, ())):
            for compiled in file.parent.glob(f"{file.stem}.*.pyc"):
                compiled.unlink()

    def _create(self, lock: Lock, settings: Settings) -> None:
        """Make the venv without pip or setuptools, so that a package which needs one of them shows it."""
        python = python_series(lock.target.python)
        usual = None if settings.python and is_version(settings.python) else find_python(settings.python, settings.root)
        if usual and python_series(read_interpreter(usual).python) == python:
            python = str(usual)
        shared = ["--system-site-packages"] if needs_image(lock) else []
        if complaint := create_bare_venv(python, self._prefix, *shared):
            message = f"the test needs Python {python_series(lock.target.python)} here: {complaint}"
            raise HostError(message, "install that Python, or name one with --python")


@contextmanager
def scratch_environment(lock: Lock, settings: Settings, progress: Progress) -> Iterator[Scratch]:
    """Make a scratch environment in the cache, which usually shares a disk with uv's, so that installs are links."""
    parent = cache_dir(settings) / "trials"
    parent.mkdir(parents=True, exist_ok=True)
    with termination_as_interrupt(), TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        yield Scratch(Path(folder).absolute(), lock, settings, progress)
