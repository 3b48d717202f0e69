"""Remember in the cache that a lock was solved, so that a lock with nothing to change is not solved again."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from accelres import __version__
from accelres.index.cache import Cache
from accelres.inputs.installers.files import pip_files, pip_setting, uv_project_files, uv_user_files
from accelres.inputs.locations import PROJECT_FILES
from accelres.inputs.settings import cache_dir
from accelres.lock.guessing import confirms_cpu
from accelres.lock.job import Job
from accelres.model.lock import Lock

_LIFETIME_SECONDS = 24 * 3600
"""After this time the index is asked again, to learn of releases that were yanked."""


def stamp(job: Job, lock: Lock, text: str) -> None:
    """Record that solving the job gave this text."""
    Cache(cache_dir(job.settings)).put("stamps", str(job.path.resolve()), (_fingerprint(job, lock, text), time.time()))


def is_stamped(job: Job) -> bool:
    """Tell whether solving the job again must give the text that its file has."""
    old, settings = job.previous, job.settings
    if old is None or not job.is_answered or old.from_catalogue or settings.keep_torch:
        return False
    if old.is_guess and confirms_cpu(job):
        return False
    cache = Cache(cache_dir(settings), offline=settings.offline, refresh=settings.refresh)
    saved: Any = cache.get("stamps", str(job.path.resolve()))
    fingerprint, solved_at = saved or ("", 0.0)
    return cache.is_fresh(solved_at, _LIFETIME_SECONDS) and fingerprint == _fingerprint(job, old, job.text or "")


def _fingerprint(job: Job, lock: Lock, text: str) -> str:
    """Sum up the lock's text and all that can change the answer without being in its header."""
    local = [package.direct.location for package in lock.packages if package.direct and package.direct.is_local]
    declaring = [f"{folder}/{name}" for folder in (*local, *job.inputs.projects) for name in PROJECT_FILES]
    configuring = map(str, (*uv_project_files(job.settings.root), *uv_user_files(), *pip_files()))
    constraining = f"{os.environ.get('UV_CONSTRAINT', '')} {pip_setting('constraint') or ''}".split()
    files = sorted(_states([*job.code.files, *local, *declaring, *configuring, *constraining]))
    variables = {name: value for name, value in sorted(os.environ.items()) if name.startswith(("UV_", "PIP_"))}
    addresses = job.settings.index_url, job.settings.torch_index_url
    described = __version__, text, addresses, variables, files, job.knowledge.digest
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def _states(paths: list[str]) -> Iterator[tuple[str, int, int]]:
    for path in filter(os.path.isfile, paths):
        with suppress(OSError):
            state = os.stat(path)  # noqa: PTH116 (there may be thousands)
            yield os.path.realpath(path), state.st_mtime_ns, state.st_size
