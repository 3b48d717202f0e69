"""Remembers that a lock was solved under these very conditions, so that an idle relock need not solve."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from accelres import __version__
from accelres.index.cache import Cache
from accelres.inputs.settings import cache_dir, load_knowledge, project_table
from accelres.lock.plan import Job
from accelres.model.lock import Lock

_NOT_CODE = ("__pycache__", "node_modules", "site-packages")


def is_stamped(job: Job, lock: Lock, text: str) -> bool:
    return Cache(cache_dir(job.settings)).get("stamps", str(job.path.resolve())) == _fingerprint(job, lock, text)


def stamp(job: Job, lock: Lock, text: str) -> None:
    Cache(cache_dir(job.settings)).put("stamps", str(job.path.resolve()), _fingerprint(job, lock, text))


def _fingerprint(job: Job, lock: Lock, text: str) -> str:
    """All that can change the answer and is not in the lock's header: the knowledge, the code, local packages."""
    settings = job.settings
    local = [package.direct.location for package in lock.packages if package.direct and package.direct.is_local]
    code = [] if settings.no_scan else [*settings.scan, *job.inputs.projects]
    files = sorted(entry for root in (*local, *code) for entry in _states(root))
    addresses = (settings.index_url, settings.torch_index_url, job.inputs.files)
    described = (__version__, text, job.options, addresses, project_table(), files, load_knowledge(settings).digest)
    return hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()


def _states(root: str) -> Iterator[tuple[str, int, int]]:
    paths = [Path(root)]
    for folder, folders, names in os.walk(root):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [] if is_environment else [name for name in folders if name[0] != "." and name not in _NOT_CODE]
        paths += (Path(folder, name) for name in names if name.endswith((".py", ".ipynb", ".cfg", "pyproject.toml")))
    for path in paths:
        if path.is_file():
            state = path.stat()
            yield str(path), state.st_mtime_ns, state.st_size
