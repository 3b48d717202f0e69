"""Describe a Python environment, without starting it where its files say enough."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any, Literal, NamedTuple

from accelres.model.errors import HostError
from accelres.model.target import Platform, Target
from accelres.support.process import run_child
from accelres.support.text import read_text

_TIME_LIMIT = 30
# Runs in the other interpreter, which may be as old as 3.7.
_QUESTIONS = """
import json, os, platform, site, sys, sysconfig
paths = sysconfig.get_paths()
try:
    libc = os.confstr("CS_GNU_LIBC_VERSION") or ""
except (AttributeError, OSError, ValueError):
    libc = ""
print()
print(json.dumps({
    "executable": sys.executable,
    "python": "%d.%d.%d" % sys.version_info[:3] + ("t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""),
    "system": sys.platform,
    "machine": sysconfig.get_platform().split("-")[-1] if sys.platform == "win32" else platform.machine(),
    "libc": libc,
    "macos": platform.mac_ver()[0],
    "prefix": sys.prefix,
    "is_venv": sys.prefix != sys.base_prefix,
    "own": [paths["purelib"], paths["platlib"]],
    "sites": ([site.getusersitepackages()] if site.ENABLE_USER_SITE else []) + site.getsitepackages(),
    "path": sys.path,
    "scripts": paths["scripts"],
    "managed": os.path.isfile(os.path.join(paths["stdlib"], "EXTERNALLY-MANAGED")),
}))
"""


class Interpreter(NamedTuple):
    executable: Path
    python: str
    """The version is written as in a Target: `3.12.4` or `3.13.1t`."""
    platform: Platform
    prefix: Path
    site_packages: tuple[Path, ...]
    """The folder that installers write to comes first; then any others that it sees."""
    scripts: Path
    kind: Literal["venv", "conda", "system"]
    externally_managed: bool
    import_order: tuple[Path, ...] = ()
    """This is `site_packages` in the order that imports search them, if that differs."""
    is_isolated: bool = False
    """If set, packages on PYTHONPATH do not count as the environment's."""

    def target(self, hardware: Target | None = None) -> Target:
        """Return this Python and platform as a target, with the GPUs and drivers of `hardware`."""
        return (hardware or Target(self.python, self.platform))._replace(python=self.python, platform=self.platform)


def is_version(python: str) -> bool:
    """Tell whether a value of `--python` is a version, rather than a path or a command."""
    return re.fullmatch(r"3(\.\d+){0,2}t?", python) is not None


def python_series(python: str) -> str:
    """Return `3.12` for `3.12.4`. A free-threaded build is a series of its own."""
    return ".".join(python.rstrip("t").split(".")[:2]) + ("t" if python.endswith("t") else "")


def read_interpreter(path: Path) -> Interpreter:
    # The executable itself is not resolved, since in a venv it is a link to the base Python.
    path = path.parent.resolve() / path.name if ".." in path.parts else path.absolute()
    return _from_files(path) or _by_asking(path)


def _from_files(executable: Path) -> Interpreter | None:
    """Describe a self-contained venv from its files, on Linux only: elsewhere it may be for another processor."""
    prefix = executable.parent.parent
    if sys.platform != "linux" or not (prefix / "pyvenv.cfg").is_file():
        return None
    settings = dict(re.findall(r"(?m)^([\w-]+) *= *(.*?) *$", read_text(prefix / "pyvenv.cfg")))
    version = re.match(r"(3\.\d+)\.\d+", settings.get("version") or settings.get("version_info", ""))
    libraries = list(prefix.glob("lib/python3*/site-packages"))
    if not version or len(libraries) != 1 or settings.get("include-system-site-packages", "").lower() == "true":
        return None
    free_threaded = "t" if libraries[0].parent.name.endswith("t") else ""
    if libraries[0].parent.name != f"python{version[1]}{free_threaded}":
        return None
    try:
        libc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (OSError, ValueError):
        libc = ""
    platform = _platform("linux", os.uname().machine, libc, "")
    folders = (libraries[0], prefix / "lib64" / libraries[0].parent.name / "site-packages")
    sites = (folders[0], *(folder for folder in folders[1:] if folder.is_dir() and not folder.samefile(folders[0])))
    return Interpreter(
        executable=executable,
        python=version[0] + free_threaded,
        platform=platform,
        prefix=prefix,
        site_packages=sites,
        scripts=prefix / "bin",
        kind="venv",
        externally_managed=False,
    )


def _by_asking(executable: Path) -> Interpreter:
    answer = _ask(executable)
    prefix = Path(answer["prefix"])
    sites = [folder for folder in answer["path"] if folder in answer["sites"] or folder in answer["own"]]
    return Interpreter(
        executable=Path(answer["executable"]),
        python=answer["python"],
        platform=_platform(answer["system"], answer["machine"], answer["libc"], answer["macos"]),
        prefix=prefix,
        site_packages=tuple(map(Path, dict.fromkeys(answer["own"] + sites))),
        scripts=Path(answer["scripts"]),
        kind="venv" if answer["is_venv"] else "conda" if (prefix / "conda-meta").is_dir() else "system",
        externally_managed=answer["managed"] and not answer["is_venv"],
        import_order=tuple(map(Path, sites)),
    )


def _ask(executable: Path) -> dict[str, Any]:
    # The working directory must not shadow the standard library, and -I would hide the user's site-packages.
    command = [str(executable), "-E", "-c", "import sys; del sys.path[0]" + _QUESTIONS]
    hint = "name a working interpreter with --python"
    done = run_child(command, time_limit=_TIME_LIMIT, hint=hint)
    for line in done.stdout.splitlines():
        if line.startswith('{"executable"'):
            return dict(json.loads(line))
    said = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.status}"
    raise HostError(f"{executable} is not a working Python 3: {said}", hint)


def _platform(system: str, machine: str, libc: str, macos: str) -> Platform:
    machine = {"arm64": "aarch64", "amd64": "x86_64", "win32": "i686"}.get(machine.lower(), machine.lower())
    if system == "win32":
        return Platform("windows", machine)
    if system == "darwin":
        # Older builds of Python report 10.16 for every macOS from 11 on.
        return Platform("macos", machine, "" if macos == "10.16" else ".".join([*macos.split("."), "0"][:2]))
    glibc = re.search(r"\d+\.\d+", libc)
    return Platform("linux", machine, glibc[0]) if glibc else Platform("musl", machine)
