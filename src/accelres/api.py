"""The public Python interface. docs/reference/api.md describes it.

Options are those of the command line, with underscores: `gpu="h100"`, `python_version="3.12"`, `feature=["fsdp2"]`.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from packaging.requirements import Requirement

from accelres.check.command import check as check_files
from accelres.lock.drafting import start_of
from accelres.lock.job import job_of_text
from accelres.lock.pipeline import solve_jobs
from accelres.lock.session import session
from accelres.lockfile.files import render_lock
from accelres.model.errors import AccelresError as Error
from accelres.model.errors import ConflictError as Conflict
from accelres.model.finding import Finding
from accelres.model.progress import SILENT
from accelres.project.project import Project
from accelres.project.values import from_keywords
from accelres.resolve.provider import Candidate, Provider

__all__ = ["Candidate", "Conflict", "Error", "Finding", "LockResult", "Provider", "check", "lock", "provider"]

Option: TypeAlias = "str | bool | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None"


@dataclass(frozen=True)
class LockResult:
    versions: Mapping[str, str]
    """By normalised name, with local labels such as `+cu126`."""
    backend: str | None
    """What the locked torch is built for, such as `cu126` or `cpu`; None if there is no torch."""
    findings: tuple[Finding, ...]
    text: str
    """What `accelres lock` would write to `requirements.lock`."""


def lock(requirements: Iterable[str | Requirement], **options: Option) -> LockResult:
    """Resolve the lines of a requirements file for a target. No lock file is read or written.

    Raises `Conflict` if no set of versions meets them, and `Error` for any other expected failure.
    """
    job = job_of_text(Project.load(from_keywords(options)), _lines(requirements))
    (solved,) = solve_jobs([job], SILENT)
    backend = str(solved.lock.build.backend) if solved.lock.build else None
    return LockResult(solved.lock.pins, backend, solved.findings, render_lock(solved.lock, job.path))


def check(*files: str | os.PathLike[str], **options: Option) -> list[Finding]:
    """What `accelres check` finds in requirements files, projects and locks; by default, those of this project.

    It uses no network. A file that cannot be read is a finding, with the rule `unreadable`.
    """

    project = Project.load(from_keywords(options), variables=False)
    return list(check_files(project, [os.fspath(file) for file in files]).findings)


@contextmanager
def provider(requirements: Iterable[str | Requirement] = (), **options: Option) -> Iterator[Provider]:
    """A resolvelib provider for a target, with its connections to the indexes open.

    `requirements` become `Provider.requirements`. Given here rather than to resolvelib alone, they may hold markers,
    URLs and index options, and they set the order of decisions and the period of old pins.
    """
    job = job_of_text(Project.load(from_keywords(options)), _lines(requirements))
    with session(job.inputs, job.chosen.target, job.settings, SILENT, start_of(job, None)) as opened:
        yield Provider(opened.resolver.universe, opened.resolver.periods)


def _lines(requirements: Iterable[str | Requirement]) -> str:
    return requirements if isinstance(requirements, str) else "\n".join(map(str, requirements))
