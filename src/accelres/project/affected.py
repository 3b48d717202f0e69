"""Find the locks of a repository that a change to some files may concern."""

import os
from collections.abc import Iterable
from pathlib import Path

from accelres.lockfile.files import find_locks, is_lock, read_header
from accelres.project.recording import recorded_options
from accelres.project.root import find_root
from accelres.support.text import read_text
from accelres.support.tracked import tracked_files


def locks_around(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """Find our locks that git tracks, and those beside or above the files. They are sorted by their project's root."""
    here = Path.cwd()
    folders = {folder for file in files for folder in file.resolve().parents if folder.is_relative_to(here)}
    nearby = (Path(os.path.relpath(path)) for folder in (here, *folders) for path in find_locks(folder))
    by_root: dict[Path, list[Path]] = {}
    for path in sorted({*nearby, *_tracked_locks()}):
        sources = recorded_options(read_header(path), path).get("sources", ())
        if sources and "-" not in sources:
            source = Path(sources[0])
            by_root.setdefault(find_root(source if source.is_dir() else source.parent), []).append(path)
    return by_root


def _tracked_locks() -> list[Path]:
    return [
        path for path in tracked_files(Path(), "*.lock", "*pylock*.toml") if path.is_file() and is_lock(read_text(path))
    ]
