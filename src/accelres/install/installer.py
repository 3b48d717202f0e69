"""Run pip or uv on files that are already chosen. Neither gets to resolve anything."""

import os
import subprocess
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

from accelres.environment.interpreter import Interpreter
from accelres.index.children import child_flags, child_variables
from accelres.index.configuration import IndexConfig
from accelres.inputs.installers.constraints import configured_build_constraints, demand_line
from accelres.install.artifacts import Artifact
from accelres.install.ownership import Ownership
from accelres.model.errors import HostError
from accelres.support.files import uv_binary
from accelres.support.process import run_child

Tool = Literal["uv", "pip"]

_LINES_SHOWN = 30
# Settings that would make an installer second-guess the lock.
_DROPPED = (
    *("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_REQUIRE_HASHES", "UV_TORCH_BACKEND"),
    *("UV_INDEX_URL", "UV_SYSTEM_PYTHON", "PIP_REQUIREMENT", "PIP_EDITABLE"),
    *("UV_BUILD_CONSTRAINT", "PIP_BUILD_CONSTRAINT"),
)


class InstallOptions(NamedTuple):
    """How to install, as opposed to what."""

    tool: Tool = "uv"
    words: tuple[str, ...] = ()
    """These options of the user's are handed on to the installer."""
    dry_run: bool = False
    exact: bool = False
    reinstall: Collection[str] = ()
    """This and the next hold names, or `:all:`."""
    without_isolation: Collection[str] = ()
    guard: bool = True
    break_system_packages: bool = False
    no_index: bool = False
    """If set, every file must come from the find-links locations."""
    echo: Callable[[str], None] | None = None
    """This receives the installer's output, which is otherwise shown only when it fails."""
    project: bool = False
    """If set, the project itself is installed too, as editable."""
    remove: Collection[str] = ()
    """Without `exact`, these packages are removed if the lock does not list them."""
    ownership: Ownership | None = None
    """If set, what a sync did not put there is spared."""


class InstallerError(HostError):
    """pip or uv failed, with this exit status."""

    def __init__(self, message: str, hint: str, status: int) -> None:
        super().__init__(message, hint)
        self.status = status


def base_command(tool: Tool, interpreter: Interpreter) -> list[str]:
    return [uv_binary(), "pip"] if tool == "uv" else [str(interpreter.executable), "-m", "pip"]


def check_options(tool: Tool, interpreter: Interpreter, options: Sequence[str]) -> None:
    """Have the installer check its options first, so that a mistyped one's value is not looked up as a package."""
    command = [*base_command(tool, interpreter), "install", *options, "--help"]
    done = run_child(command)
    if done.status:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.status}"]
        said = lines[0].removeprefix("error: ") if tool == "uv" else lines[-1]
        command_name = "uv pip" if tool == "uv" else "pip"
        raise InstallerError(f"{tool}: {said}", f"see `accelres {command_name} install --help`", done.status)


class Installer(NamedTuple):
    tool: Tool
    interpreter: Interpreter
    scratch: Path
    indexes: IndexConfig
    """The build requirements of source packages come from these indexes."""
    report: Callable[[str], None]
    """This is called with each line of output."""
    options: tuple[str, ...] = ()
    """These are the user's own options for `install`."""
    on_start: Callable[[subprocess.Popen[str]], None] = lambda process: None
    """This is given each process, so that another thread can stop it."""

    def install(
        self,
        artifacts: Sequence[Artifact],
        build_variables: Mapping[str, str] | None = None,
        build_constraints: Sequence[str] = (),
    ) -> None:
        """Install the files. With `build_variables`, sources are built afresh in the environment itself."""
        if not artifacts:
            return
        terms, built = self.indexes.installers, [each.package.name for each in artifacts if not each.is_wheel]
        if artifacts[1:] and any(map(terms.has_build_settings, built)):
            for artifact in artifacts:
                self.install([artifact], build_variables, build_constraints)
            return
        listed = self.scratch / "install.txt"
        listed.write_text("".join(f"{_line(artifact)}\n" for artifact in artifacts), encoding="ascii")
        flags = ["--no-deps", "--reinstall" if self.tool == "uv" else "--force-reinstall", "-r", str(listed)]
        variables = dict(build_variables or {})
        for name in built:
            variables |= terms.build_variables(name)
            # uv reads the user's own settings for builds itself.
            flags += [f"--config-settings={each}" for each in terms.only(scopes=["project"]).config_settings(name)]
        if build_variables is not None:
            flags.append("--no-build-isolation")
            variables |= {"UV_NO_CACHE": "1", "PIP_NO_CACHE_DIR": "1"}
            variables["PIP_BUILD_CONSTRAINT"] = " "  # Lists no file. Some pips refuse one beside that flag.
        if build_constraints:
            variables |= self._constraining_builds(build_constraints)
        needs_index = build_variables is None and not all(artifact.is_wheel for artifact in artifacts)
        flags += self.network_flags(self.tool, needs_index=needs_index, built=built)
        names = ", ".join(artifact.package.name for artifact in artifacts[:3]) + (", ..." if artifacts[3:] else "")
        command = [*self.pip_command(self.tool, "install"), *flags, *self.options]
        self.run(command, f"install {names}", variables, fetches=needs_index)

    def uninstall(self, names: Sequence[str]) -> None:
        if names:
            consent = ["--yes"] if self.tool == "pip" else []
            self.run([*self.pip_command(self.tool, "uninstall"), *consent, "--", *names], f"remove {', '.join(names)}")

    def pip_command(self, tool: Tool, subcommand: str) -> list[str]:
        command = [*base_command(tool, self.interpreter), subcommand]
        return [*command, *self.uv_context] if tool == "uv" else command

    @property
    def uv_context(self) -> list[str]:
        """Point uv at an empty folder, since the project's uv settings may pin the torch that is being replaced."""
        return ["--python", str(self.interpreter.executable), "--project", str(self.scratch)]

    def network_flags(self, tool: Tool, *, needs_index: bool, built: Sequence[str] = ()) -> list[str]:
        offline = self.indexes.offline or not needs_index
        no_index = not needs_index or self.indexes.index_url is None or (offline and tool == "pip")
        limits = child_flags(self.indexes, tool, built) if built or needs_index else []
        return [*limits, *["--no-index"] * no_index, *["--offline"] * (offline and tool == "uv")]

    def run(
        self, command: Sequence[str], purpose: str, variables: Mapping[str, str] | None = None, *, fetches: bool = False
    ) -> None:
        """Run an installer. Only one that `fetches` is told of the indexes and the find-links locations."""
        tail: deque[str] = deque(maxlen=_LINES_SHOWN)
        with subprocess.Popen(
            command,
            env=self._variables(fetches=fetches) | dict(variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            close_fds=False,  # It keeps the environment locked if it outlives us.
        ) as process:
            try:
                self.on_start(process)
                for line in filter(None, map(str.rstrip, process.stdout or ())):
                    tail.append(line)
                    self.report(line)
            except BaseException:
                process.terminate()
                process.wait()
                raise
        if process.returncode:
            tool = "pip" if command[1] == "-m" else "uv"
            message = "\n".join([f"{tool} could not {purpose}:", *tail])
            raise InstallerError(message, "remove the cause and run the same command again", process.returncode)

    def _constraining_builds(self, lines: Sequence[str]) -> dict[str, str]:
        """Return variables that constrain builds. Older pips know only ordinary constraints, and pass those on."""
        file, usual = self.scratch / "build-constraints.txt", self._variables()
        file.write_text("\n".join(lines), encoding="utf-8")
        names = ("UV_BUILD_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "PIP_CONSTRAINT")
        return {name: f"{usual.get(name, '')} {file.as_uri()}".strip() for name in names}

    def _variables(self, *, fetches: bool = False) -> dict[str, str]:
        """Build the variables of an installer, which `fetches` if it may ask an index."""
        variables = {name: value for name, value in os.environ.items() if name not in _DROPPED}
        # Only a variable outranks the `constraint` in pip's files, and an empty one counts as unset.
        no_constraints = self.scratch / "no-constraints.txt"
        no_constraints.touch()
        variables |= {"PIP_CONSTRAINT": no_constraints.as_uri(), "PIP_REQUIRE_HASHES": "0", "NO_COLOR": "1"}
        variables["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
        if self.interpreter.externally_managed:  # The user has agreed, or the install would not have begun.
            variables |= dict.fromkeys(("UV_BREAK_SYSTEM_PACKAGES", "PIP_BREAK_SYSTEM_PACKAGES"), "1")
        variables |= child_variables(self.indexes, self.scratch, fetches=fetches)
        if limits := list(map(demand_line, configured_build_constraints(self.indexes.installers))):
            (file := self.scratch / "configured-constraints.txt").write_text("\n".join(limits), encoding="utf-8")
            variables |= dict.fromkeys(("UV_BUILD_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "PIP_CONSTRAINT"), file.as_uri())
        return {name: value for name, value in variables.items() if value or not name.startswith(("UV_", "PIP_"))}


def _line(artifact: Artifact) -> str:
    """Write the artifact as a checked name and a percent-encoded address, so that nothing reads as an option."""
    direct = artifact.package.direct
    if direct and direct.kind == "directory" and direct.editable:
        return f"-e {artifact.path.as_uri()}"
    inside = f"#subdirectory={quote(direct.subdirectory)}" if artifact.file and direct and direct.subdirectory else ""
    return f"{artifact.package.name} @ {artifact.path.as_uri()}{inside}"
