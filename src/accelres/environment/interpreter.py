"""Find a Python environment and describe it, without starting it where its files say enough."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any, Literal, NamedTuple

from accelres.model.errors import HostError, InputError
from accelres.model.target import Platform
from accelres.support.text import read_text

_TIME_LIMIT = 30
# Runs in the other interpreter, which may be as old as 3.8.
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
    """As in a Target: `3.12.4`, or `3.13.1t`."""
    platform: Platform
    prefix: Path
    site_packages: tuple[Path, ...]
    """The folder that installers write to comes first; then any others that it sees."""
    scripts: Path
    kind: Literal["venv", "conda", "system"]
    externally_managed: bool
    import_order: tuple[Path, ...] = ()
    """`site_packages` as imports search them, where that differs."""


def find_python(python: str | None) -> Path | None:
    """`python` (a path, an environment, a command or a version), else the active environment, `.venv` or PATH."""
    if python:
        return _named(python)
    for prefix in (os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), ".venv"):
        if prefix and (found := _within(Path(prefix))):
            return found
    return _on_path("python") or _on_path("python3")


def is_version(python: str) -> bool:
    """Rather than a path or a command."""
    return re.fullmatch(r"3(\.\d+){0,2}t?", python) is not None


def installed_python(request: str) -> Path | None:
    """One outside any venv for a version or a range, wherever uv finds it without a download.

    That includes uv's own, and on Windows those that are registered for the `py` launcher, which are seldom on PATH.
    """
    import subprocess

    from accelres.support.files import uv_binary

    command = [uv_binary(), "python", "find", "--no-project", "--system", "--no-python-downloads", request]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    return None if done.returncode else Path(os.fsdecode(done.stdout.strip()))


def read_interpreter(path: Path) -> Interpreter:
    # The executable itself is not resolved, since in a venv it is a link to the base Python.
    path = path.parent.resolve() / path.name if ".." in path.parts else path.absolute()
    return _from_files(path) or _by_asking(path)


def _named(python: str) -> Path:
    path = Path(python).expanduser()
    if path.is_file():
        return path.absolute()
    found = _within(path) or _on_path(f"python{python}" if is_version(python) else python)
    if found is None and is_version(python):
        found = installed_python(python)
    if found is None:
        hint = "give the path of an interpreter or of an environment"
        raise InputError(
            f"no Python found for --python {python}",
            f"to target a Python that is not installed, use --python-version {python}" if is_version(python) else hint,
        )
    return found


def _within(prefix: Path) -> Path | None:
    candidates = (prefix / name for name in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"))
    return next((candidate.absolute() for candidate in candidates if candidate.is_file()), None)


def _on_path(command: str) -> Path | None:
    import shutil

    found = shutil.which(command)
    return Path(found).absolute() if found else None


def _from_files(executable: Path) -> Interpreter | None:
    """A self-contained venv on Linux. Elsewhere the interpreter may be for another processor than this one."""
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
    return Interpreter(executable, version[0] + free_threaded, platform, prefix, sites, prefix / "bin", "venv", False)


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
    import subprocess

    # The working directory must not shadow the standard library, and -I would hide the user's site-packages.
    command = [str(executable), "-E", "-c", "import sys; del sys.path[0]" + _QUESTIONS]
    hint = "name a working interpreter with --python"
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_TIME_LIMIT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = error.strerror if isinstance(error, OSError) else f"no answer in {_TIME_LIMIT} s"
        raise HostError(f"cannot run {executable}: {reason}", hint) from None
    for line in done.stdout.splitlines():
        if line.startswith('{"executable"'):
            return dict(json.loads(line))
    said = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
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
