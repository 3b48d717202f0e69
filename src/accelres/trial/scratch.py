"""Install and run candidates in an environment of their own, so that the user's is never touched."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from accelres.accelerators.cuda.loader import loader_paths
from accelres.environment.choosing import find_python, named_python, needs_image
from accelres.environment.dist_info import name_of, read_rows
from accelres.environment.interpreter import is_version, python_series, read_interpreter
from accelres.environment.venv import create_bare_venv
from accelres.index.housekeeping import trial_folder
from accelres.inputs.settings import cache_dir, load_knowledge
from accelres.install.command import install
from accelres.install.environment import Environment
from accelres.install.installer import InstallOptions
from accelres.model.errors import HostError, RefusalError
from accelres.model.lock import Lock
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.model.trial import UNDER_TEST
from accelres.support.names import some_of
from accelres.support.process import run_user_code, termination_as_interrupt
from accelres.trial.failure import RunFailure
from accelres.trial.isolation import foreign_imports, own_python_path, variables_for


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
        self.was_used = False
        """Whether a command has started this environment's Python."""
        self._witness = folder / "started"
        line = f"import os; os.makedirs({str(self._witness)!a}, exist_ok=True)\n"
        (self._site / "_accelres_test.pth").write_text(line, encoding="ascii")

    def install(self, lock: Lock) -> None:
        options = InstallOptions(exact=True, guard=False, project=True)
        install(lock, Environment(self.interpreter, {}), options, self._settings, self._progress)
        self._files = {}
        self._forget_bytecode([name for name, version in lock.pins.items() if self._seen.get(name, version) != version])
        self._seen |= lock.pins
        self._libraries = loader_paths(self._knowledge, lock.pins, self.interpreter)

    def run(self, command: str | list[str], seconds: int, listed: Collection[str]) -> RunFailure | None:
        """Run the user's test, and return its failure if any. A string goes through the shell.

        A run that says nothing about the lock is refused. `listed` are the packages that the project requires.
        """
        variables = variables_for(self._prefix, self.interpreter.executable.parent, self._libraries)
        # Bytecode outlives the packages here, so one that comes back is not compiled again.
        variables |= {"PYTHONPYCACHEPREFIX": str(self._bytecode), UNDER_TEST: str(self._prefix)}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        with suppress(FileNotFoundError):
            self._witness.rmdir()
        installed = set(self._site.glob("*.dist-info"))
        status, output = run_user_code(
            command, seconds, folder=self._working_folder, variables=variables, logs=self.folder
        )
        if changed := installed ^ set(self._site.glob("*.dist-info")):
            message = f"the command installed or removed {some_of(sorted(set(map(name_of, changed))), 3)}"
            raise RefusalError(f"{message}, so it did not test the lock", "put what it needs in the requirements")
        if isinstance(command, str):
            self.was_used = self.was_used or self._witness.exists()
            self._refuse_other_environments(listed)
        return None if status == 0 else RunFailure.read(status, output)

    def _refuse_other_environments(self, listed: Collection[str]) -> None:
        """Let a tool such as a downloader bring its own Python, unless it supplies one of the project's packages."""
        for site, modules in foreign_imports(self._bytecode, self.interpreter.site_packages).items():
            if not self.was_used or any(self.owner(name) in listed for name in modules if name[0] != "_"):
                hint = "lock the command's tools too, as with --group dev, and start them by name or with `python -m`"
                raise RefusalError(f"the command used the packages in {site}, so it did not test the lock", hint)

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
    # An image's packages are part of its lock, and it may supply them through PYTHONPATH.
    paths = nullcontext() if needs_image(lock) else own_python_path(settings.root)
    with termination_as_interrupt(), paths, trial_folder(cache_dir(settings)) as folder:
        yield Scratch(folder, lock, settings, progress)
