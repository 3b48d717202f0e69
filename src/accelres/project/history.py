"""Date a project by the git history of its code."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from accelres.support.process import ChildError, find_program, run_child

IDLE_DAYS = 180
"""How long a project's code must have rested for the project to be dated."""
WORK_LINES = 20
"""How many lines must change within `WORK_DAYS` for that to be work on the code, and not a passing fix."""
WORK_DAYS = 90
_COMMITS_TO_READ = (16, 400)
"""The newest few commits settle most projects, and counting the lines of each commit is what takes the time."""
_TIME_LIMIT = 20
_CODE = ("**/*.py", "**/*.ipynb")
_REQUIREMENTS = ("*requirements*.txt", "*requirements*.in", "requirements/*", "pyproject.toml", "environment*.y*ml")
_BOT = re.compile(r"(?i)\bbot\b|dependabot|renovate|pre-commit|github-actions")


class Commit(NamedTuple):
    day: date
    lines: int
    """How many lines it changed."""


class _HistoryError(Exception):
    """git could not answer."""


def project_date(source: Path, today: date) -> str | None:
    """Return the day of the last work on the code in a folder, or beside a file, if that was long ago."""
    folder = (source if source.is_dir() else source.parent).resolve()
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return None
    with suppress(_HistoryError, ChildError, OSError, ValueError), history_of(folder) as history:
        for count in _COMMITS_TO_READ:
            commits, is_whole = history.commits(count)
            if day := last_work(commits, is_whole=is_whole or count == _COMMITS_TO_READ[-1]):
                return day.isoformat() if (today - day).days > IDLE_DAYS else None
    return None


def last_work(commits: Sequence[Commit], *, is_whole: bool) -> date | None:
    """Return the last day that ended a spell of work, or None if it may take older commits to tell."""
    commits = sorted((commit for commit in commits if commit.lines), reverse=True)
    total = sum(commit.lines for commit in commits)
    needed = min(WORK_LINES, total / 10) if is_whole else WORK_LINES  # A few lines are much of a tiny project.
    for position, (day, _) in enumerate(commits):
        start = day - timedelta(days=WORK_DAYS)
        if sum(commit.lines for commit in commits[position:] if commit.day >= start) >= needed:
            return day
    return None


class _History(NamedTuple):
    git: Sequence[str]
    variables: dict[str, str]
    head: str
    prefix: str
    """The code's folder, from the top of the repository."""

    def commits(self, count: int) -> tuple[list[Commit], bool]:
        """Return the people's commits among the newest that touch the code, and whether there are no older ones."""
        folder = re.sub(r"([][*?\\])", r"\\\1", self.prefix)
        paths = [f":(glob){folder}{pattern}" for pattern in (*_CODE, *_REQUIREMENTS)]
        log = ["log", f"-{count}", "--no-merges", "--date=short", "--format=%x00%ad %an <%ae>", self.head]
        try:
            text = _ask([*self.git, *log, "--numstat", "-w", "-M100%", "--", *paths], self.variables)
        except _HistoryError:
            # A partial clone lacks the old files, and so tells only which of them changed.
            text = _ask([*self.git, *log, "--name-only", "--no-renames", "--", *paths], self.variables)
        entries = [entry.split("\n") for entry in text.split("\0")[1:]]
        commits = [
            Commit(date.fromisoformat(head[:10]), sum(map(_lines_changed, filter(None, files))))
            for head, *files in entries
            if not _BOT.search(head)
        ]
        return commits, len(entries) < count


def _lines_changed(row: str) -> int:
    counts = re.match(r"(\d+)\t(\d+)\t", row)
    lines = max(map(int, counts.groups())) if counts else WORK_LINES // 2
    # Merely running a notebook rewrites its outputs, so its lines say little.
    return min(lines, WORK_LINES // 2) if row.rstrip('"').endswith(".ipynb") else lines


@contextmanager
def history_of(folder: Path) -> Iterator[_History]:
    """Open a repository's objects through an empty repository of our own.

    A clone's configuration can name programs for `git log` to run: to check signatures, convert files or fetch what is
    missing. So the clone is asked only where its objects are, which runs nothing.
    """
    git = find_program("git")
    if git is None:
        raise _HistoryError
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    questions = ["--show-prefix", "--git-path", "objects", "--git-path", "shallow", "HEAD"]
    prefix, objects, shallow, head = _ask([git, "-C", str(folder), "rev-parse", *questions], variables).splitlines()
    with TemporaryDirectory(prefix="accelres-") as scratch:
        Path(scratch, "refs").mkdir()
        Path(scratch, "HEAD").write_text("ref: refs/heads/main\n", encoding="ascii")
        if len(head) == 64:
            sha256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
            Path(scratch, "config").write_text(sha256, encoding="ascii")
        if (folder / shallow).is_file():
            shutil.copyfile(folder / shallow, Path(scratch, "shallow"))
        variables |= {"GIT_OBJECT_DIRECTORY": str(folder / objects), "GIT_CONFIG_GLOBAL": os.devnull}
        yield _History([git, "-C", scratch, "--bare"], variables, head, prefix)


def _ask(command: Sequence[str], variables: dict[str, str]) -> str:
    done = run_child(command, variables=variables, time_limit=_TIME_LIMIT)
    if done.status:
        raise _HistoryError
    return done.stdout
