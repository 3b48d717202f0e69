"""`accelres lock`: solve each job, hold torch steady, and write only when every lock is ready."""

import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from accelres import __version__
from accelres.index.cache import Cache
from accelres.inputs.settings import cache_dir, project_table
from accelres.lock.plan import Job, plan
from accelres.lockfile.files import render_lock, was_edited
from accelres.model.finding import Finding
from accelres.model.lock import Lock
from accelres.model.progress import SILENT, Progress
from accelres.support.files import write_atomically
from accelres.support.names import names, suggestion

if TYPE_CHECKING:
    from accelres.lock.pipeline import Tester

_STAMP_SECONDS = 24 * 3600
"""After this an idle relock asks the index again, to learn of releases that were yanked."""
_NOT_CODE = ("__pycache__", "node_modules", "site-packages")


class Locked(NamedTuple):
    path: Path
    profile: str | None
    lock: Lock
    previous: Lock | None
    changed: bool
    findings: tuple[Finding, ...] = ()
    holds: Mapping[str, list[str]] = {}
    source: str | None = None
    download_size: int | None = None
    wheel_costs: Sequence[str] = ()


def lock(
    flags: Mapping[str, Any],
    *,
    check: bool = False,
    forget: Sequence[str] = (),
    progress: Progress = SILENT,
    tester: "Tester | None" = None,
) -> list[Locked]:
    """With `check`, nothing is written, and `changed` says whether it would have been."""
    return lock_jobs(plan(flags, forget), check=check, progress=progress, tester=tester)


def lock_jobs(
    jobs: Sequence[Job], *, check: bool = False, progress: Progress = SILENT, tester: "Tester | None" = None
) -> list[Locked]:
    if not tester and all(map(_is_current, jobs)):
        return [Locked(job.path, job.profile, job.previous, job.previous, False) for job in jobs if job.previous]
    from accelres.lock.pipeline import solve_jobs

    results: list[Locked] = []
    texts = []
    everyone = solve_jobs(jobs, progress, tester)
    unknown = list(_unknown_names(jobs, [solved.lock for solved in everyone]))
    for job, solved in zip(jobs, everyone, strict=True):
        texts.append(render_lock(solved.lock, job.path))
        changed = texts[-1] != job.text
        results.append(
            Locked(
                job.path,
                job.profile,
                solved.lock,
                job.previous,
                changed,
                (*solved.findings, *unknown),
                solved.holds,
                solved.source,
                solved.download_size,
                wheel_costs=solved.wheel_costs,
            )
        )
    if any(finding.severity == "error" for result in results for finding in result.findings) or check:
        return results
    for job, result, text in zip(jobs, results, texts, strict=True):
        if result.changed:
            write_atomically(job.path, text.encode())
        if not any(finding.rule == "yanked" for finding in result.findings):
            stamp = (_fingerprint(job, result.lock, text), time.time())
            Cache(cache_dir(job.settings)).put("stamps", str(job.path.resolve()), stamp)
    return results


def _unknown_names(jobs: Sequence[Job], locks: Sequence[Lock]) -> Iterator[Finding]:
    """A package that an option names and no lock has is probably misspelt."""
    earlier = (job.previous for job in jobs if job.previous)
    known = {name for each in (*locks, *earlier) for name in each.pins}
    for name in names(jobs[0].settings.upgrade_package):
        if name not in known:
            cause = f"--upgrade-package {name} had no effect, because the lock has no such package"
            yield Finding("unknown-package", "warning", cause, suggestion(name, known, "name a package of the lock"))


def _is_current(job: Job) -> bool:
    """Whether solving again must give the same lock, so that it can be skipped."""
    old, settings = job.previous, job.settings
    if old is None or job.text is None or old.from_catalogue:
        return False
    if settings.upgrade or settings.upgrade_package or settings.verify or settings.keep_torch:
        return False
    same_question = (old.inputs_digest, old.target) == (job.digest, job.chosen.target)
    cache = Cache(cache_dir(settings), offline=settings.offline, refresh=settings.refresh)
    stamp: Any = cache.get("stamps", str(job.path.resolve()))
    fingerprint, solved_at = stamp or ("", 0.0)
    is_stamped = cache.is_fresh(solved_at, _STAMP_SECONDS) and fingerprint == _fingerprint(job, old, job.text)
    return same_question and not was_edited(job.text) and is_stamped


def _fingerprint(job: Job, lock: Lock, text: str) -> str:
    """All that can change the answer and is not in the lock's header: the knowledge, the code, local packages."""
    settings = job.settings
    local = [package.direct.location for package in lock.packages if package.direct and package.direct.is_local]
    code = [] if settings.no_scan else [*settings.scan, *job.inputs.projects]
    files = sorted(entry for root in (*local, *code) for entry in _states(root))
    addresses = (settings.index_url, settings.torch_index_url, job.inputs.files)
    described = (__version__, text, job.options, addresses, project_table(), files, job.knowledge.digest)
    return hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()


def _states(root: str) -> Iterator[tuple[str, int, int]]:
    paths = [Path(root)]
    for folder, folders, files in os.walk(root):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [] if is_environment else [name for name in folders if name[0] != "." and name not in _NOT_CODE]
        paths += (Path(folder, name) for name in files if name.endswith((".py", ".ipynb", ".cfg", "pyproject.toml")))
    for path in paths:
        if path.is_file():
            state = path.stat()
            yield str(path), state.st_mtime_ns, state.st_size
