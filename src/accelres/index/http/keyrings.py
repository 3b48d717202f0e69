"""Logins from the user's keyring, which Azure Artifacts, CodeArtifact and Google's registry rely on."""

import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from accelres.index.addresses import Login
from accelres.support.process import ChildError, find_program, run_child

TIME_LIMIT_SECONDS = 300
"""The limit is long enough to sign in through a browser."""


def keyring_programs() -> list[list[str]]:
    """Return the `keyring` on PATH, and then the one that is installed beside accelres."""
    programs = [[found] for found in [find_program("keyring")] if found]
    if importlib.util.find_spec("keyring"):
        # -I keeps a `keyring.py` in the working folder from being run.
        programs.append([sys.executable, "-I", "-m", "keyring"])
    return programs


def keyring_login(services: Sequence[str], user: str | None) -> Login | None:
    logins = (_ask(program, service, user) for program in keyring_programs() for service in services)
    return next(filter(None, logins), None)


def _ask(program: list[str], service: str, user: str | None) -> Login | None:
    # Only keyring 25.2 and later can find a login without being told its user.
    words = ["get", "--", service, user] if user else ["--mode=creds", "--output=json", "get", service]
    with suppress(ChildError, ValueError, KeyError, TypeError):
        # Its stderr stays ours, since a backend prints sign-in instructions there.
        variables = os.environ | {"PYTHONIOENCODING": "utf-8"}
        done = run_child([*program, *words], variables=variables, time_limit=TIME_LIMIT_SECONDS, stderr="shown")
        if done.status:
            return None
        if user:
            return user, done.stdout.rstrip("\r\n")
        found = json.loads(done.stdout)
        return found["username"], found["password"]
    return None
