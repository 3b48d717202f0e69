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
from accelres.index.configuration import IndexConfig
from accelres.index.http.access import Access
from accelres.inputs.evaluate import expand_variables
from accelres.inputs.locations import is_project, is_url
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


def build_metadata(path: Path, config: IndexConfig, progress: Progress, *, python: str, label: str) -> bytes:
    """Build the core metadata of a project's folder or of an sdist. This runs the project's code.

    Build requirements come from `config`'s indexes. The Python version `python` is used if this machine has it.
    """
    with tempfile.TemporaryDirectory(prefix="accelres-build-", ignore_cleanup_errors=True) as scratch:
        source = path if path.is_dir() else unpack(path, Path(scratch, "source"))
        if not is_project(source):
            raise InputError(f"{label} has no pyproject.toml or setup.py", "name the project's own folder or archive")
        progress.say(f"running the build code of {label} in isolation, to learn its requirements")
        return _Build(source.resolve(), Path(scratch), config, label).metadata(python)


class _Build:
    def __init__(self, source: Path, scratch: Path, config: IndexConfig, label: str) -> None:
        self._source, self._scratch, self._config, self._label = source, scratch, config, label
        self._system = read_pyproject(source).get("build-system")
        self._python = scratch / "env" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    def metadata(self, python: str) -> bytes:
        self._create_environment(python)
        requires = self._system.get("requires")
        self._install(requires.texts() if requires.exists else ["setuptools>=40.8.0"])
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
        options, variables = _index_settings(self._config)
        command = [uv_binary(), "pip", "install", "--quiet", f"--python={self._python}", *options, "--", *requirements]
        if log := self._run(command, self._scratch, variables):
            hint = "check [build-system] requires, and that the index can be reached"
            raise NeedsBuildError(f"cannot install what the build of {self._label} needs:\n{log}", hint)

    def _run_hook(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        path = f"{self._python.parent}{os.pathsep}{os.environ.get('PATH', '')}"
        if log := self._run(list(cmd), self._source, {"PATH": path, **(extra_environ or {})}):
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


def _index_settings(config: IndexConfig) -> tuple[list[str], dict[str, str]]:
    """Return uv's options and variables for the indexes. URLs go in variables, since anyone can read a command line."""

    def usable(location: str) -> str:
        expanded = expand_variables(location)
        return expanded if is_url(expanded) else Path(expanded).resolve().as_uri()

    variables = {
        **Access.read(config.trusted_hosts).installer_variables(),
        "UV_DEFAULT_INDEX": usable(config.index_url) if config.index_url else "",
        "UV_INDEX": " ".join(map(usable, config.extra_index_urls)),
        "UV_FIND_LINKS": ",".join(map(usable, config.find_links)),
        "UV_INDEX_URL": "",
        "UV_EXTRA_INDEX_URL": "",
    }
    options = ["--offline"] * config.offline + ["--no-index"] * (not config.index_url)
    return options, variables


def _summary(log: str) -> str:
    """Return a log's last lines, without the frames of a traceback, whose final line is what matters."""
    lines = re.sub(r"(?m)^Traceback \(most recent call last\):\n(?:  .*\n)*", "", log.replace("\r\n", "\n")).split("\n")
    return "\n".join([f"  {printable(line)[:300]}" for line in lines if line.strip()][-_LOG_LINES_SHOWN:])
