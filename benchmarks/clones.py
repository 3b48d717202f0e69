"""Copy one commit out of a folder of clones, so that a benchmark never changes them."""

import shutil
import subprocess
from pathlib import Path


def clone_of(clones: Path, name: str) -> Path:
    """Find the clone of `owner/name`, which is the folder `owner+name` or a `repo` inside it."""
    folder = clones / name.replace("/", "+")
    return folder / "repo" if (folder / "repo").is_dir() else folder


def git(folder: Path, *arguments: str, check: bool = True) -> str:
    return subprocess.run(["git", "-C", folder, *arguments], check=check, capture_output=True, text=True).stdout


def check_out(clone: Path, commit: str, folder: Path) -> None:
    """Make a working tree with the commit's history. A file that the clone lacks, such as a large one, is left out."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    git(folder, "init", "-q")
    objects = git(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects")
    (folder / ".git/objects/info/alternates").write_text(objects)
    git(folder, "update-ref", "HEAD", commit)
    git(folder, "read-tree", commit)
    git(folder, "checkout-index", "--all", check=False)
