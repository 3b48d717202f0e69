"""Refuse uv's commands that sync or replace an environment with torch, since no constraint reaches them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from accelres.environment.choosing import VENV_NAME, named_python
from accelres.install.environment import Environment
from accelres.install.guard.record import Guard, guarded_build
from accelres.install.guard.switch import guard_variables
from accelres.knowledge.database import Knowledge
from accelres.model.errors import HostError, InputError, RefusalError
from accelres.support.files import uv_binary
from accelres.support.names import is_on
from accelres.support.process import run_child

CONSENT = "--allow-torch-change"
_NO_SYNC = "--no-sync"
_OUTSIDE_PROJECT = ("--no-project", "--isolated", "--script")
# Each command, with the options under which it leaves the project's environment alone.
WRITERS = {
    "add": (_NO_SYNC, "--frozen", "--script"),
    "remove": (_NO_SYNC, "--frozen", "--script"),
    "sync": ("--dry-run", "--check", "--script"),
    "run": (_NO_SYNC, *_OUTSIDE_PROJECT),
    "check": (_NO_SYNC, *_OUTSIDE_PROJECT),
    "version": (_NO_SYNC, "--frozen", "--dry-run"),
    "workspace metadata": (),
    "venv": (),
}
_LOCATING = ("--directory", "--project")
_TAKE_VALUE = (*_LOCATING, "-p", "--python", "--prompt", "--package", "--output-format", "--color", "--cache-dir")


class UvCommand(NamedTuple):
    name: str
    words: Sequence[str]
    """These are the words of the command line without the name."""

    @property
    def has_consent(self) -> bool:
        return CONSENT in self._own_words

    def protect(self, knowledge: Knowledge) -> dict[str, str]:
        """Return the variables to run the command with, or raise RefusalError if it could replace a torch."""
        variables: dict[str, str] = {}
        for environment in () if self.has_consent else self._environments(knowledge):
            torch = environment.torch or guarded_build(environment.prefix)
            if torch is None:
                continue
            if self._writes:
                message = f"`uv {self.name}` could replace torch {torch} in {environment.prefix}"
                raise RefusalError(message, self._hint)
            if self.name == "run" and (guard := Guard.load(environment.prefix)):
                # The command that it runs may be an installer.
                for name, file in guard_variables(environment, guard.held).items():
                    if name.startswith("UV_") or os.environ.get(name):
                        variables[name] = f"{os.environ.get(name, '')} {file}".strip()
            if self.name == "run" and self._switches(self._own_words).isdisjoint(WRITERS["run"]):
                variables["UV_NO_SYNC"] = "1"  # The option may belong to the command, and not to uv.
        return variables

    @property
    def _own_words(self) -> Sequence[str]:
        """Return the words that are surely uv's. Those of `run` end in another program's."""
        return list(takewhile(lambda word: word.startswith("-"), self.words)) if self.name == "run" else self.words

    @property
    def _writes(self) -> bool:
        harmless, switches = WRITERS[self.name], self._switches(self.words)
        if not switches.isdisjoint(harmless) or (_NO_SYNC in harmless and is_on(os.environ.get("UV_NO_SYNC"))):
            return False
        if self.name == "version":
            return "--bump" in switches or bool(self._operands)
        if self.name == "run":
            return {"-h", "--help"}.isdisjoint(self._own_words)
        return self.name != "workspace metadata" or "--sync" in switches

    @property
    def _hint(self) -> str:
        ways = [f"use `accelres {self.name}`"] if self.name in ("add", "remove", "sync", "run") else []
        ways += [f"add {_NO_SYNC}"] * (_NO_SYNC in WRITERS[self.name])
        return ", or ".join([*ways, f"write `accelres uv {CONSENT} {self.name}` if torch may change"])

    @staticmethod
    def _switches(words: Sequence[str]) -> set[str]:
        return {word.partition("=")[0] for word in words if word.startswith("-")}

    @property
    def _operands(self) -> list[str]:
        pairs = pairwise(["", *self.words])
        return [word for before, word in pairs if not word.startswith("-") and before not in _TAKE_VALUE]

    def _value(self, option: str) -> str | None:
        joined = (f"{before}={word}" if before == option else word for before, word in pairwise(["", *self.words]))
        return next((word.partition("=")[2] for word in joined if word.startswith(f"{option}=")), None)

    def _environments(self, knowledge: Knowledge) -> Iterator[Environment]:
        for folder in dict.fromkeys(self._folders()):
            with suppress(InputError, HostError):
                yield Environment.read(named_python(folder.absolute()), knowledge)

    def _folders(self) -> Iterator[Path]:
        """List every environment that the command may write to."""
        start = Path(self._value("--directory") or os.environ.get("UV_WORKING_DIR") or "")
        if self.name == "venv":
            named = [start / word for word in self._operands if (start / word / "pyvenv.cfg").is_file()]
            if self._operands:
                yield from named
                return
            yield start / VENV_NAME
        if "--active" in self.words and (active := os.environ.get("VIRTUAL_ENV")):
            yield Path(active)
        stated = [f"{option}={value}" for option in _LOCATING if (value := self._value(option))]
        # The options may be those of the command that `run` runs.
        for options in [stated, []] if stated and self.name == "run" else [stated]:
            if root := run_child([uv_binary(), "workspace", "dir", *options]).printed_path:
                yield root / (os.environ.get("UV_PROJECT_ENVIRONMENT") or VENV_NAME)
