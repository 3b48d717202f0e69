"""Logins from the user's keyring, which Azure Artifacts, CodeArtifact and Google's registry rely on."""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from accelres.index.addresses import Login

TIME_LIMIT_SECONDS = 300
"""Long enough to sign in through a browser."""


def keyring_login(services: Sequence[str], user: str | None) -> Login | None:
    """Asks the `keyring` on PATH, then the one that is installed beside accelres."""
    programs = [[found] for found in [shutil.which("keyring")] if found]
    if importlib.util.find_spec("keyring"):
        # -I keeps a `keyring.py` in the working folder from being run.
        programs.append([sys.executable, "-I", "-m", "keyring"])
    logins = (_ask(program, service, user) for program in programs for service in services)
    return next(filter(None, logins), None)


def _ask(program: list[str], service: str, user: str | None) -> Login | None:
    # Only keyring 25.2 and later can find a login without being told its user.
    words = ["get", "--", service, user] if user else ["--mode=creds", "--output=json", "get", service]
    with suppress(OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
        # Its stderr stays ours, since a backend prints sign-in instructions there.
        answer = subprocess.check_output(
            [*program, *words],
            stdin=subprocess.DEVNULL,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            timeout=TIME_LIMIT_SECONDS,
        )
        if user:
            return user, answer.rstrip("\r\n")
        found = json.loads(answer)
        return found["username"], found["password"]
    return None
