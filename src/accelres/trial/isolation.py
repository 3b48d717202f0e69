"""Keep the machine's other packages out of a test, and find out whether the command reached them anyway."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_SITES = ("site-packages", "dist-packages")


@contextmanager
def own_python_path(root: Path) -> Iterator[None]:
    """Reduce PYTHONPATH to the project's own code, for the install as well as for the command."""
    before = os.environ.get("PYTHONPATH")
    if before is None:
        yield
        return

    def is_own(folder: Path) -> bool:
        return folder.is_relative_to(root.resolve()) and not (_is_in_site(folder) or any(folder.glob("*.dist-info")))

    entries = filter(None, before.split(os.pathsep))
    os.environ["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if is_own(Path(entry).resolve()))
    try:
        yield
    finally:
        os.environ["PYTHONPATH"] = before


def variables_for(prefix: Path, scripts: Path, libraries: Mapping[str, list[str]]) -> dict[str, str]:
    """Return the variables under which a command finds the environment at `prefix`, and no other venv."""
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "UV_PYTHON")}
    others = (entry for entry in os.get_exec_path() if not (Path(entry).parent / "pyvenv.cfg").exists())
    variables["PATH"] = os.pathsep.join([str(scripts), *others])
    for name in {"LD_LIBRARY_PATH", *libraries}:
        inherited = (entry for entry in variables.pop(name, "").split(os.pathsep) if not _is_in_site(Path(entry)))
        if folders := list(filter(None, [*libraries.get(name, ()), *inherited])):
            variables[name] = os.pathsep.join(folders)
    # `uv run` would otherwise sync the project's own `.venv`, and run there.
    uv = {"UV_PROJECT_ENVIRONMENT": str(prefix), "UV_NO_SYNC": "1"}
    return variables | uv | {"VIRTUAL_ENV": str(prefix), "PYTHONNOUSERSITE": "1"}


def foreign_imports(bytecode: Path, own: Collection[Path]) -> dict[Path, set[str]]:
    """Map each folder of packages that was imported from, other than our `own`, to the top-level modules.

    Every Python that the command starts files its bytecode under `bytecode`, by the path of the source.
    """
    found, ours = {}, {_without_anchor(each) for site in own for each in (site, site.resolve())}
    for folder, folders, files in os.walk(bytecode):
        if (site := Path(folder).relative_to(bytecode)).name in _SITES:
            if site not in ours:
                found[bytecode.anchor / site] = {re.sub(r"\..*", "", name) for name in (*folders, *files)}
            folders.clear()
    return found


def _without_anchor(path: Path) -> Path:
    return path.relative_to(path.anchor)


def _is_in_site(folder: Path) -> bool:
    return any(part in _SITES for part in folder.parts)
