"""The date that a project's git history gives it."""

import os
import subprocess
from datetime import date
from pathlib import Path

import pytest

from accelres.project.history import project_date

TODAY = date(2026, 6, 1)
CODE = "".join(f"step_{number} = {number}\n" for number in range(300))
REWRITTEN = CODE.replace("step", "stage")


def git(folder, *arguments, day="2023-06-01", author="a"):
    when = {"GIT_AUTHOR_DATE": f"{day}T12:00:00Z", "GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
    command = ["git", "-C", folder, "-c", f"user.name={author}", "-c", "user.email=a@example.org", *arguments]
    return subprocess.run(command, env=os.environ | when, check=True, capture_output=True, text=True).stdout


def commit(folder, files, **options):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "work", **options)


@pytest.fixture
def old(tmp_path):
    folder = tmp_path / "old"
    git(tmp_path, "init", "-q", "old")
    commit(folder, {"requirements.txt": "lib\n", "train.py": CODE})
    return folder


def date_of(folder, source="requirements.txt"):
    return project_date(folder / source, TODAY)


@pytest.mark.parametrize(
    ("files", "author"),
    [
        ({"README.md": CODE}, "a"),
        ({"train.py": CODE + "fix = 1\n", "requirements.txt": "lib<3\n"}, "a"),
        ({"train.py": CODE.replace(" = ", "=")}, "a"),
        ({"demo.ipynb": CODE}, "a"),
        ({"train.py": REWRITTEN}, "pre-commit-ci[bot]"),
    ],
)
def test_a_passing_change_does_not_make_old_code_young(old, files, author):
    commit(old, files, day="2026-05-30", author=author)
    assert date_of(old) == "2023-06-01"


def test_moving_files_is_no_work(old):
    git(old, "mv", "train.py", "main.py")
    commit(old, {}, day="2026-05-30")
    assert date_of(old) == "2023-06-01"


def test_a_living_project_has_no_date(old):
    commit(old, {"train.py": REWRITTEN}, day="2026-03-01")
    assert date_of(old) is None


def test_a_fix_soon_after_the_work_ends_it(old):
    commit(old, {"train.py": CODE + "fix = 1\n"}, day="2023-07-15")
    assert date_of(old) == "2023-07-15"


def test_each_folder_has_the_date_of_its_own_code(old):
    commit(old, {"a [1]/requirements.txt": "lib\n", "a [1]/net.py": CODE}, day="2024-02-01")
    commit(old, {"train.py": REWRITTEN, "new/requirements.txt": ""}, day="2026-05-01")
    assert (date_of(old), date_of(old, "a [1]/requirements.txt")) == (None, "2024-02-01")
    assert date_of(old, "new/requirements.txt") is None


@pytest.mark.parametrize("how", ["--depth=1", "--filter=blob:none"])
def test_a_shallow_or_partial_clone_is_dated_without_a_fetch(old, tmp_path, how):
    commit(old, {"train.py": REWRITTEN, "net.py": CODE}, day="2024-01-05")
    git(old, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", how, old.as_uri(), "clone")
    before = set((tmp_path / "clone/.git/objects").rglob("*"))
    assert date_of(tmp_path / "clone") == "2024-01-05"
    assert set((tmp_path / "clone/.git/objects").rglob("*")) == before


def test_without_a_history_there_is_no_date(tmp_path):
    assert date_of(tmp_path) is None
    git(tmp_path, "init", "-q")
    assert date_of(tmp_path) is None


@pytest.mark.skipif(os.name == "nt", reason="the program is a shell script")
def test_no_program_that_the_clone_names_is_started(old, tmp_path):
    mark, program = tmp_path / "ran", tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {mark}\n")
    program.chmod(0o755)
    commit(old, {".gitattributes": "*.py diff=own\n"})
    head, _, message = git(old, "cat-file", "commit", "HEAD~").partition("\n\n")
    signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n \n -----END PGP SIGNATURE-----"
    Path(tmp_path, "signed").write_text(f"{head}\n{signature}\n\n{message}")
    git(old, "update-ref", "HEAD", git(old, "hash-object", "-wt", "commit", tmp_path / "signed").strip())
    git(old, "config", "log.showSignature", "true")
    for key in ("gpg.program", "core.fsmonitor", "core.pager", "diff.external", "diff.own.textconv"):
        git(old, "config", key, str(program))
    assert date_of(old) == "2023-06-01"
    assert not mark.exists()
    git(old, "log", "--numstat")
    assert mark.exists()
