"""`accelres download`: fill a folder with all that installing a lock would fetch, for the lock's own target."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from packaging.requirements import Requirement

from accelres.index.client import PackageIndex
from accelres.inputs.access import sources_of, with_access
from accelres.inputs.requirements import parse_requirement
from accelres.inputs.settings import load_knowledge
from accelres.install import wheelhouse
from accelres.install.artifacts import Artifact, Fetcher
from accelres.install.build_needs import read_build_needs
from accelres.install.command import caveats, named_mirrors, open_locked_index, with_sources_of
from accelres.install.editable import with_project
from accelres.install.tally import Tally
from accelres.install.vetting import vet
from accelres.knowledge.vocabulary import TORCH, in_family
from accelres.lock.problem import Start
from accelres.lock.solve import solve
from accelres.lockfile.parts import chosen
from accelres.model.errors import ConflictError, HostError, InputError, NeedsBuildError, RefusalError
from accelres.model.finding import Finding, Place
from accelres.model.lock import Lock, LockedPackage
from accelres.model.progress import Progress
from accelres.model.settings import Settings
from accelres.project.project import Project
from accelres.support.files import hash_file
from accelres.support.names import normalise


class Saved(NamedTuple):
    package: LockedPackage
    place: str
    """Relative to the wheelhouse."""
    sha256: str | None
    """None for a commit."""
    size: int
    is_new: bool
    builds: str | None
    """For a build requirement, the package that needs it."""


class Downloaded(NamedTuple):
    locks: Sequence[Path]
    files: Sequence[Saved]
    findings: Sequence[Finding]


def download(project: Project, named: Sequence[str], folder: Path, progress: Progress) -> Downloaded:
    """Fetch the files of the named locks, or else of all the project's."""
    settings = project.settings
    files = list(map(project.lock_file, dict.fromkeys(named))) or project.written_locks()
    locks = {file: chosen(file.lock, settings) for file in files}
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder", "name another with -d")
    filler = _Filler(folder, settings, progress)
    for file, lock in locks.items():
        filler.findings += caveats(file, settings)
        filler.settings = with_sources_of(file, settings)
        filler.add(lock if settings.only_group else with_project(lock, {}, project.root))
    return Downloaded([file.path for file in files], list(filler.saved.values()), list(dict.fromkeys(filler.findings)))


class _Filler:
    def __init__(self, folder: Path, settings: Settings, progress: Progress) -> None:
        self._folder, self.settings, self._progress = folder, settings, progress
        self._knowledge = load_knowledge(settings)
        self._tally = Tally(progress)
        self._read: set[tuple[object, ...]] = set()
        self.saved: dict[str, Saved] = {}
        self.findings: list[Finding] = []

    def add(self, lock: Lock, builds: str | None = None) -> None:
        with (
            open_locked_index(lock, self.settings, self._progress) as index,
            TemporaryDirectory(prefix="accelres-", ignore_cleanup_errors=True) as scratch,
        ):
            vet(lock.packages, index)
            fetcher = Fetcher(lock, index, lock.target, Path(scratch), named_mirrors(self.settings))
            located = fetcher.locate([package for package in lock.packages if not package.provided], self._progress)
            for artifact in fetcher.fetch(list(map(self._at_hand, located)), self._progress, self._tally):
                if place := _place(artifact):
                    self._save(artifact, place, builds)
                if not artifact.is_wheel:
                    self._add_build_tools(artifact, lock, index)
            self.findings += [warning for warning in index.warnings if warning.rule == "yanked"]

    def _at_hand(self, artifact: Artifact) -> Artifact:
        """Point the artifact at the folder's own copy if it has one, so that it is not fetched again."""
        file, place = artifact.file, _place(artifact)
        if file and place and (path := self._folder / place).is_file() and hash_file(path) == file.sha256:
            return artifact._replace(file=file._replace(url=path.absolute().as_uri()))
        return artifact

    def _save(self, artifact: Artifact, place: str, builds: str | None) -> None:
        target, direct = self._folder / place, artifact.package.direct
        digest = artifact.file and (artifact.file.sha256 or hash_file(artifact.path))
        if earlier := self.saved.get(place):
            if earlier.sha256 != digest:
                message = f"the locks need two different files that are both named {place}"
                raise RefusalError(message, "download each lock into a folder of its own")
            return
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if artifact.file:
                is_new = not (target.is_file() and (target.samefile(artifact.path) or hash_file(target) == digest))
                if is_new:
                    _copy(artifact.path, target)
            else:
                is_new, depth = not target.exists(), len(Path((direct and direct.subdirectory) or "").parts)
                wheelhouse.copy_checkout([artifact.path, *artifact.path.parents][depth], target)
        except OSError as error:
            message = f"cannot write {target}: {error.strerror or error}"
            raise HostError(message, "check free space and permissions, and run this again") from None
        size = sum(path.stat().st_size for path in (target, *target.rglob("*")) if path.is_file())
        self.saved[place] = Saved(artifact.package, place, digest, size, is_new, builds)

    def _add_build_tools(self, artifact: Artifact, lock: Lock, index: PackageIndex) -> None:
        name = artifact.package.name
        key = (name, artifact.package.version, lock.target)
        if key in self._read:
            return
        self._read.add(key)
        needs, known = read_build_needs(artifact, index), self._knowledge.compiled(name)
        required = [*needs.requires, *map(Requirement, needs.constraints)]
        possible = [*needs.may_ask_for, *map(Requirement, known.build_requires if known else ())]
        try:
            tools = [self._solved(name, [*required, *possible], lock)]
        except (ConflictError, NeedsBuildError):
            tools = [self._solved(name, required, lock)]
            for requirement in possible:
                try:
                    tools.append(self._solved(name, [*required, requirement], lock))
                except (ConflictError, NeedsBuildError):
                    cause = f"the build of {name} may ask for {requirement}, of which no release fits"
                    self.findings.append(
                        Finding("build-tool", "warning", cause, "try the install before you rely on it")
                    )
        for each in tools:
            self.add(each, name)

    def _solved(self, name: str, requirements: Iterable[Requirement], lock: Lock) -> Lock:
        """Choose build tools as the installer would, but for the lock's target. A locked torch serves the build too."""
        place, supplied = Place(f"the build of {name}"), [each for each in lock.pins if in_family(each)]
        lines = [str(each) for each in requirements if not (TORCH in supplied and normalise(each.name) in supplied)]
        inputs = with_access(lock.indexes, sources_of(self.settings))._replace(
            requirements=tuple(parse_requirement(line, place) for line in lines), exclusions=tuple(supplied)
        )
        settings = self.settings._replace(exclude=(), feature=(), no_scan=True, no_rules=True, resolution="highest")
        start = Start(load_knowledge(settings), previous=lock._replace(build=None))
        return solve(inputs, lock.target, settings, self._progress, start, hashes=False).lock


def _place(artifact: Artifact) -> str | None:
    """Return the artifact's place in the folder, or None for a path, which travels with the project."""
    if artifact.package.direct:
        return wheelhouse.place_of(artifact.package) if wheelhouse.is_elsewhere(artifact.package) else None
    return artifact.file and artifact.file.filename


def _copy(source: Path, target: Path) -> None:
    """Copy a file whole or not at all, as a link where possible, which spares gigabytes."""
    partial = target.with_name(f".{target.name}.tmp")
    partial.unlink(missing_ok=True)
    try:
        try:
            os.link(source.resolve(), partial)
        except OSError:
            shutil.copyfile(source, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
