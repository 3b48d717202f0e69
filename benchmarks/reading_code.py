"""What dating and reading add to a first lock, for a repository of 2,000 modules and 5,000 commits, and ten times that.

Each module has about 200 lines, uses torch, and imports its neighbours and a few well-known packages. One in ten
has a guarded import that nothing provides, which forces a parse. The index is a local folder, so no network is used.
The times are the processor's, which other work on the machine disturbs less.
"""

from __future__ import annotations

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from clones import git
from running import ACCELRES, measure

RUNS = {2_000: 3, 20_000: 1}
WAYS = (["--no-scan", "--resolution", "highest"], ["--no-scan"], ["--no-verify"], [])
GOAL_SECONDS = 3
PACKAGES = {"numpy": "numpy", "yaml": "pyyaml", "tqdm": "tqdm", "PIL": "pillow"}
LAYER = '''
class Layer{number}(nn.Module):
    """Mixes its input with a learned gate."""

    def __init__(self, width: int, dropout: float = 0.1):
        super().__init__()
        self.inner = nn.Linear(width, 4 * width)
        self.outer = nn.Linear(4 * width, width, bias=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden, mask=None):
        mixed = self.outer(F.gelu(self.inner(hidden)))
        if mask is not None:
            mixed = mixed * torch.sigmoid(mask).unsqueeze(-1)
        return hidden + self.dropout(mixed)

'''
GUARDED = "try:\n    import wandb\nexcept ImportError:\n    wandb = None\n"


def write_repository(root: Path, modules: int) -> None:
    body = "".join(LAYER.format(number=number) for number in range(12))
    for number in range(modules):
        file = root / "app" / f"part{number // 50}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        (file.parent / "__init__.py").touch()
        head = "import os\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
        head += f"import {list(PACKAGES)[number % len(PACKAGES)]}\n" + (GUARDED if number % 10 == 0 else "")
        file.write_text(head + (f"from .module{number - 1} import Layer0\n" if number % 50 else "") + body)
    (root / "requirements.txt").write_text("--no-index\n--find-links wheels\nnumpy\n")
    (root / "wheels").mkdir()
    for name in PACKAGES.values():
        with zipfile.ZipFile(root / "wheels" / f"{name}-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")


def write_history(root: Path, commits: int) -> None:
    """Commit the modules, and then change one line in each commit."""

    def change(file: Path, last_line: str) -> str:
        text = file.read_text() + last_line
        return f"M 644 inline {file.relative_to(root).as_posix()}\ndata {len(text)}\n{text}\n"

    files, stream = sorted(root.glob("app/*/*.py")), []
    for number in range(commits):
        # The last commits are too small and too far apart to be work, so the longer reading of the history is timed.
        when = 1_700_000_000 + number + max(0, number - commits + 20) * 10 * 86400
        stream.append(f"commit refs/heads/main\ncommitter a <a@example.org> {when} +0000\ndata 1\nx\n")
        stream += (
            [change(files[number % len(files)], f"EDIT = {number}\n")]
            if number
            else [change(each, "") for each in files]
        )
    git(root, "init", "-qb", "main")
    subprocess.run(["git", "-C", root, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    git(root, "reset", "-q", "--hard")


def processor_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def first_lock(root: Path, *options: str) -> float:
    (root / "requirements.lock").unlink(missing_ok=True)
    shutil.rmtree(root / ".cache", ignore_errors=True)
    shared = ["--gpu", "none", "--exclude", "torch", "--cache-dir", ".cache"]
    before = processor_seconds()
    run = measure([ACCELRES, "lock", *shared, *options], root)
    if run.code or ("pyyaml" in run.text) == ("--no-scan" in options):
        sys.exit(run.text)
    return processor_seconds() - before


def main() -> int:
    added = []
    for modules, runs in RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            write_repository(root := Path(folder), modules)
            write_history(root, modules * 5 // 2)
            rounds = [[first_lock(root, *options) for options in WAYS] for _ in range(runs)]
        without, dating, imports, everything = map(statistics.median, zip(*rounds, strict=True))
        added.append(everything - without)
        print(f"{modules:,} modules: {without:.1f} s with neither; dating adds {dating - without:.1f} s", end="; ")
        print(f"both add {imports - without:.1f} s with --no-verify, and {added[-1]:.1f} s by default", flush=True)
    return int(added[0] > GOAL_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
