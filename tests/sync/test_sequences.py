"""Random days of work lose nothing. `SEQUENCES=20` tries that many seeds, and `SEQUENCE_STEPS=60` longer days."""

import os
import random
import re
import sys

import pytest
from kit.index import Wheel
from kit.torch_index import torch_wheel
from packaging.version import Version

from accelres.install.journal import Journal
from accelres.support.text import parse_toml

CONSENT = "--allow-torch-change"
VENDOR = "2.1.2+git98a6632"
REQUIREMENTS = ("plain", "app", "inhouse", "needs-any", "needs-old", "follows", "torch==2.1.2", "torch==2.3.0")
EXTENSION = Wheel("my-ops", "1", files={"my_ops/_C.so": "\0libc10.so\0"})
KILLED_AT_A_WRITE = """import os, runpy, sys
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove") and str(arguments[0]).startswith((os.getcwd(), ".")):
        left -= 1
        if not left:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
runpy.run_module("accelres", run_name="__main__")"""


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0]


class Day:
    """A project, and what its user has made in it. Each step is a method, and commands check what they left."""

    def __init__(self, work, seed):
        self.work, self.project, self.random = work, work.project, random.Random(seed)
        self.history, self.comments, self.files = [], [], {}
        self.by_hand = set()
        self.python, self.was_refused = (work.prefix / "bin/python").resolve(), False
        work.server.add("private", Wheel("inhouse", "1"))
        work.server.add("simple", Wheel("inhouse", "99"))
        head = '[project]\nname = "trainer"\nversion = "1"\ndependencies = ["inhouse"]\n'
        self.project.write(
            "pyproject.toml", f'{head}[[tool.uv.index]]\nname = "own"\nurl = "{work.server.url}/private"\n'
        )

    @property
    def listed(self):
        return set(map(name_of, parse_toml(self.project.read("pyproject.toml"), "")["project"]["dependencies"]))

    def step(self):
        steps = {self.command: 5, self.kill: 2, self.hand_install: 3, self.hand_edit: 2, self.move_python: 1}
        self.random.choices(list(steps), steps.values())[0]()

    def hand_install(self):
        if not (self.work.prefix / "bin/python").exists():
            self.move_python()
        torches = [torch_wheel("2.2.1", "cpu"), torch_wheel(VENDOR, "rocm6.0", labelled=False)]
        wheel = self.random.choice([*torches, EXTENSION, EXTENSION, Wheel("stray", "1")])
        self.history.append(f"by hand: {wheel.name} {wheel.version}")
        if self.work.installed.get(wheel.name) != wheel.version:
            self.work.put(wheel)
            self.by_hand.add(wheel.name)

    def hand_edit(self):
        note, text = f"# note {len(self.history)}", self.project.read("pyproject.toml")
        requirement = self.random.choice(REQUIREMENTS)
        if name_of(requirement) not in self.listed:
            text = text.replace("dependencies = [", f'dependencies = ["{requirement}", ', 1)
        self.project.write("pyproject.toml", f"{text}{note}\n")
        self.comments.append(note)
        self.files[file := self.random.choice(["train.py", "notes.txt", ".venv/weights.pt"])] = note
        self.project.write(file, note)
        self.history.append(f"edit: {requirement}, {file}")

    def move_python(self):
        """Enter or leave the container whose Python made the venv."""
        link = next(link for link in self.work.prefix.glob("bin/python*") if link.readlink().is_absolute())
        target = "/in/a/container/python" if link.exists() else self.python
        link.unlink()
        link.symlink_to(target)
        self.history.append(f"python: {target}")

    def command(self, killed_at=None):
        choices = [f"add {self.random.choice(REQUIREMENTS)}", "sync", "run true"]
        line = self.random.choice(choices + [f"remove {name}" for name in sorted(self.listed)[-1:]])
        verb, *words = line.split()
        consent = [CONSENT] * (self.random.random() < (0.5 if self.was_refused else 0.1))
        before, listed = self.work.installed, self.listed
        start = ["-c", KILLED_AT_A_WRITE, str(killed_at)] if killed_at else ["-m", "accelres"]
        outcome = self.project.call(sys.executable, *start, verb, *consent, *words)
        self.history.append(f"{line} {' '.join(consent)} (kill: {killed_at}) -> {outcome.code}\n{outcome.text}")
        assert outcome.code in (0, 1, -9) and "internal fault" not in outcome.text
        named = set(map(name_of, words)) if verb in ("add", "remove") else set()
        if outcome.code == -9:
            self.recover()
            assert self.listed ^ listed <= named
        elif outcome.code:
            assert (self.listed, self.work.installed) == (listed, before)
        else:
            assert self.listed == (listed - named if verb == "remove" else listed | named)
            assert self.listed <= self.work.installed.keys()
            assert verb != "run" or before.keys() <= self.work.installed.keys()
        self.check_files()
        self.check_packages(before, has_consent=bool(consent), removed=named if verb == "remove" else ())
        self.was_refused = outcome.code == 1
        if "no solution" in outcome.text:  # The user gives up on these requirements, or the day would be stuck.
            text = re.sub(r"dependencies = \[[^]]*]", 'dependencies = ["inhouse"]', self.project.read("pyproject.toml"))
            self.project.write("pyproject.toml", text)

    def kill(self):
        self.command(killed_at=self.random.randint(1, 10))

    def recover(self):
        outcome = self.work.run("sync --inexact")
        self.history.append(f"then sync --inexact -> {outcome.code}\n{outcome.text}")
        assert outcome.code in (0, 1) and "internal fault" not in outcome.text
        if outcome.code:  # A refused lock never opens the environment, so do what the next install does first.
            Journal(self.work.prefix, [self.work.site]).undo()

    def check_files(self):
        assert set(self.comments) <= set(self.project.read("pyproject.toml").splitlines())
        assert {file: self.project.read(file) for file in self.files} == self.files
        assert not (self.project.path / "requirements.lock").exists() or self.project.pins.get("inhouse", "1") == "1"

    def check_packages(self, before, *, has_consent, removed):
        after = self.work.installed
        old, new = before.get("torch"), after.get("torch")
        assert after.get("inhouse", "1") == "1"
        assert new is None or (self.work.site / "torch/version.py").is_file()
        if not has_consent:
            assert "my-ops" not in before or ("my-ops" in after and (old is None or old == new))
            if old == VENDOR:
                assert new == VENDOR
            elif old and new:
                assert Version(new) >= Version(old) and new.endswith("+cpu")
            elif old:
                assert "torch" in removed or "torch" not in self.by_hand
        if old != new:
            self.by_hand.discard("torch")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEQUENCES", "3"))))
def test_nothing_of_the_users_is_lost(work, seed):
    day = Day(work, seed)
    try:
        for _ in range(int(os.environ.get("SEQUENCE_STEPS", "20"))):
            day.step()
    finally:
        print(*day.history, sep="\n")
