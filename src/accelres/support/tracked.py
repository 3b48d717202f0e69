"""Ask git which files came with a repository."""

from pathlib import Path

from accelres.support.process import find_program, run_child


def tracked_files(folder: Path, *patterns: str) -> list[Path]:
    """List the tracked files below the folder that match. Without git or a repository there are none."""
    if not find_program("git"):
        return []
    # A repository's configuration may name a program as its monitor of the file system.
    done = run_child(["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--", *patterns], folder=folder)
    return [folder / name for name in done.stdout.split("\0") if name]
