"""The members of a uv workspace, which share the lock and the environment of its root."""

from pathlib import Path

from accelres.inputs.locations import has_file
from accelres.inputs.project import read_pyproject
from accelres.inputs.toml_nodes import Node
from accelres.support.names import normalise


def members_of(uv: Node) -> dict[str, Path]:
    """Return the folder of each member by its name, given the root's `[tool.uv]`. The root itself is not listed."""
    root = Path(uv.file).parent

    def matching(key: str) -> set[Path]:
        patterns = uv.get("workspace", key)
        try:
            return {path for pattern in patterns.texts() if pattern.strip("./") for path in root.glob(pattern)}
        except (ValueError, NotImplementedError, OSError):
            raise patterns.error("has a pattern that is not usable", "write relative ones, like packages/*") from None

    members: dict[str, Path] = {}
    for folder in sorted(matching("members") - matching("exclude")):
        if not has_file(folder, "pyproject.toml") or folder.resolve() == root.resolve():
            continue
        document = read_pyproject(folder)
        if document.get("tool", "uv", "managed").value is False:
            continue
        name = document.get("project", "name")
        if not name.text():
            raise name.error("is missing from a member of the workspace", "add it, or exclude the folder")
        other = members.setdefault(normalise(name.text()), folder)
        if other != folder:
            raise name.error(f"is also the name of the member in {other.as_posix()}", "rename one of them")
    return members


def members_in(root: Path) -> dict[str, Path]:
    """Return the members of the workspace that has this root. A plain project has none."""
    return members_of(read_pyproject(root).get("tool", "uv"))


def is_package(folder: Path, *, is_required: bool = False) -> bool:
    """Tell whether a project is installed: as in uv, one that is required or has a build system, unless it opts out."""
    document = read_pyproject(folder)
    for switch in (document.get("tool", "uv", "package"), document.get("tool", "poetry", "package-mode")):
        if switch.exists:
            return switch.flag()
    return is_required or document.get("build-system").exists
