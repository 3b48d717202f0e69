"""Look up every package of a lock or an environment, and with `--fix` lock again with what can move."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from accelres.audit.moves import Fixes, Upgrade, moves_in_environment, moves_in_lock
from accelres.audit.vulnerabilities import SEVERITIES, Vulnerability, grouped, vulnerability_of
from accelres.environment.interpreter import Interpreter
from accelres.environment.packages import installed_packages
from accelres.index.advisories.database import API, Advisories
from accelres.index.advisories.files import DUMP
from accelres.index.client import PackageIndex
from accelres.index.configuration import uv_default_index
from accelres.index.opening import open_index
from accelres.install.command import open_locked_index
from accelres.knowledge.vocabulary import in_family
from accelres.lock.command import Locked, save
from accelres.lock.job import Job, job_of
from accelres.lock.pinned import read_as_lock
from accelres.lock.pipeline import solve_jobs
from accelres.model.errors import AccelresError, HostError, InputError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import LockedPackage
from accelres.model.progress import Progress
from accelres.model.release import Installed
from accelres.model.settings import Settings
from accelres.project.lock_file import LockFile
from accelres.project.project import Project
from accelres.support.parallel import in_threads

Packages = Sequence[LockedPackage | Installed]

_WORKERS = 8


class Affected(NamedTuple):
    name: str
    version: str
    vulnerabilities: tuple[Vulnerability, ...]
    """The gravest comes first."""
    move: Upgrade | None = None
    """It is None if nothing is known of how the package can move."""


class Audit(NamedTuple):
    """What was found in one lock or environment."""

    subject: str
    source: str
    fetched: float
    checked: int
    unchecked: tuple[str, ...]
    """The packages that are folders on this disk, or whose names may not be sent to an API."""
    ignored: tuple[str, ...]
    affected: tuple[Affected, ...]
    findings: tuple[Finding, ...] = ()
    fixed_pins: Mapping[str, str] | None = None
    """The pins after every move, for a lock of ours whose moves were tried."""

    @property
    def fixes(self) -> Fixes:
        fixes = {each.name: {found.fixed for found in each.vulnerabilities if found.fixed} for each in self.affected}
        return {name: sorted(releases, reverse=True) for name, releases in fixes.items() if releases}

    def with_moves(self, moves: Mapping[str, Upgrade]) -> "Audit":
        return self._replace(affected=tuple(each._replace(move=moves.get(each.name)) for each in self.affected))


def audit_environment(interpreter: Interpreter, settings: Settings, progress: Progress) -> Audit:
    installed, target = installed_packages(interpreter), interpreter.target()
    with open_index(settings, target, progress) as index:
        found = _look_up(str(interpreter.prefix), list(installed.values()), index, settings, progress, is_ours=False)
    return found.with_moves(moves_in_environment(installed, found.fixes, target))


def audit_lock(project: Project, file: LockFile, progress: Progress, *, to_fix: bool = False) -> Audit:
    """Audit a lock, or any file of pins. Unless it is `to_fix`, a failure to try the moves is only a note."""
    lock, settings = read_as_lock(file), file.settings
    if to_fix and not file.is_ours:
        raise InputError(f"accelres did not write {file.path}, so it cannot fix it", "run `accelres lock` first")
    with open_locked_index(lock, settings, progress) as index:
        found = _look_up(str(file.path), lock.packages, index, settings, progress, is_ours=file.is_ours)
    if not (file.is_ours and found.fixes):
        return found
    try:
        if file.status.state == "stale":
            raise RefusalError(f"{file.path} is stale: {file.status.reason}", "run `accelres lock` first")
        moves, pins = moves_in_lock(job_of(project, file), found.fixes, progress)
    except AccelresError as error:
        if to_fix:
            raise
        cause = f"it is not known which packages can move: {error.message}"
        return found._replace(findings=(Finding("moves-untried", "note", cause, error.hint, Place(found.subject)),))
    return found.with_moves(moves)._replace(fixed_pins=pins)


def fix_locks(project: Project, files: Sequence[LockFile], progress: Progress) -> list[Locked]:
    """Lock again from the pins that the moves lead to. The result is empty if nothing can move."""
    audits = [audit_lock(project, file, progress, to_fix=True) for file in files]
    if not any(each.move and each.move.to for found in audits for each in found.affected):
        return []
    jobs = [_keeping(job_of(project, file), found.fixed_pins or {}) for file, found in zip(files, audits, strict=True)]
    return save(jobs, solve_jobs(jobs, progress), check=False)


def _keeping(job: Job, pins: Mapping[str, str]) -> Job:
    assert job.previous is not None
    packages = {package.name: package for package in job.previous.packages}
    packages |= {name: LockedPackage(name, pin) for name, pin in pins.items() if job.previous.pins.get(name) != pin}
    return job._replace(kept=job.previous._replace(packages=tuple(packages.values())))


def _look_up(
    subject: str, packages: Packages, index: PackageIndex, settings: Settings, progress: Progress, *, is_ours: bool
) -> Audit:
    published = [each for each in packages if not (each.direct and each.direct.kind == "directory")]
    is_public = not settings.advisories and is_ours and _is_all_public(published, index)
    advisories = Advisories(settings.advisories or (API if is_public else DUMP), index, settings.ignore_vuln)

    def look_up(package: LockedPackage | Installed) -> tuple[Affected, list[str]] | None:
        if not (is_public or advisories.covers(package.name, is_direct=package.direct is not None)):
            return None
        found, ignored = [], []
        for records in grouped(advisories.affecting(package.name, package.version)):
            vulnerability = vulnerability_of(records, package.version)
            if any(map(advisories.is_ignored, records)):
                ignored.append(vulnerability.id)
            else:
                found.append(vulnerability)
        return Affected(package.name, package.version, tuple(sorted(found, key=_gravity))), ignored

    with progress.task("looking up advisories", len(published)) as advance:
        answers = list(filter(None, in_threads(look_up, published, _WORKERS, advance)))
    if published and not answers:
        message = f"no package of {subject} comes from the default index, so none was sent to {advisories.location}"
        raise HostError(message, f"name a folder or a zip with --advisories, such as a copy of {DUMP}")
    affected = (each for each, _ in answers if each.vulnerabilities)
    return Audit(
        subject=subject,
        source=advisories.location,
        fetched=advisories.fetched,
        checked=len(answers),
        unchecked=tuple(sorted({each.name for each in packages} - {each.name for each, _ in answers})),
        ignored=tuple(sorted({name for _, ignored in answers for name in ignored})),
        affected=tuple(sorted(affected, key=lambda each: (_gravity(each.vulnerabilities[0])[:2], each.name))),
    )


def _is_all_public(packages: Packages, index: PackageIndex) -> bool:
    """Tell whether every name is a public one. A mirror may serve private packages too, so it does not count."""
    config = index.config
    if (
        config.extra_index_urls
        or config.find_links
        or any(each.direct and not in_family(each.name) for each in packages)
    ):
        return False
    return (config.index_url or "").rstrip("/") == uv_default_index(index.cache).rstrip("/")


def _gravity(vulnerability: Vulnerability) -> tuple[int, float, str]:
    return SEVERITIES.index(vulnerability.severity), -(vulnerability.score or 0), vulnerability.id
