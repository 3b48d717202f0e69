"""Ask a project's build backend for its metadata, in an environment of its own (PEP 517)."""

import os
import re
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyproject_hooks import (
    BackendUnavailable,
    BuildBackendHookCaller,
    BuildBackendWarning,
    HookMissing,
    UnsupportedOperation,
)

from accelres.environment.interpreter import python_series
from accelres.environment.venv import create_bare_venv
from accelres.index.archives.archive import unpack
from accelres.index.children import child_flags, child_variables
from accelres.index.configuration import IndexConfig
from accelres.inputs.installers.constraints import configured_build_constraints, demand_line
from accelres.inputs.locations import is_project
from accelres.inputs.project import read_pyproject
from accelres.model.errors import HostError, InputError, NeedsBuildError
from accelres.model.progress import Progress
from accelres.support.files import uv_binary
from accelres.support.process import ChildTimeoutError, run_child
from accelres.support.untrusted import printable

TIME_LIMIT_SECONDS = 1800

_LOG_LINES_SHOWN = 8
_NOT_INHERITED = re.compile(
    r"PYTHON(PATH|HOME)$|VIRTUAL_ENV$|UV_(CONSTRAINT|OVERRIDE|PYTHON|SYSTEM_PYTHON|REQUIRE_HASHES|TORCH_BACKEND)$"
)


def build_metadata(path: Path, config: IndexConfig, progress: Progress, *, python: str, label: str, name: str) -> bytes:
    """Build the core metadata of a project's folder or of an sdist. This runs the project's code.

    Build requirements come from `config`'s indexes. The Python version `python` is used if this machine has it.
    """
    with tempfile.TemporaryDirectory(prefix="accelres-build-", ignore_cleanup_errors=True) as scratch:
        source = path if path.is_dir() else unpack(path, Path(scratch, "source"))
        if not is_project(source):
            raise InputError(f"{label} has no pyproject.toml or setup.py", "name the project's own folder or archive")
        progress.say(f"running the build code of {label} in isolation, to learn its requirements")
        return _Build(source.resolve(), Path(scratch), config, label, name).metadata(python)


class _Build:
    def __init__(self, source: Path, scratch: Path, config: IndexConfig, label: str, name: str) -> None:
        self._name = name
        self._source, self._scratch, self._config, self._label = source, scratch, config, label
        self._system = read_pyproject(source).get("build-system")
        self._python = scratch / "env" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    def metadata(self, python: str) -> bytes:
        self._create_environment(python)
        requires = self._system.get("requires")
        extra = self._config.installers.build_requirements(self._name)
        self._install([*(requires.texts() if requires.exists else ["setuptools>=40.8.0"]), *extra])
        backend = self._system.get("build-backend").text() or "setuptools.build_meta:__legacy__"
        backend_path = self._system.get("backend-path").texts()
        output = self._scratch / "output"
        output.mkdir()
        # A backend's warnings are for the project's author.
        warnings.filterwarnings("ignore", category=BuildBackendWarning)
        try:
            hooks = BuildBackendHookCaller(str(self._source), backend, backend_path, self._run_hook, str(self._python))
            self._install(hooks.get_requires_for_build_wheel())
            hooks.prepare_metadata_for_build_wheel(str(output))
            return next(output.glob("*.dist-info/METADATA")).read_bytes()
        except (BackendUnavailable, UnsupportedOperation) as error:
            raise self._failure(_summary(error.traceback or str(error))) from None
        except (HookMissing, OSError, StopIteration, ValueError):
            raise NeedsBuildError(f"the build of {self._label} gave no metadata", "check its [build-system]") from None

    def _create_environment(self, python: str) -> None:
        """Use the target's Python if this machine has it, or else the one that runs accelres."""
        folder, series = self._scratch / "env", python_series(python)
        is_foreign = series not in ("", "{}.{}".format(*sys.version_info))
        for choice in [series] * is_foreign + [sys.executable]:
            log = create_bare_venv(choice, folder, "--no-python-downloads", f"--directory={self._scratch}")
            if log is None:
                return
        raise HostError(f"cannot create an environment to build {self._label}:\n{log}", "check the temporary folder")

    def _install(self, requirements: Sequence[str]) -> None:
        if not requirements:
            return
        config, constraints = self._config, self._scratch / "constraints.txt"
        lines = (demand_line(demand) for demand in configured_build_constraints(config.installers))
        constraints.write_text("\n".join(lines), encoding="utf-8")
        options = [*child_flags(config, "uv"), f"--constraints={constraints.as_uri()}"]
        options += ["--offline"] * config.offline + ["--no-index"] * (not config.index_url)
        variables = child_variables(config, self._scratch)
        command = [uv_binary(), "pip", "install", "--quiet", f"--python={self._python}", *options, "--", *requirements]
        if log := self._run(command, self._scratch, variables):
            hint = "check [build-system] requires, and that the index can be reached"
            raise NeedsBuildError(f"cannot install what the build of {self._label} needs:\n{log}", hint)

    def _run_hook(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        path = f"{self._python.parent}{os.pathsep}{os.environ.get('PATH', '')}"
        variables = {**self._config.installers.build_variables(self._name), "PATH": path, **(extra_environ or {})}
        if log := self._run(list(cmd), self._source, variables):
            raise self._failure(log)

    def _failure(self, log: str) -> NeedsBuildError:
        hint = "state its requirements in a [[tool.uv.dependency-metadata]] table, so that it need not be built"
        return NeedsBuildError(f"{self._label} reveals its requirements only when built, which failed:\n{log}", hint)

    def _run(self, command: list[str], folder: Path, variables: Mapping[str, str] | None = None) -> str | None:
        """Run a command. Return None on success, or else the end of its output. An empty variable is left unset."""
        inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.match(name)}
        given = {name: value for name, value in {**inherited, **(variables or {})}.items() if value}
        try:
            done = run_child(command, folder=folder, variables=given, time_limit=TIME_LIMIT_SECONDS, stderr="merged")
        except ChildTimeoutError:
            return f"  it did not finish in {TIME_LIMIT_SECONDS} s"
        return (_summary(done.stdout) or f"  exit {done.status}") if done.status else None


def _summary(log: str) -> str:
    """Return a log's last lines, without the frames of a traceback, whose final line is what matters."""
    lines = re.sub(r"(?m)^Traceback \(most recent call last\):\n(?:  .*\n)*", "", log.replace("\r\n", "\n")).split("\n")
    return "\n".join([f"  {printable(line)[:300]}" for line in lines if line.strip()][-_LOG_LINES_SHOWN:])
