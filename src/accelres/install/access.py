"""Open an environment for writing. Every command that changes one comes through here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from accelres.environment.choosing import named_python
from accelres.environment.venv import finish_venv
from accelres.install.environment import Environment
from accelres.install.journal import Journal
from accelres.knowledge.database import Knowledge
from accelres.model.progress import Progress
from accelres.support.file_lock import exclusively
from accelres.support.names import some_of

LOCK_FILE = ".accelres.lock"


@contextmanager
def for_writing(
    destination: Environment, knowledge: Knowledge, progress: Progress, *, dry_run: bool = False
) -> Iterator[Environment]:
    """Wait for other writers, undo what a killed one began, and yield the environment as it then is."""
    prefix = destination.prefix
    if dry_run or (prefix.exists() and not os.access(prefix, os.W_OK)):
        yield destination if destination.new_venv else Environment.read(destination.interpreter, knowledge)
        return
    with exclusively(prefix / LOCK_FILE, progress):
        finish_venv(prefix)
        if destination.new_venv and not any((prefix / name).exists() for name in ("bin/python", "Scripts/python.exe")):
            try:
                yield destination
            finally:
                # Other tools refuse a `.venv` that is no venv.
                with suppress(OSError):
                    if [path.name for path in prefix.iterdir()] == [LOCK_FILE]:
                        (prefix / LOCK_FILE).unlink()
                        prefix.rmdir()
            return
        interpreter = named_python(prefix) if destination.new_venv else destination.interpreter
        journal = Journal(prefix, interpreter.site_packages)
        if journal.names:
            progress.say(f"undoing an install that was interrupted while changing {some_of(journal.names)}")
        journal.undo()
        yield Environment.read(interpreter, knowledge)
