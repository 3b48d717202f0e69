"""Find the files in which uv and pip keep their settings, and read pip's."""

import os
import sys
from pathlib import Path

from accelres.model.errors import InputError
from accelres.model.finding import Place
from accelres.support.names import is_on, variable_for
from accelres.support.text import read_text


def uv_project_files(root: Path) -> list[Path]:
    """Return the `uv.toml` and the `pyproject.toml` with `[tool.uv]` of the nearest folder that has either."""
    if os.environ.get("UV_CONFIG_FILE") or is_on(os.environ.get("UV_NO_CONFIG")):
        return []
    return next(filter(None, map(uv_files_in, (root, *root.resolve().parents))), [])


def uv_files_in(folder: Path) -> list[Path]:
    """Return a folder's own files with uv's settings. uv would drop the second for the first, but accelres does not."""
    own, shared = folder / "uv.toml", folder / "pyproject.toml"
    return [own] * _is_file(own) + [shared] * (_is_file(shared) and "tool.uv" in read_text(shared))


def uv_user_files() -> list[Path]:
    """Return the user's file and the system's, or else the one that `UV_CONFIG_FILE` names."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named).absolute()]
    if is_on(os.environ.get("UV_NO_CONFIG")):
        return []
    user, system = _configuration_folders()
    if is_on(os.environ.get("UV_NO_SYSTEM_CONFIG")):
        system = []
    shared = [file for folder in system if _is_file(file := folder / "uv" / "uv.toml")]
    return [*filter(_is_file, [user / "uv" / "uv.toml"]), *shared[:1]]


def uv_credentials_file() -> Path | None:
    """Return the file in which `uv auth login` keeps logins."""
    data = os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_DATA_HOME") or Path.home() / ".local/share"
    file = Path(os.environ.get("UV_CREDENTIALS_DIR") or Path(data, "uv", "credentials"), "credentials.toml")
    return file if _is_file(file) else None


def pip_files(prefix: Path | None = None) -> list[Path]:
    """Return pip's files for the environment at `prefix`, by default the active one. A later one outranks."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    (user, system), home = _configuration_folders(), Path.home()
    own = [home / ("pip" if sys.platform == "win32" else ".pip"), user / "pip"]
    if sys.platform == "darwin":
        shared = os.environ.get("XDG_DATA_DIRS", "").split(os.pathsep)
        brewed = ["/opt/homebrew/share"] * sys.base_prefix.startswith("/opt/homebrew")
        folders = [Path(each, "pip") for each in (*filter(None, shared), *brewed, "/Library/Application Support")]
        own.append(home / "Library/Application Support/pip")
    else:
        folders = [folder if folder == Path("/etc") else folder / "pip" for folder in system]
    folders += [] if named and _is_file(Path(named)) else own
    folders.append(Path(prefix or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix))
    return list(filter(_is_file, [*(folder / name for folder in folders), *([Path(named)] if named else [])]))


def pip_settings(prefix: Path | None = None) -> dict[str, str]:
    """Return what pip's files set for `pip install`."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in pip_files(prefix):
        _read_pip_file(path, sections)
    return sections["global"] | sections["install"]


def pip_setting(name: str, prefix: Path | None = None) -> str | None:
    """Look up one of pip's settings. A variable outranks the files."""
    return os.environ.get(variable_for("pip", name)) or pip_settings(prefix).get(name)


def _read_pip_file(path: Path, sections: dict[str, dict[str, str]]) -> None:
    import configparser  # An idle `lock` only lists the files.

    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes="#")
    try:
        parser.read_string(read_text(path))
    except configparser.Error as error:
        # The parser's own message quotes the line, which may hold a password.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [(None,)])[0][0]
        hint = "write `[global]`, then one `name = value` a line"
        raise InputError("not a valid pip configuration", hint, Place(str(path), line)) from None
    for name, values in sections.items():
        if parser.has_section(name):
            values.update((key.replace("_", "-").removeprefix("--"), value) for key, value in parser.items(name))


def _configuration_folders() -> tuple[Path, list[Path]]:
    """Return the user's configuration folder and the system's."""
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home()), [Path(os.environ.get("PROGRAMDATA") or "C:/ProgramData")]
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"), [*map(Path, system), Path("/etc")]


def _is_file(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()
